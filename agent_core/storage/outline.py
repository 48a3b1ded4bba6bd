"""What a list of sessions shows of each. It is cached beside the log, so only new lines are ever read."""

import contextlib
import os

import msgspec

from jace.agent_core import events as ev
from jace.agent_core.events.data import encode
from jace.agent_core.events.ledger import summed
from jace.agent_core.events.sessions import SessionForked
from jace.agent_core.storage import codec
from jace.agent_core.storage.log import LOG_FILE
from jace.agent_core.storage.store import OUTLINE_FILE, Stored
from jace.agent_core.text import one_line

_EXCERPT = 160
_RECENT = 2
_WHOLE = b'{"type":"'
_WANTED = tuple(
    b'%s%s"' % (_WHOLE, str(kind.__struct_config__.tag).encode())
    for kind in (ev.UserMessage, ev.TurnEnded, ev.Spent, SessionForked)
)


class Outline(msgspec.Struct):
    size: int = 0
    """How many bytes of the log it covers."""
    title: str = ""
    """The first message."""
    recent: list[str] = []
    """The last messages after it."""
    answer: str = ""
    turns: int = 0
    cost: dict[str, float] = {}
    """Without what a fork inherited."""
    unpriced: bool = False
    forked_from: str = ""
    damaged_lines: int = 0

    def read(self, line: bytes) -> None:
        self.size += len(line)
        if not line.startswith(_WANTED) and line.startswith(_WHOLE) and line.endswith(b"}\n"):
            return
        if event := codec.decode(line):
            self._apply(event)
        elif line.strip() and not line.endswith(codec.TORN):
            self.damaged_lines += 1

    def _apply(self, event: ev.Event) -> None:
        self.turns = max(self.turns, event.turn)
        match event:
            case ev.UserMessage(agent_id=ev.MAIN) if not self.title:
                self.title = one_line(event.text, _EXCERPT)
            case ev.UserMessage(agent_id=ev.MAIN):
                self.recent, self.answer = [*self.recent, one_line(event.text, _EXCERPT)][-_RECENT:], ""
            case ev.TurnEnded(agent_id=ev.MAIN):
                self.answer = one_line(event.summary.answer or event.summary.reason, _EXCERPT)
            case ev.Spent():
                self.unpriced |= event.cost is None
                self.cost = summed(self.cost, event.cost or {})
            case SessionForked():
                self.cost, self.unpriced, self.forked_from = {}, False, event.source


def outline_of(stored: Stored) -> Outline:
    """Empty for a newer session. Nothing is written beside a damaged one."""
    if stored.newer:
        return Outline()
    cache = stored.folder / OUTLINE_FILE
    try:
        outline = msgspec.json.decode(cache.read_bytes(), type=Outline)
    except (OSError, ValueError, msgspec.DecodeError):
        outline = Outline()
    cached = outline.size
    with contextlib.suppress(OSError), (stored.folder / LOG_FILE).open("rb") as file:
        # Lines that were damaged later show only when the session is opened, but a log that was cut shows here.
        if not 0 <= cached <= os.fstat(file.fileno()).st_size:
            outline, cached = Outline(), 0
        file.seek(cached)
        for line in file:
            if line.endswith(b"\n"):
                outline.read(line)
        if outline.size != cached and stored.header and not outline.damaged_lines:
            cache.touch(mode=0o600)
            cache.write_bytes(encode(outline))
    return outline
