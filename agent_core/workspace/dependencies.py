"""Lets a copy of a project, or a worktree, run with what is installed in the project, but on its own source."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from threading import Event

from jace.agent_core.workspace.walk import GENERATED, HISTORY, MOST_DEPTH, folders_below

_DEPTH = 3
"""How far below the top a package of a monorepo is looked for."""
_PYTHON_PACKAGE = ("pyproject.toml", "setup.py", "setup.cfg")
_CACHES = (".cache", ".vite", ".vite-temp", ".tmp", ".gitignore")
_IGNORED_FILES, _IGNORED_BYTES = 5000, 200_000_000
"""How much is copied of what git ignores."""
_STARTS_PYTHON = re.compile(rb"#!(?:/bin/sh\n'''exec' .*\n' '''|.*python.*)\n")
_SCRIPT_BYTES = 100_000


def is_installed(folder: Path) -> bool:
    """Whether a folder holds installed packages."""
    return folder.name == "node_modules" or os.path.exists(folder / "pyvenv.cfg")  # noqa: PTH110 - Path raises if closed


def site_packages(environment: Path | None) -> list[Path]:
    """Where a Python environment keeps its packages, as POSIX or Windows lays it out."""
    return [*environment.glob("lib/*/site-packages"), *environment.glob("Lib/site-packages")] if environment else []


def installed_folders(project: Path) -> list[Path]:
    """The folders that `lend_dependencies` lends."""
    return list(filter(is_installed, _folders(project, _DEPTH)))


def lend_dependencies(project: Path, copy: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """Link the project's installed packages into the copy. Returns the variables that the copy's commands need.

    An editable install names the project's own folders, so without these the copy's tests would run the project's code.
    """
    imported = [Path(each) for each in environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    for folder in _folders(project, _DEPTH):
        if is_installed(folder):
            if (twin := copy / folder.relative_to(project)).parent.is_dir() and not os.path.lexists(twin):
                if folder.name == "node_modules":
                    _mirror(folder, project, copy)
                else:
                    _layer(folder, twin)
                (twin / ".gitignore").write_text("*\n", encoding="utf-8")
            imported += _editable(folder, project)
        elif any(os.path.exists(folder / name) for name in _PYTHON_PACKAGE):  # noqa: PTH110
            imported.append(folder / "src" if (folder / "src").is_dir() else folder)
    moved = (copy / path.relative_to(project) if path.is_relative_to(project) else path for path in imported)
    variables = {"UV_NO_SYNC": "1"}  # Or `uv run` would install all of it again.
    variables |= {"PYTHONPATH": os.pathsep.join(map(str, dict.fromkeys(moved)))} if imported else {}
    # In a folder shared with the project, Cargo would take the copy's builds for the project's.
    variables |= {"CARGO_TARGET_DIR": str(copy / "target")} if (copy / "Cargo.toml").exists() else {}

    def lent(place: str) -> str:
        """An environment that the user has activated is activated in the copy."""
        twin = copy / Path(place).relative_to(project) if Path(place).is_relative_to(project) else None
        return str(twin) if twin and (is_installed(twin) or is_installed(twin.parent)) else place

    for name in ("PATH", "VIRTUAL_ENV"):
        if (value := os.pathsep.join(map(lent, environ.get(name, "").split(os.pathsep)))) != environ.get(name, ""):
            variables[name] = value
    return variables


def copy_ignored(project: Path, copy: Path, wanted: Callable[[str], bool], stop: Event) -> None:
    """Copy the `wanted` files that git ignores, such as generated source and built extensions, but no caches."""
    files, room = _IGNORED_FILES, _IGNORED_BYTES
    for folder, folders, names in folders_below(project):
        if len((here := Path(folder)).parts) - len(project.parts) >= MOST_DEPTH:
            folders.clear()
        folders[:] = [name for name in folders if not (_is_left_out(here / name) or copy.is_relative_to(here / name))]
        for name in set(names) - HISTORY:
            path = (here / name).relative_to(project).as_posix()
            with suppress(OSError):
                if wanted(path) and (size := (here / name).lstat().st_size) <= room and (here / name).is_file():
                    (copy / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(here / name, copy / path, follow_symlinks=False)
                    files, room = files - 1, room - size
            if not files or stop.is_set():
                return


def _is_left_out(folder: Path) -> bool:
    cache = os.path.lexists(folder / "CACHEDIR.TAG")
    return cache or folder.name in HISTORY or folder.name in GENERATED or is_installed(folder)


def _folders(folder: Path, depth: int) -> Iterator[Path]:
    yield folder
    if depth and not is_installed(folder):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                path = Path(entry.path)
                if entry.is_dir() and (is_installed(path) or not (entry.name.startswith(".") or entry.is_symlink())):
                    yield from _folders(path, depth - 1)


def _mirror(folder: Path, project: Path, copy: Path) -> None:
    """Make a folder of links in the copy, where a workspace's package leads to the copy's source."""
    (twin := copy / folder.relative_to(project)).mkdir()
    for entry in folder.iterdir():
        if target := _link_target(entry):
            own = copy / target.relative_to(project) if target.is_relative_to(project) else target
            (twin / entry.name).symlink_to(own if own.exists() else target, entry.is_dir())
        elif entry.is_dir() and (entry.name.startswith("@") or entry.name == ".bin"):
            _mirror(entry, project, copy)
        elif entry.name not in _CACHES:
            (twin / entry.name).symlink_to(entry)


def _link_target(path: Path) -> Path | None:
    """Where a link leads. On Windows npm makes junctions, which are absolute and do not count as symbolic links."""
    try:
        return Path(str(path.readlink()).removeprefix("\\\\?\\"))
    except (OSError, ValueError):
        return None


def _layer(environment: Path, twin: Path) -> None:
    """Make an empty virtual environment that sees another's packages. An installer then changes only the new one."""
    for place, folders, files in os.walk(environment):
        (here := twin / (folder := Path(place)).relative_to(environment)).mkdir()
        if folder.name == "site-packages":
            # Type checkers follow the plain line. Python needs the other for the `.pth` files there.
            lines = [place] if place.isascii() or os.name != "nt" else []
            lines += [f"import site; site.addsitedir({place!a})\n"]
            (here / "_jace_lent.pth").write_bytes(os.fsencode("\n".join(lines)))
            folders.clear()
            continue
        for entry in (folder / name for name in (*folders, *files) if name not in _CACHES):
            if entry.is_symlink():
                (here / entry.name).symlink_to(entry.readlink())
            elif entry.is_file() and (text := _moved(entry, environment, twin)):
                (here / entry.name).write_bytes(text)
                shutil.copymode(entry, here / entry.name)
            elif entry.is_file() and os.name == "nt":  # Few users may make links there.
                shutil.copy2(entry, here / entry.name)
            elif entry.is_file():
                (here / entry.name).symlink_to(entry)


def _moved(file: Path, environment: Path, twin: Path) -> bytes:
    """The twin's version of a file that names its environment, or nothing if a link will do."""
    if file.parent == environment and file.name == "pyvenv.cfg":
        return file.read_bytes()
    if file.parent.name not in ("bin", "Scripts") or file.stat().st_size > _SCRIPT_BYTES:
        return b""
    text = file.read_bytes()
    if file.name.lower().startswith("activate"):
        return text.replace(os.fsencode(environment), os.fsencode(twin))
    if not (found := _STARTS_PYTHON.match(text)):
        return b""
    # This is how pip starts a script whose path may be long or hold a space.
    start = f"#!/bin/sh\n'''exec' {shlex.quote(str(twin / 'bin/python'))} \"$0\" \"$@\"\n' '''\n"
    return os.fsencode(start) + text[found.end() :]


def _editable(environment: Path, project: Path) -> Iterator[Path]:
    for file in (file for packages in site_packages(environment) for file in packages.glob("*.pth")):
        with suppress(OSError):
            paths = map(Path, file.read_text(encoding="utf-8", errors="replace").splitlines())
            yield from (path for path in paths if path.is_relative_to(project))
