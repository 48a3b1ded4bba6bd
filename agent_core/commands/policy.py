"""`/policy`: all that decides whether a call runs, on one page."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome
from jace.agent_core.commands.permissions import MODES, reach
from jace.agent_core.events.display import Report
from jace.agent_core.policy.shell.guard import SUMMARY
from jace.agent_core.settings.schema import Settings


async def policy(agent: Agent, _: str) -> Outcome:
    config, mode = agent.config, agent.policy.mode
    topics = {
        "Mode": [f"{mode}. {MODES[mode]}"],
        "Fence": [str(folder) for folder in agent.policy.folders],
        "Refused": [SUMMARY],
        "Always asks": ["writing to .git, to Jace's settings, or to what hooks, formatters and MCP servers run"],
        "Needs its own rule": ["committing; reading .env and key files"],
        "Rules": [f"{rule.kind} {rule.text} ({reach(rule)})" for rule in agent.policy.rules()] or ["none"],
        "Not trusted": [str(consent.path) for consent in config.pending],
        "Limits": _limits(config.settings),
        "Sandbox": ["on" if config.settings.commands.sandbox else "off. The guards alone are no sandbox."],
        "Audit folder": [str(config.folder("audit"))],
    }
    rows = tuple(
        ("" if number else topic, line) for topic, lines in topics.items() for number, line in enumerate(lines)
    )
    return Outcome(Report(title="Policy", rows=rows))


def _limits(settings: Settings) -> list[str]:
    tools, limits = settings.tools, settings.limits
    budgets = {"steps": limits.max_steps, "tokens": limits.max_tokens}
    return [
        f"a write: {tools.write_bytes / 1e6:g} MB",
        f"a read: {tools.read_characters:,} characters",
        f"a command: {settings.commands.timeout:g} s, then it becomes a job; "
        f"{tools.output_characters:,} characters of output",
        "a turn: " + (", ".join(f"{most:,} {unit}" for unit, most in budgets.items() if most) or "no budget"),
        "spending in this run: " + (f"{limits.max_cost:g}" if limits.max_cost else "no cap"),
    ]


COMMANDS = (Command("policy", "Show the fence, refusals, rules and limits", policy, topic="Permissions"),)
