"""The query `complete`: offers ways to finish the command, argument or `@` mention that is being typed."""

import asyncio
import logging
import os
import re
from functools import lru_cache

from jace.agent_core.agent import Agent
from jace.agent_core.commands.dispatch import all_commands, find, hooks
from jace.agent_core.errors import JaceError
from jace.agent_core.events.client import Completion, Completions, half_width
from jace.agent_core.text import printable
from jace.agent_core.text.fuzzy import Candidates
from jace.agent_core.text.language import marked, tr
from jace.agent_core.text.mentions import being_typed, written
from jace.agent_core.workspace.path_index import PathIndex

log = logging.getLogger(__name__)

_COMMAND = re.compile(r"\s*(?P<word>/(?P<name>[^\s/]*))(?: +(?P<argument>(?!@)\S*))?")
_REST_OF_WORD = re.compile(r"[\w./-]*", re.ASCII)
_IMAGE = "image:"
_SPECIAL = {f"@{_IMAGE}": marked("An image file"), "@clipboard ": marked("The image in the clipboard")}

_path_index = lru_cache(maxsize=4)(PathIndex)


async def complete(agent: Agent, text: str, cursor: int) -> Completions:
    # Here, or the search's thread would make the features during the launch, while other code finds none.
    agent.runner.load_features()
    text = half_width(text)
    rest = _REST_OF_WORD.match(text, cursor)
    end = rest.end() if rest else cursor
    if command := _COMMAND.fullmatch(text, 0, cursor):
        if command["argument"] is None:
            return await asyncio.to_thread(_commands, agent, command["name"], command.start("word"), end)
        start = command.start("argument")
        return await asyncio.to_thread(_arguments, agent, command["name"], command["argument"], start, end)
    if not text.lstrip().startswith("!") and (mention := being_typed(text, cursor)):
        start, query = mention
        if text[start + 1 : start + 2] + text[end : end + 1] in ('""', "<>"):
            end += 1
        return await asyncio.to_thread(_mentions, agent, query, start, end)
    return Completions()


def _commands(agent: Agent, typed: str, start: int, end: int) -> Completions:
    commands = {command.name: command for command in all_commands(agent)}
    exact = [name for name, command in commands.items() if typed.lower() in (name, *command.aliases)]
    aliased = [name for name, one in commands.items() if any(a.startswith(typed.lower()) for a in one.aliases)]
    names = dict.fromkeys([*exact, *Candidates(commands).best(typed, len(commands)), *aliased])
    items = tuple(
        Completion(f"/{command.name}{' ' if command.usage else ''}", f"{command.summary}  {command.usage}".rstrip())
        for command in map(commands.__getitem__, names)
    )
    return Completions(start, end, items, settled=bool(exact) or not typed)


def _arguments(agent: Agent, name: str, typed: str, start: int, end: int) -> Completions:
    try:
        choices = Candidates(find(agent, name).choices(agent))
    except (JaceError, OSError) as error:
        log.debug("No choices for /%s: %s", name, error)
        return Completions()
    best = sorted(choices.best(typed, len(choices.texts)), key=lambda choice: choice != typed)
    return Completions(start, end, tuple(map(Completion, best)), settled=True)


def _mentions(agent: Agent, typed: str, start: int, end: int) -> Completions:
    """Paths, and what features offer through `mention_prefixes` and, after such a prefix, `prefixed_mentions`."""
    for offer in hooks("prefixed_mentions"):
        if (found := offer(agent, typed)) is not None:
            # A template's address is in no list, so Enter must not swap it for one that is.
            return Completions(start, end, tuple(found), settled="://" in typed)
    prefix = _IMAGE if typed.startswith(_IMAGE) else ""
    typed = typed.removeprefix(prefix)
    root, settings = agent.config.root, agent.config.settings.prompt
    paths, partial = _path_index(root, settings.indexed_files).search(typed, settings.completions)
    # The folder that is typed in full would only complete to itself.
    paths = [path for path in paths if printable(path) == path and not (path == typed and path.endswith("/"))]
    paths.sort(key=lambda path: path != typed)
    items = [Completion(f"@{prefix}{written(path)[1:]}{'' if path.endswith('/') else ' '}") for path in paths]
    if len(typed) > 1 and not prefix:
        special = [Completion(text, tr(note)) for text, note in _SPECIAL.items() if text.startswith(f"@{typed}")]
        items = special + items if typed == "clipboard" else items + special
    if not prefix:
        items += [item for offer in hooks("mention_prefixes") for item in offer(agent, typed)]
    # An image may lie outside the project or be a pasted one, so Enter must not swap it for a look-alike.
    settled = bool(prefix) or typed in ("", "clipboard") or os.path.lexists(root / typed)
    return Completions(start, end, tuple(items), settled, partial)


QUERIES = (complete,)
