"""Finds and reads AGENTS.md, similar files and `.claude/rules`, with what they import."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.context.front_matter import Document, Fields, parse
from jace.agent_core.context.sources import Source, entries
from jace.agent_core.errors import SettingsError, ToolError
from jace.agent_core.features.instructions.settings import InstructionSettings
from jace.agent_core.policy.policy import Policy
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import tr
from jace.agent_core.text.regex import regex
from jace.agent_core.workspace.globs import matcher

OVERRIDE = "AGENTS.override.md"
SHARED = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
"""The names of the shared rule files. `OVERRIDE` replaces them all."""
PERSONAL = ("AGENTS.local.md", "CLAUDE.local.md", "PAI.local.md", "JACE.local.md")
_TOPICS = ".claude/rules"
"""A folder with a file for each topic."""
_NAMES = (OVERRIDE, *SHARED, _TOPICS, "PAI.md", "JACE.md", *PERSONAL)
"""The names of the rule files, the weakest first."""
_MOST_TOPICS = 200
_OTHERS_CODE = {".git", "node_modules", "site-packages", ".venv"}
_IMPORT_OR_CODE = regex(r"^ *(```|~~~)(?s:.*?)^ *\1|`[^`\n]*`|(?<![!-~])@(?P<path>[^\s,;()，。；）]+)", re.MULTILINE)


class Scope(Struct, frozen=True):
    """The files that a rule with `paths` is for."""

    folders: tuple[Path, ...]
    """Where the globs start."""
    wanted: Sequence[Callable[[Sequence[str]], bool]]
    excepted: Sequence[Callable[[Sequence[str]], bool]]

    def covers(self, path: Path) -> bool:
        below = (path.relative_to(folder).parts for folder in self.folders if folder in path.parents)
        return any(
            any(glob(parts) for glob in self.wanted) and not any(glob(parts) for glob in self.excepted)
            for parts in below
        )


class Rule(Struct, frozen=True):
    """One file of rules."""

    name: str
    """Its path: from the project, or in full for the user's own."""
    text: str
    scope: Scope | None = None
    unused: tuple[str, ...] = ()
    """The fields of its front matter that have no effect."""

    def is_for(self, paths: Iterable[Path]) -> bool:
        """Whether the rule applies to one of these absolute paths."""
        return self.scope is None or any(map(self.scope.covers, paths))

    @property
    def version(self) -> str:
        return hashlib.sha256(self.text.encode(errors="replace")).hexdigest()[:6]


def may_have_rules(root: Path, paths: Iterable[Path]) -> bool:
    """Whether `Reading.on_the_way_to` could find any. It reads no file and lists no folder."""
    folders = {"/".join(path.parts[:end]) for path in paths for end in range(1, len(path.parts) + 1)}
    places = (f"{root}/{folder}/" for folder in folders)
    return any(os.access(place + name, os.F_OK) for place in places if os.access(place, os.F_OK) for name in _NAMES)


