"""Agent files: a sub-agent's prompt, tools and model, in Markdown. They only ever take away from what is allowed."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from msgspec import Struct, field
from msgspec.structs import replace

from jace.agent_core.context.front_matter import Fields, broken, parse
from jace.agent_core.context.reminders import quoted
from jace.agent_core.context.sources import Source, markdown_files, one_word
from jace.agent_core.engine.run import Hook
from jace.agent_core.errors import SettingsError
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.resolve import choices
from jace.agent_core.llm.tool_aliases import RULE_TOOLS, plain, tool_for
from jace.agent_core.policy.policy import Policy
from jace.agent_core.policy.rules import SHELL
from jace.agent_core.settings.config import Config
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.calls import Call

_TOOL = re.compile(r"([\w*.-]+)(\(.*?\)(?=[\s,，、;]|$))?")
_SEPARATORS = " \t,，、;\"'"
_FAMILIES = ("sonnet", "opus", "haiku", "fable")
_LIST_CHARACTERS, _DESCRIPTION_CHARACTERS = 6000, 400
_DESCRIPTIVE = ("color",)


class AgentFile(Struct, frozen=True):
    name: str
    description: str = ""
    prompt: str = ""
    tools: tuple[str, ...] | None = None
    """Names, or rules such as `Bash(git diff *)`. `None` is all that its parent has."""
    without: tuple[str, ...] = ()
    model: str = ""
    steps: int | None = None
    read_only: bool = False
    path: Path = Path()
    unused: tuple[str, ...] = ()
    """The fields of its front matter that have no effect."""

    def has(self, tool: str) -> bool:
        """Whether it may make some calls of this tool."""
        if any("(" not in entry and _forbids(entry, tool) for entry in self.without):
            return False
        # A command that outlasts its timeout can be read only as a job.
        follows = tool == "job" and self.has(SHELL)
        return self.tools is None or follows or any(_names(entry, tool) for entry in self.tools)

    def model_name(self, config: Config, current: Endpoint) -> str:
        """Its model's name, or empty for the current one. Claude's families count only where the platform has them."""
        if (name := self.model.lower()) == "inherit":
            return ""
        if name not in _FAMILIES or self.model in config.settings.models:
            return self.model
        near = (each for each in (current, *choices(config)) if each.platform == current.platform)
        return next(("" if each is current else each.name for each in near if name in each.model.lower()), "")


_READING = ("read_file", "list_dir", "glob_files", "grep_code")
BUILT_IN = {name: AgentFile(name) for name in ("general-purpose", "general")} | {
    name: AgentFile(name, tools=_READING) for name in ("explore", "plan")
}
"""The agents that models know from elsewhere. They are not in the prompt."""


class Limited(Hook):
    """Refuses the calls that an agent file's rules leave out, where those cover only a part of a tool."""

    def __init__(self, agent: AgentFile) -> None:
        self._agent = agent

    async def before_tool(self, call: Call, context: RunContext) -> Message | None:
        agent, action = self._agent, call.action
        if entry := next(
            (each for each in agent.without if "(" in each and context.policy.fits(each, action) != "no"), None
        ):
            return Message("Refused: your agent file forbids {entry}.", entry=entry)
        # What is typed into a job is no command line, so no rule for commands can cover it.
        tool = SHELL if action.effect == "shell" else call.tool.name
        entries = [each for each in agent.tools or () if _names(each, tool)]
        if entries and not any("(" not in each or context.policy.fits(each, action) == "whole" for each in entries):
            return Message("Refused: your agent file allows only {entries}.", entries=", ".join(entries))
        return None


