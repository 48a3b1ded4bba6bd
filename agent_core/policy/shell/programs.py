"""What well-known programs do: which only read, and which of their words name files."""

import re
from itertools import pairwise, takewhile
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core.policy.shell.line import Command, Word
from jace.agent_core.workspace.files import native_path

_NO_FILES = {"echo", "printf", "pwd", "true", "false", ":", "basename", "dirname", "seq", "sleep", "tr", "uname"}
_NO_FILES |= {"whoami", "id", "nproc", "which", "type"}
_NAMES_ONLY = {"cd", "ls", "tree", "find", "stat", "du", "df", "test", "realpath", "readlink"}
_SEARCHES = {"grep", "egrep", "fgrep", "rg"}
_READERS = {"cat", "head", "tail", "nl", "tac", "rev", "cut", "paste", "comm", "cmp", "column", "fold", "od", "wc"}
_READERS |= {"md5sum", "sha1sum", "sha256sum", "sort", "diff", "file", "jq"}
HARMLESS = _NO_FILES | _NAMES_ONLY | _SEARCHES | _READERS
WRITERS = {"rm", "rmdir", "unlink", "mv", "tee", "touch", "truncate", "shred", "mkdir", "chmod", "chown", "ln"}

# Options that write, run a program, follow links, or take the names of files from elsewhere.
_UNSAFE: dict[str, tuple[str, ...]] = {
    "sort": ("oT", "output", "compress-program", "temporary-directory", "files0-from"),
    "rg": ("zL", "pre", "hostname-bin", "search-zip", "follow"),
    "tree": ("oRl", "fromfile"),
    "file": ("CfzZ", "compile", "files-from", "uncompress"),
    "wc": ("", "files0-from"),
    "du": ("L", "files0-from", "dereference"),
    "ls": ("L", "dereference"),
    "diff": ("l", "paginate"),
    "jq": ("fL", "from-file", "library-path"),
    **dict.fromkeys(("grep", "egrep", "fgrep"), ("RS", "dereference-recursive")),
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum"), ("c", "check")),
}
_FIND_ACTS = re.compile(r"-(exec.*|ok.*|delete|fprint.*|fls|files0-from|follow|L)")
_SED_ADDRESS = r"(\d+|\$|/[^/\\\[\n]*/)"
_SED_PRINTS = re.compile(rf"(({_SED_ADDRESS}(,\+?{_SED_ADDRESS})?)?[pdq=](; *|$))+|s/[^/\\\[\n]*/[^/\\\n]*/[gip]*")
_GIT_CONTENT = {"diff", "show", "log", "grep", "blame", "cat-file"}
_GIT_NAMES = {"status", "ls-files", "ls-tree", "rev-parse", "rev-list", "describe", "merge-base", "shortlog"}
_GIT_NAMES |= {"check-ignore", "show-ref"}
_GIT_LISTS = re.compile(
    r"(branch|tag)( (-[arvl]+|--(all|list|remotes|verbose|show-current|merged|no-merged|sort=\S+)))*"
    r"|remote( -v)?|(stash|worktree) list|reflog|--version|config( --get)? user\.(name|email)"
)
_GIT_HISTORY = {"log", "show", "cat-file", "ls-tree", "rev-parse", "rev-list", "merge-base", "shortlog", "show-ref"}
_GIT_OTHER_CONTENT = {"whatchanged", "format-patch", "archive", "range-diff", "diff-tree", "diff-index", "diff-files"}
_PATCH_OPTION = r"-[a-zA-Z]*[pucULW].*|--(patch.*|cc|dd|unified.*|binary|.*diff.*|color-words.*|check)"
_PLAIN_LOG_OPTION = re.compile(
    r"-(n?\d*|i|-)|--(oneline|graph|all|decorate|no-\w[\w-]*|reverse|first-parent|merges|abbrev[\w-]*|name-(only|status)"
    r"|format|pretty|date|since|until|after|before|author|grep|max-count|skip|color|branches|tags|remotes)(=.*)?",
    re.DOTALL,
)
# Not pip or npm: they are scripts, which load packages and settings before they print their version.
VERSIONED = {"python", "python3", "node", "ruby", "java", "gcc", "make", "uv", "bash"}


