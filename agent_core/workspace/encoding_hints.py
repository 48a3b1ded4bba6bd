"""What the project says about a file's encoding: `.gitattributes`, `.editorconfig` and the user's stored answers."""

import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.workspace.declarations import BOMS, Declared, is_wide, named
from jace.agent_core.workspace.encoding import Confirmed, Hints
from jace.agent_core.workspace.globs import Glob

_ATTRIBUTE = "working-tree-encoding"


def hints_for(path: Path, config: Config) -> Hints:
    """Never raises: a file that cannot be read is named in `problem`, since it matters only to non-ASCII writes."""
    try:
        declared = _by_git(path) or _by_editorconfig(path)
        stored = _answers(config)
        answers = stored.read().get("answers") if os.access(stored.path, os.F_OK) else None
        return Hints(declared, tuple(stored.shaped(answers, list[Confirmed])) if answers else ())
    except SettingsError as error:
        return Hints(problem=str(error))


def remember(answer: Confirmed, config: Config) -> None:
    stored = _answers(config)
    with stored.edit() as data:
        earlier = stored.shaped(data.get("answers", []), list[Confirmed])
        data["answers"] = [asdict(each) for each in (answer, *earlier)]


def _answers(config: Config) -> StateFile:
    return StateFile(config.folder("state") / "encodings" / f"{config.project_key}.json")


def _files_above(path: Path, name: str, top: str = "") -> Iterator[tuple[Path, str]]:
    """Each file of this name in the folders above `path`, nearest first, up to the folder that holds `top`."""
    for folder in path.parents:
        if os.access(f"{folder}{os.sep}{name}", os.R_OK):
            yield folder / name, read_typed(folder / name, missing_ok=True)
        if top and os.access(f"{folder}{os.sep}{top}", os.F_OK):
            return


def _by_git(path: Path) -> Declared | None:
    """The files are read here, because to start `git check-attr` for each call would be slow."""
    for file, text in _files_above(path, ".gitattributes", top=".git"):
        for line in reversed(text.split("\n") if _ATTRIBUTE in text else []):
            pattern, *attributes = line.split() or ["#"]
            values = [each.partition("=")[2] for each in attributes if each.lstrip("-!").startswith(_ATTRIBUTE)]
            if values and not pattern.startswith("#") and Glob(pattern).matches(path.relative_to(file.parent).parts):
                return named(values[-1])
    return None


def _by_editorconfig(path: Path) -> Declared | None:
    # Reading them first also keeps the library from opening a pipe or a device.
    found = [file for file, text in _files_above(path, ".editorconfig") if "charset" in text.lower()]
    if not found:
        return None
    import editorconfig

    try:
        declared = named(editorconfig.get_properties(str(path)).get("charset", ""))
    except (editorconfig.EditorConfigError, ValueError, RecursionError) as error:
        reason = "Save it as UTF-8." if isinstance(error, UnicodeError) else f"Fix it: {error}"
        raise SettingsError(f"{found[0]}, or an .editorconfig above it, cannot be read. {reason}") from None
    return Declared(declared.name, BOMS[declared.name]) if declared and is_wide(declared.name) else declared
