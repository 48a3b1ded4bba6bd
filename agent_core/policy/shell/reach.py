"""The files that a command opens without naming them, as `grep -r` and `git diff` do."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import chain, takewhile
from pathlib import Path

from jace.agent_core.errors import ToolError
from jace.agent_core.policy.shell import programs
from jace.agent_core.policy.shell.line import Command
from jace.agent_core.workspace.git_settings import GitSettings, run_git
from jace.agent_core.workspace.search import find_ripgrep

_SECONDS = 10
_RG_WIDENS = ("u.gt", "hidden", "unrestricted", "glob", "iglob", "type")
_FIND_UNCLEAR = r"-([HLPD]|O\d|-|follow|files0-from|execdir|okdir|printf|ls)"
_ONLY_NAMES = ("--name-status", "-z", "--no-ext-diff", "--no-textconv", "--no-color")
_OTHER_FORMAT = re.compile(
    r"-s|--(no-patch|quiet|exit-code|check|name-\w+|graph|oneline|(format|pretty|relative)(=.*)?)"
)


def reached(folder: Path, command: Command, root: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    """The files below a folder that the command may open. Where its options are unclear, all of them."""
    plain = not (command.has(*_RG_WIDENS) or command.has_argument("--(no-)?(ignore|require)(?!-case).*"))
    plain &= not (command.environment or environ.get("RIPGREP_CONFIG_PATH"))
    if command.program == "rg" and plain and (ripgrep := find_ripgrep(environ, root)):
        # Only ripgrep knows all of its ignore files, any of which can also bring a hidden file back.
        with suppress(OSError, ValueError, subprocess.TimeoutExpired):
            asked = [ripgrep, "--files", "--null", "--", str(folder)]
            listed = subprocess.run(asked, env=environ, capture_output=True, timeout=_SECONDS, check=False).stdout
            return map(Path, os.fsdecode(listed).split("\0")[:-1])
    greps = "grep" in command.program and "--" not in command.arguments
    skipped = [".git", *command.values("--exclude-dir")] if greps else [".git"]
    wanted = _wanted_names(command)
    unwanted = command.values("--exclude") if greps and not command.has("", "include") else []
    return (
        folder.joinpath(*parts)
        for parts in _below(folder, skipped)
        if any(fnmatchcase(parts[-1], pattern) for pattern in wanted)
        and not any(fnmatchcase(parts[-1], pattern) for pattern in unwanted)
    )


def found_by(find: Command, folder: Path) -> Iterator[Path] | None:
    """Every file that `find` may give, or that lies in a folder which it may give. `None` if that is unclear."""
    if not find.known or any(word.glob for word in find.words) or find.has_argument(_FIND_UNCLEAR):
        return None
    starts = list(takewhile(lambda text: not text.startswith(("-", "(", "!")), find.arguments)) or ["."]
    tests = list(takewhile(lambda text: text not in ("-exec", "-ok", "-print", "-print0"), find.arguments))
    either = find.has_argument(r"-or?|,|\(")
    names = [
        name
        for before, test, name in zip(["", *tests], tests, tests[1:], strict=False)
        if test == "-name" and before not in ("!", "-not") and not either and set(name).isdisjoint("[\\")
    ]
    return (
        folder.joinpath(start, *parts)
        for start in starts
        for parts in chain([()], _below(folder / start, []))
        if all(any(fnmatchcase(part, name) for part in (Path(start).name or ".", *parts)) for name in names)
    )


def shown_by_git(command: Command, folder: Path, git: GitSettings, root: Path) -> list[Path] | None:
    """The files whose content git would print, from any commit. `None` if it is given content by its hash.

    Raises `ToolError` where git cannot be asked.
    """
    subcommand, *words = programs.git_call(command)
    if not programs.only_reads(command) or command.has_argument("--(remerge|diff-merges|submodule|recurse|batch).*"):
        raise ToolError("git cannot list the files for these options.")
    if any(
        "diff" in setting.value or setting.value[:1] == "r" for setting in git.named(r"\w+\.(submodule|diffmerges)")
    ):
        raise ToolError("git cannot list the files with its settings for submodules and merges.")
    inert = git.inert_environment(root)

    def ask(*arguments: str, stdin: str = "") -> list[str]:
        # A command that git rejects prints nothing either.
        own = ["-c", "diff.relative=false", "-c", "log.showSignature=false", "-c", "format.pretty=tformat:"]
        output = run_git(git.git, [*own, *arguments], folder, inert, stdin=os.fsencode(stdin), fine=(0, 1, 128, 129))
        return re.split(r"[\0\n]", os.fsdecode(output))

    before = list(takewhile(lambda word: word != "--", words))
    operands = [word for word in before if not word.startswith("-") and "\n" not in word]
    kinds = dict(zip(operands, ask("cat-file", "--batch-check=%(objecttype)", stdin="\n".join(operands)), strict=False))
    objects = [word for word, kind in kinds.items() if kind in ("blob", "tree")]
    if any(":" not in word and "^{tree}" not in word for word in objects):
        return None
    paths = [re.sub(r"^(:\d:|[^:{]*(\{.*?\}[^:{]*)*:)", "", word) for word in objects if ":" in word]
    starts = [(folder if path.startswith(("./", "../")) else git.folder) / path for path in paths]
    commits = [word for word, kind in kinds.items() if kind in ("commit", "tag")]
    if subcommand == "grep":
        # The first operand is the pattern, and one after an option may be its value.
        limits = words[len(before) + 1 :] or [
            word for word in operands[1:][-1:] if (folder / word).exists() and not words[-2].startswith("-")
        ]
        trees = [[f"--with-tree={word}"] for word in (*commits, *objects)] or [[]]
        names = [name for tree in trees for name in ask("ls-files", "-z", "--full-name", *tree, "--", *limits)]
    elif subcommand == "status":
        names = ask("diff", *_ONLY_NAMES, "--cached") + ask("diff", *_ONLY_NAMES)
    elif subcommand in ("blame", "cat-file") or (subcommand == "show" and operands and operands == objects):
        names = []
    elif command.has_argument("-L.*"):
        names = [word.rpartition(":")[2] for word in words]
        starts.append(folder)
    else:
        names = ask(subcommand, *_ONLY_NAMES, *(word for word in words if not _OTHER_FORMAT.fullmatch(word)))
    found = [*starts, *(start / name for start in (git.folder, *starts) for name in set(names) if name)]
    return [Path(os.path.normpath(path)) for path in found]


def tracked(git: GitSettings, root: Path, *options: str) -> list[Path]:
    listed = run_git(git.git, ["ls-files", "-z", *options], git.folder, git.inert_environment(root), fine=(0, 128))
    return [git.folder / name for name in os.fsdecode(listed).split("\0")[:-1]]


def _wanted_names(command: Command) -> list[str]:
    patterns = []
    if command.program == "rg" and not command.has("t", "type", "iglob"):
        patterns = command.values("-g", "--glob")
    elif "grep" in command.program and not command.has_argument("--exclude(-from)?(=.*)?"):
        patterns = command.values("--include")
    plain = all(set(pattern).isdisjoint("!/{[\\") for pattern in patterns) and "--" not in command.arguments
    return patterns if patterns and plain else ["*"]


def _below(folder: Path, skipped: list[str]) -> Iterator[tuple[str, ...]]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not any(fnmatchcase(name, pattern) for pattern in skipped)]
        above = Path(parent).relative_to(folder).parts
        links = [name for name in folders if Path(parent, name).is_symlink()]
        yield from ((*above, name) for name in (*files, *links))
