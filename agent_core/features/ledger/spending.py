"""What one run of Jace has spent, over all its sessions, threads and background tasks."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from jace.agent_core.errors import JaceError
from jace.agent_core.events.data import Data, encode
from jace.agent_core.events.ledger import Bill, added
from jace.agent_core.settings.atomic import make_private_folder, privately
from jace.agent_core.settings.config import Config

log = logging.getLogger(__name__)

_RUNS: dict[str, "Spending"] = {}
"""By run. A run outlasts each of its agents."""


class _Entry(Data, frozen=True, kw_only=True):
    """A line of a shared run's file."""

    version: int = 1
    bill: Bill = msgspec.field(default_factory=Bill)
    raised: tuple[float, float] | None = None


class Spending:
    """It is kept in memory until the run queues a task, which any process may work. From then on it is in a file.

    Any thread may use it.
    """

    def __init__(self, file: Path) -> None:
        self.under_way = 0
        """Requests of this process that are not billed yet."""
        self.dearest: float | None = None
        """The most that one request of this process has cost."""
        self._file = file
        self._lock = threading.Lock()
        self._shared = False
        self._unwritten = _Entry()

    @staticmethod
    def of(config: Config, run_id: str = "") -> "Spending":
        """Of the run that loaded `config`, or of the one that is named."""
        run_id = run_id or config.origin.run_id
        if run_id not in _RUNS:
            _RUNS.setdefault(run_id, Spending(config.folder("queue") / "spending" / f"{run_id}.jsonl"))
        return _RUNS[run_id]

    @property
    def bill(self) -> Bill:
        return added(entry.bill for entry in self._entries())

    def limit(self, cap: float) -> float:
        """`cap`, or what the user has allowed beyond it. Changing the cap forgets that."""
        return max([cap, *(entry.raised[1] for entry in self._entries() if entry.raised and entry.raised[0] == cap)])

    def add(self, bill: Bill) -> None:
        self.dearest = max(self.dearest or 0, sum(bill.cost.values()))
        self._record(_Entry(bill=bill))

    def raise_limit(self, cap: float, limit: float) -> None:
        self._record(_Entry(raised=(cap, limit)))

    def share(self) -> None:
        """Count together with the other processes that spend for this run."""
        self._shared = True
        self._record(_Entry())

    @contextmanager
    def request(self) -> Iterator[None]:
        with self._lock:
            self.under_way += 1
        try:
            yield
        finally:
            with self._lock:
                self.under_way -= 1

    def _record(self, entry: _Entry) -> None:
        with self._lock:
            before = self._unwritten
            self._unwritten = _Entry(bill=before.bill + entry.bill, raised=entry.raised or before.raised)
            if not self._shared or self._unwritten == _Entry():
                return
            try:
                make_private_folder(self._file.parent)
                with open(self._file, "ab", opener=privately) as file:
                    file.write(b"\n" + encode(self._unwritten))
                self._unwritten = _Entry()
            except OSError as error:
                log.warning("Other processes cannot see this spending yet: %s", error)

    def _entries(self) -> list[_Entry]:
        with self._lock:
            entries = [self._unwritten]
            try:
                lines = self._file.read_bytes().splitlines() if self._shared else []
            except FileNotFoundError:
                lines = []
            except OSError as error:
                raise JaceError(f"The spending cap cannot read {self._file}: {error.strerror}.") from None
        for line in lines:
            with suppress(msgspec.DecodeError):  # Another process is writing it, or was killed while it did.
                entries.append(msgspec.json.decode(line, type=_Entry))
        return entries
