"""One session's append-only log: the bus's journal, and the source of everything that a resume restores."""

import contextlib
import heapq
import os
from collections.abc import Callable, Iterable, Iterator
from io import FileIO
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from jace.agent_core.errors import SessionBusy, SessionError
from jace.agent_core.events import (
    MAIN,
    Cleared,
    Event,
    QuestionAsked,
    Rewound,
    ToolFinished,
    TurnEnded,
    TurnStarted,
    UserMessage,
)
from jace.agent_core.events.data import encode
from jace.agent_core.events.questions import Choice
from jace.agent_core.events.sessions import SessionForked, SessionNamed
from jace.agent_core.secrets.events import as_asked
from jace.agent_core.settings.atomic import private_opener
from jace.agent_core.storage import codec
from jace.agent_core.storage.blobs import Blobs
from jace.agent_core.storage.spare import Spare
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message
from jace.agent_core.workspace.programs import own_command

if TYPE_CHECKING:
    from filelock import BaseFileLock

LOG_FILE = "log.jsonl"
BLOBS = "blobs"
INLINE_CHARACTERS = 8_000
LIVE_BYTES = 4_000_000
_TITLE_CHARACTERS = 160
_LAST_SEQ = "last-seq"
"""The file that keeps the highest sequence number, so that one which a client has seen is never used again."""


