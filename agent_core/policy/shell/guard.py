"""Commands that are refused in every mode, whatever the rules or the user's answer."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable
from itertools import dropwhile, takewhile
from pathlib import Path

from jace.agent_core.policy.shell.line import Command, Line, Word
from jace.agent_core.policy.shell.wrappers import INTERPRETER, SHELLS, script_operand
from jace.agent_core.text.language import Message, marked
from jace.agent_core.workspace.files import is_bashs_own, may_be_inside, native_path

_AS_ROOT = {"sudo", "sudoedit", "su", "doas", "pkexec", "run0"}
_POWER = {"shutdown", "reboot", "halt", "poweroff", "stop-computer", "restart-computer"}
_FORMATTERS = {"mkfs", "mke2fs", "mkdosfs", "mkswap", "wipefs", "format-volume"}
_DOWNLOADERS = {"curl", "wget", "iwr", "irm", "invoke-webrequest", "invoke-restmethod"}
_EVALUATORS = {*SHELLS, "eval", "source", ".", "iex", "invoke-expression"}
_SUBSTITUTION = ("$(", "<(", "`")
_SYSTEM = re.compile(
    r"(?i)/(bin|boot|dev|etc|home|lib|lib64|opt|root|sbin|usr|var|Users|System|Library|Applications|Volumes|private)?"
)
_DEVICE = re.compile(r"/dev/(?!(null|zero|full|u?random|tty|std(in|out|err)|(fd|shm|pts|tcp|udp)(/.*)?)$).+")
_ANY_NAME = re.compile(r"(\.?(\?|\[[^]/]*\])*\*)+")
_DRIVE = re.compile(r"[a-z]:[\\/]?\*?", re.IGNORECASE)


def refusal(line: Line) -> Message:
    """Why the line must not run, or nothing."""
    if line.fork_bomb:
        return Message("it is a fork bomb, which would freeze the machine")
    return Message(next((why for command in line.commands for applies, why in _GUARDS if applies(command)), ""))


def _powers_off(command: Command) -> bool:
    if command.program in ("systemctl", "loginctl"):
        return any(word.text in _POWER for word in command.operands[:1])
    return command.program in _POWER or (command.program in ("init", "telinit") and command.arguments in (["0"], ["6"]))


def _formats(command: Command) -> bool:
    if command.program == "format":
        return any(map(_DRIVE.fullmatch, command.arguments))
    return command.program.partition(".")[0] in _FORMATTERS


def _writes_device(command: Command) -> bool:
    words = [redirect.target for redirect in command.redirects if redirect.writes]
    if command.program == "dd":
        words += [Word(argument[3:]) for argument in command.arguments if argument.startswith("of=")]
    elif command.program in ("tee", "shred", "cp"):
        words += command.operands[-1:] if command.program == "cp" else command.operands
    return any(map(_DEVICE.fullmatch, _paths(command, words)))


def _runs_download(command: Command) -> bool:
    if command.program in _EVALUATORS or INTERPRETER.fullmatch(command.program):
        script = script_operand(command)
        if script is None:
            return not _DOWNLOADERS.isdisjoint(command.piped | command.substituted)
        return script.text.startswith(_SUBSTITUTION) and not _DOWNLOADERS.isdisjoint(command.substituted)
    return command.name.startswith(_SUBSTITUTION) and not _DOWNLOADERS.isdisjoint(command.substituted)


def _deleted_trees(command: Command) -> list[Word]:
    if command.program in ("rm", "remove-item") and command.has("rR", "recursive"):
        return command.operands
    if command.program in ("rd", "rmdir", "del") and "/s" in map(str.lower, command.arguments):
        return command.operands
    if command.program == "find" and command.has_argument("-delete|(.*/)?rm"):
        has_test = command.has_argument(r"-i?(name|path|regex|wholename)|-[acm](time|min)|-empty|-size|-newer")
        return [] if has_test else _find_starts(command)
    return []


def _deletes_vital(command: Command) -> bool:
    trees = _deleted_trees(command)
    return any(_DRIVE.fullmatch(word.text) for word in trees) or any(map(_is_vital, _paths(command, trees)))


def _deletes_below_unset(command: Command) -> bool:
    matches = (re.fullmatch(r"\$\{?(\w+)\}?/\*?", word.text) for word in _deleted_trees(command) if not word.known)
    return any(match and not os.environ.get(match[1]) for match in matches)


def _opens_system(command: Command) -> bool:
    paths = _paths(command, command.operands) if command.program in ("chmod", "chown", "chgrp") else []
    if command.has_argument("0?777|a[+=]rwx"):
        return any(map(_is_vital, paths))
    return "/" in paths or (command.has("R", "recursive") and any(map(_SYSTEM.fullmatch, paths)))


def _find_starts(command: Command) -> list[Word]:
    words = dropwhile(lambda word: re.fullmatch(r"-[HLPEx-]|-O\d", word.text), command.words[1:])
    return list(takewhile(lambda word: not word.text.startswith(("-", "(", "!")), words)) or [Word(".")]


def _paths(command: Command, words: Iterable[Word]) -> list[str]:
    """The absolute paths that the words name. All that is in a folder counts as the folder."""
    paths = []
    for word in words:
        text = _without_stars(word.text) if word.glob else word.text
        for folder in command.folders if text else ():
            if is_bashs_own(in_bash := posixpath.join(folder or "", text)):
                paths.append(posixpath.normpath(in_bash).replace("//", "/"))
            elif folder or text.startswith("/"):
                path = Path(folder or "/", native_path(text))
                paths.append(os.path.normpath(path).replace("//", "/"))
                # With a slash after it, a link stands for the folder that it leads to.
                if text.endswith(("/", "/.")) and os.path.isdir(path):  # noqa: PTH112 - `Path.is_dir` can raise
                    paths.append(os.path.realpath(path))
    return paths


def _without_stars(pattern: str) -> str:
    """Drop the trailing stars of a pattern: `a/*/*` becomes `a/.`."""
    names = pattern.removesuffix("/").split("/")
    kept = list(dropwhile(_ANY_NAME.fullmatch, reversed(names)))[::-1]
    return pattern if kept == names else "/".join([*kept, "."])


def _is_vital(path: str) -> bool:
    return bool(_SYSTEM.fullmatch(path) or _DRIVE.fullmatch(path)) or may_be_inside(Path.home(), Path(path))


_GUARDS: tuple[tuple[Callable[[Command], bool], str], ...] = (
    (lambda command: command.program in _AS_ROOT, marked("it runs commands as another user, as sudo does")),
    (_deletes_vital, marked("it would delete the root, a system folder or the home folder")),
    (_deletes_below_unset, marked("it would delete the root if its variable were empty (write ${NAME:?} instead)")),
    (_formats, marked("it erases a file system")),
    (_writes_device, marked("it writes straight to a device")),
    (_runs_download, marked("it runs a download unseen (save the script to a file and read it first)")),
    (
        lambda command: command.program == "find" and "/" in _paths(command, _find_starts(command)),
        marked("find / searches the whole machine (name a folder)"),
    ),
    (_opens_system, marked("it would change the permissions of the root, a system folder or the home folder")),
    (_powers_off, marked("it would shut down or restart the machine")),
)
SUMMARY = marked(
    "sudo, rm -rf of the root or home, mkfs, dd to a device, fork bombs, curl | sh, find /, chmod 777 /, shutdown"
)
