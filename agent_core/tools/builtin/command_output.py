"""What the model gets of a command's output: all of it, its head and tail, or a digest."""

import asyncio
import contextlib
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from jace.agent_core.errors import JaceError
from jace.agent_core.policy.shell.line import Command
from jace.agent_core.text import backticks, one_line
from jace.agent_core.text.language import Message, noted
from jace.agent_core.text.regex import regex
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.builtin.read import blob_path
from jace.agent_core.workspace import files
from jace.agent_core.workspace.files import native_path
from jace.agent_core.workspace.jobs import ShellRun
from jace.agent_core.workspace.output import WHOLE_BYTES, Excerpt, sample

_SHORT_BYTES = 2000
_TOTALS_BYTES = 50_000
_FAILURES_SHOWN = 3
_MAY_COUNT = regex(r"(?im)pass|fail|error|^ok\b|通过|失败")
_MOST_FILES = 50
_LINE_NUMBER = regex(r"^ *\d+\t|^ {7}$", re.MULTILINE)
_PRINTERS = {"cat", "head", "tail", "sed", "nl", "awk", "bat", "less", "more"}
_SHOWERS = _PRINTERS | {"grep", "egrep", "fgrep", "rg", "ag", "diff", "jq", "yq", "cut", "sort", "uniq", "tac", "zcat"}
_SHOWERS |= {"ls", "find", "fd", "tree", "od", "xxd", "strings", "curl", "gh", "journalctl", "man"}
_GIT_SHOWERS = {"diff", "show", "log", "grep", "blame", "cat-file", "ls-files", "ls-tree", "status", "reflog"}
_PASS_ON = {"cat", "head", "tail"}
_QUOTED_OR_HARMLESS = regex(r"""'[^']*'|"(?:[^"\\]|\\.)*"|&&|>&\d|&>|\\\n""")
_HIDES_FAILURE = regex(r"[;|&!\n]")
_SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "eval"}


class Unread(Struct, frozen=True):
    text: str
    """The output as the model reads it."""
    screen: str = ""
    """The output as the user sees it, where the model gets a digest."""


async def unread_output(run: ShellRun, root: Path) -> Unread:
    """What the model has not seen yet, and where to find the part that is left out."""
    excerpt = run.output.take_unread()
    text = excerpt.text().rstrip("\n")
    short = await digested(run, excerpt, root)
    if short:
        return Unread(f"{short}\n[Digest. {_pointer(run)}]", text)
    if excerpt.shortened and run.log.exists():
        return Unread(f"{text}\n[{noted(_pointer(run))}]")
    return Unread(text if text.strip() else "")


async def totals_of(run: ShellRun, folder: Path) -> tuple[str, tuple[str, ...]]:
    """What a test run counted, where that agrees with its exit code, and a line on each of its first failures."""

    def work() -> tuple[str, tuple[str, ...]]:
        from jace.agent_core.workspace.totals import Totals

        if _asks_for_output(run.command, folder):
            return "", ()
        size = run.log.stat().st_size if run.log.is_file() else 0
        totals = Totals(end := sample(run.log, max(0, size - _TOTALS_BYTES), size) if size else run.output.latest)
        if bool(totals.failures) != bool(run.process.code):
            return "", ()
        if not totals.failures:
            return totals.message.local, ()
        from jace.agent_core.workspace.digest import failure_lines

        return totals.message.local, failure_lines(end, str(folder), _FAILURES_SHOWN)

    return await asyncio.to_thread(work) if _MAY_COUNT.search(run.output.latest) else ("", ())


def _pointer(run: ShellRun) -> Message:
    return Message(
        "Whole output: read_file or grep_code {log}"
        if run.output.log_complete
        else "First part of the output: read_file or grep_code {log}",
        log=blob_path(run.log.name),
    )


async def digested(run: ShellRun, excerpt: Excerpt, root: Path) -> str:
    """A digest of the output. Empty if that is short, was asked for, would shrink little, or is not whole in a log."""
    length = excerpt.end - excerpt.start
    if length <= min(_SHORT_BYTES, excerpt.size) or not (run.output.log_complete or excerpt.shortened):
        return ""

    def work() -> str:
        from jace.agent_core.workspace.digest import digest

        if _asks_for_output(run.command, root):
            return ""
        try:
            end = min(excerpt.end, run.log.stat().st_size)
            text = sample(run.log, excerpt.start, end) if end > excerpt.start else ""
        except OSError:
            return ""
        if end < excerpt.end:
            text += "\n" + excerpt.tail
        made = digest(text, excerpt.size, bool(run.process.code), str(root))
        if made is None or len(made.text.encode()) > length * 0.8:
            return ""
        if length > WHOLE_BYTES or end < excerpt.end:
            return f"{made.text}\n[Too long to read whole, so failures may be missing and counts too low.]"
        return made.text

    return await asyncio.to_thread(work)


