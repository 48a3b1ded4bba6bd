"""A LanceDB table that several processes share, and that stays small."""

import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from filelock import FileLock, Timeout

from jace.agent_core.errors import JaceError
from jace.agent_core.features.code_index.search.corpus import Numbers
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
                return self._read(table)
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
                table = self._connect().create_table(_TABLE, rows)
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
        self._version = None

    def _read(self, table: Any) -> pa.Table:
        return table.to_arrow()

    def _compaction_due(self, table: Any) -> bool:
        return len(table.list_versions()) > _MOST_VERSIONS

    def _compact(self, table: Any) -> None:
        table.optimize(cleanup_older_than=timedelta(milliseconds=1), delete_unverified=True)

    def _open(self) -> Any:
        """Open the table afresh, since an open one misses what other processes write."""
        exists = (self._folder / f"{_TABLE}.lance").exists()
        return self._connect().open_table(_TABLE) if exists else None

    def _connect(self) -> Any:
        import lancedb  # It takes seconds, and a project's first answer needs no table.

        return lancedb.connect(self._folder)

    def _unwritable(self, error: Exception) -> "Unwritable":
        return Unwritable(
            "Cannot write the index in {folder}: {error}. Check the disk's space and permissions.",
            folder=self._folder,
            error=error,
        )


class VectorIndex:
    """The index of one version of a table, which covers the first rows. Once searched, it is in memory."""

    def __init__(self, table: Any, row_ids: Numbers) -> None:
        self._table, self._row_ids = table, row_ids

    def __len__(self) -> int:
        return len(self._row_ids)

    def nearest(self, vector: Any, most: int) -> Numbers | None:
        """The positions of the nearest rows, roughly. `None` if this version has been deleted or damaged."""
        with suppress(BaseException):
            # Each write since the index was built would add a millisecond without `fast_search`, and so would a column.
            query = self._table.search(vector, "vector").distance_type("cosine").fast_search()
            found = query.select(["_distance"]).with_row_id(True).limit(most).to_arrow()
            return np.asarray(self._row_ids.searchsorted(found["_rowid"].to_numpy()))
        return None


class VectorStore(Store):
    """A table with a `vector` column and an index of it. The index lacks the last rows, until the next compaction."""

    index: VectorIndex | None = None
    """That of the rows which were read last."""

    def rebuild_index(self) -> None:
        """Replace an index that cannot be searched, unless another process has done so."""
        if self.rows_if_changed() is None:
            self.compact(always=True)
        self._version = None

    def _read(self, table: Any) -> pa.Table:
        rows = table.search().with_row_id(True).to_arrow().sort_by("_rowid")
        self.index = VectorIndex(table, rows["_rowid"].to_numpy()[: _indexed(table)].copy())
        return rows

    def _compaction_due(self, table: Any) -> bool:
        return table.count_rows() - _indexed(table) > _MOST_UNINDEXED or super()._compaction_due(table)

    def _compact(self, table: Any) -> None:
        from lancedb.index import IvfRq, IvfSq

        # Compaction can reorder the rows, so no index may outlive it.
        if table.list_indices():
            table.drop_index(_INDEX)
        super()._compact(table)
        if table.count_rows() > _MOST_UNINDEXED:
            # With one partition every row is compared, and there is nothing to train. RaBitQ takes a bit for each
            # dimension, in whole bytes.
            options: dict[str, Any] = {"distance_type": "cosine", "num_partitions": 1}
            whole_bytes = table.schema.field("vector").type.list_size % 8 == 0
            config = IvfRq(num_bits=1, **options) if whole_bytes else IvfSq(**options)
            with suppress(RuntimeError):  # It refuses vectors that are all zero.
                table.create_index("vector", config=config, name=_INDEX)


def _indexed(table: Any) -> int:
    statistics = table and table.index_stats(_INDEX)
    return int(statistics.num_indexed_rows) if statistics else 0


class Unwritable(JaceError):
    """Raised when the disk refuses, or the table was damaged since it was read."""
