"""Lists the skills in the prompt, loads one when asked, and keeps it pinned until the conversation is cleared."""

import asyncio
import difflib
import os
import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from jace.agent_core import events as ev
from jace.agent_core.context.history import History
from jace.agent_core.context.prompt import InLayer
from jace.agent_core.context.reminders import ActiveReminders, Unrewound, quoted
from jace.agent_core.context.sources import one_word
from jace.agent_core.engine.feature import Feature, Warnings
from jace.agent_core.engine.run import Run, Spec
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.events.context import Pinned
from jace.agent_core.events.display import Display
from jace.agent_core.events.features import SkillLoaded
from jace.agent_core.features.skills.library import Item, Library
from jace.agent_core.features.skills.settings import SkillSettings
from jace.agent_core.llm.tokens import estimate
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, marked, noted
from jace.agent_core.text.regex import regex
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.tools.executor import Attempt, Executor

_TOPIC = "skills"
_CHANGED = "The skills have changed. These are all that there are now:\n"
_NONE = "There are no skills any more."
_INDEX_SHARE = 0.04
_NAMES_SHOWN = 20
_NEAREST_FIRST = ("project", "user", "built-in")
_WIDTHS = (1024, 400, 250, 160, 100, 60, 30)
_OPENING = regex(r'(?:<system-reminder>\n)?<skill name="(.*)">\n')
_FILES_NAMED = 30


class Skills(Feature, InLayer):
    routine = ()
    layer = "skills"

    def __init__(self, runner: Runner) -> None:
        self.library = Library()
        self._runner = runner
        self._standing = ActiveReminders(_TOPIC)
        self._loads: Unrewound[SkillLoaded] = Unrewound(SkillLoaded)
        self._warnings = Warnings()
        self._specs: WeakKeyDictionary[History, Spec] = WeakKeyDictionary()
        """The tools and hooks of each agent's latest run. A skill's commands may do no more than that agent may."""

    @property
    def enabled(self) -> dict[str, Item]:
        off = {name.lower() for name in self._runner.config.table(SkillSettings).disabled}
        return {name: skill for name, skill in self.library.skills.items() if name not in off}

    def loaded(self, agent_id: str = ev.MAIN) -> list[str]:
        names = (load.name for load in self._loads if load.agent_id == agent_id)
        return [name for name in dict.fromkeys(names) if name.lower() in self.enabled]

    def tools(self) -> Sequence[Tool[Any]]:
        return [LoadSkill(self._load)]

    def prompt(self) -> str:
        most, window = self._runner.config.table(SkillSettings).index_tokens, self._runner.context().window
        return index(self._offered().values(), min(most, int(window * _INDEX_SHARE)) if window else most)

    def counts(self) -> dict[str, int]:
        return {"skills": len(self.enabled)}

    def carry(self, agent_id: str) -> str:
        kept = pinned(self._runner.history(agent_id))
        lost = ", ".join(name for name in self.loaded(agent_id) if name not in kept)
        note = lost and f"These skills were too long to keep. Load one again if you still need it: {lost}"
        return "\n\n".join(filter(None, [note, self._standing.text(agent_id)]))

    def apply(self, event: ev.Event) -> None:
        self._standing.apply(event)
        if self._loads.apply(event):
            self._lend()

    async def start(self, context: RunContext) -> None:
        await self.reload()
        self._warnings.say(self.library.problems, context)

    async def reload(self) -> None:
        self.library = await asyncio.to_thread(Library.read, self._runner.config, self._runner.policy)
        self.settle()

    def settle(self) -> None:
        """Unload each loaded skill that is now off or gone."""
        for name, item in pinned(self._runner.history()).items():
            if name.lower() not in self.enabled:
                self._runner.bus.publish(Pinned(item=item, text=""))
        self._lend()

    async def before_message(self, message: ev.UserMessage, history: History, context: RunContext) -> ev.UserMessage:
        if history.prompt:
            now, known = self.prompt(), self._standing.text(context.agent_id) or history.prompt.system
            if now not in known if now else "<skills>" in known:
                context.emit(ev.Reminder(topic=_TOPIC, text=_CHANGED + now if now else _NONE))
        return message

    async def before_request(self, run: Run) -> None:
        self._specs[run.history] = run.spec

    def tool_finished(self, attempt: Attempt, finished: ev.ToolFinished, context: RunContext) -> None:
        if finished.tool == LoadSkill.name and finished.status == "ok":
            history = self._runner.history(context.agent_id)
            result = next((each for each in reversed(history.messages) if each.call_id == finished.call_id), None)
            if result:
                pin(result.seq, finished.text, history, context)

    async def text_of(self, item: Item, arguments: str) -> str:
        """The filled-in text of a skill or command that the user has called by name."""
        from jace.agent_core.features.skills.template import filled

        runner, context = self._runner, self._runner.context()
        return await filled(item, arguments, Executor(runner.tools, context, runner.features), context, runner.log.id)

    async def load_for_user(self, skill: Item, arguments: str) -> None:
        """Load a skill that the user has called by name."""
        context = self._runner.context()
        text = await self._open(skill, await self.text_of(skill, arguments), context)
        pin(context.emit(ev.Reminder(topic="loaded skill", text=text)).seq, text, self._runner.history(), context)

    def find(self, name: str, among: dict[str, Item]) -> Item:
        """Find a skill or command by name. Raises `ToolError`, which names those that may be meant."""
        if skill := among.get(name := one_word(name).lower()):
            return skill
        if name in self.library.skills:
            if name in self.enabled:
                raise ToolError("The skill {name} is only for the user to call.", name=name)
            raise ToolError("The skill {name} is off. /skill on {name} turns it on.", name=name)
        near = [key for key, skill in among.items() if name in f"{key} {skill.description.lower()}"]
        near = near or difflib.get_close_matches(name[:100], among)
        hint = (
            Message("Did you mean {names}?", names=_some(near))
            if near
            else Message("The skills are: {names}.", names=_some(among) or Message("none"))
        )
        raise ToolError("There is no skill named {name!r}. {hint}", name=one_line(name, 64), hint=hint)

    async def _load(self, name: str, arguments: str, context: RunContext) -> tuple[Item, str]:
        if name.lower() not in self.library.skills:  # It may have been written a moment ago.
            await self.reload()
            self._warnings.say(self.library.problems, context)
        skill = self.find(name, self._offered())
        from jace.agent_core.features.skills.template import filled

        runner = self._runner
        spec = self._specs.get(runner.history(context.agent_id))
        executor = Executor(spec.tools if spec else runner.tools, context, spec.hooks if spec else runner.features)
        body = await filled(skill, arguments, executor, context, runner.log.id)
        return skill, await self._open(skill, body, context)

    async def _open(self, skill: Item, body: str, context: RunContext) -> str:
        text = await asyncio.to_thread(text_for_model, skill, body)
        context.emit(SkillLoaded(name=skill.name, folder=str(skill.folder)))
        return text

    def _offered(self) -> dict[str, Item]:
        return {name: skill for name, skill in self.enabled.items() if skill.for_model}

    def _lend(self) -> None:
        enabled = self.enabled
        self._runner.policy.readable_folders[:] = {
            Path(load.folder) for load in self._loads if load.name.lower() in enabled
        }


