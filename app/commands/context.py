"""`/context`."""

from collections import Counter

from jace.agent_core.agent import Agent
from jace.agent_core.context.size import measure
from jace.agent_core.data import encode
from jace.agent_core.display import Report
from jace.agent_core.llm.tokens import estimate, estimate_message
from jace.agent_core.text import tokens
from jace.app.commands.command import Command, Outcome, said

_PARTS = {"user": "Your messages", "assistant": "Replies", "tool": "Tool results"}


async def context(agent: Agent, _: str) -> Outcome:
    request = agent.history.request()
    if not request.messages:
        return said("The context is empty: this conversation has sent nothing to the model yet.")
    parts = Counter({"System prompt": estimate(request.system), "Tools": estimate(encode(request.tools).decode())})
    for message in request.messages:
        parts["Reminders" if message.injected else _PARTS[message.role]] += estimate_message(message)
    window = agent.endpoint.context_window if agent.endpoint else None
    measured = measure(agent.history, window)
    room = f"of {window:,} ({measured.used / window:.0%})" if window else "in a window of unknown size"
    source = "by estimate" if measured.estimated else "by the server's last count"
    text = f"{measured.used:,} tokens {room}, {source}. The parts are estimates."
    rows = tuple((part, tokens(size), f"{size / parts.total():.0%}") for part, size in parts.items())
    return Outcome(Report(title="Context", text=text, columns=("Part", "Tokens", "Share"), rows=rows))


COMMANDS = (Command("context", "Show what fills the model's window", context),)
