"""The short form of a notebook cell's outputs: errors and text by their ends, and the rest by its type."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from jace.agent_core.text import count, printable

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_BASE64 = re.compile(r"(?<=;base64,)[\w+/=]{40,}")
_ONLY_A_NAME = re.compile(r"<(?:Figure|IPython\.|matplotlib\.figure|PIL\.)[^\n]*>\s*")
_TEXT_LINES = 8
_ERROR_LINES = 24
_WIDTH = 160


def joined(value: object) -> str | None:
    """A notebook stores text as a string or as a list of its lines. `None` for anything else."""
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        return "".join(value)
    return value if isinstance(value, str) else None


def summary(cell: dict[str, Any], mask: Callable[[str], str]) -> list[str]:
    stored = cell.get("outputs")
    outputs = [output for output in stored if isinstance(output, dict)] if isinstance(stored, list) else []
    errors = [output for output in outputs if output.get("output_type") == "error"]
    text = "".join(part for output in outputs for part in _parts(output))
    lines = _ends(text, _TEXT_LINES, mask)
    for error in errors:
        frames, headline = error.get("traceback"), f"{error.get('ename')}: {error.get('evalue')}"
        trace = _COLOUR.sub("", "\n".join(map(str, frames))) if isinstance(frames, list) else ""
        lines += _ends(trace if headline.strip() in trace else f"{trace}\n{headline}", _ERROR_LINES, mask)
    return lines


def _parts(output: dict[str, Any]) -> Iterator[str]:
    yield joined(output.get("text")) or ""
    if isinstance(data := output.get("data"), dict):
        plain = joined(data.get("text/plain")) or ""
        if _ONLY_A_NAME.fullmatch(plain) and len(data) > 1:
            plain = joined(data.get("text/markdown")) or joined(data.get("text/latex")) or ""
        named = [kind for kind in data if kind.startswith("image/")] or (
            [] if plain else [kind for kind in data if kind != "text/plain"]
        )
        yield f"\n{plain}\n" + "".join(f"[{kind}]\n" for kind in named)


def _ends(text: str, most: int, mask: Callable[[str], str]) -> list[str]:
    text = mask(_BASE64.sub("…", _COLOUR.sub("", text))) if text else ""
    # A progress bar draws its line again after each carriage return.
    drawn = (line.rstrip().rpartition("\r")[2] for line in text.split("\n"))
    lines = [line for line in drawn if line.strip("- ")]
    if len(lines) > most + 1:
        left_out = f"[{count(len(lines) - most, 'more line')}, which a command such as jq can show]"
        lines = [*lines[: most // 2], left_out, *lines[-most // 2 :]]
    return [printable(line[:_WIDTH]) + ("…" if len(line) > _WIDTH else "") for line in lines]
