"""Finds the commands that programs such as `env`, `xargs` and `bash -c` would start."""

import re
from dataclasses import dataclass, replace

from jace.agent_core.policy.line import Command, Word

SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "ash", "fish"}

# By program: the options that take a value, and how many operands come before the command.
_LAUNCHERS = {
    "env": ("-u -C -S --unset --chdir --split-string", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "time": ("-f -o --format --output", 0),
    "nice": ("-n --adjustment", 0),
    "ionice": ("-c -n", 0),
    "stdbuf": ("-i -o -e", 0),
    "exec": ("-a", 0),
    "xargs": ("-I -n -P -L -d -E -s -a --max-args --max-procs --delimiter --arg-file", 0),
    "watch": ("-n --interval", 0),
    "flock": ("-w -E", 1),
    "taskset": ("", 1),
    "chroot": ("", 1),
    "strace": ("-e -o -p -s", 0),
    **dict.fromkeys(("command", "builtin", "nohup", "setsid", "busybox", "coproc", "npx", "bunx", "uvx"), ("", 0)),
}
_RUNNERS = {("uv", "run"), ("poetry", "run"), ("pipenv", "run"), ("pdm", "run"), ("bundle", "exec"), ("pnpm", "exec")}
_TRANSPARENT = {"env", "timeout", "time", "nice", "command"}
_KEYWORDS = {"if", "then", "elif", "else", "do", "while", "until", "!", "{"}
_UNKNOWN = Word("{}", known=False)


@dataclass(frozen=True)
class Wrapped:
    commands: tuple[Command, ...] = ()
    script: str = ""
    transparent: bool = False
    doubt: str = ""


def unwrap(command: Command) -> Wrapped:
    program, rest = command.program, command.words[1:]
    inner = replace(command, redirects=())
    if program in SHELLS:
        return _shell(command)
    if program in ("eval", "trap", "alias"):
        script = " ".join(command.arguments if program == "eval" else command.arguments[:1])
        return Wrapped(script=script, doubt=f"{program} runs text as a command")
    if program == "find":
        return Wrapped(tuple(replace(inner, words=words) for words in _find_actions(rest)))
    if command.name in _KEYWORDS:
        return Wrapped((replace(inner, words=rest),), doubt="it could not be parsed")
    if program == "command" and command.arguments[:1] in (["-v"], ["-V"]):
        return Wrapped()
    if (program, *command.arguments[:1]) in _RUNNERS:
        return _launched(inner, rest[1:], "--with --python -p --project --group --extra --directory", 0)
    if program in _LAUNCHERS:
        return _launched(inner, rest, *_LAUNCHERS[program])
    return Wrapped()


def _launched(command: Command, words: tuple[Word, ...], valued: str, operands: int) -> Wrapped:
    program, index = command.program, 0
    while index < len(words) and words[index].text.startswith("-"):
        index += 2 if words[index].text in valued.split() else 1
    options = [word.text for word in words[:index]]
    if program == "env" and any(re.match(r"-\w*[SC]|--(s|c)", option) for option in options):
        script = " ".join(word.text for word in words[1 if options[0] == "-S" else index :])
        return Wrapped(script=script, doubt="env changes how the command is read")
    first = index = index + operands
    while index < len(words) and re.match(r"\w+=", words[index].text):
        index += 1
    own, variables, rest = words[:first], words[first:index], words[index:]
    if not rest:
        return Wrapped()
    if program == "watch" or rest[0].text == "-c":
        script = " ".join(word.text for word in rest if word is not rest[0] or program == "watch")
        return Wrapped(script=script, doubt=f"{program} runs text as a command")
    if program == "xargs":
        marks = [option.removeprefix("-I") for option in options] if command.has("Ii", "replace") else []
        filled = (any(mark and mark in word.text for mark in (*marks, "{}")) for word in rest)
        rest = (*(replace(w, known=w.known and not hit) for w, hit in zip(rest, filled, strict=True)), _UNKNOWN)
    started = replace(command, words=rest, variables=(*command.variables, *variables))
    plain = command.name in _TRANSPARENT and (not options or program in ("timeout", "nice"))
    unclear = any(not word.known or word.glob for word in own)
    return Wrapped((started,), transparent=plain, doubt=f"the options of {program} are unclear" if unclear else "")


def _shell(command: Command) -> Wrapped:
    words = command.words[1:]
    flag = next((index for index, word in enumerate(words) if re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word.text)), None)
    if flag is not None and (script := next((w for w in words[flag:] if not w.text.startswith("-")), None)):
        plain = command.name in ("sh", "bash") and command.arguments == ["-c", script.text] and not command.environment
        clear = script.known and not script.glob
        return Wrapped(script=script.text, transparent=plain, doubt="" if clear else "its script has expansions")
    if command.operands and not command.has("s") and not command.operands[0].text.startswith("/dev/"):
        return Wrapped()
    if command.arguments in (["--version"], ["--help"]):
        return Wrapped()
    return Wrapped(script=command.script or "", doubt=f"{command.program} reads its commands from its input")


def _find_actions(words: tuple[Word, ...]) -> list[tuple[Word, ...]]:
    actions: list[list[Word]] = []
    inside = False
    for word in words:
        if not inside:
            if inside := word.text in ("-exec", "-execdir", "-ok", "-okdir"):
                actions.append([])
        elif inside := word.text not in (";", "+"):
            actions[-1].append(replace(word, known=word.known and "{}" not in word.text))
    return [tuple(action) for action in actions if action]
