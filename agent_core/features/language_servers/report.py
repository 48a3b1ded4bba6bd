"""Words the new errors for the model, within the room for a result and with nothing that it may not read."""

import re
from collections.abc import Sequence

from jace.agent_core.features.language_servers.matching import Error
from jace.agent_core.policy.rules import READ
from jace.agent_core.text import count, one_line, some
from jace.agent_core.tools.base import RunContext

_CHARACTERS = 2400
_MOST_KINDS = 10
_MOST_PLACES = 8
_MESSAGE_CHARACTERS = 300
_VALUE = re.compile(r'"(?:[^"\\]|\\.)*"|\b\d{3,}\b')


def report(name: str, errors: Sequence[Error], missing: Sequence[str], is_late: bool, context: RunContext) -> str:
    rows = error_rows(errors, context)
    if errors:
        rows.insert(
            0, f"{name} finds {count(len(errors), 'new error')} after the {'earlier ' if is_late else ''}edits:"
        )
    if missing:
        names = some([one_line(context.secrets.mask(each), 80) for each in missing], _MOST_PLACES)
        rows.append(f"{name} cannot find {names} among the project's installed packages.")
    return "\n".join(rows)


def error_rows(errors: Sequence[Error], context: RunContext) -> list[str]:
    """An entry for each message, with its places and the text of the first."""
    mask, rows = context.secrets.mask, list[str]()
    hides_files = any(rule.kind != "allow" and rule.names(READ) for rule in context.policy.rules())
    kinds: dict[str, list[Error]] = {}
    for error in errors:
        message = mask(_without_values(error) if hides_files else error.message)
        kinds.setdefault(one_line(message, _MESSAGE_CHARACTERS), []).append(error)
    room, left = context.room(_CHARACTERS), len(errors)
    for message, alike in list(kinds.items())[:_MOST_KINDS]:
        first, *more = dict.fromkeys(f"{one_line(context.workspace.name(each.path))}:{each.line}" for each in alike)
        row = f"{first}: {message}\n    {one_line(mask(alike[0].source), 160)}"
        row += f"\n    Also at {some(more, _MOST_PLACES)}." if more else ""
        if (room := room - len(row)) < 0 and rows:
            break
        rows.append(row)
        left -= len(alike)
    return [*rows, f"And {left:,} more."] if left else rows


def _without_values(error: Error) -> str:
    """The message without values from elsewhere. A constant's type spells its value, and its file may be denied."""
    return _VALUE.sub(lambda value: value[0] if value[0].strip('"') in error.source else "…", error.message)
