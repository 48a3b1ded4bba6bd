"""Finds the programs that Jace starts, so that a file in a project is never taken for one of them."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

_WINDOWS = os.name == "nt"
_WINDOWS_ENDINGS = ".COM;.EXE;.BAT;.CMD"
_MAX_LINKS = 40


def find_program(
    name: str, environ: Mapping[str, str], *, outside: Path | None = None, windows: bool = _WINDOWS
) -> str | None:
    """The full path of a program on the PATH. With `outside`, a project's folder, none that the project supplies.

    Only absolute entries count. `shutil.which` also takes relative ones, and on Windows tries the current folder first.
    A name with a folder in it is not looked for on the PATH.
    """
    project = outside and project_around(outside, environ)
    entries = filter(Path.is_absolute, path_entries(environ)) if Path(name).name == name else [Path()]
    for entry in entries:
        for path in _spellings((entry / name).absolute(), environ, windows):
            runs = os.path.isfile(path) and os.access(path, os.X_OK)  # noqa: PTH113  (Path raises in a closed folder)
            if runs and not (project and leads_through(path, project)):
                return str(path)
    return None


def own_command(name: str = "jace") -> str:
    """What the user can type to start this installation's `jace` or `jace-tui`: its name, or else its full path."""
    import shlex

    folder = Path(sys.executable).parent
    if sys.prefix == sys.base_prefix or not (own := find_program(name, {"PATH": str(folder)})):
        return name
    # A virtual environment may be on the PATH of this process alone, as under `uv run`.
    lasting = os.pathsep.join(str(entry) for entry in path_entries(os.environ) if entry != folder)
    if (found := find_program(name, {"PATH": lasting})) and Path(found).samefile(own):
        return name
    return (f'"{own}"' if " " in own else own) if _WINDOWS else shlex.quote(own)


def candidates(name: str, environ: Mapping[str, str], folder: Path) -> list[Path]:
    """Where a shell in `folder` looks for a program, in order. Unlike Jace, it takes relative entries too."""
    paths = [folder / name] if "/" in name else [folder / entry / name for entry in path_entries(environ)]
    return [Path(f"{path}{ending}") for path in paths for ending in ("", ".exe")] if _WINDOWS else paths


def without_project(environ: Mapping[str, str], folder: Path) -> dict[str, str]:
    """The environment with a PATH on which the project has no entry, for a program that starts others by name."""
    project = project_around(folder, environ)
    entries = filter(Path.is_absolute, path_entries(environ))
    kept = [str(entry) for entry in entries if not (project and leads_through(entry, project))]
    return {**environ, "PATH": os.pathsep.join(kept) or os.defpath}


def project_around(folder: Path, environ: Mapping[str, str]) -> Path | None:
    """The folder, or the outermost repository that holds it. Not the home folder or above, where programs belong."""
    home = Path(os.path.realpath(environ.get("HOME") or environ.get("USERPROFILE") or Path.home()))
    folder = Path(os.path.realpath(folder))
    found = [folder, *(parent for parent in folder.parents if os.path.lexists(parent / ".git"))]
    return next((each for each in reversed(found) if not home.is_relative_to(each)), None)


def path_entries(environ: Mapping[str, str]) -> list[Path]:
    """The folders on the PATH. An empty entry is the current folder, as it is to a shell."""
    return [Path(entry.strip('"')) for entry in environ.get("PATH", os.defpath).split(os.pathsep)]


def _spellings(path: Path, environ: Mapping[str, str], windows: bool) -> list[Path]:
    """The files that a program's name can stand for: on Windows, one for each ending such as `.exe`."""
    endings = tuple(filter(None, environ.get("PATHEXT", _WINDOWS_ENDINGS).lower().split(";")))
    if not windows or not path.name or path.name.lower().endswith(endings):
        return [path]
    return [path.with_name(path.name + ending) for ending in endings]


def leads_through(path: Path, folder: Path) -> bool:
    return any(step.is_relative_to(folder) for step in steps(path))


def steps(path: Path) -> Iterator[Path]:
    """Each link that an absolute path passes, and then where it ends. Changing any of them changes the file."""
    here, waiting, links = Path(path.anchor), list(path.parts[:0:-1]), 0
    while waiting and links < _MAX_LINKS:
        name = waiting.pop()
        here = here.parent if name == ".." else here / name
        try:
            target = here.readlink()
        except (OSError, ValueError):
            continue
        yield here
        links += 1
        here = Path(target.anchor) if target.anchor else here.parent
        waiting += reversed(target.parts[1:] if target.anchor else target.parts)
    yield here