def is_a_pass(run: ShellRun, folder: Path) -> bool:
    """Whether its exit code of 0 covers the whole line, and its output holds nothing that the model should see."""
    from jace.agent_core.workspace.output_lines import suggests_failure

    inner = [word for each in _commands(run.command, folder) if each.program in _SHELLS for word in each.arguments]
    if any(_HIDES_FAILURE.search(_QUOTED_OR_HARMLESS.sub("", line.strip())) for line in (run.command, *inner)):
        return False
    try:
        logged = sample(run.log, 0, run.log.stat().st_size)
    except OSError:
        logged = ""
    whole = logged if logged and run.output.log_complete else f"{logged}\n{run.output.latest}"
    return not (_asks_for_output(run.command, folder) or suggests_failure(whole))


def passed_line(run: ShellRun) -> Message:
    """What Jace adds to an answer that was written before its check ran."""
    said = " ".join(filter(None, [one_line(run.command, 120), (totals := _totals(run)) and f"→ {totals}"]))
    fence = backticks(said, 1)
    return Message("Passed: {command}", command=f"{fence} {said} {fence}" if "`" in said else f"`{said}`")


def _totals(run: ShellRun) -> str:
    from jace.agent_core.workspace.output_lines import read_lines

    totals = [line.text.strip("= ") for line in read_lines(run.output.latest, "") if line.kind == "totals"]
    # Some runners end with rows that count nothing, such as `# todo 0`.
    telling = [text for text in totals if not re.match(r"\D*0\b", text)]
    return one_line("; ".join((telling or totals)[-2:]), 160)


def _commands(line: str, folder: Path) -> Sequence[Command]:
    from jace.agent_core.policy.shell.parser import parse

    return parse(line, folder).commands


def _asks_for_output(line: str, root: Path) -> bool:
    """Whether a command of the line is there to show something. Its output cannot be told from the others'."""
    commands = _commands(line, root)
    substituted = {program for command in commands for program in command.substituted}
    return any(_shows(command) for command in commands if command.program not in substituted)


def _shows(command: Command) -> bool:
    from jace.agent_core.policy.shell.programs import git_call

    if any(each.writes and each.target.text != "/dev/null" for each in command.redirects):
        return False
    if command.program == "git":
        return not _GIT_SHOWERS.isdisjoint(git_call(command)[:1])
    if command.program == "sed" and command.has("i", "in-place"):
        return False
    if command.piped and command.program in _PASS_ON:
        return not all(word.text.lstrip("+").isdigit() for word in command.operands)
    return command.program in _SHOWERS or "--help" in command.arguments


async def files_shown(line: str, folder: Path, given: str, context: RunContext) -> dict[Path, str]:
    """The files that the line prints and whose whole present text is in `given`, with their digests."""
    if not given or _PRINTERS.isdisjoint(re.findall(r"\w+", line)):
        return {}
    seen = {}
    for path, data in (await asyncio.to_thread(_shown, line, folder, given, context)).items():
        seen[path] = files.digest(data)
        context.workspace.remember(seen[path], data)
    return seen


def _shown(line: str, folder: Path, given: str, context: RunContext) -> dict[Path, bytes]:
    named: list[Path] = []
    for command in _commands(line, folder):
        for word in command.operands if command.program in _PRINTERS else ():
            for here in filter(None, command.folders):
                path = Path(here, native_path(word.text))
                with contextlib.suppress(OSError, ValueError):
                    named += islice(path.parent.glob(path.name), _MOST_FILES) if word.glob else [path]
    whole = f"\n{given}\n"
    unnumbered = _LINE_NUMBER.sub("", whole)
    shown = {}
    for each in named[:_MOST_FILES]:
        with contextlib.suppress(OSError, ValueError, JaceError):
            path = context.workspace.resolve(str(each))
            data = files.load(path, path.name, 4 * len(given)) or b""
            # The output's last line feeds are dropped, and a carriage return before one is no content.
            text = data.decode().replace("\r\n", "\n").rstrip("\n")
            if text and (f"\n{text}\n" in whole or f"\n{text}\n" in unnumbered):
                shown[path] = data
    return shown
