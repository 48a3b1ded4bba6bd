"""Starts a hook's process, and takes the variables that start hooks export."""

import os
import re
import sys
from dataclasses import replace
from pathlib import Path

from jace.agent_core.errors import JaceError
from jace.agent_core.events.data import parse_json
from jace.agent_core.features.hooks.table import Entry
from jace.agent_core.text import one_line
from jace.agent_core.text.decoding import readable
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.builtin.command import keep_confined
from jace.agent_core.workspace.programs import find_program
from jace.agent_core.workspace.shell import environment, find_shell, shell_command
from jace.agent_core.workspace.workspace import Finished, Workspace

_PROJECT_VARIABLES = ("CLAUDE_PROJECT_DIR", "JACE_PROJECT_DIR")
_PLACEHOLDER = re.compile(r"\$\{(CLAUDE_PROJECT_DIR|JACE_PROJECT_DIR)\}")
_PRINT_VARIABLES = "import json, os; print(json.dumps(dict(os.environ)))"
_READ_EXPORTS = """trap 'rm -f "$1"' EXIT; [ -s "$1" ] || exit 0; . "$1" >&2; ended=$?
"$2" -I -S -c "$3" && exit $ended"""
# The shell and Python set these by themselves.
_NOT_EXPORTED = ("_", "SHLVL", "PWD", "OLDPWD", "LC_CTYPE")


async def run_hook(
    entry: Entry, stdin: bytes, context: RunContext, workspace: Workspace, seconds: float, env_file: str
) -> Finished:
    """The workspace owns the process, so it ends at the timeout, at a cancel, and with Jace."""
    if entry.kind != "command":
        raise JaceError(f"Jace runs only commands. Change the hook in {entry.file}.")
    project = str(entry.folder or context.config.project)
    environ = environment(context.config) | dict.fromkeys(_PROJECT_VARIABLES, project) | {"PWD": str(workspace.root)}
    if env_file:
        environ["CLAUDE_ENV_FILE"] = env_file
    if context.workspace.sandbox:
        await workspace.confine(context.config)
    await keep_confined(replace(context, workspace=workspace))
    return await workspace.run(_argv(entry, environ, context.config.project), environ, stdin=stdin, seconds=seconds)


def _argv(entry: Entry, environ: dict[str, str], project: Path) -> list[str] | str:
    if entry.args is not None:
        return [_PLACEHOLDER.sub(lambda found: environ[found[1]], word) for word in (entry.command, *entry.args)]
    if entry.shell == "bash" and (bash := find_bash(environ, project)):
        return [bash, "-c", entry.command]
    if find_shell(environ, True, project)[0] == "cmd":
        raise JaceError("PowerShell is not on the PATH.")
    return shell_command(_PLACEHOLDER.sub(r"${env:\1}", entry.command), environ, True, project)


def find_bash(environ: dict[str, str], project: Path, windows: bool = os.name == "nt") -> str | None:
    """On Windows it is Git's, since the `bash` on the PATH there starts WSL."""
    if not windows:
        return find_shell(environ, False, project)[1]
    git = find_program("git", environ, outside=project)
    places = [folder / "bin" / "bash.exe" for folder in Path(git).parents[1:3]] if git else []
    return next((str(path) for path in places if path.is_file()), None)


async def new_env_file(context: RunContext) -> str:
    """An empty file for exports, or nothing without a bash. A process makes it, as a sandbox has its own /tmp."""
    made = await _bash(context, "mktemp")
    return readable(made.output).strip() if made and made.code == 0 else ""


async def take_exports(env_file: str, context: RunContext) -> None:
    """Run the file once and remove it. Later commands get the values, so nothing in it runs with them."""
    before = environment(context.config) | context.policy.exports
    ended = await _bash(context, _READ_EXPORTS, env_file, sys.executable, _PRINT_VARIABLES)
    if ended and ended.output:
        after = parse_json(readable(ended.output))
        context.policy.exports.update(
            {name: value for name, value in after.items() if name not in _NOT_EXPORTED and before.get(name) != value}
        )
    if ended and ended.code != 0:
        raise JaceError(one_line(readable(ended.errors), 400) or "Its last command failed.")


async def _bash(context: RunContext, script: str, *arguments: str) -> Finished | None:
    environ = environment(context.config)
    if not (bash := find_bash(environ, context.config.project)):
        return None
    await keep_confined(context)
    return await context.workspace.run([bash, "-c", script, "bash", *arguments], environ | context.policy.exports)
