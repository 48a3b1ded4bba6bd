"""The interface through which a feature joins an agent, and how the features are found and made."""

import inspect
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from jace.agent_core.context.history import History
from jace.agent_core.engine.run import Ending, Hook, Run
from jace.agent_core.events import (
    Event,
    Notice,
    UserMessage,
)
from jace.agent_core.events.talk import ROUTINE
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.feature_list import feature_modules
from jace.agent_core.text.language import Message, local, tr
from jace.agent_core.tools.base import RunContext, Tool

if TYPE_CHECKING:
    from jace.agent_core.engine.runner import Runner

Mode = Callable[[UserMessage, Hook], Awaitable[Ending]]
"""Runs a turn. It gets the user's message, already delivered, and the hook that passes on later ones."""
_WARNINGS_SHOWN = 10


class Feature(Hook):
    """Adds tools, prompt text, modes and hooks to an agent. It is made at launch, so it imports libraries late."""

    routine: ClassVar[Collection[type[Event]]] = ROUTINE
    """The frequent kinds of event that `apply` needs. A long session opens sooner for each that is left out."""

    sees_user_calls: ClassVar[bool] = False
    """Whether its tool hooks also run for a call that the user makes, as with `!command`."""

    records_calls: ClassVar[bool] = False
    """Whether its tool hooks also run for a call that no hook may refuse, such as undoing a failed merge."""

    def wants_event(self, kind: type[Event]) -> bool:
        return type(self).apply is not Feature.apply and (kind in self.routine or kind not in ROUTINE)

    def tools(self) -> Sequence[Tool[Any]]:
        return ()

    def prompt(self) -> str:
        """A section of the system prompt. It is read once a session; what changes belongs in a reminder."""
        return ""

    def modes(self) -> Mapping[str, Mode]:
        """Other ways than ReAct to run a turn, by name."""
        return {}

    def counts(self) -> dict[str, int]:
        """How many things of each kind it adds, for the welcome and the status bar."""
        return {}

    def carry(self, agent_id: str) -> str:
        """What that agent must still know after a compaction, such as its open tasks."""
        return ""

    def apply(self, event: Event) -> None:
        """Sees the durable events: first the stored ones of a resumed session, before `start`, then each new one.

        It must not emit. `SessionStarted` means that another session begins.
        """

    async def start(self, context: RunContext) -> None:
        """Start the feature, once, before the first turn. Slow work goes into a task of the feature's own."""

    def reconfigured(self) -> None:
        """Called when the settings have changed, as when the user trusts a file of the project."""

    async def stop(self) -> None: ...

    def has_jobs(self) -> bool:
        """Whether `stop` would cut short something that the user or the model started."""
        return False

    @classmethod
    def forget_session(cls, config: Config, session_id: str) -> None:
        """Drop what a deleted session left outside its own folder. It is called in a thread."""

    async def before_message(self, message: UserMessage, history: History, context: RunContext) -> UserMessage:
        """Called before the user's message joins the conversation. Emit reminders, or add attachments to it."""
        return message

    async def before_compaction(self, run: Run, manual: bool, focus: str) -> None:
        """Called before the conversation is compressed. Raising `JaceError` stops only a `manual` compression."""

    async def conclude(self, ending: Ending, steering: Hook) -> Ending:
        """Called when a turn of any mode would end. It may have the turn go on."""
        return ending

    async def after_turn(self, context: RunContext) -> None:
        """Called when a turn is over, even if cancelled or failed. `TurnEnded` waits for this, so be quick."""


class Warnings:
    """Reports each problem with the user's own files once, however often a feature reads them."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def say(self, problems: Iterable[str | Message], context: RunContext) -> None:
        news = [problem for problem in dict.fromkeys(map(local, problems)) if problem not in self._said]
        self._said.update(news)
        if len(news) > _WARNINGS_SHOWN + 1:
            news[_WARNINGS_SHOWN:] = [tr("There are {n} more problems like these.", n=len(news) - _WARNINGS_SHOWN)]
        for problem in news:
            context.emit(Notice(level="warning", text=problem))


def feature_classes() -> list[type[Feature]]:
    """Import the classes that each `feature.py` defines. This is the slow part of loading."""
    return [
        found
        for module in feature_modules("feature")
        for found in vars(module).values()
        if isinstance(found, type) and issubclass(found, Feature) and found.__module__ == module.__name__
    ]


def make_features(runner: "Runner") -> list[Feature]:
    """Make one of each feature, passing the runner if its constructor takes an argument."""
    return [kind(*([runner] if _takes_runner(kind) else [])) for kind in feature_classes()]


def _takes_runner(kind: type[Feature]) -> bool:
    return inspect.isfunction(kind.__init__) and kind.__init__.__code__.co_argcount > 1
