"""Finds the project that a working folder is part of, without starting a process."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path


def project_folders(root: Path, user_home: Path, jace_home: Path) -> tuple[Path, ...]:
    """Every folder from the outermost one that has a `.git` or a `.jace` down to `root`, without symbolic links.

    The search goes on past a submodule or a nested repository, so that the guards around it hold.
    It ends below the home folder, and below a folder such as /tmp, where anyone could leave a `.git`.
    """
    home, upwards = Path(os.path.realpath(user_home)), [Path(os.path.realpath(root))]
    for folder in upwards[0].parents:
        if home.is_relative_to(folder) or _is_shared(folder):
            break
        upwards.append(folder)
    while len(upwards) > 1 and not (is_repository(upwards[-1]) or _has_settings(upwards[-1], jace_home)):
        upwards.pop()
    return tuple(reversed(upwards))


def top_of(folders: Sequence[Path], jace_home: Path) -> Path:
    """The nearest repository, or else the nearest folder with a `.jace`, or else the working folder."""
    marked = [it for it in folders if is_repository(it)] or [it for it in folders if _has_settings(it, jace_home)]
    return (marked or folders)[-1]


def is_repository(folder: Path) -> bool:
    """Whether it has a `.git`, which in a submodule or a linked worktree is a file."""
    return os.path.lexists(folder / ".git")


def main_checkout(folder: Path) -> Path | None:
    """For the top of a linked git worktree, the top of the checkout that it was made from."""
    try:
        if not (folder / ".git").is_file():
            return None
        with (folder / ".git").open("rb") as file:
            git_dir = Path(os.path.realpath(folder / os.fsdecode(file.read(8192)).removeprefix("gitdir:").strip()))
    except (OSError, ValueError):
        return None
    return git_dir.parents[2] if git_dir.parts[-3:-1] == (".git", "worktrees") else None


def _has_settings(folder: Path, jace_home: Path) -> bool:
    """A `.jace` that holds Jace's state is somebody's home folder, and marks no project."""
    own = os.path.realpath(folder / ".jace")
    return os.path.isdir(own) and own != os.path.realpath(jace_home) and not os.path.lexists(f"{own}/state")  # noqa: PTH112 - Path raises where it may not look


def _is_shared(folder: Path) -> bool:
    try:
        return bool(folder.stat().st_mode & stat.S_ISVTX)
    except OSError:
        return True
