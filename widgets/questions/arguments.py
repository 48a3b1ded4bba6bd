"""A tool call's arguments as text to edit, and back."""

import json
from typing import Any

from jace.agent_core.events.data import parse_json
from jace.agent_core.events.questions import Approval
from jace.agent_core.text import revealed


def command_of(approval: Approval) -> str | None:
    command = approval.arguments.get("command")
    return command if approval.display.kind == "command" and isinstance(command, str) else None


def as_text(approval: Approval) -> str:
    """The bare command for a command, else JSON."""
    command = command_of(approval)
    return revealed(json.dumps(approval.arguments, indent=2, ensure_ascii=False) if command is None else command)


def from_text(approval: Approval, text: str) -> dict[str, Any]:
    """Raises `ValueError` with a message for the user."""
    if command_of(approval) is not None:
        if not text.strip():
            raise ValueError("The command is empty. Type one, or press Esc to go back.")
        return {**approval.arguments, "command": text}
    try:
        arguments = parse_json(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"Not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}.") from error
    if not isinstance(arguments, dict):
        raise ValueError('The arguments must be a JSON object, such as {"path": "a.py"}.')
    return arguments