class AgentFiles(Struct):
    """The agent files that were found, by name in lower case."""

    agents: dict[str, AgentFile] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    opened: set[str] = field(default_factory=set)
    """The real path of each file that it has read, or has named in `problems`."""

    @classmethod
    def read(cls, config: Config, policy: Policy, folders: Iterable[tuple[Path, Path | None]]) -> Self:
        """Read each folder, with the one that its files must stay in. A later file takes an earlier one's name."""
        found = cls()
        for folder, within in folders:
            for path in markdown_files(folder):
                found.opened.add(os.path.realpath(path))
                try:
                    if path.stem.lower() != "readme":
                        agent = _agent(path, Source(config, policy, within).read(path))
                        found.agents[agent.name.lower()] = agent
                except SettingsError as error:
                    found.problems.append(error.local)
        return found

    def prompt(self) -> str:
        if not self.agents:
            return ""
        width = max(30, min(_DESCRIPTION_CHARACTERS, _LIST_CHARACTERS // len(self.agents)))
        lines = [f"- {each.name}: {one_line(each.description, width)}".rstrip(": ") for each in self.agents.values()]
        return quoted(
            "\n".join(["<agents>", "Delegate with sub_agent(task,agent) where one fits:", *lines, "</agents>"])
        )


def _agent(path: Path, text: str) -> AgentFile:
    document = parse(text, path)
    fields = Fields(document)

    def either(*keys: str) -> str:
        return next((key for key in keys if key in document.fields), keys[0])

    def tools(key: str) -> tuple[str, ...] | None:
        written = ", ".join(fields.items(key))
        if _TOOL.sub("", written).strip(_SEPARATORS):
            raise broken(
                path,
                _line_of(key, text),
                Message("`{key}` must list tools' names, such as Read, Grep, Bash(git diff *)", key=key),
            )
        # `[]` is a list of none, whereas an empty value says nothing.
        is_given = written or "[" in "".join(document.lines.get(key, ()))
        return tuple(found[0] for found in _TOOL.finditer(written)) if is_given else None

    if not text.strip():
        raise broken(path, 1, Message("it is empty. Write the agent's prompt in it"))
    if not document.fields and re.search(r"(?im)^\W*(disallowed.?)?tools\W*[:：]", text):
        raise broken(
            path, 1, Message("its tools are named outside the front matter. Begin the file with a line of ---")
        )
    steps = fields.text(key := either("maxturns", "max-turns", "max-steps"))
    if steps and not (steps.isdecimal() and len(steps) < 10 and int(steps)):
        raise broken(path, _line_of(key, text), Message("the number of steps must be 1 or more"))
    agent = AgentFile(
        name=one_word(fields.text("name")) or one_word(path.stem),
        description=fields.text("description") or document.body.lstrip("# ").partition("\n")[0],
        prompt=document.body,
        tools=tools(either("tools", "allowed-tools", "allowedtools")),
        without=tools(either("disallowedtools", "disallowed-tools")) or (),
        model=fields.text("model"),
        steps=int(steps) if steps else None,
        read_only=document.fields.get(mode := either("permissionmode", "permission-mode"), "").lower()
        in ("plan", "read-only"),
        path=path,
    )
    # With a misspelt list it would have every tool.
    if key := next((key for key in fields.unasked() if "tool" in key), ""):
        raise broken(
            path,
            _line_of(key, text),
            Message("`{key}` is not read. Write `tools` or `disallowedTools`, once each", key=key),
        )
    unused = (key for key in fields.unasked() if key not in _DESCRIPTIVE and not (key == mode and agent.read_only))
    return replace(agent, unused=tuple(unused))


def _line_of(key: str, text: str) -> int:
    lines = enumerate(text.lower().replace("_", "-").split("\n"), 1)
    return next((number for number, line in lines if line.lstrip("\"' ").startswith(key)), 1)


def _names(entry: str, tool: str) -> bool:
    name = entry.partition("(")[0]
    return (
        plain(name) == plain(tool)
        or tool_for(name) == tool
        or any(fnmatchcase(tool, each) for each in (name, f"{name}__*"))
    )


def _forbids(entry: str, tool: str) -> bool:
    return _names(entry, tool) or tool in RULE_TOOLS.get(entry.lower(), ())
