"""`/config`: shows and changes settings."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said, unquoted
from jace.agent_core.commands.model import switch
from jace.agent_core.commands.saving import overridden, save_and_apply
from jace.agent_core.errors import JaceError
from jace.agent_core.events.data import parse_json
from jace.agent_core.events.display import Report
from jace.agent_core.llm.providers import PROVIDERS
from jace.agent_core.llm.resolve import resolve
from jace.agent_core.settings import keys
from jace.agent_core.settings.config import READ_AT_LAUNCH, Config
from jace.agent_core.settings.keys import Key
from jace.agent_core.settings.redact import MASK, redact
from jace.agent_core.text.language import Message, marked, tr

_HOW = marked(
    "/config set KEY VALUE saves one, and /config unset KEY takes it back. A provider: /config set glm.api_key KEY."
)
_PAIR = r"""([^\s=]+)=("[^"]*"|'[^']*'|\S+)"""
_VARIABLES = [
    name for row in PROVIDERS.values() for end in ("API_KEY", "MODEL", "BASE_URL") for name in row.variables(end)
]


async def config(agent: Agent, arguments: str) -> Outcome:
    verb, _, rest = re.sub(r"\s+", " ", arguments, count=1).partition(" ")
    if verb.lower() in ("set", "get", "show", "list"):
        arguments = rest
    before = agent.endpoint
    if verb.lower() == "unset":
        text = await _unset(agent, [_key(name) for name in rest.split()])
    elif verb.lower() == "set" or re.search(r"[\s=]", arguments):
        if list(values := _assignments(arguments)) == [("model",)]:
            return said(await switch(agent, values["model",]))
        text = await _set(agent, values)
    else:
        return Outcome(_report(agent.config, arguments))
    if (now := agent.endpoint) and (before is None or before.name != now.name):
        text += "\n" + tr("The model is now {name}. /model picks another.", name=now.name)
    return said(text)


def _key(name: str) -> Key:
    """Read a setting's key. It also takes a provider's variable, `glm.api_key`, and a model name with unquoted dots."""
    for row in PROVIDERS.values():
        for field in ("api_key", "base_url"):
            if name.upper() in row.variables(field.upper()) or name.lower() == f"{row.name}.{field}":
                return "platforms", row.name, field
    key = tuple(part.strip('"') for part in re.findall(r'"[^"]*"|[^."]+', name))
    joined = ((key[0], ".".join(key[1:end]), *key[end:]) for end in range(2, len(key)))
    return next((each for each in joined if keys.is_named(keys.kind_of(key[:1])) and keys.kind_of(each)), key)


def _assignments(text: str) -> dict[Key, Any]:
    """Parse `KEY VALUE`, or several of `KEY=VALUE` for values that are valid only together."""
    if re.fullmatch(rf"(?:{_PAIR}(?:\s+|$))+", text):
        pairs = re.findall(_PAIR, text)
    else:
        pairs = re.findall(r"^([^\s=]+)(?:\s*=\s*|\s+)(\S.*)", text, re.DOTALL)
    if not pairs or not all(_key(name) for name, _ in pairs):
        raise JaceError("That needs a key and a value. {how}", how=Message(_HOW))
    return {_key(name): _value(_key(name), value) for name, value in pairs}


def _value(key: Key, text: str) -> Any:
    kind = keys.kind_of(key)
    if (inner := unquoted(text)) != text:
        return inner
    if kind is Any or (kind is not str and text.startswith(("[", "{"))):
        try:
            return parse_json(text)
        except ValueError:
            if kind is not Any:
                raise JaceError(
                    'The value of {key} is not JSON. Write a list as ["a", "b"].', key=keys.dotted(key)
                ) from None
    return text.replace(",", " ").split() if key[-1] == "fallbacks" else text


