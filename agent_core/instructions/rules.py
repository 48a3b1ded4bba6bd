"""Finds and reads AGENTS.md and its relatives, with what they import."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from jace.agent_core.context.sources import Source, entries
from jace.agent_core.errors import SettingsError
from jace.agent_core.policy.policy import Policy
from jace.agent_core.settings.config import Config

NAMES = (
    ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"),
    ("PAI.md",),
    ("JACE.md",),
    ("AGENTS.local.md", "CLAUDE.local.md"),
    ("PAI.local.md",),
    ("JACE.local.md",),
)
"""Weakest row first. Of each row, a folder's first file that says anything counts."""
_OTHERS_CODE = {".git", "node_modules", "site-packages", ".venv"}
_IMPORT_OR_CODE = re.compile(
    r"^ *(```|~~~)(?s:.*?)^ *\1|`[^`\n]*`|(?<![!-~])@(?P<path>[^\s,;()，。；）]+)", re.MULTILINE
)


@dataclass(frozen=True)
class Rule:
    name: str
    """Its path: from the project, or in full for the user's own."""
    text: str

    @property
    def version(self) -> str:
        return hashlib.sha256(self.text.encode(errors="replace")).hexdigest()[:6]


def may_have_rules(root: Path, paths: Iterable[Path]) -> bool:
    """Whether `Reading.on_the_way_to` could find any. It reads no file and lists no folder."""
    folders = {"/".join(path.parts[:end]) for path in paths for end in range(1, len(path.parts) + 1)}
    places = (f"{root}/{folder}/" for folder in folders)
    return any(
        os.access(place + name, os.F_OK)
        for place in places
        if os.access(place, os.F_OK)
        for row in NAMES
        for name in row
    )


class Reading:
    """One pass over the files. A file that two others link to or import is read once."""

    def __init__(self, config: Config, policy: Policy) -> None:
        self.problems: list[str] = []
        self._config, self._policy = config, policy
        self._root = config.root.resolve()
        self._seen: set[str] = set()

    def from_the_top(self) -> list[Rule]:
        """The user's, then the project's from the repository's root down."""
        config = self._config
        others = [config.origin.user_home / name for name in (".codex", ".claude")]
        homes = [config.home, *(others if config.settings.instructions.other_agents else ())]
        own = next(filter(None, (list(self._folder(home, None)) for home in homes)), [])
        return own + [rule for folder in config.project_folders for rule in self._folder(folder, folder)]

    def on_the_way_to(self, paths: Iterable[Path]) -> list[Rule]:
        """Those of the subfolders that hold these paths, which are relative to the project."""
        folders = {folder for path in paths for folder in (path, *path.parents) if folder.parts}
        ours = sorted(
            folder for folder in folders if _OTHERS_CODE.isdisjoint(folder.parts) and folder.name != ".claude"
        )
        return [rule for folder in ours for rule in self._folder(self._root / folder, self._root)]

    def _folder(self, folder: Path, within: Path | None) -> Iterator[Rule]:
        source = Source(self._config, self._policy, within)
        present = {path.name for path in entries(folder)}
        for row in NAMES:
            for path in (folder / name for name in row if name.partition("/")[0] in present):
                if os.path.realpath(path) in self._seen:
                    break
                if os.path.lexists(path) and (text := self._read(path, source)):
                    yield Rule(Path(os.path.relpath(path, self._root) if within else path).as_posix(), text)
                    break

    def _read(self, path: Path, source: Source, depth: int = 0) -> str:
        try:
            text = source.read(path).strip()
        except SettingsError as error:
            self.problems.append(str(error))
            return ""
        if text:
            self._seen.add(os.path.realpath(path))
        if depth == self._config.settings.instructions.import_depth:
            return text
        parts = [text]
        for written in (match["path"].rstrip(".:!?") for match in _IMPORT_OR_CODE.finditer(text) if match["path"]):
            # `@name` is as often a person or a decorator, so only what exists is an import.
            target = path.parent / self._config.origin.expand_user(written)
            is_new = os.path.isfile(target) and os.path.realpath(target) not in self._seen  # noqa: PTH113
            if is_new and (imported := self._read(target, source, depth + 1)):
                parts.append(f"From {written}:\n{imported}")
        return "\n\n".join(parts)
