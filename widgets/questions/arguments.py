"""A tool call's arguments as text to edit, and back."""

import json
from copy import deepcopy
from typing import Any

from jace.agent_core.events.data import parse_json
from jace.agent_core.events.questions import Approval
from jace.agent_core.text import revealed
from jace.agent_core.text.language import Message, tr

_TEXT_KEYS = {"write_file": "content", "edit_file": "new_string"}


def command_of(approval: Approval) -> str | None:
    command = approval.arguments.get("command")
    return command if approval.display.kind == "command" and isinstance(command, str) else None


def as_json(approval: Approval) -> str:
    return revealed(json.dumps(approval.arguments, indent=2, ensure_ascii=False))


class Editable:
    """What the user edits of a call: its command, the text that it would write, or else its arguments as JSON."""

    def __init__(self, approval: Approval, multiline: bool = True) -> None:
        """Without `multiline` the user can type one line only, so a file's text stays in JSON."""
        self._approval = approval
        self._key = _TEXT_KEYS.get(approval.tool, "")
        texts: list[Any] = [part.get(self._key) for part in _parts(approval.arguments)]
        self._dividers = [f"\n──── {number} ────\n" for number in range(2, len(texts) + 1)]
        self._is_text = multiline and all(map(self._survives_editing, texts))
        if (command := command_of(approval)) is not None:
            self.label, self.text = tr("Command"), revealed(command)
        elif self._is_text:
            self.label = tr("The file's text") if self._key == "content" else tr("The new text")
            self.text = "".join(divider + text for divider, text in zip(["", *self._dividers], texts, strict=True))
        else:
            self.label, self.text = tr("Arguments, as JSON"), as_json(approval)

    def read(self, text: str) -> dict[str, Any]:
        """The arguments after an edit. Raises `ValueError` with a message for the user."""
        if command_of(self._approval) is not None:
            if not text.strip():
                raise ValueError(tr("The command is empty. Type one, or press Esc to go back."))
            return {**self._approval.arguments, "command": text}
        if self._is_text:
            return self._with_texts(text)
        try:
            arguments = parse_json(text)
        except json.JSONDecodeError as error:
            raise ValueError(
                tr(
                    "Not valid JSON at line {line}, column {column}: {problem}.",
                    line=error.lineno,
                    column=error.colno,
                    problem=Message.detail(error.msg),
                )
            ) from error
        if not isinstance(arguments, dict):
            raise ValueError(tr('The arguments must be a JSON object, such as {"path": "a.py"}.'))
        return arguments

    def _survives_editing(self, text: object) -> bool:
        plain = isinstance(text, str) and "\r" not in text and revealed(text) == text
        return plain and not any(divider.strip() in str(text) for divider in self._dividers)

    def _with_texts(self, rest: str) -> dict[str, Any]:
        arguments = deepcopy(self._approval.arguments)
        *parts, last = _parts(arguments)
        for part, divider in zip(parts, self._dividers, strict=True):
            part[self._key], found, rest = rest.partition(divider)
            if not found:
                raise ValueError(
                    tr("The line {line} starts the next edit, and must stay as it is.", line=divider.strip())
                )
        last[self._key] = rest
        return arguments


def _parts(arguments: dict[str, Any]) -> list[dict[str, Any]]:
    """Each edit of a list, or else the call itself."""
    edits = arguments.get("edits")
    return edits if isinstance(edits, list) and edits and all(isinstance(each, dict) for each in edits) else [arguments]
