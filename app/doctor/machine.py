"""Checks what needs no settings: git, ripgrep and the terminal."""

import codecs
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from jace.agent_core.text import one_line
from jace.agent_core.workspace.programs import find_program
from jace.agent_core.workspace.search import find_ripgrep
from jace.app.doctor.finding import Finding

_SECONDS = 10
_COLUMNS, _LINES = 80, 24


def git(environ: Mapping[str, str]) -> Finding:
    if version := _version(find_program("git", environ, outside=Path.cwd())):
        return Finding("ok", "git", version)
    fix = "Install git with your package manager or from git-scm.com, and put it on the PATH."
    return Finding("fail", "git", "It is missing or does not run, so there is no undo and no git tool.", fix)


def ripgrep(environ: Mapping[str, str]) -> Finding:
    if version := _version(find_ripgrep(environ, Path.cwd())):
        return Finding("ok", "ripgrep", version)
    fix = "Install ripgrep with your package manager, and put rg on the PATH."
    return Finding("warn", "ripgrep", "It is missing or does not run, so searching is slower.", fix)


def terminal(environ: Mapping[str, str]) -> Finding:
    name, (columns, lines) = environ.get("TERM", ""), shutil.get_terminal_size()
    if not sys.stdout.isatty():
        text, fix = "The output is not a terminal.", "To check one, run jace doctor in it with no pipe."
        return Finding("skip", "terminal", text, fix)
    if name == "dumb":
        text, fix = "TERM is dumb, so Jace uses --ui plain.", "For the full screen, set TERM=xterm-256color."
    elif codecs.lookup(sys.stdout.encoding).name != "utf-8":
        text, fix = f"Its encoding is {sys.stdout.encoding}, which lacks borders and signs.", "Set LANG=C.UTF-8."
    elif columns < _COLUMNS or lines < _LINES:
        text, fix = f"It is {columns}x{lines}.", f"Enlarge it to {_COLUMNS}x{_LINES}, or use --ui inline."
    else:
        return Finding("ok", "terminal", f"{name or 'unnamed'}, {columns}x{lines}, UTF-8, {_colours(environ)}")
    return Finding("warn", "terminal", text, fix)


def _colours(environ: Mapping[str, str]) -> str:
    if environ.get("NO_COLOR"):
        return "no colour (NO_COLOR)"
    if environ.get("COLORTERM", "").lower() in ("truecolor", "24bit"):
        return "true colour"
    return "256 colours" if "256" in environ.get("TERM", "") else "16 colours, which /theme terminal suits"


def _version(program: str | None) -> str:
    if not program:
        return ""
    try:
        ran = subprocess.run(
            [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return one_line(ran.stdout.decode(errors="replace").partition("\n")[0])
