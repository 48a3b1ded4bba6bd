"""Making outside text safe and short enough to show."""

import re
import time
from collections.abc import Sequence

_ESCAPES = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours, cursor moves, screen switches
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles, links, clipboard writes
    r"|\x1b[()*+][0-~]"  # character sets
)
# Direction overrides are here because they can make a command read as something that it is not.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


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


def some(names: Sequence[str], most: int) -> str:
    """A shortened list: `a, b and 3 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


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


def duration(seconds: float) -> str:
    """A duration as text: `0.4 s`, `12 s`, `3 min 5 s`."""
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def money(cost: dict[str, float] | None, partial: bool = False) -> str:
    """A cost as text: `¥0.21`, `$0.0042 + ¥1.30` or `unknown`. A `partial` cost ends in `+ unknown`."""
    if cost is None:
        return "unknown"
    signs = {"USD": "$", "CNY": "¥", "EUR": "€"}
    parts = [f"{signs.get(unit, unit + ' ')}{amount:.{_decimals(amount)}f}" for unit, amount in cost.items()]
    return " + ".join([*parts, "unknown"] if partial else parts) or "0"


def _decimals(amount: float) -> int:
    return 2 if amount >= 0.01 or not amount else 4 if amount >= 0.0001 else 6