def only_reads(command: Command) -> bool:
    """Whether the program, with these options, changes nothing and starts nothing."""
    name, arguments = command.name, command.arguments
    if command.environment or not command.known:
        return False
    if name == "git":
        return _git_reads(command)
    if name == "find":
        return not any(map(_FIND_ACTS.fullmatch, arguments))
    if name == "sed":
        rest = [argument for argument in arguments if argument not in ("-n", "-E", "-r")]
        return bool(rest and len(rest) == len(command.operands) and _SED_PRINTS.fullmatch(rest[0]))
    if name == "uniq":
        # A second operand is a file to write.
        several = "-" in arguments or "--" in arguments or any(word.glob for word in command.words)
        return len(command.operands) <= 1 and not several
    if name == "date":
        return all(argument.startswith("+") or argument in ("-u", "-I", "-R") for argument in arguments)
    if name == "command":
        return arguments[:1] in (["-v"], ["-V"])
    if name in ("printf", "test") and ("-v" in arguments or (name == "printf" and command.has("v"))):
        return False
    # `%n` sets a variable too.
    if name == "printf" and command.has_argument(r"(?s).*%[^a-zA-Z%]*[hjlLtz]*n.*"):
        return False
    if name == "cd" and (len(arguments) != 1 or not command.operands):
        return False
    if name == "jq" and any(re.search(r"\b(env|ENV|import|include)\b", argument) for argument in arguments):
        return False
    if name in VERSIONED:
        return arguments == ["--version"]
    return name in HARMLESS and not command.has(*_UNSAFE.get(name, ("",)))


def git_call(command: Command) -> list[str]:
    """The subcommand and what follows it, without git's own options."""
    words, at = command.arguments, 0
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in ("-C", "-c", "--git-dir", "--work-tree", "--namespace") else 1
    return words[at:]


def _git_subcommand(command: Command) -> str:
    return "".join(git_call(command)[:1]) if command.program == "git" else ""


def git_folder(command: Command, folder: Path) -> Path:
    """Where git runs, after its `-C`."""
    own = command.arguments[: len(command.arguments) - len(git_call(command))]
    return folder.joinpath(*(native_path(value) for option, value in pairwise(own) if option == "-C"))


def git_reads_files(command: Command) -> bool:
    """Whether git may compare the working tree's files with the index, and so run filters and enter submodules."""
    call = git_call(command)
    return git_diffs(command) or not (_git_subcommand(command) in _GIT_HISTORY or _GIT_LISTS.fullmatch(" ".join(call)))


def git_diffs(command: Command) -> bool:
    """Whether git may compare the content of files, for which a repository can name programs."""
    subcommand, words = _git_subcommand(command), git_call(command)[1:]
    if subcommand == "status":
        return command.has("v", "verbose")
    if subcommand in ("log", "rev-list", "shortlog"):
        return not all(_PLAIN_LOG_OPTION.fullmatch(word) for word in words if word.startswith("-"))
    return subcommand in _GIT_CONTENT


def commits(command: Command) -> bool:
    return _git_subcommand(command) in ("commit", "commit-tree")


def _git_reads(command: Command) -> bool:
    words = command.arguments[1:] if command.arguments[:1] == ["--no-pager"] else command.arguments
    if words[:1] == ["-C"]:
        words = words[2:]
        # These can open any file, and the paths are checked as if there were no -C.
        if words[:1] in (["grep"], ["blame"]) or (words[:1] == ["diff"] and len(command.operands) > 3):
            return False
    if _GIT_LISTS.fullmatch(" ".join(words)):
        return True
    if not words or words[0] not in _GIT_CONTENT | _GIT_NAMES:
        return False
    if words[0] == "grep" and command.has("O", "open-files-in-pager", "untracked", "no-exclude-standard"):
        return False
    return not command.has("", "output", "ext-diff", "textconv", "filters", "no-index", "show-signature", "help")


def may_write_anywhere(command: Command) -> bool:
    """Whether nothing is known of which of its files it changes."""
    known = command.program in HARMLESS | WRITERS | {"cp", "git"}
    return not known and not only_reads(command)


def shows_content(command: Command) -> bool:
    """Whether what is in the files that it names may reach the model."""
    if command.program == "git":
        return _git_subcommand(command) not in _GIT_NAMES
    return command.program not in _NO_FILES | _NAMES_ONLY | {"touch", "mkdir", "chmod", "rm", "kill"}


