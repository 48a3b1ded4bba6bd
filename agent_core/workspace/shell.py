"""The shell that runs a command line, and the environment that it gets."""

import base64
import os
import shutil
from collections.abc import Mapping

from jace.agent_core.settings.config import Config

_UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    # With `true`, a merge keeps its prepared message and a commit without one stops at once.
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",
}
# A local server's key is often a placeholder such as `x`, which many other values contain by chance.
_REAL_KEY_LENGTH = 12


def environment(config: Config) -> dict[str, str]:
    """What Jace was started with, less its own keys. Nothing comes from a `.env` unless `pass_env` names it."""

    def secret(name: str, value: str) -> bool:
        if name == "JACE_API_KEY" or value.strip() in config.secrets - {""}:
            return True
        return any(key in value for key in config.secrets if len(key) >= _REAL_KEY_LENGTH)

    kept = {name: value for name, value in config.origin.environ.items() if not secret(name, value)}
    known = {**config.variables, **config.origin.environ}
    return kept | _UNATTENDED | {name: known[name] for name in config.settings.commands.pass_env if name in known}


def shell_command(command: str, environ: Mapping[str, str]) -> list[str] | str:
    path = environ.get("PATH", os.defpath)
    if os.name != "nt":
        return [shutil.which("bash", path=path) or "/bin/sh", "-c", command]
    if powershell := shutil.which("pwsh", path=path) or shutil.which("powershell", path=path):
        script = base64.b64encode(command.encode("utf-16-le")).decode()
        return [powershell, "-NoProfile", "-NonInteractive", "-OutputFormat", "Text", "-EncodedCommand", script]
    # cmd has its own quoting, which a list of arguments would get wrong.
    return f'"{environ.get("COMSPEC", "cmd.exe")}" /d /s /c "{command}"'
