"""Reads a patch in the format of Codex's `apply_patch` as a call of write_file or edit_file."""

import posixpath
import re
import shlex
from contextlib import suppress

from jace.agent_core.errors import ToolError
from jace.agent_core.llm.tool_aliases import Values, plain
from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex

_ARGUMENTS = ("input", "patch", "patchtext")
_HERE_DOCUMENT = regex(r"apply_?patch\s*<<\s*(['\"]?)(\w+)\1\n(.*)\n\2", re.DOTALL)
_HEADER = regex(r"\*\*\* (Add|Update) File: (.+)")


class BadPatch(ToolError):
    """Raised for a patch that cannot be turned into a call of a file tool."""


def is_patch_tool(name: str) -> bool:
    return plain(name) == "applypatch"


def from_patch_call(values: Values) -> tuple[str, Values]:
    """Turn an `apply_patch` call into a file tool's name and arguments. Other arguments are passed on."""
    key = next((key for key in values if plain(key) in _ARGUMENTS), "")
    if not isinstance(patch := values.get(key), str):
        raise _refusal(Message("its text is missing from the argument input"))
    tool, arguments = _read(patch, "")
    if clash := sorted(name for name in values if name in arguments and values[name] != arguments[name]):
        raise _refusal(Message("it disagrees with the argument {clash}", clash=clash[0]))
    return tool, arguments | {name: value for name, value in values.items() if name != key}


def from_patch_command(command: str, cwd: str) -> tuple[str, Values] | None:
    """The call for a command line that only runs `apply_patch`, which is no program outside Codex."""
    if not command.lstrip().startswith(("apply_patch", "applypatch")):
        return None
    if document := _HERE_DOCUMENT.fullmatch(command.strip()):
        return _read(document[3], cwd)
    with suppress(ValueError):
        program, patch = shlex.split(command)
        if is_patch_tool(program) and patch.lstrip().startswith("*** Begin Patch"):
            return _read(patch, cwd)
    return None


def _read(patch: str, folder: str) -> tuple[str, Values]:
    lines = re.split(r"\r?\n", patch.strip())
    if len(lines) < 3 or (lines[0].strip(), lines[-1].strip()) != ("*** Begin Patch", "*** End Patch"):
        raise _refusal(Message("it does not lie between the lines *** Begin Patch and *** End Patch"))
    sections: list[tuple[str, str, list[str]]] = []
    for line in (line for line in lines[1:-1] if line != "*** End of File"):
        if not line.startswith("*** ") and sections:
            sections[-1][2].append(line)
        elif header := _HEADER.fullmatch(line.strip()):
            sections.append((header[1], posixpath.join(folder, header[2].strip()), []))
        else:
            raise _refusal(Message("a patch can only add or update files"))
    if len(sections) == 1:
        verb, path, body = sections[0]
        if verb == "Add":
            return "write_file", {"path": path, "content": _added(body)}
        return "edit_file", {"path": path, "edits": _edits(body)}
    edits = [
        {"path": path, **edit}
        for verb, path, body in sections
        for edit in ([{"old_string": "", "new_string": _added(body)}] if verb == "Add" else _edits(body))
    ]
    return "edit_file", {"edits": edits}


def _added(body: list[str]) -> str:
    if not all(line.startswith("+") for line in body):
        raise _refusal(Message("a line of the new file does not start with +"))
    return "".join(f"{line[1:]}\n" for line in body)


def _edits(body: list[str]) -> list[Values]:
    """An edit for each hunk. Its old lines must be in the file only once, so the text after `@@` is not needed."""
    hunks: list[list[str]] = [[]]
    for line in body:
        if line.startswith("@@"):
            hunks.append([])
        elif line[:1] in ("", " ", "+", "-"):
            hunks[-1].append(line)
        else:
            raise _refusal(Message("the line {line!r} does not start with a space, + or -", line=line[:80]))
    edits = []
    for hunk in hunks:
        old, new = ("".join(f"{line[1:]}\n" for line in hunk if not line.startswith(sign)) for sign in "+-")
        if new and not old:
            raise _refusal(Message("a hunk has no line of the file to show where it goes"))
        if old != new:
            edits.append({"old_string": old, "new_string": new})
    if not edits:
        raise _refusal(Message("it changes no line"))
    return edits


def _refusal(problem: Message) -> BadPatch:
    return BadPatch(
        "The patch was not applied: {problem}. Use edit_file. Delete or move a file with a command.", problem=problem
    )
