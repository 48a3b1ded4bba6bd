"""What a slash command is and what it returns."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jace.agent_core.events.display import Report

if TYPE_CHECKING:
    from jace.agent_core.agent import Agent


@dataclass(frozen=True)
class Outcome:
    report: Report | None = None
    action: str = ""
    """Something that only a front end can do: `exit`, or the name of a panel in `app/tui/panels`.

    A front end that cannot do it has the report instead.
    """
    data: Any = None
    """For the action. Plain data, since it may pass through a socket."""
    prompt: str = ""
    """A message for the front end to send to the agent."""
    mode: str = ""
    """For the turn that `prompt` starts; empty for the agent's own."""

    @property
    def failed(self) -> bool:
        return self.report is not None and self.report.failed


@dataclass(frozen=True)
class Command:
    """`run` gets the text after the name. It raises `JaceError` for bad input."""

    name: str
    summary: str
    run: Callable[["Agent", str], Awaitable[Outcome]]
    usage: str = ""
    """Its arguments. A command without any refuses them."""
    aliases: tuple[str, ...] = ()
    choices: Callable[["Agent"], Sequence[str]] = lambda _: ()
    """Values of its first argument, for completion."""


def said(text: str) -> Outcome:
    return Outcome(Report(text=text))
