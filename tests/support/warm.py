"""Runs `jace` many times cheaply: one process does the imports, and forks for each run."""

import asyncio
import ctypes
import importlib
import json
import os
import pkgutil
import socket
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path


class Warm:
    """One run at a time, in this process's environment of the moment."""

    def __enter__(self):
        assert os.fork
        self._folder = tempfile.TemporaryDirectory()
        self.out, self.err = (Path(self._folder.name, name) for name in ("out", "err"))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._parent = subprocess.Popen([sys.executable, "-P", __file__], text=True, **pipes)
        return self

    def __exit__(self, *_):
        self._parent.communicate()
        self._folder.cleanup()

    def start(self, project, *arguments, unprivileged=False, file_bytes=None, hosted=False, **variables):
        """Returns the process id. `file_bytes` is the size past which no file can grow, as on a full disk.

        With `hosted`, the prompt runs in a host, and the process is its client, which prints the events.
        """
        self.out.write_bytes(b"")
        order = [
            str(project),
            arguments,
            os.environ | variables,
            str(self.out),
            str(self.err),
            unprivileged,
            file_bytes,
            hosted,
        ]
        print(json.dumps(order), file=self._parent.stdin, flush=True)
        return int(self._parent.stdout.readline())

    def wait(self):
        code = int(self._parent.stdout.readline())
        texts = (path.read_text(errors="replace") for path in (self.out, self.err))
        return subprocess.CompletedProcess("jace", code, *texts)

    def run(self, project, *arguments, **options):
        self.start(project, *arguments, **options)
        return self.wait()


def _child(project, arguments, environ, out, err, unprivileged, file_bytes, hosted):
    from jace.app.cli import main

    for number, path in enumerate((os.devnull, out, err)):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC), number)
    os.chdir(project)
    os.environ.clear()
    os.environ.update(environ)
    sys.argv = ["jace", *arguments]
    if file_bytes is not None:
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    if unprivileged and os.getuid() == 0:
        _drop_capabilities()
    return _client(arguments) if hosted else main()


def _client(arguments):
    """Forks its host, which saves the host's imports too. Exits with 3 when the host is lost."""
    from jace.agent_core.errors import HostLost
    from jace.agent_core.events.data import encode
    from jace.app import flags
    from jace.app.host.__main__ import main
    from jace.app.host.client import connect
    from jace.app.host.start import StartedHost

    options, (ours, theirs) = flags.parse("jace", arguments), socket.socketpair()
    prompt, options.prompt = options.prompt, None
    if not (host := os.fork()):
        os.setsid()
        ours.close()
        main(theirs, options)
        return 0
    theirs.close()
    print(host, file=sys.stderr, flush=True)

    async def follow(session):
        async for batch in session.events(until=await session.send(prompt), pace=0):
            sys.stdout.buffer.write(b"".join(encode(event) + b"\n" for event in batch.events))
            sys.stdout.buffer.flush()
        await session.close()

    try:
        asyncio.run(follow(connect(StartedHost(ours, options))))
    except HostLost:
        return 3
    return 0


def _drop_capabilities():
    """Root then obeys file modes as any user does, and can still read a Python that is installed in its home."""
    libc, secure_bits, no_root, version = ctypes.CDLL(None), 28, 1, 0x20080522
    assert libc.prctl(secure_bits, no_root, 0, 0, 0) == 0
    assert libc.capset((ctypes.c_uint32 * 2)(version, 0), (ctypes.c_uint32 * 6)()) == 0


def _serve():
    for name in ("llm.connection", "agent"):
        importlib.import_module(f"jace.agent_core.{name}")
    importlib.import_module("jace.agent_core.engine.feature").feature_classes()
    importlib.import_module("jace.agent_core.commands.dispatch")._modules()
    for package in map(importlib.import_module, ("jace.agent_core.events",)):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    for name in (
        "jace.app.cli",
        "jace.app.headless",
        "jace.app.host.server",
        "httpcore2",
        "anyio._backends._asyncio",
        "filelock",
    ):
        importlib.import_module(name)
    for line in sys.stdin:
        if not (pid := os.fork()):
            code = 70
            try:
                code = _child(*json.loads(line))
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(code)
        print(pid, flush=True)
        # The child is left unreaped, so that a late kill cannot reach another process with its id.
        ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        print(ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status, flush=True)


if __name__ == "__main__":
    _serve()
