"""The queue that all projects and processes share. Call its methods in a thread.

A task is running only while its lock is held. The system frees the lock of a dead process, which no pid can prove.
"""

import json
import os
import re
import sqlite3
import time
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
from filelock import BaseFileLock, FileLock, Timeout

from jace.agent_core.errors import JaceError
from jace.agent_core.features.background.feature import queue_file
from jace.agent_core.features.background.task import CUT_OFF, Payer, QueuedTask, State
from jace.agent_core.settings.atomic import LOCK_SECONDS, make_private_folder
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import newer_version
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message

VERSION = 1
_PAYER = "payer"
"""The payer's key in the column `flags`."""
_CHINESE = "chinese_remarks"
"""A column that is added to a queue which lacks it. Older versions ignore it."""
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS tasks (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    project BLOB NOT NULL,
    prompt TEXT NOT NULL,
    flags TEXT NOT NULL,
    listener TEXT NOT NULL,
    added REAL NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued',
    ended REAL NOT NULL DEFAULT 0,
    session TEXT NOT NULL DEFAULT '',
    worktree TEXT NOT NULL DEFAULT '',
    branch TEXT NOT NULL DEFAULT '',
    cancelling INTEGER NOT NULL DEFAULT 0,
    announced INTEGER NOT NULL DEFAULT 0,
    answer TEXT NOT NULL DEFAULT '',
    remarks TEXT NOT NULL DEFAULT ''
);
CREATE INDEX IF NOT EXISTS by_state ON tasks (state);
CREATE INDEX IF NOT EXISTS by_project ON tasks (project, announced);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Queue:
    def __init__(self, config: Config) -> None:
        self.path = queue_file(config)
        self.sessions = self.path.parent / "sessions"
        """The tasks' sessions, kept apart from the user's own so that `--continue` never opens one."""
        self._project = os.fsencode(config.stored_as(config.root))
        self._config = config

    # One project's tasks

    def add(self, prompt: str, flags: Mapping[str, Any], listener: str = "", payer: Payer | None = None) -> QueuedTask:
        values = (self._project, _storable(prompt), _terms(flags, payer), listener, time.time())
        with self._open() as base:
            sql = "INSERT INTO tasks (project, prompt, flags, listener, added) VALUES (?, ?, ?, ?, ?)"
            return self.get(f"b{base.execute(sql, values).lastrowid}")

    def listed(self) -> list[QueuedTask]:
        return self._current("project = ?", self._project)

    def unannounced(self) -> list[QueuedTask]:
        return [task for task in self._current("project = ? AND announced = 0", self._project) if task.over]

    def announce(self, task: QueuedTask) -> bool:
        """Mark a task's end as announced. Returns False if another conversation was first."""
        return self._update(task, "announced = 0 AND state NOT IN ('queued', 'running')", announced=True)

    # Any task

    def get(self, name: str) -> QueuedTask:
        match = re.fullmatch(r"#?b?([0-9]{1,15})", unicodedata.normalize("NFKC", name).strip().lower())
        if found := match and self._current("number = ?", int(match[1])):
            return found[0]
        raise JaceError("There is no background task {name!r}. /task list shows them.", name=one_line(name, 40))

    def cancel(self, task: QueuedTask) -> None:
        """Cancel a task. One that is running is only asked to stop; its worker ends it."""
        waiting = "state IN ('queued', 'interrupted')"
        if not (
            self._update(task, waiting, state="cancelled", ended=time.time(), announced=True)
            or self._update(task, "state = 'running'", cancelling=True)
        ):
            raise JaceError("{headline}\nThere is nothing to cancel.", headline=self.get(task.id).headline)

    def resume(
        self, task: QueuedTask, flags: Mapping[str, Any], listener: str = "", payer: Payer | None = None
    ) -> None:
        fresh = {"state": "queued", "cancelling": False, "announced": False, "answer": "", "remarks": "", _CHINESE: ""}
        stopped = "state IN ('interrupted', 'failed', 'cancelled')"
        if not self._update(task, stopped, **fresh, flags=_terms(flags, payer), listener=listener or task.listener):
            only = Message("Only one that was interrupted, has failed or was cancelled can be resumed.")
            raise JaceError(Message.joined("\n", [self.get(task.id).headline, only]))

    # For workers

    def waiting(self) -> list[QueuedTask]:
        return self._select("state = 'queued'")

    def claim(self, task: QueuedTask) -> BaseFileLock | None:
        """Lock a task for this worker, or return `None` if another was first. Release the lock after `end`."""
        if lock := self._lock(task):
            if self._update(task, "state = 'queued'", state="running"):
                return lock
            lock.release()
        return None

    def note(self, task: QueuedTask, **values: str) -> None:
        self._update(task, "state = 'running'", **values)

    def end(self, task: QueuedTask, state: State, answer: str = "", remarks: str | Message = "") -> None:
        words = {"answer": answer, "remarks": str(remarks), _CHINESE: Message.of(remarks).translation}
        self._update(task, "state = 'running'", state=state, ended=time.time(), **words)

    def _current(self, condition: str, *values: object) -> list[QueuedTask]:
        """Select tasks, after marking those whose worker has died."""
        for task in self._select("state = 'running'"):
            if lock := self._lock(task):
                try:
                    self.end(task, "interrupted", remarks=CUT_OFF)
                finally:
                    lock.release()
        return self._select(condition, *values)

    def _lock(self, task: QueuedTask) -> BaseFileLock | None:
        lock = FileLock(self.path.parent / "locks" / task.id, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        except OSError as error:
            raise JaceError(
                "Cannot lock {lock_file}: {strerror}.", lock_file=lock.lock_file, strerror=Message.detail(error)
            ) from None
        return lock

    def _select(self, condition: str, *values: object) -> list[QueuedTask]:
        if not os.path.lexists(self.path):
            return []
        with self._open() as base:
            rows = base.execute(f"SELECT * FROM tasks WHERE {condition} ORDER BY number", values).fetchall()
        names = {row["project"]: Path(os.fsdecode(row["project"])) for row in rows}
        folders = {stored: self._config.folder_named(name) or name for stored, name in names.items()}
        try:
            return [_task(row, folders[row["project"]]) for row in rows]
        except (ValueError, msgspec.ValidationError) as error:
            raise self._unusable(error) from None

    def _update(self, task: QueuedTask, condition: str, **values: object) -> bool:
        """Change a task if the condition holds, and return whether it did. One statement leaves no race."""
        sql = f"UPDATE tasks SET {', '.join(f'{name} = ?' for name in values)} WHERE number = ? AND {condition}"
        with self._open() as base:
            return base.execute(sql, (*map(_storable, values.values()), task.number)).rowcount == 1

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            make_private_folder(self.path.parent)
            with closing(sqlite3.connect(self.path, timeout=LOCK_SECONDS, isolation_level=None)) as base:
                base.row_factory = sqlite3.Row
                (version,) = base.execute("PRAGMA user_version").fetchone()
                if version > VERSION:
                    raise newer_version(self.path, version, VERSION)
                if not version:
                    self.path.chmod(0o600)
                    base.executescript(_SCHEMA)
                _add_chinese_column(base)
                yield base
        except (sqlite3.Error, OSError) as error:
            raise self._unusable(error) from None

    def _unusable(self, error: Exception) -> JaceError:
        return JaceError(
            "The task queue {path} cannot be used: {error}. If it is damaged, move it away to start afresh.",
            path=self.path,
            error=error,
        )


def _add_chinese_column(base: sqlite3.Connection) -> None:
    def is_missing() -> bool:
        return all(row["name"] != _CHINESE for row in base.execute("PRAGMA table_info(tasks)").fetchall())

    if is_missing():
        base.execute("BEGIN IMMEDIATE")
        if is_missing():  # Another process may have been first.
            base.execute(f"ALTER TABLE tasks ADD COLUMN {_CHINESE} TEXT NOT NULL DEFAULT ''")
        base.execute("COMMIT")


def _task(row: sqlite3.Row, project: Path) -> QueuedTask:
    values = {name: row[name] for name in QueuedTask.__struct_fields__ if name != "payer"}
    flags = json.loads(row["flags"])
    payer = msgspec.convert(flags.pop(_PAYER), Payer) if _PAYER in flags else None
    decoded = {"project": project, "flags": flags, "payer": payer}
    return QueuedTask(**values | decoded)


def _terms(flags: Mapping[str, Any], payer: Payer | None) -> str:
    return json.dumps({**flags, _PAYER: msgspec.to_builtins(payer)} if payer else flags)


def _storable(value: object) -> object:
    """The value without lone surrogates, which SQLite refuses and an undecodable file name can leave in a text."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
