"""Finds the package installs in a command, and keeps those in a copy of a project from changing the user's packages."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from jace.agent_core.workspace.dependencies import installed_folders
from jace.agent_core.workspace.programs import find_program
from jace.agent_core.workspace.project_scripts import ProjectScripts, Step

_CHANGES = (
    r"(?: -\S+(?: \S+)??)* (?:install|uninstall|i|ci|add|remove|rm|sync|update|upgrade|rebuild|link|prune|dedupe)(?!\S)"
)
_PYTHON = re.compile(rf"(?:pip[\d.]*|uv(?: pip)?|poetry|pdm|conda|mamba){_CHANGES}|\S+ setup\.py (?:install|develop)")
_NODE = re.compile(rf"(?:npm|pnpm|yarn|bun)(?: workspace \S+)?{_CHANGES}|yarn(?: -\S+)*$")


class Installs:
    """What a command installs, also through the project's scripts."""

    def __init__(self, command: str, root: Path) -> None:
        self._root, self._steps = root, ProjectScripts(root, lambda _: True).steps(command)
        self.for_node = any(_NODE.match(step.line) for step in self._steps)
        self.for_python = any(_PYTHON.match(step.line) for step in self._steps)

    def reach_beyond(self, project: Path, environ: Mapping[str, str]) -> bool:
        """Whether one would change a Python environment that the user works in, and not the copy's own."""
        activated = ""
        for step in self._steps:
            if step.program in ("source", ".") and "activate" in step.line:
                activated = step.arguments[0]
            elif _PYTHON.match(step.line) and self._is_shared(step, activated, project, environ):
                return True
        return False

    def _is_shared(self, step: Step, activated: str, project: Path, environ: Mapping[str, str]) -> bool:
        first = next(word for word in step.words if not re.match(r"\w+=", word))
        if step.program in ("conda", "mamba") or "--system" in step.arguments:
            return True
        if {"--target", "-t", "--dry-run"} & set(step.arguments):
            return False
        if named := first if "/" in first and step.program not in ("uv", "poetry", "pdm") else activated:
            place = Path(os.path.normpath(self._root / step.folder / named))
            return place.is_relative_to(project) and not place.is_relative_to(self._root)
        if first.rpartition("/")[2] in ("uv", "poetry", "pdm"):
            conda = environ.get("CONDA_PREFIX") if environ.get("CONDA_DEFAULT_ENV") != "base" else None
            used = environ.get("VIRTUAL_ENV") or conda
        else:
            used = find_program(first, environ)
        return bool(used and not Path(used).is_relative_to(self._root))


def own_node_modules(copy: Path) -> None:
    """Put copies in place of the links that `lend_dependencies` made, through which an install would write."""
    for folder in (each for each in installed_folders(copy) if each.name == "node_modules"):
        for link in (*folder.iterdir(), *folder.glob("@*/*"), *folder.glob(".bin/*")):
            if link.is_symlink() and (lent := link.readlink()).is_absolute() and "node_modules" in lent.parts:
                draft = link.with_name(f".{link.name}.copy")
                if lent.is_dir():
                    shutil.rmtree(draft, ignore_errors=True)
                    shutil.copytree(lent, draft, symlinks=True)
                else:
                    shutil.copy2(lent, draft)
                link.unlink()
                draft.rename(link)
