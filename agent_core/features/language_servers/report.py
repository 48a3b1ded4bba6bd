"""Words the new errors for the model, within the room for a result and with nothing that it may not read."""

import re
from collections.abc import Sequence

from jace.agent_core.features.language_servers.matching import Error
from jace.agent_core.policy.rules import READ
from jace.agent_core.text import one_line, some_message
from jace.agent_core.text.language import Message
from jace.agent_core.tools.base import RunContext

_CHARACTERS = 2400
_MOST_KINDS = 10
_MOST_PLACES = 8
_MESSAGE_CHARACTERS = 300
_VALUE = re.compile(r'"(?:[^"\\]|\\.)*"|\b\d{3,}\b')


def report(name: str, errors: Sequence[Error], missing: Sequence[str], is_late: bool, context: RunContext) -> Message:
    rows = error_rows(errors, context)
    if errors:
        rows.insert(
            0,
            Message(
                "{name} finds {errors} after the earlier edits:"
                if is_late
                else "{name} finds {errors} after the edits:",
                name=name,
                errors=Message.plural("{n} new error", "{n} new errors", len(errors)),
            ),
        )
    if missing:
        names = some_message([one_line(context.secrets.mask(each), 80) for each in missing], _MOST_PLACES)
        rows.append(
            Message("{name} cannot find {names} among the project's installed packages.", name=name, names=names)
        )
    return Message.joined("\n", rows)


def error_rows(errors: Sequence[Error], context: RunContext) -> list[Message]:
    """An entry for each message, with its places and the text of the first."""
    mask, rows = context.secrets.mask, list[Message]()
    hides_files = any(rule.kind != "allow" and rule.names(READ) for rule in context.policy.rules())
    kinds: dict[str, list[Error]] = {}
    for error in errors:
        message = mask(_without_values(error) if hides_files else error.message)
        kinds.setdefault(one_line(message, _MESSAGE_CHARACTERS), []).append(error)
    room, left = context.room(_CHARACTERS), len(errors)
    for message, alike in list(kinds.items())[:_MOST_KINDS]:
        first, *more = dict.fromkeys(f"{one_line(context.workspace.name(each.path))}:{each.line}" for each in alike)
        also = (
            Message.joined("", ["    ", Message("Also at {places}.", places=some_message(more, _MOST_PLACES))])
            if more
            else ""
        )
        row = Message.joined("\n", [f"{first}: {message}\n    {one_line(mask(alike[0].source), 160)}", also])
        if (room := room - len(str(row))) < 0 and rows:
            break
        rows.append(row)
        left -= len(alike)
    return [*rows, Message("And {left:,} more.", left=left)] if left else rows


def _without_values(error: Error) -> str:
    """The message without values from elsewhere. A constant's type spells its value, and its file may be denied."""
    return _VALUE.sub(lambda value: value[0] if value[0].strip('"') in error.source else "…", error.message)
