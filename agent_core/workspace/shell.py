"""The shell that runs a command line, and the environment that it gets."""

import base64
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from jace.agent_core.workspace.programs import find_program

if TYPE_CHECKING:
    from jace.agent_core.settings.config import Config

POSIX_SHELLS = ("bash", "sh", "Git Bash")
_WINDOWS = os.name == "nt"
_GIT_HOMES = {"PROGRAMFILES": "Git", "LOCALAPPDATA": "Programs/Git"}
"""Where Git's installer puts it, for everyone or for one user."""
# NO_COLOR is not among them, since it fails the tests of programs that have colours. Escapes are removed anyway.
_UNATTENDED = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    # With `true`, a merge keeps its prepared message and a commit without one stops at once.
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",
}
# With GPG_TTY, gpg would draw its passphrase box over Jace's screen. With CDPATH, `cd` would go elsewhere than judged.
_WITHHELD = ("JACE_API_KEY", "GPG_TTY", "CDPATH")
# Left alone, PowerShell prints progress as XML and turns every failing program's exit code into 1.
_POWERSHELL = """$ProgressPreference = 'SilentlyContinue'
{}
if (-not $?) {{ if ($LASTEXITCODE) {{ exit $LASTEXITCODE }}; exit 1 }}"""


def environment(config: "Config") -> dict[str, str]:
    """A command's environment: Jace's own, less its keys. Nothing comes from a `.env` unless `pass_env` names it."""
    # The screen finds a shell too, and would stand still while the settings' machinery loads.
    from jace.agent_core.settings.env_file import read_env
    from jace.agent_core.settings.keys import is_secret
    from jace.agent_core.settings.redact import redact_known

    def withheld(name: str, value: str) -> bool:
        # A local server's key is often a word such as `ollama`, which an innocent variable may hold too.
        is_key = is_secret(name) and value.strip() in config.secrets
        return name in _WITHHELD or is_key or redact_known(value, config.secrets) != value

    started_with = config.origin.environ
    environ = {name: value for name, value in started_with.items() if not withheld(name, value)}
    environ |= _UNATTENDED
    if names := config.settings.commands.pass_env:
        known = dict(config.variables)
        for folder in config.project_folders:
            known |= read_env(folder / ".env", started_with).values
        known |= started_with
        environ |= {name: known[name] for name in names if name in known}
    return environ


def find_shell(environ: Mapping[str, str], windows: bool = _WINDOWS, project: Path | None = None) -> tuple[str, str]:
    """Find the shell, and return its name, as the model knows it, and its path."""
    if bash := find_bash(environ, windows, project):
        return "Git Bash" if windows else "bash", bash
    if not windows:
        return "sh", "/bin/sh"
    return find_powershell(environ, project) or ("cmd", environ.get("COMSPEC", r"C:\Windows\System32\cmd.exe"))


def find_bash(environ: Mapping[str, str], windows: bool = _WINDOWS, project: Path | None = None) -> str | None:
    """On Windows it is Git's, since the `bash` on the PATH there starts WSL."""
    if not windows:
        return find_program("bash", environ, outside=project)
    git = find_program("git", environ, outside=project, windows=True)
    homes = [*Path(git).parents[1:3]] if git else []
    homes += [Path(environ[variable], below) for variable, below in _GIT_HOMES.items() if environ.get(variable)]
    found = (find_program(str(home / "bin" / "bash.exe"), environ, outside=project) for home in homes)
    return next(filter(None, found), None)


def find_powershell(environ: Mapping[str, str], project: Path | None = None) -> tuple[str, str] | None:
    for program, name in {"pwsh": "PowerShell", "powershell": "PowerShell 5"}.items():
        if path := find_program(program, environ, outside=project):
            return name, path
    return None


def shell_command(
    command: str, environ: Mapping[str, str], windows: bool = _WINDOWS, project: Path | None = None
) -> list[str] | str:
    name, path = find_shell(environ, windows, project)
    if name == "cmd":
        # cmd has its own quoting, which a list of arguments would get wrong.
        return f'"{path}" /d /s /c "{command}"'
    if name.startswith("PowerShell"):
        return powershell_command(path, command)
    return bash_command(path, command, windows=windows)


def bash_command(bash: str, script: str, *arguments: str, windows: bool = _WINDOWS) -> list[str] | str:
    if not windows:
        return [bash, "-c", script, *arguments]
    # Git Bash has its own quoting too. Given a list, it would halve doubled backslashes.
    quoted = ('"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"' for word in (script, *arguments))
    return " ".join([f'"{bash}" -c', *quoted])


def powershell_command(powershell: str, command: str) -> list[str]:
    script = base64.b64encode(_POWERSHELL.format(command).encode("utf-16-le")).decode()
    return [powershell, "-NoProfile", "-NonInteractive", "-OutputFormat", "Text", "-EncodedCommand", script]
