"""Commands that are refused in every mode, whatever the rules or the user's answer."""

import os
import re
from collections.abc import Iterable
from itertools import dropwhile, takewhile
from pathlib import Path

from jace.agent_core.policy.line import Command, Line, Word
from jace.agent_core.policy.wrappers import SHELLS

INTERPRETER = re.compile(r"python[\d.]*|node|perl|ruby|php|pwsh|powershell")

_AS_ROOT = {"sudo", "sudoedit", "su", "doas", "pkexec"}
_POWER = {"shutdown", "reboot", "halt", "poweroff"}
_DOWNLOADERS = {"curl", "wget"}
_SYSTEM = re.compile(r"/(bin|boot|dev|etc|home|lib|lib64|opt|root|sbin|usr|var|Users|System|Library)?")
_HARMLESS_DEVICE = re.compile(r"/dev/(null|zero|full|u?random|tty|std(in|out|err)|(fd|shm|pts|tcp|udp)/.*)")


def refusal(line: Line) -> str:
    """Why the line must not run, or nothing."""
    if line.fork_bomb:
        return "it is a fork bomb, which would freeze the machine"
    return next(filter(None, map(_refusal, line.commands)), "")


def _refusal(command: Command) -> str:
    program, arguments = command.program, command.arguments
    if program in _AS_ROOT:
        return f"{program} runs commands as another user"
    if (
        program in _POWER
        or (program == "systemctl" and any(word.text in _POWER for word in command.operands[:1]))
        or (program in ("init", "telinit") and arguments in (["0"], ["6"]))
    ):
        return "it would shut down or restart the machine"
    if program.partition(".")[0] in ("mkfs", "mke2fs", "mkswap", "wipefs"):
        return f"{program} erases a file system"
    if any(re.match("/dev/", path) and not _HARMLESS_DEVICE.fullmatch(path) for path in _overwritten(command)):
        return "it writes straight to a device"
    if _runs_download(command):
        return "it runs a download unseen (save the script to a file and read it first)"
    if program == "rm" and command.has("rR", "recursive") and any(map(_vital, _places(command, command.operands))):
        return "it would delete the root, a system folder or the home folder"
    if program in ("chmod", "chown", "chgrp"):
        places = _places(command, command.operands[1:])
        if "/" in places or (command.has("R", "recursive") and any(map(_SYSTEM.fullmatch, places))):
            return "it would change the permissions of the whole system"
    if program == "find":
        words = dropwhile(lambda word: word.text in ("-H", "-L", "-P", "--"), command.words[1:])
        places = _places(command, takewhile(lambda word: not word.text.startswith(("-", "(", "!")), words))
        if "/" in places:
            return "find / searches the whole machine (name a folder)"
        if arguments[1:] == ["-delete"] and any(map(_vital, places)):
            return "it would delete a system folder or the home folder"
    return ""


def _overwritten(command: Command) -> list[str]:
    words = [redirect.target for redirect in command.redirects if redirect.writes]
    if command.program == "dd":
        words += [Word(argument[3:]) for argument in command.arguments if argument.startswith("of=")]
    elif command.program in ("tee", "shred", "cp"):
        words += command.operands[-1:] if command.program == "cp" else command.operands
    return [path for path in _places(command, words) if path != "/dev/shm"]


def _runs_download(command: Command) -> bool:
    program, arguments = command.program, command.arguments
    shell = program in SHELLS or program in ("eval", "source", ".")
    if not (shell or INTERPRETER.fullmatch(program)):
        return False
    first = command.operands[0] if command.operands else None
    from_input = first is None or first.text == "/dev/stdin" or arguments[0] == "-" or (shell and command.has("s"))
    if from_input:
        return not _DOWNLOADERS.isdisjoint(command.piped | command.substituted)
    is_download = first is not None and first.text.startswith(("$(", "<(", "`"))
    return is_download and not _DOWNLOADERS.isdisjoint(command.substituted)


def _places(command: Command, words: Iterable[Word]) -> list[str]:
    """The absolute paths that the words name. All that is in a folder counts as the folder."""
    places = []
    for word in words:
        text = word.text
        if not word.known:
            text = re.sub(r"^\$(HOME\b|\{HOME(:?\?[^}]*)?\})", lambda _: str(Path.home()), text)
        if word.glob:
            text = re.sub(r"(^|/)\.?\*+/?$", r"\1.", text)
        for folder in command.folders if text else ():
            if folder or text.startswith("/"):
                places.append(os.path.normpath(Path(folder or "/", text)).replace("//", "/"))
    return places


def _vital(path: str) -> bool:
    return bool(_SYSTEM.fullmatch(path)) or Path.home().is_relative_to(path)
