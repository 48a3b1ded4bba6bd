"""Masks the secrets in events and in a program's output, before the log, the screen or a model gets them."""

from functools import cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.events.questions import Approval, Confirm, PlanReview
from jace.agent_core.secrets.secrets import DIFF_HEADER, Secrets

# Fields that name things. They are looked up again, as by an undo, and a mask would break that.
_NAMES = frozenset(
    "agent_id id call_id session_id blob log path paths seen project folder folders allow deny rules tool model".split()
)
_NO_TEXT = (ev.SessionStarted, ev.StatusChanged, ev.ContextMeasured, ev.RequestStarted, ev.Spent, ev.TurnStarted)
_SHORTEST = 4
_FULL_READ = 1024
"""The length of a piece that was cut where a buffer ended, so that the rest of its last line is on its way."""
_LONGEST_LINE = 4096
_LONGEST_KEY = 8192


def mask_event(event: ev.Event, secrets: Secrets) -> ev.Event:
    """Mask an event. What the user or the model wrote loses only known values, not look-alikes."""
    if isinstance(event, _NO_TEXT):
        return event
    if isinstance(event, ev.UserMessage):
        secrets.note_written(event.text)
    elif isinstance(event, ev.AssistantMessage):
        secrets.note_written("\n".join([event.reply.text, *(call.arguments for call in event.reply.tool_calls)]))
    by_shape = event.durable and not isinstance(event, ev.AssistantMessage)
    clean: ev.Event = _masked(event, secrets, by_shape)
    return clean


def as_asked(given: ev.Event, masked: ev.Event) -> ev.Event:
    """A question as the screen shows it. What would run stays unmasked, since a mask could hide a part of it."""
    if not (isinstance(given, ev.QuestionAsked) and isinstance(masked, ev.QuestionAsked)):
        return masked
    match given.question, masked.question:
        case Approval() as whole, Approval() as shown:
            return replace(masked, question=_as_it_would_run(whole, shown))
        case (Confirm(topic="trust") | PlanReview(), _):
            return replace(masked, question=given.question)
    return masked


def _as_it_would_run(whole: Approval, shown: Approval) -> Approval:
    display = replace(shown.display, subject=whole.display.subject)
    following = tuple(map(_as_it_would_run, whole.following, shown.following))
    return replace(shown, arguments=whole.arguments, display=display, following=following)


def _masked(value: Any, secrets: Secrets, by_shape: bool) -> Any:
    """A value with its secrets masked, or the same object if it holds none."""
    if isinstance(value, str):
        return secrets.mask(value, by_shape) if len(value) >= _SHORTEST else value
    if isinstance(value, Struct):
        for name in _fields_to_mask(type(value)):
            if (old := getattr(value, name)) and (new := _masked(old, secrets, by_shape)) is not old:
                value = replace(value, **{name: new})
        return value
    if isinstance(value, dict):
        clean = {key: _masked(item, secrets, by_shape) for key, item in value.items()}
        return value if clean == value else clean
    if isinstance(value, tuple | list):
        items = type(value)(_masked(item, secrets, by_shape) for item in value)
        return value if items == value else items
    return value


@cache
def _fields_to_mask(kind: type[Struct]) -> tuple[str, ...]:
    """The fields that may hold a secret. The bus's own stamps are numbers."""
    stamps = ("seq", "parent", "turn", "time") if issubclass(kind, ev.Event) else ()
    return tuple(name for name in kind.__struct_fields__ if name not in _NAMES and name not in stamps)


class MaskedStream:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._diff_header = ""
        self._before = ""
        """Text that was passed on and is needed to understand what follows: the line's start, or a private key's."""
        self._held = ""

    def __call__(self, piece: str, final: bool) -> str:
        """What can be passed on now. An end that may be the start of a secret waits for the next piece."""
        before = self._diff_header + self._before
        text = before + self._held + piece
        whole = len(text)
        if not final and len(piece) >= _FULL_READ and len(text) - (line := text.rfind("\n") + 1) < _LONGEST_LINE:
            whole = line
        end = whole if final else min(whole, len(text) - self._secrets.unfinished(text))
        spans = self._secrets.spans(text[:whole])
        end = max(len(before), min([end, *(start for start, stop in spans if start < end < stop)]))
        self._held = text[end:]
        self._remember(text[len(self._diff_header) : end])
        inside = [
            (max(start - len(before), 0), stop - len(before)) for start, stop in spans if len(before) < stop <= end
        ]
        return self._secrets.masked(text[len(before) : end], inside)

    def _remember(self, passed: str) -> None:
        line = passed.rfind("\n") + 1
        if (header := passed.rfind(DIFF_HEADER, 0, line)) >= 0:
            self._diff_header = passed[header : passed.index("\n", header) + 1]
        key = passed.rfind("-----BEGIN ", -_LONGEST_KEY)
        is_open = key >= 0 and "-----END " not in passed[key:]
        self._before = passed[min(key, line) :][-_LONGEST_KEY:] if is_open else passed[line:][-200:]
