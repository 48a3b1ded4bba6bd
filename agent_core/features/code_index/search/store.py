"""A LanceDB table that several processes share, and that stays small."""

import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import lancedb
import pyarrow as pa
from filelock import FileLock, Timeout

from jace.agent_core.errors import JaceError
from jace.agent_core.settings.atomic import make_private_folder

_TABLE = "rows"
_MOST_VERSIONS = 24


class Store:
    """A table whose rows have a whole number as `id`. All of it can be made again, so a damaged table is dropped.

    Reading takes the lock too: only so can old versions be deleted at once.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._version: int | None = None
        self._searched: tuple[int | None, Any] = (None, None)
        """A version, and the table opened at it. To open it for each query would take as long as the search."""

    @contextmanager
    def locked(self, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        try:
            make_private_folder(self._folder)
            lock = FileLock(self._folder / "lock")
            try:
                lock.acquire(timeout=0.2)
            except Timeout:
                on_wait()
                lock.acquire()
            try:
                (self._folder / "used").touch()
                yield
            finally:
                lock.release()
        except OSError as error:
            raise self._unwritable(error) from None

    def rows_if_changed(self, again: bool = False) -> pa.Table | None:
        """Every row, unless the table is as this process last left it."""
        try:
            table = self._open()
            version = 0 if table is None else table.version
            if version == self._version and not again:
                return None
            self._version = version
            if table is not None:
                return table.to_arrow()
        except BaseException:  # A panic in LanceDB's Rust is no `Exception`.
            self.drop()
        return pa.table({"id": pa.array([], pa.int64())})

    def nearest(self, vector: Any, most: int) -> pa.Table | None:
        """The `id` and `_distance` (1 less the dot product) of the nearest rows. `None` if the table is lost."""
        for again in (False, True):  # Another process may have deleted the open table's version.
            with suppress(BaseException):
                if again or self._searched[0] != self._version:
                    self._searched = self._version, self._open()
                query = self._searched[1].search(vector).distance_type("dot")
                return query.select(["id", "_distance"]).limit(most).to_arrow()
        self.drop()
        return None

    def write(self, rows: pa.Table | None, removed: Collection[int] = ()) -> None:
        """Delete some rows and add others. If it is cut short, some rows are merely missing."""
        try:
            if (table := self._open()) is not None:
                if removed:
                    table.delete(f"id IN ({','.join(map(str, removed))})")
                if rows:
                    table.add(rows)
            elif rows:
                table = lancedb.connect(self._folder).create_table(_TABLE, rows)
            self._version = 0 if table is None else table.version
        except Exception as error:
            raise self._unwritable(error) from None

    def compact(self, always: bool = False) -> None:
        """Compact the table, since each write leaves a version and a small file behind."""
        try:
            if (table := self._open()) is not None and (always or len(table.list_versions()) > _MOST_VERSIONS):
                table.optimize(cleanup_older_than=timedelta(milliseconds=1), delete_unverified=True)
                self._version = table.version
        except BaseException:
            self.drop()

    def drop(self) -> None:
        shutil.rmtree(self._folder / f"{_TABLE}.lance", ignore_errors=True)
        self._version, self._searched = None, (None, None)

    def _open(self) -> Any:
        """Open the table afresh, since an open one misses what other processes write."""
        exists = (self._folder / f"{_TABLE}.lance").exists()
        return lancedb.connect(self._folder).open_table(_TABLE) if exists else None

    def _unwritable(self, error: Exception) -> "Unwritable":
        return Unwritable(f"Cannot write the index in {self._folder}: {error}. Check the disk's space and permissions.")


class Unwritable(JaceError):
    """Raised when the disk refuses, or the table was damaged since it was read."""
