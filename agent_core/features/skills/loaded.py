"""A loaded skill in a conversation. It is pinned there, so that every compression keeps it word for word."""

import os
import re
import sys
from itertools import islice
from pathlib import Path

from jace.agent_core.context.history import History
from jace.agent_core.context.reminders import quoted
from jace.agent_core.events.context import Pinned
from jace.agent_core.features.skills.library import Item
from jace.agent_core.features.skills.settings import SkillSettings
from jace.agent_core.llm.tokens import estimate
from jace.agent_core.tools.base import RunContext

_OPENING = re.compile(r'(?:<system-reminder>\n)?<skill name="(.*)">\n')
_FILES_NAMED = 30


def presented(skill: Item, body: str) -> str:
    """It lists the skill's folder, so it belongs in a thread."""
    paths = (Path(folder, name) for folder, _, names in os.walk(skill.folder) for name in sorted(names))
    names = (path.relative_to(skill.folder).as_posix() for path in paths)
    others = (name for name in names if name != skill.path.name and "/." not in f"/{name}")
    files = ", ".join(islice(others, _FILES_NAMED))
    note = files and f"\n\nIts relative paths start at {skill.folder}, where you may read: {files}"
    return quoted(f'<skill name="{skill.name}">\n{body or skill.description}{note}\n</skill>')


def pinned(history: History) -> dict[str, int]:
    """By the skill's name, the item that holds it; the oldest first."""
    openings = ((_OPENING.match(text), item) for item, text in history.record.pinned.items())
    return {opening[1]: item for opening, item in openings if opening}


def pin(item: int, text: str, history: History, context: RunContext) -> None:
    """Older skills give way where all would take too much of the window."""
    room = (context.window or sys.maxsize) * context.config.table(SkillSettings).kept_share - estimate(text)
    if not (opening := _OPENING.match(text)) or room < 0:
        return
    for name, older in reversed(pinned(history).items()):
        if name == opening[1] or (room := room - estimate(history.record.pinned[older])) < 0:
            context.emit(Pinned(item=older, text=""))
    context.emit(Pinned(item=item, text=text))
