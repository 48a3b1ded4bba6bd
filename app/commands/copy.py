"""/copy: an answer, a code block or the session, to the clipboard."""

import asyncio
import os
import sys
from collections.abc import Iterator

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome
from jace.agent_core.commands.export import session_markdown
from jace.agent_core.errors import JaceError
from jace.agent_core.events import MAIN, AssistantMessage, Cleared
from jace.agent_core.events.display import Report
from jace.agent_core.storage.rewinds import standing
from jace.widgets.clipboard import copy, write_osc52


async def copy_text(agent: Agent, what: str) -> Outcome:
    text = await asyncio.to_thread(_chosen, agent, what.lower() or "1")
    takes_codes = agent.config.settings.ui.front_end != "plain" and os.environ.get("TERM") != "dumb"
    at_terminal = sys.__stderr__ is not None and sys.__stderr__.isatty()
    outcome = await copy(text, write_osc52 if takes_codes and at_terminal else None)
    return Outcome(Report(text=outcome.message, failed=not outcome.sent))


def _chosen(agent: Agent, what: str) -> str:
    if what not in ("all", "code") and not (what.isdecimal() and len(what) < 9 and int(what)):
        raise JaceError("/copy takes a number (1 is the last answer, 2 the one before), `code` or `all`.")
    if what == "all":
        return session_markdown(agent)
    answers = _answers(agent)[::-1]
    if not answers:
        raise JaceError("There is no answer to copy yet.")
    if what == "code":
        if code := next((block for answer in answers for block in _code_blocks(answer)), ""):
            return code
        raise JaceError("No answer has a code block.")
    if int(what) > len(answers):
        raise JaceError(f"There is no answer {what}: this conversation has {len(answers)}.")
    return answers[int(what) - 1]


def _answers(agent: Agent) -> list[str]:
    answers: list[str] = []
    cut_off = False
    for event in standing(agent.stored):
        if isinstance(event, Cleared):
            answers, cut_off = [], False
        elif isinstance(event, AssistantMessage) and event.agent_id == MAIN and event.reply.text.strip():
            # A reply that hit the output limit goes on in the next.
            answers.append((answers.pop() if cut_off else "") + event.reply.text)
            cut_off = event.reply.finish == "length"
    return answers


def _code_blocks(answer: str) -> Iterator[str]:
    """The last first."""
    from markdown_it import MarkdownIt

    return (token.content.removesuffix("\n") for token in MarkdownIt().parse(answer)[::-1] if token.type == "fence")


COMMANDS = (
    Command(
        "copy",
        "Copy the last answer, an earlier one, the last code block or the session",
        copy_text,
        "[N|code|all]",
        choices=lambda _: ("code", "all"),
    ),
)
