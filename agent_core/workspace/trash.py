"""Deletes a large folder without the wait: a process that may outlive Jace does it."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from itertools import islice
from pathlib import Path

from jace.agent_core.settings.atomic import make_private_folder
from jace.agent_core.workspace.walk import paths_below, remove_folder

MANY_FILES = 1000
"""Fewer are deleted sooner than a process starts."""
_NAME_BYTES = 8


def move_to_trash(folder: Path, trash: Path) -> None:
    """Have a folder with many files deleted in the background. A small one, or one that cannot move, stays."""
    if _is_large(folder):
        with suppress(OSError):
            make_private_folder(trash)
            _start_deleting(folder.rename(trash / os.urandom(_NAME_BYTES).hex()))


def remove_temporary(folder: Path) -> None:
    """Delete a folder whose name is never used again, and do so in the background if it has many files."""
    if _is_large(folder):
        with suppress(OSError):
            _start_deleting(folder)
            return
    remove_folder(folder)


def empty_trash(trash: Path) -> None:
    """Go on with what a kill or a shutdown left. It does no harm if another process is still at it."""
    with suppress(OSError):
        # A setting says where the folder is, so it may be somebody else's trash too.
        if left := list(trash.glob("[0-9a-f]" * 2 * _NAME_BYTES)):
            _start_deleting(*left)


def _is_large(folder: Path) -> bool:
    return any(islice(paths_below(folder), MANY_FILES, None))


def _start_deleting(*folders: Path) -> None:
    # -E and -P keep the project's own modules from being imported.
    program = [sys.executable, "-E", "-P", "-m", f"{__package__}.trash", *map(str, folders)]
    flags, nowhere = 0, subprocess.DEVNULL
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW
    process = subprocess.Popen(
        program,
        cwd=Path(sys.executable).anchor,  # Windows cannot delete a folder in which a process works.
        stdin=nowhere,
        stdout=nowhere,
        stderr=nowhere,
        start_new_session=True,
        creationflags=flags,
    )
    threading.Thread(target=process.wait, name="reap-trash", daemon=True).start()


if __name__ == "__main__":
    if sys.platform != "win32":
        os.nice(10)
    for path in map(Path, sys.argv[1:]):
        try:
            path.unlink()
        except OSError:
            remove_folder(path)