def _some(names: Iterable[str]) -> str:
    return ", ".join(list(names)[:_NAMES_SHOWN])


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


class SkillArguments(Arguments, frozen=True):
    name: str
    args: str | None = None


class LoadSkill(Tool[SkillArguments]):
    name = "load_skill"
    description = "Get a skill's instructions, and access to its files."
    arguments = SkillArguments
    effect = "read"
    on_demand = True
    waits = True  # A command in the skill may wait for the user's approval.

    def __init__(self, load: Callable[[str, str, RunContext], Awaitable[tuple[Item, str]]]) -> None:
        self._load = load

    async def preview(self, arguments: SkillArguments, context: RunContext) -> Display:
        return Display(verb=marked("Skill"), subject=arguments.name, kind="markdown")

    async def run(self, arguments: SkillArguments, context: RunContext) -> ToolResult:
        skill, text = await self._load(arguments.name, arguments.args or "", context)
        return ToolResult(text, local_text=in_place_of_body(skill))


def in_place_of_body(skill: Item) -> str:
    """What a person who does not read English is shown of a built-in skill, whose body is a prompt in English."""
    if skill.origin != "built-in":
        return ""
    return Message(
        "{description}\n\nIts steps are written for the model, in English: {path}",
        description=Message(skill.description),
        path=skill.path,
    ).translation


def text_for_model(skill: Item, body: str) -> str:
    """A skill's text for the model. It lists the skill's folder, so call it in a thread."""
    paths = (Path(folder, name) for folder, _, names in os.walk(skill.folder) for name in sorted(names))
    names = (path.relative_to(skill.folder).as_posix() for path in paths)
    others = (name for name in names if name != skill.path.name and "/." not in f"/{name}")
    files = ", ".join(islice(others, _FILES_NAMED))
    note = files and "\n\n" + noted(
        "Its relative paths start at {folder}, where you may read: {files}", folder=skill.folder, files=files
    )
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
