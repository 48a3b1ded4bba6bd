"""Skills in a conversation: the list that the model sees, the tool that loads one, and the pin that keeps it."""

import os
import re
import sys
from collections.abc import Awaitable, Callable, Iterable
from itertools import islice
from pathlib import Path

from jace.agent_core.context.history import History
from jace.agent_core.context.reminders import quoted
from jace.agent_core.events.context import Pinned
from jace.agent_core.events.display import Display
from jace.agent_core.features.skills.library import Item
from jace.agent_core.features.skills.settings import SkillSettings
from jace.agent_core.llm.tokens import estimate
from jace.agent_core.text import one_line
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult

_NEAREST_FIRST = ("project", "user", "built-in")
_WIDTHS = (1024, 400, 250, 160, 100, 60, 30)
_OPENING = re.compile(r'(?:<system-reminder>\n)?<skill name="(.*)">\n')
_FILES_NAMED = 30


def index(skills: Iterable[Item], room: int) -> str:
    """The list for the model. To fit, descriptions get shorter, then go, and at last only the nearest names stay."""
    ordered = sorted(skills, key=lambda skill: (_NEAREST_FIRST.index(skill.origin), skill.name))
    for width in _WIDTHS:
        text = _described(ordered, width)
        if estimate(text) <= room:
            break
    else:
        names = [skill.name for skill in ordered if (room := room - estimate(f"{skill.name}, ")) >= 0]
        more = len(ordered) - len(names)
        text = ", ".join(names) + (f" and {more} more. load_skill with a keyword finds them." if more else "")
    return text and quoted(f"<skills>\n{text}\n</skills>")


def _described(skills: list[Item], width: int) -> str:
    """List the skills. The user wrote theirs to be followed; Jace's own are general advice, seldom worth a request."""
    lines = [f"- {skill.name}: {one_line(skill.description, width)}" for skill in skills if skill.origin != "built-in"]
    if lines:
        lines.insert(0, "Load one when it describes the task:")
    if built_in := [skill.name for skill in skills if skill.origin == "built-in"]:
        lines.append(f"On request: {', '.join(built_in)}")
    return "\n".join(lines)


class SkillArguments(Arguments):
    name: str
    args: str | None = None


class LoadSkill(Tool[SkillArguments]):
    name = "load_skill"
    description = "Get a skill's instructions, and access to its files."
    arguments = SkillArguments
    effect = "read"
    on_demand = True
    waits = True  # A command in the skill may wait for the user's approval.

    def __init__(self, load: Callable[[str, str, RunContext], Awaitable[str]]) -> None:
        self._load = load

    async def preview(self, arguments: SkillArguments, context: RunContext) -> Display:
        return Display(verb="Skill", subject=arguments.name, kind="markdown")

    async def run(self, arguments: SkillArguments, context: RunContext) -> ToolResult:
        return ToolResult(await self._load(arguments.name, arguments.args or "", context))


def text_for_model(skill: Item, body: str) -> str:
    """A skill's text for the model. It lists the skill's folder, so call it in a thread."""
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
    """Pin a skill, so that compression keeps it. Older skills give way if all would take too much room."""
    room = (context.window or sys.maxsize) * context.config.table(SkillSettings).kept_share - estimate(text)
    if not (opening := _OPENING.match(text)) or room < 0:
        return
    for name, older in reversed(pinned(history).items()):
        if name == opening[1] or (room := room - estimate(history.record.pinned[older])) < 0:
            context.emit(Pinned(item=older, text=""))
    context.emit(Pinned(item=item, text=text))
