"""Cuts an answer into replies that the gateway takes."""

from jace.app.wechat.journal import State

MORE = "\n\n[More waits. Send /more]"
_BREAKS = ("\n\n", "\n", "。", ". ", "，", " ")


def next_reply(state: State, limit: int) -> tuple[str, int]:
    """Its text, and how many characters of the first unsent answer that uses up."""
    text = state.outbox[0].text
    # Room for the note is always left, so that a part is the same whenever it is tried.
    part = text if _units(text) <= limit else _start(text, limit - len(MORE))
    more_waits = state.replies_left == 1 and (text[len(part) :].strip() or state.outbox[1:])
    return part + MORE if more_waits and _units(part + MORE) <= limit else part, len(part)


def _start(text: str, limit: int) -> str:
    """Up to the best break in the second half of what fits."""
    fitting = text[:limit].encode("utf-16-le")[: limit * 2].decode("utf-16-le", errors="ignore")
    for mark in _BREAKS:
        if (at := fitting.rfind(mark, len(fitting) // 2)) >= 0:
            return fitting[: at + len(mark)]
    return fitting


def _units(text: str) -> int:
    """As Tencent's client counts: an emoji is two."""
    return len(text.encode("utf-16-le")) // 2
