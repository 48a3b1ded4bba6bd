"""The source files of one language below a folder: which there are, when they changed, and what they hold."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event

from jace.agent_core.errors import ToolError
from jace.agent_core.features.language_servers.languages import Language
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.dependencies import is_installed
from jace.agent_core.workspace.encoding import decode, hints_for
from jace.agent_core.workspace.files import open_regular
from jace.agent_core.workspace.walk import GENERATED, walk

Stamps = dict[Path, tuple[int, ...]]
"""For each file that exists, what changes when it is written."""
MOST_BYTES = 2_000_000
"""A larger file is generated, and is not checked."""


def stamps(paths: Iterable[Path]) -> Stamps:
    found: Stamps = {}
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            found[path] = (status.st_mtime_ns, status.st_size, status.st_ino)
    return found


def source_files(language: Language, top: Path, root: Path, stop: Event) -> Iterator[Path]:
    """The language's files, without links, ignored files and installed packages."""

    def enter(folder: str) -> bool:
        return Path(folder).name not in GENERATED and not is_installed(Path(folder))

    suffixes = tuple(language.suffixes)
    found = (top.joinpath(*parts) for parts in walk(root, top, stop, enter) if parts[-1].endswith(suffixes))
    return (path for path in found if not os.path.islink(path))  # noqa: PTH114  (Path raises in a closed folder)


def read(path: Path, most: int = MOST_BYTES) -> bytes | None:
    """A file's bytes, or `None` if it is gone, closed or too large."""
    with suppress(OSError, ToolError), open_regular(path, path.name) as file:
        return file.read() if os.fstat(file.fileno()).st_size <= most else None
    return None


def text_of(path: Path, data: bytes | None, context: RunContext) -> str | None:
    """The text of a file with these bytes, or `None` if they are no text."""
    with suppress(ToolError):
        return None if data is None else decode(data, path.name, hints_for(path, context.config))[0]
    return None


def mentions(paths: Iterable[Path], words: Collection[str], stop: Event) -> dict[Path, list[str]]:
    """Which of the words each file holds, as UTF-8."""
    encoded, found = {word: word.encode(errors="replace") for word in words}, {}
    for path in paths:
        if stop.is_set():
            break
        data = read(path) or b""
        if held := [word for word, spelled in encoded.items() if spelled in data]:
            found[path] = held
    return found
