"""Masks the secrets in an event. Every event passes here before the log, the screen or a model gets it."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.events.questions import Approval, Confirm, PlanReview
from jace.agent_core.secrets.secrets import Secrets

# Fields that name things. They are looked up again, as by an undo, and a mask would break that.
_NAMES = frozenset(
    "agent_id id call_id session_id blob log path paths seen project folder folders allow deny rules tool model".split()
)
_NO_TEXT = (ev.SessionStarted, ev.StatusChanged, ev.ContextMeasured, ev.RequestStarted, ev.Spent, ev.TurnStarted)
_SHORTEST = 4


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
            display = replace(shown.display, subject=whole.display.subject)
            return replace(masked, question=replace(shown, arguments=whole.arguments, display=display))
        case (Confirm(topic="trust") | PlanReview(), _):
            return replace(masked, question=given.question)
    return masked


def _masked(value: Any, secrets: Secrets, by_shape: bool) -> Any:
    """A value with its secrets masked, or the same object if it holds none."""
    if isinstance(value, str):
        return secrets.mask(value, by_shape) if len(value) >= _SHORTEST else value
    if isinstance(value, Struct):
        fields = {name: getattr(value, name) for name in value.__struct_fields__ if name not in _NAMES}
        return value if (clean := _masked(fields, secrets, by_shape)) is fields else replace(value, **clean)
    if isinstance(value, dict):
        clean = {key: _masked(item, secrets, by_shape) for key, item in value.items()}
        return value if clean == value else clean
    if isinstance(value, tuple | list):
        clean = type(value)(_masked(item, secrets, by_shape) for item in value)
        return value if clean == value else clean
    return value
