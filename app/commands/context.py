"""`/context`."""

from jace.agent_core.agent import Agent
from jace.agent_core.context.size import measure
from jace.agent_core.display import Report
from jace.agent_core.text import tokens
from jace.app.commands.command import Command, Outcome, said

_PARTS = {
    "system": "System prompt",
    "injected": "Reminders",
    "tools": "Tools",
    "user": "Your messages",
    "assistant": "Replies",
    "results": "Tool results",
}


async def context(agent: Agent, _: str) -> Outcome:
    if not agent.history.messages:
        return said("The context is empty: this conversation has sent nothing to the model yet.")
    measured = measure(agent.history, agent.endpoint, agent.config.settings.context)
    used, window = measured.used, measured.window
    room = f"of {window:,} ({used / window:.0%})" if window else "in a window of unknown size"
    source = "by estimate" if measured.estimated else "by the server's last count"
    text = f"{used:,} tokens {room}, {source}. The parts are estimates."
    if measured.compact_at:
        text += f" Compression starts at {measured.compact_at:,}."
    rows = tuple(
        (_PARTS.get(part, part), tokens(size), f"{size / used:.0%}") for part, size in measured.parts.items() if size
    )
    return Outcome(Report(title="Context", text=text, columns=("Part", "Tokens", "Share"), rows=rows))


COMMANDS = (Command("context", "Show what fills the model's window", context),)
