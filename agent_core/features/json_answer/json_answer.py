"""Holds a turn's answer to a JSON Schema. It asks nothing of the provider, so it works with any model."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

from jsonschema import Draft202012Validator, SchemaError, validators
from jsonschema.protocols import Validator
from msgspec.structs import replace
from referencing import Registry
from referencing.exceptions import Unresolvable

from jace.agent_core.context.history import History
from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.forks import fork
from jace.agent_core.engine.run import Ending, Hook
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events import MAIN, Reminder, UserMessage
from jace.agent_core.settings.typed_file import parse_typed_json, read_typed
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import Message
from jace.agent_core.tools.base import RunContext

_WANTED = "A program reads your final answer. It must be one JSON value that fits this schema, and nothing else:\n{}"
_AGAIN = "{wanted}\n\nThis answer does not fit:\n{answer}\n\n{problems}\n\nGive it again, as JSON alone. Call no tool."
_REPAIRS = 2
_PROBLEMS = 8
_QUOTED = 20_000
_FENCED = re.compile(r"^[ \t]*```[\w-]*[ \t]*\n(.*?)\n[ \t]*```[ \t]*$", re.DOTALL | re.MULTILINE)


def read_schema(given: str) -> Validator:
    """Read a schema from a file, or from the text itself. Its references may not lead outside it."""
    is_inline = given.lstrip().startswith("{")
    name = Message("The schema") if is_inline else given
    if not (text := given if is_inline else read_typed(Path(given).expanduser())).strip():
        raise SettingsError("{name} is empty. Write a JSON Schema in it.", name=name)
    try:
        schema = json.loads(json.dumps(parse_typed_json(text)))
    except json.JSONDecodeError as error:
        raise SettingsError(
            "{name} is not valid JSON, at line {lineno}: {msg}.",
            name=name,
            lineno=error.lineno,
            msg=Message.detail(error.msg),
        ) from None
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise SettingsError('{name} is not a JSON Schema. Write an object such as {{"type": "object"}}.', name=name)
    kind = validators.validator_for(schema, Draft202012Validator)
    if "schema" in schema and kind.VALIDATORS.keys().isdisjoint(schema):
        raise SettingsError('{name} would accept any answer. Give only the part under "schema".', name=name)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise SettingsError(
            "{name} is not a JSON Schema, at {json_path}: {message}",
            name=name,
            json_path=error.json_path,
            message=one_line(error.message),
        ) from None
    validator: Validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
    return validator


class JsonAnswer(Feature):
    def __init__(self, runner: Runner, validator: Validator) -> None:
        self._runner, self._validator = runner, validator
        self._wanted = _WANTED.format(json.dumps(validator.schema, ensure_ascii=False, separators=(",", ":")))

    async def before_message(self, message: UserMessage, history: History, context: RunContext) -> UserMessage:
        if context.agent_id == MAIN:
            context.emit(Reminder(topic="schema", text=self._wanted))
        return message

    async def conclude(self, ending: Ending, steering: Hook) -> Ending:
        if ending.status != "success":
            return ending
        runner, answer = self._runner, ending.answer
        for repairs in range(_REPAIRS + 1):
            text, problems = self._checked(runner.secrets.mask(answer))
            if not problems:
                return replace(ending, answer=text)
            if repairs < _REPAIRS:
                again = _AGAIN.format(wanted=self._wanted, answer=answer[:_QUOTED], problems="\n".join(problems))
                prefix = runner.upcoming().request()
                answer = await fork(prefix, again, "schema", runner.model, runner.bus.publish, for_user=True)
        return Ending(
            "failed", reason=Message("The answer does not fit the schema. {problems}", problems=" ".join(problems))
        )

    def _checked(self, answer: str) -> tuple[str, list[str]]:
        """The answer's JSON as it was written, and what is wrong with it."""
        try:
            found = list(_json_in(answer.strip()))
            if len(found) != 1:
                return "", [f"It holds {len(found)} JSON values, and must be exactly one."]
            text, value = found[0]
            errors = islice(self._validator.iter_errors(value), _PROBLEMS)
            problems = [f"At {error.json_path}: {one_line(error.message, 300)}." for error in errors]
        except (ValueError, RecursionError) as error:
            return "", [f"It is not valid JSON: {error}."]
        except Unresolvable as error:
            raise JaceError(
                "The schema refers to {ref}, which is not in it. Put that part under $defs.", ref=error.ref
            ) from None
        # What a terminal must not get can only be inside a string, where an escape means the same.
        return re.sub(r"[^\x00-\x7e]", lambda each: printable(each[0]) or json.dumps(each[0])[1:-1], text), problems


def _json_in(answer: str) -> Iterator[tuple[str, Any]]:
    """The whole answer, its blocks of code, or its brackets among words. Never a part of a broken value."""
    decoder = json.JSONDecoder(parse_constant=_refuse)
    try:
        yield answer, decoder.decode(answer)
    except ValueError:
        if blocks := _FENCED.findall(answer):
            yield from ((block.strip(), decoder.decode(block)) for block in blocks)
            return
        end = 0
        # A bracket within a sentence, as in "see [1]", is no answer.
        while opening := re.compile(r"(?:^|(?<=[:：]))\s*([{\[])", re.MULTILINE).search(answer, end):
            value, end = decoder.raw_decode(answer, opening.start(1))
            if re.match(r"\s*[,\]}]", answer[end:]):
                raise
            yield answer[opening.start(1) : end], value


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no JSON number")