def searches_folders(command: Command) -> bool:
    """Whether it prints from files that it does not name."""
    if command.program == "git":
        subcommand, options = _git_subcommand(command), replace(command, words=tuple(map(Word, git_call(command))))
        patch = options.has_argument(_PATCH_OPTION)
        if subcommand in ("diff", "show") and options.has_argument(r"--(name-only|name-status|(short|num)?stat)"):
            return patch or options.has_argument(r"[^-].*:.*|:.*|[0-9a-f]{4,}")
        if subcommand in ("log", "stash", "reflog"):
            return patch and "push" not in options.arguments
        return git_diffs(command) or subcommand in _GIT_OTHER_CONTENT
    if command.program in ("rg", "diff"):
        return True
    return command.program in _SEARCHES and command.has("rRd", "recursive", "dereference-recursive", "directories")


def named_files(command: Command) -> list[Word]:
    """Every word, or part of one, that may be a path."""
    if command.program in _NO_FILES:
        return []
    words = list(command.words[1:])
    has_pattern = command.program in {*_SEARCHES, "sed", "jq"} and not command.has("ef", "regexp", "file", "files")
    if has_pattern and command.operands and "--" not in command.arguments and "-" not in command.arguments:
        pattern = command.operands[0]
        before = [word.text for word in takewhile(lambda word: word is not pattern, words)]
        # After an option that takes a file, the first operand is that file.
        if pattern.known and not pattern.glob and not any(re.match("--.*(from|file)", text) for text in before):
            words.remove(pattern)
    if command.program == "find":
        tests = {index + 1 for index, word in enumerate(words) if re.fullmatch("-i?(name|path|regex)", word.text)}
        words = [word for index, word in enumerate(words) if index not in tests or word.glob]
    found = []
    for word in words:
        text = word.text
        found.append(word)
        if "=" in text and not text.startswith("--exclude"):
            found.append(Word(text.partition("=")[2], word.known))
        elif re.match(r"-\w", text) and command.program != "cut":
            found += [Word(text[start:], word.known) for start in range(2, min(len(text), 12))]
        if text.startswith("@") or (command.program == "git" and ":" in text):
            found.append(Word(text.rpartition(":")[2].removeprefix("@"), word.known))
    return [word for word in found if word.text and not word.text.startswith("--exclude")]


def written_files(command: Command) -> list[Word]:
    """The files that a well-known program would change."""
    program = command.program
    if program in ("mv", "ln"):
        return command.operands + _copies(command)
    if program in WRITERS or (program in ("sed", "perl") and command.has("i", "in-place")):
        return command.operands
    if program in ("cp", "install", "rsync"):
        given = named_files(command) if command.has("t", "target-directory") else command.operands[-1:]
        return given + _copies(command)
    if program in ("curl", "wget"):
        options = ("-o", "--output") if program == "curl" else ("-O", "--output-document")
        return [Word(text) for text in command.values(*options)]
    if program == "patch":
        return command.operands[:1]
    if program == "dd":
        return [Word(word.text[3:], word.known) for word in command.operands if word.text.startswith("of=")]
    if _git_subcommand(command) in ("rm", "mv", "restore", "checkout"):
        return command.operands[1:]
    if program == "find" and command.has_argument("-delete|-fprint.*|-fls"):
        return named_files(command)
    if program == "git" and command.has("", "output"):
        return [Word(text) for text in command.values("--output")]
    if program == "sort" and command.has("o", "output"):
        return named_files(command)
    return []


def replaced_folders(command: Command) -> list[Word]:
    """The words that, if they are folders, a well-known program removes or fills with all that is below."""
    if command.program == "rm":
        return command.operands if command.has("rR", "recursive") else []
    if command.program not in ("mv", "ln", "cp", "rsync"):
        return []
    merges = command.has("T", "no-target-directory") or (command.program == "rsync" and command.has_argument(".*/"))
    sources = command.operands[:-1] if command.program == "mv" else []
    return sources + _copies(command) + (command.operands[-1:] if merges else [])


def _copies(command: Command) -> list[Word]:
    """Where each source lands if the target is a folder."""
    operands = command.operands
    named = command.values("-t", "--target-directory")
    targets, sources = ([Word(text) for text in named], operands) if named else (operands[-1:], operands[:-1])
    return [
        Word(f"{target.text}/{word.text.rstrip('/').rpartition('/')[2]}", target.known, word.glob)
        for target in targets
        for word in sources
    ]
