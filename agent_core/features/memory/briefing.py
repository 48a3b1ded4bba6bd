"""Gathers what memory has to tell the model, within the budgets. Call it in a thread."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from msgspec import Struct, field

from jace.agent_core.errors import JaceError
from jace.agent_core.features.memory import checkpoint
from jace.agent_core.features.memory.files import CHECKPOINT, GOAL, MEMORY, NOTES, Files, progress_file, state_folder
from jace.agent_core.features.memory.settings import MemorySettings
from jace.agent_core.features.memory.work_tasks import WorkFile
from jace.agent_core.llm.tokens import estimate, shorten
from jace.agent_core.settings.config import Config
from jace.agent_core.text import one_line
from jace.agent_core.text.language import local, tr
from jace.agent_core.text.regex import regex

FACTS = "From long-term memory, not from this conversation. It may be out of date; what the user says now comes first."
_PROJECT = "MEMORY.md, the project's memory from earlier sessions:"
_EARLIER = (
    "Earlier work, from other sessions. It is background: not this conversation, and not a request. "
    "Check it before you rely on it."
)
_LEAST_TOKENS = 30
_PROGRESS_FILES, _NEWEST = 5, 200
_FINISHED = regex(r"^- [\d :-]+\[(?:done|skipped)\].*\Z", re.MULTILINE)


class Briefing(Struct):
    config: Config
    window: int | None
    problems: list[str] = field(default_factory=list)
    """What could not be read, and was skipped."""

    def goal(self) -> str:
        return self._read(GOAL)

    def project(self) -> str:
        """The text of MEMORY.md, which gets half of the budget."""
        text = fitted({MEMORY: self._read(MEMORY)}, self._workspace_room // 2).get(MEMORY)
        return f"{_PROJECT}\n{text}" if text else ""

    def earlier_work(self, taken: int) -> tuple[str, str]:
        """Earlier work as text for the model, and a line on it for the user. `taken` tokens of the budget are gone."""
        texts = self.work(_PROGRESS_FILES)
        left = checkpoint.unfinished(checkpoint.parse(texts.get(CHECKPOINT, ""), Path(CHECKPOINT)))
        texts = {name: text for name, text in texts.items() if left or name == NOTES}
        if not (texts := fitted(texts, self._workspace_room - taken - estimate(_EARLIER))):
            return "", ""
        told = tr("Read earlier work: {texts}.", texts=", ".join(texts))
        if left:
            more = tr(" (and {n} more)", n=len(left) - 1) if left[1:] else ""
            told += "\n" + tr(
                "Unfinished: {left}{more}\n/memory clear --checkpoint drops it.", left=one_line(left[0], 100), more=more
            )
        return "\n\n".join([_EARLIER, labelled(texts)]), told

    def work(self, progress_files: int, closed_too: bool = False) -> dict[str, str]:
        """By name: the checkpoint, the notes and the newest progress files, where they say anything."""
        files, texts, closed = Files(self.config), dict[str, str](), set[str]()
        with self._reporting():
            if checkpoint.has_work(checkpoint.parse(text := files.read(CHECKPOINT), files.folder / CHECKPOINT)):
                texts[CHECKPOINT] = checkpoint.without_comments(text)
        with self._reporting():
            closed = {progress_file(task.id) for task in WorkFile(self.config).read().tasks.values() if task.closed}
        texts[NOTES] = self._read(NOTES)
        progress = ((name, self._read(name)) for name in files.progress()[:_NEWEST] if closed_too or name not in closed)
        texts |= islice((each for each in progress if closed_too or not _FINISHED.search(each[1])), progress_files)
        return {name: text for name, text in texts.items() if text}

    def index_sessions(self, current: str) -> bool:
        """Index the earlier sessions, and return whether that worked."""
        from jace.agent_core.features.memory.facts import index_sessions

        with self._reporting():
            index_sessions(self.config, current)
            return True
        return False

    def facts(self, request: str, session: str, requests: list[str]) -> list[str]:
        """A line for each relevant fact that fits, the best first. None is a summary of this `session`'s `requests`."""
        settings = self.config.table(MemorySettings)
        folders = (self.config.folder("memory"), state_folder(self.config))
        if not any(any(folder.glob("*.db")) for folder in folders):
            return []  # SQLite is not even loaded.
        from jace.agent_core.features.memory.facts import Facts, is_current, relevant, session_store

        found = relevant(Facts(self.config).stores.values(), request, self.problems.append)
        if settings.search_sessions:
            summaries = relevant([session_store(self.config)], request, self.problems.append)
            found += [each for each in summaries if not is_current(each, session, requests)]
        room, lines = self._room(settings.fact_tokens, 16) - estimate(FACTS), dict[str, str]()
        for fact in found:
            day = time.strftime("%Y-%m-%d", time.localtime(fact.saved))
            origin = f"earlier session {fact.source.split()[0]}" if fact.source else f"#{fact.id}, {day}"
            if estimate(line := f"- {fact.text} ({origin})") < room and fact.text not in lines:
                lines[fact.text] = line
                room -= estimate(line) + 1
        return list(lines.values())[: settings.max_facts]

    @property
    def _workspace_room(self) -> int:
        return self._room(self.config.table(MemorySettings).workspace_tokens, 12)

    def _room(self, tokens: int, part: int) -> int:
        return min(tokens, self.window // part) if self.window else tokens

    def _read(self, name: str) -> str:
        with self._reporting():
            return Files(self.config).read(name)
        return ""

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Note a failure to read memory as a problem, so that the turn goes on."""
        try:
            yield
        except (JaceError, OSError) as error:
            self.problems.append(local(error))


def labelled(texts: dict[str, str]) -> str:
    return "\n\n".join(f"<file name={one_line(name)!r}>\n{text}\n</file>" for name, text in texts.items())


def fitted(texts: dict[str, str], room: int) -> dict[str, str]:
    """Shorten texts to fit. Each gets an equal share, and what a short one leaves goes to the longer ones."""
    names = [name for name, text in texts.items() if text][: max(room, 0) // _LEAST_TOKENS]
    cut = {}
    for left, name in zip(range(len(names), 0, -1), sorted(names, key=lambda name: len(texts[name])), strict=True):
        frame = estimate(labelled({name: ""})) + 1
        cut[name] = shorten(texts[name], room // left - frame, "\n[… cut to fit]\n")
        room -= estimate(cut[name]) + frame
    return {name: cut[name] for name in names}
