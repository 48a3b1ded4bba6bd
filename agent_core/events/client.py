"""What a `Session` returns to a front end. Importing it does not load the engine."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from jace.agent_core.events import (
    Event,
    QuestionAsked,
    ReasoningDelta,
    StatusChanged,
    Summary,
    TextDelta,
    ToolOutput,
    Waiting,
)
from jace.agent_core.events.data import Data
from jace.agent_core.events.display import Display, Report
from jace.agent_core.text.language import marked, tr

_PIECES = (TextDelta, ReasoningDelta, ToolOutput)
T = TypeVar("T")
_TOPIC_ORDER = (
    marked("Basics"),
    marked("Changes"),
    marked("Plans"),
    marked("Context"),
    marked("Code"),
    marked("Sessions"),
    marked("Permissions"),
    marked("Extensions"),
    marked("Settings"),
    marked("Skills and more"),
)
"""The order of the usual topics in help. A command may name any other, which then follows these."""


class State(Data, frozen=True, kw_only=True):
    """How a session stands at one moment, which its log alone does not tell."""

    session_id: str
    seq: int
    """The number of its newest event."""
    title: str
    """The name that it was saved under, or else its first message, on one line."""
    turns: int
    failed: bool
    """The last turn that ended was a failure."""
    busy: bool
    """Whether a turn is running."""
    commands: int
    """How many commands are running."""
    jobs: bool
    """Whether work outside any turn is running, which closing the session would stop."""
    status: StatusChanged
    model_problem: str
    """Why no message can be sent, while `status.model` is empty."""
    inbox: tuple[Waiting, ...]
    questions: tuple[QuestionAsked, ...]
    """The questions that wait for an answer, oldest first."""
    branch: str = ""
    """The git branch, or the start of the commit's id with a detached HEAD."""
    blobs: str
    """The folder of its large results and command logs. A client may read the files that events name."""
    unsaved: bool = False
    """Whether some of it is stored nowhere, so that closing the session would lose that."""

    @property
    def idle(self) -> bool:
        return not (self.busy or self.commands)

    @property
    def activity(self) -> Literal["idle", "running", "waiting"]:
        """It is `waiting` while a question needs a person."""
        return "waiting" if self.questions else "idle" if self.idle else "running"

    def is_open(self, question_id: str) -> bool:
        return any(asked.id == question_id for asked in self.questions)


class Batch(Data, frozen=True, kw_only=True):
    """The events that a reader has not had yet, and the state at the moment they were handed over."""

    state: State
    events: tuple[Event, ...] = ()
    more: bool = False
    """Whether another batch follows at once. If not, the reader has had all events up to `state.seq`."""


class Result(Data, frozen=True, kw_only=True):
    """The result of a command."""

    summary: Summary
    """Its report as a status and text, for a front end that shows no events."""
    report: Report | None = None
    view: str = ""
    """What it asks the front end to do: `exit`, `detach`, `join`, `setup` or the name of a panel."""
    data: Any = None
    """Plain data for the view. Read it with `data_as`."""
    turn: int | None = None
    """If it sent a prompt, the id of that message, for `Session.wait`."""
    unsent: str = ""
    """A prompt that it could not send, because no model is set. The view is then `setup`."""

    def data_as(self, kind: type[T]) -> T:
        return msgspec.convert(self.data, kind)


class CommandInfo(Data, frozen=True, kw_only=True):
    """A command, as the query `commands` lists it."""

    name: str
    summary: str
    usage: str = ""
    aliases: tuple[str, ...] = ()
    topic: str = marked("Skills and more")


class Completion(Data, frozen=True):
    text: str
    """What is put in, with any quotes and closing space."""
    note: str = ""


class Completions(Data, frozen=True):
    """The result of the query `complete`. Each item, best first, would replace `text[start:end]`."""

    start: int = 0
    end: int = 0
    items: tuple[Completion, ...] = ()
    settled: bool = False
    """Whether what is typed makes sense as it is, so that Enter should send it."""
    partial: bool = False
    """Whether the project is still being listed, so that asking again may give more."""


class Places(Data, frozen=True, kw_only=True):
    """Where the user's files are, as the query `places` tells a client that has not loaded the settings."""

    file: str
    """The file of settings."""
    folders: dict[str, str]

    def folder(self, name: str) -> Path:
        return Path(self.folders[name])


def by_topic(commands: Iterable[CommandInfo]) -> dict[str, list[CommandInfo]]:
    """The commands in groups, by their headings in the user's language."""
    groups: dict[str, list[CommandInfo]] = {topic: [] for topic in _TOPIC_ORDER}
    for command in commands:
        groups.setdefault(command.topic, []).append(command)
    return {tr(topic): group for topic, group in groups.items() if group}


class WholeFile(Data, frozen=True, kw_only=True):
    path: str
    before: str | None
    """The earlier text, or `None` for a new file."""
    after: str


class CallDetails(Data, frozen=True, kw_only=True):
    """The result of the query `call_details`."""

    root: str
    """The folder that the call works in."""
    effect: str = ""
    command: str = ""
    whole: tuple[WholeFile, ...] = ()
    """The files that it would change, or has changed."""
    in_part: tuple[Display, ...] = ()
    """The diffs of those that are too large to give whole, or are not plain text."""


def is_command(line: str) -> bool:
    """Whether a line starts with `!`, or with `/` unless its first word is a path such as `/usr/bin/env`."""
    return re.match(r"\s*(/[^\s/]*(\s|$)|!(?!\[))", half_width(line)) is not None


def half_width(line: str) -> str:
    """The line with `/` or `!` for the sign that a Chinese input method types for that key, where a command follows."""
    line = re.sub(r"^(\s*)[／、](?=[A-Za-z]|$)", r"\1/", line)
    return re.sub(r"^\s*！！?(?=[a-z]|\.?/)", lambda signs: signs[0].replace("！", "!"), line)


def joined(events: Iterable[Event]) -> Iterator[Event]:
    """Join the pieces of text that have piled up, so that a reader handles one event in place of many."""
    for kind, group in groupby(events, type):
        if kind not in _PIECES:
            yield from group
            continue
        for _, same in groupby(group, lambda event: (event.agent_id, getattr(event, "call_id", ""))):
            run = [event for event in same if isinstance(event, _PIECES)]
            yield replace(run[0], text="".join(event.text for event in run))
