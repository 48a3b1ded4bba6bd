"""Gives every agent the rules, within a budget: the top-level ones in its prompt, and the others as reminders."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from jace.agent_core import events as ev
from jace.agent_core.context.history import History
from jace.agent_core.context.prompt import InLayer, override_problems
from jace.agent_core.context.reminders import ActiveReminders, quoted
from jace.agent_core.engine.feature import Feature, Warnings
from jace.agent_core.engine.run import Ending, Hook, Run
from jace.agent_core.engine.runner import Runner
from jace.agent_core.features.instructions.rules import Reading, Rule, may_have_rules
from jace.agent_core.features.instructions.settings import InstructionSettings
from jace.agent_core.llm.tokens import estimate, shorten
from jace.agent_core.settings.config import Config
from jace.agent_core.text import tokens
from jace.agent_core.text.language import tr
from jace.agent_core.text.regex import regex
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.executor import Attempt
from jace.agent_core.workspace.files import is_inside, name_in, without_links

_TOPIC = "rules:"
_CHANGED = "These rules are new or have changed. They replace any earlier version of the file."
_NEARER = (
    "These rules hold for the files in their folder, and there outrank the others. "
    "If you have just written a file there, check it against them."
)
_MATCHED = "These rules hold for a file that you have named. If you have just written it, check it against them."
_PATHS_IN_COMMAND = regex(r"""(?<=\bcd )[\w.-]+(?![\w./-])|(?<![^\s"'=])[\w-]*[./][\w./-]*""")
_COMMAND_CHARACTERS = 2000
_FEW_PATHS = 8
"""How many paths are checked on the event loop, because that is quicker than handing them to a thread."""
GONE = "none"
_OPENING = regex(r'^<rules file="(.*)" version="(\w+)">$', re.MULTILINE)
_FRAME = 15
"""The tokens that the wrapper of one file takes."""


class Instructions(Feature, InLayer):
    routine = ()
    layer = "project"

    def __init__(self, runner: Runner) -> None:
        self.rules: list[Rule] = []
        """The top-level rules, as last read."""
        self._scoped: list[Rule] = []
        """The top-level rules that wait for a file which their `paths` match."""
        self._given: set[str] = set()
        self._runner = runner
        self._standing = ActiveReminders(_TOPIC)
        self._warnings = Warnings()
        self._is_init = False
        self._reached: defaultdict[str, set[str]] = defaultdict(set)
        """By agent, the paths that it has touched since its last request."""

    def prompt(self) -> str:
        return "\n".join(fitted(self.rules, _room(self._runner.context()))[0].values())

    def carry(self, agent_id: str) -> str:
        return self._standing.text(agent_id)

    def apply(self, event: ev.Event) -> None:
        self._standing.apply(event)

    async def conclude(self, ending: Ending, steering: Hook) -> Ending:
        if self._is_init and ending.status == "success" and (self._runner.config.root / "AGENTS.md").exists():
            from jace.agent_core.features.instructions.gitignore import ignore_personal_files

            await ignore_personal_files(self._runner)
        return ending

    async def start(self, context: RunContext) -> None:
        await self.refresh(context)

    async def refresh(self, context: RunContext) -> list[str]:
        """Read the files again. Returns what is wrong with them, or with the prompt's overrides."""
        reading = Reading(context.config, self._runner.policy)
        found = await asyncio.to_thread(reading.from_the_top)
        self.rules, self._scoped = [rule for rule in found if not rule.scope], [rule for rule in found if rule.scope]
        self._given = reading.given
        problems = [*reading.problems, *cuts(self.rules, _room(context)), *override_problems(context.config)]
        self._warnings.say(problems, context)
        return problems

    async def before_message(self, message: ev.UserMessage, history: History, context: RunContext) -> ev.UserMessage:
        if context.agent_id == ev.MAIN and not message.steering:
            self._is_init = message.typed.lower().split()[:1] == ["/init"]
        if context.agent_id == ev.MAIN:
            await self.refresh(context)
        if history.prompt:
            self._tell(self.rules, _CHANGED, history, context)
            known = _known(history) if self._scoped else {}
            self._tell(
                [rule for rule in self._scoped if known.get(rule.name, GONE) != GONE], _CHANGED, history, context
            )
            self._withdraw(history, context)
        self._reached[context.agent_id].update(message.seen)
        return message

    def tool_finished(self, attempt: Attempt, finished: ev.ToolFinished, context: RunContext) -> None:
        if attempt.call and attempt.started is not None:
            action = attempt.call.action
            named = _PATHS_IN_COMMAND.findall(action.command[:_COMMAND_CHARACTERS])
            if action.cwd:
                named = [action.cwd, *(str(Path(action.cwd, path)) for path in named)]
            self._reached[context.agent_id].update(action.paths, named)

    async def before_request(self, run: Run) -> None:
        await self.after_calls(run)  # The user's message may have attached files.

    async def after_calls(self, run: Run) -> None:
        context = run.context
        if not (paths := self._reached.pop(context.agent_id, None)):
            return
        root, config = context.workspace.root, context.config
        if len(paths) <= _FEW_PATHS and not self._scoped and not may_have_rules(config.root, _inside(paths, root)):
            return
        reading = Reading(config, self._runner.policy, self._given)

        def find() -> tuple[list[Rule], list[Rule]]:
            places, nearer = (
                _in_project(paths, root, config.root.resolve()),
                reading.on_the_way_to(_inside(paths, root)),
            )
            return [rule for rule in self._scoped if rule.is_for(places)], [it for it in nearer if it.is_for(places)]

        matched, nearer = await asyncio.to_thread(find)
        self._warnings.say(reading.problems, context)
        self._tell(matched, _MATCHED, run.history, context)
        self._tell(nearer, _NEARER, run.history, context)

    def _tell(self, rules: Sequence[Rule], why: str, history: History, context: RunContext) -> None:
        if not rules:
            return
        known, (blocks, _) = _known(history), fitted(rules, _room(context))
        self._warnings.say(cuts(rules, _room(context)), context)
        for rule in rules:
            if known.get(rule.name) != rule.version:
                context.emit(ev.Reminder(topic=_TOPIC + rule.name, text=f"{why}\n{blocks[rule.name]}"))
                context.emit(ev.Notice(text=tr("Read the rules in {name}.", name=rule.name)))

    def _withdraw(self, history: History, context: RunContext) -> None:
        current = {rule.name for rule in (*self.rules, *self._scoped)}
        told = self._standing.told(history.agent_id)
        for name, version in _known(history).items():
            from_the_top = not told.get(_TOPIC + name, "").startswith(_NEARER)
            if from_the_top and version != GONE and name not in current:
                context.emit(ev.Reminder(topic=_TOPIC + name, text=block(name, GONE, "These rules no longer hold.")))


def _known(history: History) -> dict[str, str]:
    """The rules that the conversation holds. It is read afresh, so that those which compression dropped are retold."""
    told = (message.text for message in history.messages if message.injected)
    return versions_in("\n".join([history.prompt.system if history.prompt else "", *told]))


def _room(context: RunContext) -> int:
    return room_for_rules(context.config, context.window)


def _in_project(paths: Iterable[str], root: Path, project: Path) -> set[Path]:
    """Each path as it is named and as its links lead. One in a worktree stands for the same path in the project."""
    whole = (Path(resolve(root / path)) for path in paths for resolve in (os.path.normpath, os.path.realpath))
    return {project / name_in(root, path) if is_inside(path, root) else path for path in whole}


def _inside(paths: Iterable[str], root: Path) -> list[Path]:
    real = (without_links(root, path) or Path(os.path.realpath(root / path)) for path in paths)
    return [Path(name_in(root, path)) for path in real if is_inside(path, root)]


def block(name: str, version: str, text: str) -> str:
    return quoted(f'<rules file="{name}" version="{version}">\n{text}\n</rules>')


def versions_in(text: str) -> dict[str, str]:
    return dict(_OPENING.findall(text))


def room_for_rules(config: Config, window: int | None) -> int:
    most = config.table(InstructionSettings).rule_tokens
    return min(most, window // 8) if window else most


def cuts(rules: Sequence[Rule], room: int) -> list[str]:
    """A sentence on each file that does not fit."""
    return [
        tr(
            "The middle of {name} is left out, since rules get {tokens} tokens "
            "(instructions.rule_tokens, and at most an eighth of the window).",
            name=name,
            tokens=tokens(room),
        )
        for name in fitted(rules, room)[1]
    ]


def fitted(rules: Sequence[Rule], room: int) -> tuple[dict[str, str], list[str]]:
    """Fit rules into `room`, as blocks by file and a list of cut files. Short ones stay whole; long share the rest."""
    texts = {}
    for done, rule in enumerate(sorted(rules, key=lambda rule: estimate(rule.text))):
        gap = f"\n[… cut to fit. Read {rule.name} for the rest.]\n"
        texts[rule.name] = shorten(rule.text, max(0, room // (len(rules) - done) - _FRAME), gap)
        room -= estimate(texts[rule.name]) + _FRAME
    blocks = {rule.name: block(rule.name, rule.version, texts[rule.name]) for rule in rules}
    return blocks, [rule.name for rule in rules if texts[rule.name] != rule.text]
