"""Decides what is being typed at the cursor, and offers ways to finish it."""

import asyncio
import logging
import os
import re

from jace.agent_core.agent import Agent
from jace.agent_core.commands.dispatch import all_commands, find
from jace.agent_core.errors import JaceError
from jace.agent_core.features.mentions.syntax import being_typed, written
from jace.agent_core.text import printable
from jace.app.completion.fuzzy import Candidates
from jace.app.completion.items import Completions, Item
from jace.app.completion.paths import PathIndex
from jace.app.completion.resources import resources_for, servers_for

log = logging.getLogger(__name__)

_COMMAND = re.compile(r"\s*(?P<word>/(?P<name>[^\s/]*))(?: +(?P<argument>(?!@)\S*))?")
_REST_OF_WORD = re.compile(r"[\w./-]*", re.ASCII)
_IMAGE = "image:"
_SPECIAL = (Item(f"@{_IMAGE}", "An image file"), Item("@clipboard ", "The image in the clipboard"))


class Completer:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._root = agent.config.root
        self._paths = PathIndex(self._root, agent.config.settings.prompt.indexed_files)

    async def complete(self, text: str, cursor: int) -> Completions:
        """Plain prose costs two regexes. All else happens in a thread."""
        rest = _REST_OF_WORD.match(text, cursor)
        end = rest.end() if rest else cursor
        if command := _COMMAND.fullmatch(text, 0, cursor):
            if command["argument"] is None:
                return await asyncio.to_thread(self._commands, command["name"], command.start("word"), end)
            start = command.start("argument")
            return await asyncio.to_thread(self._arguments, command["name"], command["argument"], start, end)
        if not text.lstrip().startswith("!") and (mention := being_typed(text, cursor)):
            start, query = mention
            end += text[start + 1 : start + 2] + text[end : end + 1] in ('""', "<>")
            return await asyncio.to_thread(self._mentions, query, start, end)
        return Completions()

    def _commands(self, typed: str, start: int, end: int) -> Completions:
        commands = {command.name: command for command in all_commands(self._agent)}
        exact = [name for name, command in commands.items() if typed.lower() in (name, *command.aliases)]
        aliased = [name for name, one in commands.items() if any(a.startswith(typed.lower()) for a in one.aliases)]
        names = dict.fromkeys([*exact, *Candidates(commands).best(typed, len(commands)), *aliased])
        items = tuple(
            Item(f"/{command.name}{' ' * bool(command.usage)}", f"{command.summary}  {command.usage}".rstrip())
            for command in map(commands.__getitem__, names)
        )
        return Completions(start, end, items, settled=bool(exact) or not typed)

    def _arguments(self, name: str, typed: str, start: int, end: int) -> Completions:
        try:
            choices = Candidates(find(self._agent, name).choices(self._agent))
        except (JaceError, OSError) as error:
            log.debug("No choices for /%s: %s", name, error)
            return Completions()
        best = sorted(choices.best(typed, len(choices.texts)), key=lambda choice: choice != typed)
        return Completions(start, end, tuple(map(Item, best)), settled=True)

    def _mentions(self, typed: str, start: int, end: int) -> Completions:
        if (resources := resources_for(self._agent, typed)) is not None:
            # A template's address is in no list, so Enter must not swap it for one that is.
            return Completions(start, end, tuple(resources), settled="://" in typed)
        prefix = _IMAGE if typed.startswith(_IMAGE) else ""
        typed = typed.removeprefix(prefix)
        if (config := self._agent.config).root != self._root:
            self._root, self._paths = config.root, PathIndex(config.root, config.settings.prompt.indexed_files)
        paths, partial = self._paths.search(typed, self._agent.config.settings.prompt.completions)
        # The folder that is typed in full would only complete to itself.
        paths = [path for path in paths if printable(path) == path and not (path == typed and path.endswith("/"))]
        paths.sort(key=lambda path: path != typed)
        items = [Item(f"@{prefix}{written(path)[1:]}" + " " * (not path.endswith("/"))) for path in paths]
        if len(typed) > 1 and not prefix:
            special = [item for item in _SPECIAL if item.text.startswith(f"@{typed}")]
            items = special + items if typed == "clipboard" else items + special
        if not prefix:
            items += servers_for(self._agent, typed)
        # An image may lie outside the project or be a pasted one, so Enter must not swap it for a look-alike.
        settled = bool(prefix) or typed in ("", "clipboard") or os.path.lexists(self._agent.config.root / typed)
        return Completions(start, end, tuple(items), settled, partial)