class Reading:
    """One pass over the files. A file that two others link to or import is read once."""

    def __init__(self, config: Config, policy: Policy, given: Iterable[str] = ()) -> None:
        """`given` are the real paths of files that the model has already."""
        self.problems: list[str] = []
        self.given = set(given)
        """The real paths of the files given so far. A rule with `paths` adds none, since it may never be told."""
        self.opened: set[str] = set()
        """The real path of each file that it has read, or has named in `problems`."""
        self._config, self._policy = config, policy
        self._root = config.root.resolve()
        self._walked: set[str] = set()

    def from_the_top(self) -> list[Rule]:
        """Read the top-level rules: the user's, then the project's from the repository's root down."""
        config, home = self._config, self._config.origin.user_home
        others = config.table(InstructionSettings).other_agents
        homes = [config.home, *((home / ".codex", home / ".claude") if others else ())]
        own = next(filter(None, (list(self._folder(folder, None)) for folder in homes)), [])
        if others:
            own += self._topics(home / _TOPICS, Source(config, self._policy, None), (config.project, self._root))
        return own + [rule for folder in config.project_folders for rule in self._folder(folder, folder)]

    def on_the_way_to(self, paths: Iterable[Path]) -> list[Rule]:
        """Read the rules of the subfolders that hold these paths, which are relative to the project."""
        folders = {folder for path in paths for folder in (path, *path.parents) if folder.parts}
        ours = sorted(
            folder for folder in folders if _OTHERS_CODE.isdisjoint(folder.parts) and folder.name != ".claude"
        )
        return [rule for folder in ours for rule in self._folder(self._root / folder, self._root)]

    def _folder(self, folder: Path, within: Path | None) -> Iterator[Rule]:
        source = Source(self._config, self._policy, within)
        present = {path.name for path in entries(folder)}
        texts: dict[str, str] = {}
        for name in (name for name in _NAMES if name.partition("/")[0] in present):
            path = folder / name
            if name == _TOPICS:
                yield from self._topics(path, source, (folder,))
            elif os.path.lexists(path) and not (name in SHARED and texts.get(OVERRIDE)):
                text = self._text(path, source, self.given)
                # CLAUDE.md is often a copy of AGENTS.md.
                if text not in texts.values() and (whole := self._with_imports(text, path, source, self.given)):
                    yield Rule(self._name(path, source), whole)
                texts[name] = text

    def _topics(self, folder: Path, source: Source, starts: tuple[Path, ...]) -> Iterator[Rule]:
        paths = list(islice(self._markdown_below(folder, source), _MOST_TOPICS + 1))
        if len(paths) > _MOST_TOPICS:
            self.problems.append(
                tr(
                    "Only the first {most} files in {folder} are read. Join some of them.",
                    most=_MOST_TOPICS,
                    folder=folder,
                )
            )
        for path in paths[:_MOST_TOPICS]:
            given = set(self.given)
            document = Document({}, self._text(path, source, given))
            # A line of dashes at the top may be no front matter at all, and the rules below it still hold.
            with suppress(SettingsError):
                document = parse(document.body, path)
            fields = Fields(document)
            text = self._with_imports(document.body, path, source, given)
            rule = self._scoped(Rule(self._name(path, source), text), fields.items("paths"), starts)
            if rule.scope is None:
                self.given |= given
            if text:
                yield replace(rule, unused=fields.unasked())

    def _scoped(self, rule: Rule, globs: list[str], starts: tuple[Path, ...]) -> Rule:
        if not globs:
            return rule
        rule = replace(rule, text=f"Only for the files that match {', '.join(globs)}:\n{rule.text}")
        try:
            wanted = [each for glob in globs if not glob.startswith("!") for each in _matchers(glob)]
            excepted = [each for glob in globs if glob.startswith("!") for each in _matchers(glob[1:])]
        except ToolError:
            self.problems.append(
                tr(
                    "{name} is always loaded, since a glob in its `paths` has `..` or too many alternatives. "
                    "Write it more simply.",
                    name=rule.name,
                )
            )
            return rule
        return replace(rule, scope=Scope(starts, wanted or _matchers("**"), excepted))

    def _markdown_below(self, folder: Path, source: Source) -> Iterator[Path]:
        if (real := os.path.realpath(folder)) in self._walked or not (paths := entries(folder)):
            return
        self._walked.add(real)
        try:
            source.admit(folder)
        except SettingsError as error:
            self.problems.append(error.local)
            return
        for path in (path for path in paths if not path.name.startswith(".") and path.name not in _OTHERS_CODE):
            if path.suffix.lower() == ".md":
                yield path
            else:
                yield from self._markdown_below(path, source)

    def _name(self, path: Path, source: Source) -> str:
        return Path(os.path.relpath(path, self._root) if source.within else path).as_posix()

    def _text(self, path: Path, source: Source, given: set[str]) -> str:
        """Read a rule file and add it to `given`. Returns nothing for one that is there already."""
        self.opened.add(real := os.path.realpath(path))
        if real in given:
            return ""
        try:
            text = source.read(path).strip()
        except SettingsError as error:
            self.problems.append(error.local)
            return ""
        given.add(real)
        return text

    def _with_imports(self, text: str, path: Path, source: Source, given: set[str], depth: int = 0) -> str:
        """Expand a text's imports. Returns nothing if it is only an import of what the model has already."""
        if depth == self._config.table(InstructionSettings).import_depth:
            return text
        parts = [text]
        for written in (match["path"].rstrip(".:!?") for match in _IMPORT_OR_CODE.finditer(text) if match["path"]):
            # `@name` is as often a person or a decorator, so only what exists is an import.
            target = path.parent / self._config.origin.expand_user(written)
            if not os.path.isfile(target):  # noqa: PTH113
                continue
            if imported := self._with_imports(self._text(target, source, given), target, source, given, depth + 1):
                parts.append(f"From {written}:\n{imported}")
            elif text == f"@{written}":
                return ""
        return "\n\n".join(parts)


def _matchers(glob: str) -> list[Callable[[Sequence[str]], bool]]:
    """Compile a glob. It starts at the rule's folder, even without a slash. A folder's name matches all in it."""
    whole = "./" + glob.removeprefix("./").strip("/")
    return [matcher(whole)] if whole.endswith("*") else [matcher(whole), matcher(f"{whole}/**")]
