"""Tells the model what the frozen system prompt cannot: the date, the project's state, the mode, and a cancel."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache
from itertools import takewhile
from pathlib import Path

from jace.agent_core.context.history import History
from jace.agent_core.context.reminders import quoted
from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Run
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Reminder, UserMessage
from jace.agent_core.text import one_line
from jace.agent_core.text.decoding import legible
from jace.agent_core.text.regex import regex
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.check_commands import find_checks
from jace.agent_core.workspace.git import Repository
from jace.agent_core.workspace.shell import environment
from jace.agent_core.workspace.walk import Parts, walk

CANCELLED = "The user cancelled the last turn. Do not go on with it unless they ask."
MODES = {
    "ask": "Permission mode: ask. The user approves each edit and command.",
    "edits": "Permission mode: edits. Edits run freely; the user approves commands.",
    "sandboxed": "Permission mode: sandboxed. Edits and commands run unasked.",
    "auto": "Permission mode: auto. Calls run unasked, so take care with what cannot be undone.",
    "read-only": "Permission mode: read-only. Every change is refused: describe changes, and make none.",
}
_SECONDS = 1.0
"""The time limit of the overview. What takes longer is left out, as `git status` may in a huge repository."""
_CHANGES = 8
_DEPTH, _FOLDERS, _NAMES = 2, 40, 30
_LAYOUT_CHARACTERS = 350
_NAME_CHARACTERS = 80
_CLOSED = regex(
    r"\..*|docs?|_?examples?|bench\w*|change\w*|scripts|vendor|node_modules|testdata|fixtures?|assets|media|dist"
)
"""Folders that the overview does not open, since a task seldom starts in them."""
_UNTOLD = regex(r"\.|__pycache__|__init__|LICEN[CS]E|COPYING|CODE_OF|CONTRIBUT|SECURITY|AUTHORS|.*[.-]lock\b")


class Reminders(Feature):
    def carry(self, agent_id: str) -> str:
        return _today()

    async def before_message(self, message: UserMessage, history: History, context: RunContext) -> UserMessage:
        if "date" not in history.reminded:
            context.emit(Reminder(topic="date", text=f"{_today()}\n{await overview(context)}".rstrip()))
        elif not history.reminded["date"].startswith(_today()):
            context.emit(Reminder(topic="date", text=_today()))
        _tell_mode(history, context)
        if history.last_status == "cancelled" and not message.steering:
            context.emit(Reminder(topic="cancelled", text=CANCELLED))
        return message

    async def before_request(self, run: Run) -> None:
        _tell_mode(run.history, run.context)


def _today() -> str:
    return f"Today is {datetime.now().astimezone():%Y-%m-%d, UTC%z}."


def _tell_mode(history: History, context: RunContext) -> None:
    if history.reminded.get("permissions", MODES["ask"]) != (text := MODES[context.policy.mode]):
        context.emit(Reminder(topic="permissions", text=text))


async def overview(context: RunContext) -> str:
    """A few lines on the project, which spare the model its first request: the branch, changes, files and tests."""
    root, stop = context.workspace.root, threading.Event()

    def may_read(path: Path) -> bool:
        return context.policy.may_read(str(path))

    parts = [
        asyncio.ensure_future(_git(context, may_read)),
        asyncio.ensure_future(asyncio.to_thread(_layout, root, may_read, stop)),
        asyncio.ensure_future(asyncio.to_thread(_tests, root, may_read)),
    ]
    try:
        done, _ = await asyncio.wait(parts, timeout=_SECONDS)
    finally:
        stop.set()
        for part in parts:
            part.cancel()
    return quoted("\n".join(filter(None, (part.result() for part in parts if part in done))))


async def _git(context: RunContext, may_read: Callable[[Path], bool]) -> str:
    root = context.workspace.root
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return ""
    with suppress(JaceError, OSError):
        repository = await Repository.open(context.workspace, environment(context.config))
        branch, entries = await repository.status()
        shown = [f"{e.code.strip()} {_name(e.path)}" for e in entries[:_CHANGES] if may_read(root / e.path)]
        more = [f"{len(entries) - len(shown):,} not shown"] if len(entries) > len(shown) else []
        changes = f"changes: {', '.join([*shown, *more])}" if entries else "no changes"
        return f"Git: {one_line(legible(branch))}; {changes}"
    return ""


def _tests(root: Path, may_read: Callable[[Path], bool]) -> str:
    with suppress(OSError):
        found = [check for check in find_checks(root, may_read) if check.kind == "test"]
        listed = "; ".join(f"{each.command} ({each.script})" if each.script else each.command for each in found)
        return listed and f"Tests: {listed}"
    return ""


def _layout(root: Path, may_read: Callable[[Path], bool], stop: threading.Event) -> str:
    """The top folder, with those below it opened as far as there is room: `README.md docs/ src/{a.py b.py}`."""
    inside: defaultdict[Parts, list[str]] = defaultdict(list)

    def enter(folder: str) -> bool:
        parts = Path(folder).relative_to(root).parts
        inside[parts[:-1]].append(f"{parts[-1]}/")
        return len(parts) <= _DEPTH and len(inside) < _FOLDERS and not _CLOSED.fullmatch(parts[-1])

    for parts in takewhile(lambda _: not stop.is_set(), walk(root, root, stop, enter)):
        inside[parts[:-1]].append(parts[-1])

    @cache
    def names(folder: Parts) -> list[str]:
        listed = [name for name in inside[folder] if not _UNTOLD.match(name)]
        listed.sort(key=lambda name: not name.endswith("/"))
        shown = [name for name in listed[:_NAMES] if may_read(root.joinpath(*folder, name))]
        return [*shown, "…"] if listed[_NAMES:] else shown

    def text(folder: Parts, opened: set[Parts]) -> str:
        below = ((name, (*folder, name.removesuffix("/"))) for name in names(folder))
        return " ".join(_name(name) + (f"{{{text(path, opened)}}}" if path in opened else "") for name, path in below)

    opened: set[Parts] = {()}
    for folder in sorted(inside, key=lambda folder: ("test" in "".join(folder), len(folder), len(inside[folder]))):
        if folder[:-1] in opened and len(text((), opened | {folder})) <= _LAYOUT_CHARACTERS:
            opened.add(folder)
    return f"Files: {text((), opened)}" if names(()) else ""


def _name(name: str) -> str:
    shown = one_line(legible(name), _NAME_CHARACTERS)
    return f'"{shown}"' if " " in shown else shown
