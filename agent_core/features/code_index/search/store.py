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
from lancedb.index import IvfSq

from jace.agent_core.errors import JaceError
from jace.agent_core.settings.atomic import make_private_folder

_TABLE = "rows"
_MOST_VERSIONS = 24
_INDEX = "vector_idx"
_MOST_UNINDEXED = 1000


class Store:
    """A table whose rows have a whole number as `id`. All of it can be made again, so a damaged table is dropped.

    Loading takes the lock too: only so can old versions be deleted at once.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._version: int | None = None
        self._searched: Any = None
        """The table, kept open because it holds the index in memory. Writes of this process leave that unchanged."""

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
            self._version, self._searched = version, None
            if table is not None:
                return table.to_arrow()
        except BaseException:  # A panic in LanceDB's Rust is no `Exception`.
            self.drop()
        return pa.table({"id": pa.array([], pa.int64())})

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

    def compact(self, always: bool = False) -> bool:
        """Compact the table, since each write leaves a version and a small file behind. False if it was not due."""
        try:
            if (table := self._open()) is None or not (always or self._compaction_due(table)):
                return False
            self._compact(table)
            self._version = table.version
        except BaseException:
            self.drop()
        return True

    def drop(self) -> None:
        shutil.rmtree(self._folder / f"{_TABLE}.lance", ignore_errors=True)
        self._version = self._searched = None

    def _compaction_due(self, table: Any) -> bool:
        return len(table.list_versions()) > _MOST_VERSIONS

    def _compact(self, table: Any) -> None:
        table.optimize(cleanup_older_than=timedelta(milliseconds=1), delete_unverified=True)

    def _open(self) -> Any:
        """Open the table afresh, since an open one misses what other processes write."""
        exists = (self._folder / f"{_TABLE}.lance").exists()
        return lancedb.connect(self._folder).open_table(_TABLE) if exists else None

    def _unwritable(self, error: Exception) -> "Unwritable":
        return Unwritable(f"Cannot write the index in {self._folder}: {error}. Check the disk's space and permissions.")


class VectorStore(Store):
    """A table with a `vector` column and an index of it. The index lacks the last rows, until the next compaction."""

    def indexed(self) -> int:
        """How many rows the index covers."""
        try:
            return _indexed(self._open())
        except BaseException:
            return 0

    def nearest(self, vector: Any, most: int) -> pa.Table | None:
        """The `id` and `_distance` (1 less the cosine) of the nearest indexed rows. `None` if the table is lost.

        Call it without the lock.
        """
        # The lock costs a third of a search, and is needed only once another process has deleted the open version.
        with suppress(BaseException):
            if (table := self._searched) is not None:
                return _nearest(table, vector, most)
        with self.locked():
            with suppress(BaseException):
                self._searched = self._open()
                return _nearest(self._searched, vector, most)
            self.drop()
        return None

    def _compaction_due(self, table: Any) -> bool:
        return table.count_rows() - _indexed(table) > _MOST_UNINDEXED or super()._compaction_due(table)

    def _compact(self, table: Any) -> None:
        # Compaction can reorder the rows, so no index may outlive it.
        if table.list_indices():
            table.drop_index(_INDEX)
        super()._compact(table)
        if table.count_rows() > _MOST_UNINDEXED:
            # With one partition every row is compared, and there is nothing to train. LanceDB's dot product of
            # such rows is several times slower than its cosine.
            with suppress(RuntimeError):  # It refuses vectors that are all zero.
                table.create_index("vector", config=IvfSq(distance_type="cosine", num_partitions=1), name=_INDEX)


def _nearest(table: Any, vector: Any, most: int) -> pa.Table:
    # Without `fast_search`, each write since the index was built would add a millisecond.
    query = table.search(vector, "vector").distance_type("cosine").fast_search()
    return query.select(["id", "_distance"]).limit(most).to_arrow()


def _indexed(table: Any) -> int:
    statistics = table and table.index_stats(_INDEX)
    return int(statistics.num_indexed_rows) if statistics else 0


class Unwritable(JaceError):
    """Raised when the disk refuses, or the table was damaged since it was read."""
