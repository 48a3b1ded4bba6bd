"""Reads the files that override layers of the system prompt: the user's, then those of a trusted project."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.config import PromptFile
from jace.agent_core.settings.project import same_place
from jace.agent_core.settings.trust import Trust, consent_for
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.text import printable, revealed


def read_prompt_files(home: Path, folders: Sequence[Path], trust: Trust) -> tuple[PromptFile, ...]:
    return (*_read_all(home / "prompts"), *(file for folder in folders for file in _trusted(home, folder, trust)))


def _trusted(home: Path, root: Path, trust: Trust) -> tuple[PromptFile, ...]:
    folder = root / ".jace" / "prompts"
    if same_place(folder, home / "prompts") or not (local := _read_all(folder, root)):
        return ()
    texts = {file.path.name: file.problem or file.text for file in local}
    shown = revealed("\n\n".join(f"{name}:\n{text}" for name, text in texts.items()))
    title = f"This project's changes to the system prompt{trust.where(root)}"
    return local if trust.allows(replace(consent_for(folder, title, texts), text=shown)) else ()


def _read_all(folder: Path, within: Path | None = None) -> tuple[PromptFile, ...]:
    with suppress(OSError):
        return tuple(_read(path, within) for path in sorted(folder.iterdir()) if path.suffix.lower() == ".md")
    return ()


def _read(path: Path, within: Path | None) -> PromptFile:
    try:
        if within and path.exists() and not path.resolve().is_relative_to(within):
            return PromptFile(path, problem=f"{path} leads out of the project, so it is not used.")
        return PromptFile(path, printable(read_typed(path)).strip())
    except SettingsError as error:
        return PromptFile(path, problem=str(error))
