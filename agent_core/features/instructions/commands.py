"""/init, which has the agent write the project's AGENTS.md, and /prompt, which shows the system prompt."""

import asyncio
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.context.prompt import LAYERS, layers
from jace.agent_core.engine.runner import Assignment
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Report
from jace.agent_core.features.instructions.feature import Instructions
from jace.agent_core.llm.tokens import estimate
from jace.agent_core.settings.load import load
from jace.agent_core.text import tokens
from jace.agent_core.text.language import marked, tr

_TASK = Path(__file__).parent / "init.md"
_AFRESH = "AGENTS.md exists. Read it, keep the rules that still hold, and write it anew."
_FROZEN = marked(
    "This conversation keeps the prompt that it began with, which is shown here, so that the cache "
    "hits. Changed rules and skills reach the model with your next message. /clear starts with the "
    "layers as they are now."
)


async def init(agent: Agent, arguments: str) -> Outcome:
    if arguments not in ("", "--force"):
        raise JaceError("Use: /init [--force]")
    if agent.policy.mode == "read-only":
        raise JaceError("/init writes AGENTS.md, and the permission mode is read-only. Change it with /permissions.")
    exists = (agent.config.root / "AGENTS.md").exists()
    if exists and not arguments:
        return said(tr("AGENTS.md exists, and stays as it is. /init --force rewrites it."))
    task = await asyncio.to_thread(_TASK.read_text, encoding="utf-8")
    return Outcome(prompt=(task + _AFRESH if exists else task).strip(), mode="react")


async def prompt(agent: Agent, name: str) -> Outcome:
    saved = await asyncio.to_thread(load, agent.config.origin)
    agent.configure(replace(agent.config, prompt_files=saved.prompt_files))
    runner, instructions = agent.runner, agent.feature(Instructions)
    problems = await instructions.refresh(agent.context())
    found = list(layers(agent.config, agent.workspace.root, runner.sections(agent.tools)))
    if name:
        if not (layer := next((each for each in found if each.name == name.lower()), None)):
            raise JaceError(
                "There is no layer {name!r}. The layers are: {layers}.", name=name[:40], layers=", ".join(LAYERS)
            )
        return Outcome(Report(title=tr("The {name} layer", name=layer.name), text=layer.text or tr("It is empty.")))
    fresh = runner.prepare(Assignment()).spec.prompt
    text = agent.history.prompt.system if agent.history.prompt else fresh
    rules = {"project": "".join(f", {rule.name}" for rule in instructions.rules)}
    rows = tuple(
        (each.name, tokens(estimate(each.text)), f"{each.override or tr('built-in')}{rules.get(each.name, '')}")
        for each in found
    )
    notes = [tr("Warning: {problem}", problem=problem) for problem in problems]
    if text != fresh:
        notes.append(tr(_FROZEN))
    title = tr("System prompt, about {tokens} tokens", tokens=tokens(estimate(text)))
    return Outcome(
        Report(
            title=title, text="\n\n".join([text, *notes]), columns=(tr("Layer"), tr("Tokens"), tr("From")), rows=rows
        )
    )


async def status_rows(agent: Agent) -> list[tuple[str, str]]:
    return [(tr("Instructions"), ", ".join(rule.name for rule in agent.feature(Instructions).rules))]


COMMANDS = (
    Command(
        "init",
        "Study the project and write its AGENTS.md",
        init,
        "[--force]",
        choices=lambda _: ("--force",),
        topic="Context",
    ),
    Command(
        "prompt", "Show the system prompt and its layers", prompt, "[LAYER]", choices=lambda _: LAYERS, topic="Context"
    ),
)
