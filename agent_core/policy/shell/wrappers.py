"""Finds the commands that programs such as `env`, `xargs` and `bash -c` would start."""

import re
from itertools import dropwhile, pairwise

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.policy.shell.line import Command, Word
from jace.agent_core.policy.shell.programs import git_call
from jace.agent_core.text.language import Message

SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "ash", "fish", "csh", "tcsh"}
INTERPRETER = re.compile(r"python[\d.]*|node|perl|ruby|php|pwsh|powershell")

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
    **dict.fromkeys(("command", "builtin", "nohup", "setsid", "busybox", "coproc"), ("", 0)),
}
_RUNNER = re.compile(r"(uv|poetry|pipenv|pdm) run|(bundle|pnpm) exec|npx|bunx|uvx")
_RUNNER_OPTIONS = "--with --python -p --project --group --extra --directory --from"
# By program, the option after which its script follows.
_TEXT_RUNNERS = {"cmd": "/[ck]", "powershell": "-c(ommand)?", "pwsh": "-c(ommand)?", "script": r"-\w*c|--command"}
_TRANSPARENT = {"env", "timeout", "time", "nice", "command"}
_KEYWORDS = {"if", "then", "elif", "else", "do", "while", "until", "!", "{"}
# Most other settings of git can name a program for it to run.
_PLAIN_GIT_SETTING = re.compile(r"(user|color|advice|init)\..*|core\.(quotepath|autocrlf)=.*|commit\.gpgsign=.*", re.I)
_UNKNOWN = Word("{}", known=False)


class Wrapped(Struct, frozen=True):
    commands: tuple[Command, ...] = ()
    script: str = ""
    transparent: bool = False
    doubt: str | Message = ""


def unwrap(command: Command) -> Wrapped:
    program, rest = command.program, command.words[1:]
    inner = replace(command, redirects=())
    if program in SHELLS:
        return _shell(command)
    if program in ("eval", "trap", "alias"):
        script = " ".join(command.arguments if program == "eval" else command.arguments[:1])
        return Wrapped(script=script, doubt=Message("{program} runs text as a command", program=program))
    if flag := _TEXT_RUNNERS.get(program):
        rest_texts = list(dropwhile(lambda text: not re.fullmatch(flag, text, re.IGNORECASE), command.arguments))[1:]
        return Wrapped(
            script=" ".join(rest_texts),
            doubt=Message("{program} runs text as a command", program=program) if rest_texts else "",
        )
    if program == "find":
        return Wrapped(tuple(replace(inner, words=words) for words in _find_actions(command)))
    if program == "git":
        return _git(command)
    if command.name in _KEYWORDS:
        return Wrapped((replace(inner, words=rest),), doubt=Message("it could not be parsed"))
    if program == "command" and command.arguments[:1] in (["-v"], ["-V"]):
        return Wrapped()
    for length in (0, 1):
        if _RUNNER.fullmatch(" ".join([program, *command.arguments[:length]])):
            return _launched(replace(inner, by_runner=True), rest[length:], _RUNNER_OPTIONS, 0)
    if program in _LAUNCHERS:
        return _launched(inner, rest, *_LAUNCHERS[program])
    return Wrapped()


def script_operand(command: Command) -> Word | None:
    """The file or text that a shell or interpreter runs, or `None` if it runs its input."""
    shell = command.program in SHELLS
    for before, word in pairwise(command.words):
        if word.text in ("-", "/dev/stdin", "/dev/fd/0") or (shell and re.fullmatch(r"-(?=.*s)[abd-z]+", word.text)):
            return None
        if re.fullmatch(r"-[mc]\S+|--(version|help)", word.text) and not shell:
            return word
        if not word.text.startswith(("-", "+")) and not (shell and re.fullmatch(r"[-+]\w*[oO]", before.text)):
            return word
    return None


def _git(command: Command) -> Wrapped:
    own = replace(command, words=command.words[: len(command.words) - len(git_call(command))])
    settings = [text for text in own.values("-c", "--config-env") if not _PLAIN_GIT_SETTING.fullmatch(text)]
    if not settings and not own.has_argument("--exec-path=.*"):
        return Wrapped()
    script = "\n".join(text.partition("=")[2].removeprefix("!") for text in settings)
    return Wrapped(script=script, doubt=Message("git is given a setting that can run a program"))


def _launched(command: Command, words: tuple[Word, ...], valued: str, operands: int) -> Wrapped:
    program, index = command.program, 0
    while index < len(words) and words[index].text.startswith("-"):
        index += 2 if words[index].text in valued.split() else 1
    options = [word.text for word in words[:index]]
    if program == "env" and any(re.match(r"-\w*[SC]|--(s|c)", option) for option in options):
        script = " ".join(word.text for word in words[1 if options[0] == "-S" else index :])
        return Wrapped(script=script, doubt=Message("env changes how the command is read"))
    first = index = index + operands
    while index < len(words) and re.match(r"\w+=", words[index].text):
        index += 1
    own, variables, rest = words[:first], words[first:index], words[index:]
    if not rest:
        return Wrapped()
    if program == "watch" or rest[0].text == "-c":
        script = " ".join(word.text for word in rest if word is not rest[0] or program == "watch")
        return Wrapped(script=script, doubt=Message("{program} runs text as a command", program=program))
    if program == "xargs":
        marks = {option.removeprefix("-I") for option in options} if command.has("Ii", "replace") else set()
        given = [Word(text, known=False) for text in (command.script or "").split()]
        filled = (any(mark and mark in word.text for mark in (*marks, "{}")) for word in rest)
        only_piped = not command.script and all(re.fullmatch(r"-[0r]+|-[nP]\d*|\d+", option) for option in options)
        rest = tuple(replace(w, known=False, listed=False) if hit else w for w, hit in zip(rest, filled, strict=True))
        rest = (*rest, *given, replace(_UNKNOWN, found_by=command.piped_find if only_piped else None))
    started = replace(command, words=rest, variables=(*command.variables, *variables))
    plain = command.name in _TRANSPARENT and (not options or program in ("timeout", "nice"))
    unclear = any(not word.known or word.glob for word in own)
    return Wrapped(
        (started,),
        transparent=plain,
        doubt=Message("the options of {program} are unclear", program=program) if unclear else "",
    )


def _shell(command: Command) -> Wrapped:
    if command.has_argument(r"-(?=.*c)[a-zA-Z]+") and (script := script_operand(command)):
        plain = command.name in ("sh", "bash") and command.arguments == ["-c", script.text] and not command.environment
        clear = script.known and not script.glob
        return Wrapped(
            script=script.text, transparent=plain, doubt="" if clear else Message("its script has expansions")
        )
    if (file := script_operand(command)) and not file.text.startswith("/dev/"):
        return Wrapped()
    if command.arguments in (["--version"], ["--help"]):
        return Wrapped()
    return Wrapped(
        script=command.script or "",
        doubt=Message("{program} reads its commands from its input", program=command.program),
    )


def _find_actions(find: Command) -> list[tuple[Word, ...]]:
    actions: list[list[Word]] = []
    inside = False
    for word in find.words[1:]:
        if not inside:
            if inside := word.text in ("-exec", "-execdir", "-ok", "-okdir"):
                actions.append([])
        elif inside := word.text not in (";", "+"):
            found_by = find if word.text == "{}" else None
            actions[-1].append(replace(word, known=word.known and "{}" not in word.text, found_by=found_by))
    return [tuple(action) for action in actions if action]
