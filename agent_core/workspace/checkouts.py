"""Which branch the repositories that hold some files are on. It reads git's files, and so starts no program."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from jace.agent_core.events.changes import Checkout
from jace.agent_core.text.language import Message


def checkouts(root: Path, paths: Iterable[str]) -> tuple[Checkout, ...]:
    """The checkout of the nearest repository above each path."""
    tops: set[Path] = set()
    seen: set[Path] = set()
    for path in paths:
        for folder in (root / path).parents:
            if folder in seen:
                break
            seen.add(folder)
            if os.path.lexists(folder / ".git"):
                tops.add(folder)
                break
    found = (
        checkout(root, os.path.relpath(top, root) if top.drive == root.drive else str(top)) for top in sorted(tops)
    )
    return tuple(filter(None, found))


def checkout(root: Path, folder: str) -> Checkout | None:
    """A repository's branch and commit. `None` where `folder` is not the top of one."""
    git = _git_folder(root / folder)
    if not (head := _text(git / "HEAD")):
        return None
    if not head.startswith("ref: "):
        return Checkout(folder=folder, commit=head)
    reference, common = head.removeprefix("ref: "), git / _text(git / "commondir")
    commit = _text(common / reference)
    if not commit and (packed := re.search(rf"(?m)^(\w+) {re.escape(reference)}$", _text(common / "packed-refs"))):
        commit = packed[1]
    commit = commit if re.fullmatch(r"[0-9a-f]{40,64}", commit) else ""
    return Checkout(folder=folder, branch=reference.removeprefix("refs/heads/"), commit=commit)


def branch_at(folder: Path) -> str:
    """The branch of the repository that holds a folder, or else the start of its commit's id."""
    top = next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)
    head = _text(_git_folder(top) / "HEAD") if top else ""
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else head[:7]


def _git_folder(top: Path) -> Path:
    pointer = _text(top / ".git")  # A worktree or a submodule has one.
    return top / (pointer.removeprefix("gitdir: ") or ".git")


def moved_away(root: Path, then: Checkout) -> Message | None:
    """In words, how the repository has left the branch that it was on. `None` if not, or if the commit is the same."""
    now = checkout(root, then.folder)
    if now is None or now.commit == then.commit or (now.branch and now.branch == then.branch):
        return None
    name = Message("the project") if set(Path(then.folder).parts) <= {".."} else then.folder
    return Message(
        "the changes were made on {then}, and {name} is on {now} now", then=_place(then), name=name, now=_place(now)
    )


def _place(place: Checkout) -> Message:
    return (
        Message("the branch {branch}", branch=place.branch)
        if place.branch
        else Message("the commit {commit}", commit=place.commit[:7])
    )


def _text(path: Path) -> str:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            return path.read_text("utf-8", "replace").strip()
    return ""
