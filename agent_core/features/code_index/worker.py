"""Keeps an object in a process of its own, so that heavy imports and parsing never hold up Jace.

The process ends when its input closes, so it cannot outlive Jace.
"""

import asyncio
import contextlib
import gc
import importlib
import logging
import os
import pickle
import shutil
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from queue import SimpleQueue
from typing import Any, BinaryIO

from jace.agent_core.errors import JaceError
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.text.language import language, use_language
from jace.agent_core.workspace.shell import environment

log = logging.getLogger(__name__)

Report = Callable[[Any], None]
_HEADER = 8
_OBJECTS_PER_COLLECTION = 200_000
"""How many new objects start a collection, in place of Python's 700. Indexing makes many, and little garbage."""


class WorkerDied(JaceError):
    """Raised when the process ended in the middle of a call. The next call starts another."""


class Worker:
    def __init__(self, factory: str, argument: object, environ: Mapping[str, str]) -> None:
        """`factory` is `module:Class`, and is called with `argument` in the process, which starts at the first call."""
        self._first_message = (factory, argument)
        self._environ = environ
        self._process: asyncio.subprocess.Process | None = None
        self._lock = asyncio.Lock()

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.returncode is None

    async def call(self, method: str, *arguments: object, listen: Report = lambda _: None) -> Any:
        """Runs `method(report, *arguments)`. What that reports goes to `listen`. A cancel ends the process."""
        async with self._lock:
            try:
                process = await self._started()
                assert process.stdin and process.stdout
                process.stdin.write(_framed((method, arguments, language())))
                while True:
                    size = int.from_bytes(await process.stdout.readexactly(_HEADER))
                    kind, value = pickle.loads(await process.stdout.readexactly(size))
                    if kind != "progress":
                        break
                    listen(value)
            except BaseException as error:
                await self.close()
                if isinstance(error, asyncio.IncompleteReadError):
                    raise WorkerDied("The indexing process ended unexpectedly. Try again.") from None
                raise
        if kind == "fault":
            log.error("A worker failed:\n%s", value)
            fault = value.splitlines()[-1]
            raise JaceError("Indexing hit a fault ({fault}). The debug log has the details.", fault=fault)
        if kind == "refused":
            raise value
        return value

    async def retire(self) -> None:
        """Close it once the calls under way are answered."""
        async with self._lock:
            await self.close()

    async def close(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _started(self) -> asyncio.subprocess.Process:
        if not (self._process and self.running):
            # -P keeps the project's own modules from standing in for libraries. In its own session, Ctrl+C misses it.
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __name__),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
                env={**self._environ, "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
            assert self._process.stdin
            self._process.stdin.write(_framed(self._first_message))
        return self._process


class Workers:
    """One worker for each project that is asked about, such as the main folder and a worktree."""

    def __init__(self, factory: str) -> None:
        self._factory = factory
        self._workers: dict[Path, tuple[Project, Worker]] = {}

    async def of(self, project: Project) -> Worker:
        """A project's worker. Workers whose settings or rules are out of date, or whose folder is gone, are closed."""
        old = [root for root, (was, _) in self._workers.items() if not root.is_dir() or project.outdates(was)]
        retired = [self._workers.pop(root) for root in old]
        if project.root not in self._workers:
            self._workers[project.root] = project, Worker(self._factory, project, environment(project.config))
        worker = self._workers[project.root][1]
        await asyncio.gather(*(other.retire() for _, other in retired))
        await _drop_indexes([was for was, _ in retired])
        return worker

    async def close(self) -> None:
        workers, self._workers = self._workers, {}
        await asyncio.gather(*(worker.close() for _, worker in workers.values()))
        await _drop_indexes([project for project, _ in workers.values()])


async def _drop_indexes(projects: list[Project]) -> None:
    """Delete the indexes of those whose folder is gone, as a worktree's is once its work is done."""
    for project in projects:
        if not project.root.is_dir():
            await asyncio.to_thread(shutil.rmtree, project.folder, ignore_errors=True)


def _framed(message: object) -> bytes:
    data = pickle.dumps(message)
    return len(data).to_bytes(_HEADER) + data


def _receive(pipe: BinaryIO, requests: SimpleQueue[bytes]) -> None:
    while header := pipe.read(_HEADER):
        requests.put(pipe.read(int.from_bytes(header)))
    os._exit(0)


def _serve() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A library that prints must not garble the replies.
    requests: SimpleQueue[bytes] = SimpleQueue()
    incoming = os.fdopen(os.dup(0), "rb")
    # On Windows, loading numpy hangs while a thread reads standard input.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_receive, args=(incoming, requests), daemon=True).start()

    def reply(kind: str, value: object) -> None:
        replies.write(_framed((kind, value)))
        replies.flush()

    factory, argument = pickle.loads(requests.get())
    module, _, name = factory.partition(":")
    served = None
    while True:
        method, arguments, spoken = pickle.loads(requests.get())
        use_language(spoken)
        try:
            served = served or getattr(importlib.import_module(module), name)(argument)
            reply("done", getattr(served, method)(lambda value: reply("progress", value), *arguments))
        except JaceError as error:
            reply("refused", error)
        except Exception:
            reply("fault", traceback.format_exc())


if __name__ == "__main__":
    _serve()
