"""Limits of the built-in tools, and the programs that check a written file."""

import os
import re
import shlex
from typing import Annotated

from pydantic import AfterValidator, Field

from jace.agent_core.settings.sections.base import Section

PATH = "{path}"


def command_words(command: str) -> list[str]:
    """A formatter's or linter's arguments. No shell reads them, so a file's name can never become a command."""
    words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    for word in words:
        if word in ("&&", "||", "|", ";", ">", ">>", "<", "2>&1"):
            raise ValueError(f"no shell runs this command, so {word} cannot work. Put the steps in a script")
        if word == "{file}" or (PATH in word and not re.fullmatch(r"(-[\w-]+=)?\{path\}", word)):
            raise ValueError(f"the file goes in as {PATH} or --option={PATH}, an argument of its own")
    return words if any(PATH in word for word in words) else [*words, PATH]


def _command(command: str) -> str:
    command_words(command)
    return command


def _glob(pattern: str) -> str:
    if re.fullmatch(r"\.?\w{1,4}", pattern):
        return f"*.{pattern.lstrip('.')}"
    if pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
        raise ValueError("a pattern is relative to the project, such as *.py or web/**/*.ts")
    return pattern


ByFileType = dict[Annotated[str, AfterValidator(_glob)], Annotated[str, AfterValidator(_command)]]


class Tools(Section):
    """The built-in tools."""

    parallel_reads: int = Field(default=4, ge=1, description="Read-only calls that run at once.")
    read_timeout: float = Field(default=60, gt=0, description="Seconds for one batch of read-only calls.")
    read_characters: int = Field(default=30_000, ge=500, description="The most that one read_file call returns.")
    write_bytes: int = Field(default=5_000_000, ge=1, description="The most that one write_file call takes.")
    edit_bytes: int = Field(default=20_000_000, ge=1, description="The largest file that edit_file changes.")
    list_entries: int = Field(default=300, ge=1, description="The most names that list_dir and glob_files return.")
    search_results: int = Field(default=100, ge=1, description="Matches that grep_code returns unless asked for more.")
    ripgrep: bool = Field(default=True, description="Search with ripgrep where it is installed. Off, Python does it.")
    output_characters: int = Field(
        default=30_000, ge=500, description="The most that the model gets of a command's output or of a search."
    )
    syntax_check: bool = Field(default=True, description="Tell the model about new syntax errors after a write.")
    syntax_timeout: float = Field(default=10, gt=0, description="Seconds for that check.")
    formatters: ByFileType = Field(
        default_factory=dict,
        description="By glob, a command that rewrites a file after each write. The file is {path}, or goes last.",
        examples=[{"*.py": "ruff format", "*.{ts,tsx}": "npx prettier --write {path}"}],
    )
    linters: ByFileType = Field(
        default_factory=dict,
        description="By glob, a command whose findings go to the model after each write. It must not change the file.",
        examples=[{"*.py": "ruff check --quiet"}],
    )
    formatter_timeout: float = Field(default=30, gt=0, description="Seconds for one formatter or linter.")
    commit_timeout: float = Field(default=600, gt=0, description="Seconds for git_commit, with the repository's hooks.")
