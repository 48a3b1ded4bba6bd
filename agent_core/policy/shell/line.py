"""A command line once it is parsed: the commands that would run, with their words and redirects."""

import os
import re
import shlex
from itertools import pairwise

from msgspec import Struct, field

from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex

# Other variables, such as PATH or GIT_SSH_COMMAND, can change what a program runs, so a rule must name them.
_HARMLESS = regex(
    r"(CI|TZ|TERM|LANG|LC_[A-Z]+|COLUMNS|(NO|FORCE)_COLOR|NODE_ENV|RUST_(LOG|BACKTRACE)"
    r"|PYTHON(UNBUFFERED|DONTWRITEBYTECODE|HASHSEED))=[\w.,:+-]*"
)


class Word(Struct, frozen=True):
    text: str
    """The word without its quotes. Unless it is `known`, this is only a guess."""
    known: bool = True
    """False if only the shell can work out its value."""
    glob: bool = False
    listed: bool = False
    """Whether it is a guess, as for `{a,b}` or a loop's variable, and the command's words hold all it may become."""
    found_by: "Command | None" = None
    """The `find` whose results it stands for."""


class Redirect(Struct, frozen=True):
    target: Word
    writes: bool


class Command(Struct, frozen=True):
    words: tuple[Word, ...]
    folders: frozenset[str | None]
    """Everywhere it may run, given the `cd`s before it. `None` is a folder that cannot be worked out."""
    variables: tuple[Word, ...] = ()
    """The `NAME=value` words in front."""
    redirects: tuple[Redirect, ...] = ()
    script: str | None = None
    """A here-document or here-string."""
    piped: frozenset[str] = frozenset()
    """The programs whose output is its input."""
    piped_find: "Command | None" = None
    """The `find` whose output is all of its input."""
    substituted: frozenset[str] = frozenset()
    """The programs whose output is one of its words."""
    transparent: bool = False
    """Whether it only starts another command of the line, as `timeout` does, and so needs no approval of its own."""
    by_runner: bool = False
    """Whether a project's runner, such as `uv run`, starts it, so that the rule for that covers it."""

    @property
    def name(self) -> str:
        return self.words[0].text if self.words else ""

    @property
    def program(self) -> str:
        return os.path.basename(self.name).lower().removesuffix(".exe")  # noqa: PTH119

    @property
    def arguments(self) -> list[str]:
        return [word.text for word in self.words[1:]]

    @property
    def operands(self) -> list[Word]:
        return [word for word in self.words[1:] if not word.text.startswith("-")]

    @property
    def known(self) -> bool:
        targets = (redirect.target for redirect in self.redirects)
        return None not in self.folders and all(word.known for word in (*self.variables, *self.words, *targets))

    @property
    def environment(self) -> list[str]:
        """The variables that may change what the program does."""
        return [word.text for word in self.variables if not _HARMLESS.fullmatch(word.text)]

    @property
    def text(self) -> str:
        """What an allow rule must match."""
        return spell([*self.environment, *(word.text for word in self.words)])

    def has(self, letters: str, *names: str) -> bool:
        """Whether one of these options is given: a letter in a cluster, or a long name, perhaps cut short."""
        for argument in self.arguments:
            if argument.startswith("--"):
                given = argument[2:].partition("=")[0]
                if given and any(name.startswith(given) for name in names):
                    return True
            elif argument.startswith("-") and not set(letters).isdisjoint(argument):
                return True
        return False

    def has_argument(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, argument) for argument in self.arguments)

    def values(self, *options: str) -> list[str]:
        """What these options are given: as the next word, after `=`, or straight after a letter."""
        found = []
        for argument, following in pairwise([*self.arguments, ""]):
            for option in options:
                joined = f"{option}=" if option.startswith("--") else option
                if argument == option or argument.startswith(joined):
                    found.append(argument[len(joined) :] or following)
        return found


class Line(Struct):
    commands: list[Command] = field(default_factory=list)
    """All its commands, including those behind `env`, `bash -c`, `xargs` and the like."""
    doubt: str | Message = ""
    """Why it may run something that is not in `commands`."""
    fork_bomb: bool = False


def spell(words: list[str]) -> str:
    """The words as a line, spelled the same however they were quoted."""
    return " ".join(shlex.quote(word) if not word or re.search(r"""[\s'";&|\\]""", word) else word for word in words)
