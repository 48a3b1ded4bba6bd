"""Making outside text safe and short enough to show.

`some`, `duration` and `money` write English, for a model. Each has a `local_` twin for a person, and a `_message` twin
for both, to pass as a value to a `Message` or an error.
"""

import re
import time
from collections.abc import Sequence

from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex

_ESCAPES = regex(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours, cursor moves, screen switches
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles, links, clipboard writes
    r"|\x1b[()*+][0-~]"  # character sets
)
# Direction overrides are here because they can make a command read as something that it is not.
_CONTROLS = regex("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Drop terminal escapes and control characters, keeping line feeds and tabs."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text))


def with_line_feeds(text: str) -> str:
    """The text with a line feed for each kind of line end."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def revealed(text: str) -> str:
    """Spell out control characters, for text that the user approves and so must see whole."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str, limit: int = 200) -> str:
    """Printable text on a single line of at most `limit` characters."""
    line = " ".join(printable(text[: limit * 8]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def may_mention(text: str) -> bool:
    """Whether it has an `@`, or the one that a Chinese input method types."""
    return "@" in text or "＠" in text


def backticks(text: str, least: int = 3) -> str:
    """A Markdown code fence that nothing in the text can close."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def count(number: int, noun: str, plural: str = "") -> str:
    """A number with its noun: `1 step`, `3 steps`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some_message(names: Sequence[str], most: int) -> Message:
    """A shortened list: `a, b and 3 more`."""
    listed = ", ".join(names[:most])
    if len(names) <= most:
        return Message.verbatim(listed)
    return Message("{names} and {n:,} more", names=listed, n=len(names) - most)


def some(names: Sequence[str], most: int) -> str:
    return str(some_message(names, most))


def local_some(names: Sequence[str], most: int) -> str:
    return some_message(names, most).local


def local_time(moment: float) -> str:
    """A moment as text: `2030-01-31 09:00`."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def tokens(number: int) -> str:
    """A short token count: `950`, `8.2K`, `38K`, `1.0M`."""
    if number >= 999_500:
        return f"{number / 1e6:.1f}M"
    if number >= 9_950:
        return f"{number / 1e3:.0f}K"
    return f"{number / 1e3:.1f}K" if number >= 1000 else str(number)


def duration_message(seconds: float) -> Message:
    """A duration as text: `0.4 s`, `12 s`, `3 min 5 s`."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes > 0:
        return Message("{minutes} min {seconds} s", minutes=minutes, seconds=rest)
    return Message("{seconds} s", seconds=f"{seconds:.1f}" if seconds < 9.95 else rest)


def duration(seconds: float) -> str:
    return str(duration_message(seconds))


def local_duration(seconds: float) -> str:
    return duration_message(seconds).local


def money_message(cost: dict[str, float] | None, partial: bool = False) -> Message:
    """A cost as text: `¥0.21`, `$0.0042 + ¥1.30` or `unknown`. A `partial` cost ends in `+ unknown`."""
    if cost is None or (partial and not cost):
        return Message("unknown")
    signs = {"USD": "$", "CNY": "¥", "EUR": "€"}
    known = " + ".join(f"{signs.get(unit, unit + ' ')}{amount:.{_decimals(amount)}f}" for unit, amount in cost.items())
    return Message("{cost} + unknown", cost=known) if partial else Message.verbatim(known or "0")


def money(cost: dict[str, float] | None, partial: bool = False) -> str:
    return str(money_message(cost, partial))


def local_money(cost: dict[str, float] | None, partial: bool = False) -> str:
    return money_message(cost, partial).local


def _decimals(amount: float) -> int:
    return 2 if amount >= 0.01 or not amount else 4 if amount >= 0.0001 else 6