class _Lines:
    """A file that only ever grows by whole lines."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        self._file: FileIO | None = None

    def write(self, data: bytes) -> None:
        if self._file is None:
            self._file = FileIO(self.path, "a", opener=private_opener)
            self.size = self._file.seek(0, os.SEEK_END)
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            with contextlib.suppress(OSError):
                self._file.truncate(self.size)
            raise
        self.size += len(data)

    def sync(self) -> None:
        if self._file:
            with contextlib.suppress(OSError, ValueError):
                os.fsync(self._file.fileno())

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def remove(self) -> None:
        self.close()
        self.size = 0
        with contextlib.suppress(OSError):
            self.path.unlink()


class SessionLog:
    """The files of an open session.

    Durable events go to `log.jsonl`. Live ones go to `live.jsonl`, which lasts only while the session is open:
    slow subscribers catch up from it, and after a crash it holds the reply that was streaming.

    Nothing is written before the first user message, so opening Jace and leaving makes no session.
    What cannot be written waits in memory and in a spare file, and is tried again with each new event.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.blobs = Blobs(folder / BLOBS)
        self.last_seq = 0
        self.last_turn = 0
        self.title = self.name = ""
        self._cleared: list[tuple[int, str]] = []
        """The title that each clearing took away, with its turn: a rewind to before it brings that back."""
        self.last_turn_failed = False
        self.heads: dict[str, int] = {}
        self.mask: Callable[[Event], Event] = lambda event: event
        """Takes the secrets out of each new event."""
        self.damaged_lines = 0
        self.on_failure: Callable[[OSError], object] = lambda _: None
        self.failure = ""
        """Why the log cannot be written, or empty while it can."""
        self.saved = False
        """Whether the session is meant to be on disk."""
        self._log = _Lines(folder / LOG_FILE)
        self._live = _Lines(folder / "live.jsonl")
        self._unwritten: list[tuple[Event, bytes]] = []
        self._lock: BaseFileLock | None = None
        self._spare = Spare(folder)
        self.is_spared = False
        """Whether what cannot be written is safe in a temporary place."""

    @property
    def id(self) -> str:
        return self.folder.name

    def reopen(self) -> Iterator[Event]:
        """Take over a stored session. Yields its events, then the live ones that a crash left after them."""
        try:
            self._acquire()
            self.saved = True
            line = b"\n"
            with self._log.path.open("rb") as file:
                for line in file:
                    if event := codec.decode(line):
                        self._note(event)
                        yield event
                    elif line.strip() and not line.endswith(codec.TORN):
                        self.damaged_lines += 1
            self._log.write(b"" if line.endswith(b"\n") else b"\n" if codec.decode(line) else codec.TORN)
            for event in self._spared():
                self._note(event)
                yield event
            for event in codec.read_events(self._live.path, self.last_seq):
                self._note(event)
                yield event
            self._live.remove()
            with contextlib.suppress(OSError, ValueError):
                self.last_seq = max(self.last_seq, int((self.folder / _LAST_SEQ).read_bytes()))
        except OSError as error:
            raise SessionError(
                "Cannot open the session in {folder}: {why}.", folder=self.folder, why=Message.detail(error)
            ) from error

    def bring_back(self) -> None:
        """Open a session only so that `close` writes what an earlier Jace left in a spare file."""
        self._spare.take()
        self._acquire()
        self._log.write(b"")
        for _ in self.reopen():
            pass

    def _spared(self) -> list[Event]:
        """The events that an earlier Jace could not write here. They wait to be written again."""
        path, found, seq = self._spare.take(), [], self.last_seq
        for line in path.read_bytes().splitlines() if path else ():
            if (event := codec.decode(line)) and event.seq > seq:
                found.append(event)
                self._unwritten.append((event, line + b"\n"))
                seq = event.seq
        if not found:
            self._spare.remove()
        return found

    def append(self, event: Event) -> Event:
        # What is published is what a resume will read, so that both lead to the same request.
        given, event = event, self.mask(event)
        masked = event is not given
        try:
            line = msgspec.json.encode(event)
        except UnicodeEncodeError:
            line = encode(event)
            event = codec.decode(line) or event
        stored = event
        if isinstance(event, ToolFinished) and len(event.text) > INLINE_CHARACTERS:
            with contextlib.suppress(OSError):
                event = replace(event, blob=self.blobs.put(event.text.encode()))
                stored = replace(event, text="")
                line = encode(stored)
        elif isinstance(event, TurnStarted) and self._live.size > LIVE_BYTES:
            self._live.remove()
        self._note(event)
        self.saved = self.saved or isinstance(event, UserMessage)
        if event.durable or not self.failure:
            self._unwritten.append((stored, line + b"\n"))
        if self.saved and self._unwritten:
            self._flush()
        return as_asked(given, event) if masked else event

    def since(self, seq: int) -> Iterator[Event]:
        return heapq.merge(
            codec.read_events(self._log.path, seq, self._log.size),
            codec.read_events(self._live.path, seq, self._live.size),
            [event for event, _ in self._unwritten if event.seq > seq],
            key=lambda event: event.seq,
        )

    def stored(self) -> Iterator[Event]:
        """The durable events so far."""
        unwritten = [event for event, _ in self._unwritten if _lasts(event)]
        return chain(codec.read_events(self._log.path, 0, self._log.size), unwritten)

    def sync(self) -> None:
        """Make the log survive a power cut too. Each event already survives a crash of Jace."""
        self._log.sync()

    def set_room_aside(self) -> None:
        if self._log.size and not self.failure:
            self._spare.reserve()

    def retry(self) -> None:
        if self.saved and self.failure:
            self._flush()

    @property
    def is_only_in_memory(self) -> bool:
        return bool(self.failure) and not self.is_spared

    def close(self) -> None:
        if self.saved:
            self._flush()
            if self.failure:
                self._live.remove()  # That may make room.
                self._flush()
        self.saved = False
        self._spare.close()
        self._log.close()
        if self._lock:
            with contextlib.suppress(OSError):
                (self.folder / _LAST_SEQ).touch(mode=0o600)
                (self.folder / _LAST_SEQ).write_text(str(self.last_seq))
            self._live.remove()
            self._lock.release()
            self._lock = None

    def _note(self, event: Event) -> None:
        self.last_seq = max(self.last_seq, event.seq)
        self.last_turn = max(self.last_turn, event.turn)
        if _lasts(event):
            self.heads[event.agent_id] = event.seq
        if isinstance(event, UserMessage) and not self.title and event.agent_id == MAIN:
            self.title = one_line(event.shown, _TITLE_CHARACTERS)
        elif isinstance(event, Cleared) and event.agent_id == MAIN:
            self._cleared.append((event.turn, self.title))
            self.title = ""
        elif isinstance(event, Rewound) and event.agent_id == MAIN:
            while self._cleared and self._cleared[-1][0] >= event.to_turn:
                self.title = self._cleared.pop()[1]
        elif isinstance(event, SessionNamed | SessionForked):
            self.name = event.name if isinstance(event, SessionNamed) else ""
        elif isinstance(event, TurnEnded) and event.agent_id == MAIN:
            self.last_turn_failed = event.summary.status == "failed"

    def _flush(self) -> None:
        durable: list[bytes] = []
        live: list[bytes] = []
        for event, line in self._unwritten:
            (durable if _lasts(event) else live).append(line)
        try:
            self._acquire()
            if durable:
                # One write, so that a log is never seen with its header and without its first message.
                self._log.write(b"".join(durable))
                self._spare.remove()
            self._unwritten.clear()
            self.failure = ""
            if live:
                with contextlib.suppress(OSError):
                    self._live.write(b"".join(live))
        except OSError as error:
            was_spared, self.is_spared = self.is_spared, self._spare.keep(b"".join(durable))
            if not self.failure or (was_spared and not self.is_spared):
                self.failure = error.strerror or str(error)
                self.on_failure(error)

    def _acquire(self) -> None:
        if not self._lock:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = lock_session(self.folder)


def lock_session(folder: Path) -> "BaseFileLock":
    """Take the lock that is needed to write or delete a session. Raises `SessionBusy`."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / "lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise SessionBusy(
            "Session {name} is open in another Jace. "
            "If `{jace} ps` lists it, `{jace} --resume {name}` joins it and `{jace} stop {name}` ends it. "
            "Otherwise close that Jace first, or work on a copy with /session fork {name}",
            jace=own_command(),
            name=folder.name,
        ) from None
    return lock


def _lasts(event: Event) -> bool:
    """Whether an event is stored. A picker's is not: its options can be thousands, and quote other sessions."""
    return event.durable and not (isinstance(event, QuestionAsked) and isinstance(event.question, Choice))


def not_rewound(events: Callable[[], Iterable[Event]]) -> Iterator[Event]:
    """The events that no rewind took back. They are read twice, so that a long session is never held in memory."""
    rewinds = [event for event in events() if isinstance(event, Rewound)]
    for event in events():
        if not any(event.seq <= rewind.seq and event.turn >= rewind.to_turn for rewind in rewinds):
            yield event
