"""Tells whether a command that the model wrote is a run of a check."""

import re
import shlex
from pathlib import Path

_LAUNCHER = re.compile(r"(?:(?:uv|poetry|pdm) run )?(?:\S*python[\d.]*(?:\.exe)? -m |npx |\S*(?:bin|Scripts)/)?")
_WORDINESS = re.compile(r"-[qv]+|-B|-ntp|--(?:quiet|verbose|silent|no-header|no-color|tb=\w+|color=\w+)|-count=1")


def is_run_of(check: str, line: str, root: Path, exact: bool) -> bool:
    """Unless `exact`, it may start the program in another way, and print more or less. Some tests are no run."""
    line = _bare(line, root)
    return line == check.strip() or (not exact and _essence(line) == _essence(check))


def starts_alike(check: str, line: str, root: Path) -> bool:
    """Whether a run of a check uses the same Python or the like. Another may lack the project's packages."""
    return _LAUNCHER.findall(_bare(line, root))[:1] == _LAUNCHER.findall(check.strip())[:1]


def _bare(line: str, root: Path) -> str:
    line = re.sub(r"\s+2>&1$", "", line.strip())
    for place in (".", str(root), shlex.quote(str(root)), f'"{root}"'):
        line = line.removeprefix(f"cd {place} && ")
    return line


def _essence(line: str) -> list[str]:
    words = _LAUNCHER.sub("", line, count=1).replace("npm run test", "npm test").split(" ")
    return [word for word in words if word and not _WORDINESS.fullmatch(word)]