async def _set(agent: Agent, values: dict[Key, Any]) -> str:
    typed = {value for key, value in values.items() if keys.is_secret(key[-1]) and isinstance(value, str)}
    # First of all, so that not even an error can carry a key into the log.
    agent.configure(replace(agent.config, secrets=agent.config.secrets | typed))
    for key, value in values.items():
        if value and (key[0] == "roles" or key[-1] == "fallbacks"):
            for name in value if isinstance(value, list) else [value]:
                resolve(agent.config, str(name))
    await save_and_apply(agent, values)
    lines = []
    for key, value in values.items():
        caveat = overridden(agent.config, key, marked("For now"))
        if not caveat and key[0] in READ_AT_LAUNCH:
            caveat = tr("It takes full effect at the next start.")
        saved = tr("Saved {key} = {value}.", key=keys.dotted(key), value=_shown(key, value, agent.config))
        lines.append(Message.joined(" ", [saved, caveat]).local)
    return "\n".join(lines)


async def _unset(agent: Agent, names: list[Key]) -> str:
    if not names or not all(names):
        raise JaceError("Name the setting to unset. {how}", how=Message(_HOW))
    before = agent.config
    await save_and_apply(agent, dict.fromkeys(names))
    rows = list(_rows(agent.config))
    lines = []
    for name in map(keys.dotted, names):
        now = (
            tr("{name} is now {value} ({source}).", name=name, value=value, source=source)
            for key, value, source in rows
            if key == name
        )
        lines.append(next(now, tr("{name} is not saved any more.", name=name)))
    return "\n".join(filter(None, (*lines, agent.config.delayed_since(before))))


def _report(config: Config, wanted: str) -> Report:
    rows = sorted(_rows(config), key=lambda row: row[2] == tr("default"))
    text = tr("{how} They are saved in {file}.", how=tr(_HOW), file=config.file)
    if not wanted:
        rows = [row for row in rows if row[2] != tr("default")]
        text = tr("The rest have their defaults: /config WORD finds some, and /config all lists them.") + f"\n{text}"
    elif wanted.lower() != "all":
        exact = keys.dotted(_key(wanted))
        rows = [row for row in rows if row[0] == exact] or [row for row in rows if wanted.lower() in row[0].lower()]
    if wanted and not rows:
        # What was typed is not repeated: it may be a key, pasted in the wrong place.
        meant = keys.nearest(key) if (key := _key(wanted)) and keys.kind_of(key) is None else None
        hint = Message("Did you mean {key}?", key=keys.dotted(meant)) if meant else Message("/config all lists them.")
        raise JaceError("No setting in use has that name. {hint}", hint=hint)
    return Report(title=tr("Settings"), text=text, columns=(tr("Setting"), tr("Value"), tr("Source")), rows=tuple(rows))


def _rows(config: Config) -> Iterator[tuple[str, str, str]]:
    for name in _VARIABLES:
        if value := config.variables.get(name):
            yield name, _shown((name,), value, config), tr("environment") if name in config.origin.environ else ".env"
    for key, value in _leaves((), to_builtins(config.settings)):
        yield keys.dotted(key), _shown(key, value, config), config.sources.get(".".join(key), tr("default"))


def _leaves(key: Key, value: Any) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _leaves((*key, name), inner)
    else:
        yield key, value


def _shown(key: Key, value: Any, config: Config) -> str:
    if value is None or value == "":
        return tr("(not set)")
    if isinstance(value, Mapping):
        return ", ".join(f"{name}: {_shown((*key, name), inner, config)}" for name, inner in value.items())
    if keys.is_secret(key[-1]) and isinstance(value, str):
        return MASK
    return redact(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), config.secrets)


COMMANDS = (
    Command(
        "config",
        "Show the settings and where each comes from, or change them",
        config,
        "[KEY | all | set KEY VALUE | unset KEY]",
        choices=lambda agent: ["all", "set", "unset", *(row[0] for row in _rows(agent.config))],
        topic="Settings",
    ),
)
