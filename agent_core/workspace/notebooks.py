"""Shows a Jupyter notebook as its cells' text, and turns a change to that text into a change to the notebook.

Whatever the change does not touch keeps its bytes. The text has the percent format of Jupytext and VS Code.
"""

import codecs
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from operator import add
from typing import Any

from msgspec import Struct

from jace.agent_core.errors import JaceError, ToolError
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.decoding import legible
from jace.agent_core.text.language import Message, marked, noted
from jace.agent_core.text.regex import regex
from jace.agent_core.workspace import files

Json = dict[str, Any]

LEGEND = marked(
    "[Edit these cells as text: a line `# %% [code]` or `# %% [markdown]` starts one. #out: lines are outputs.]"
)

_OUTPUT = "#out: "
_HEADER = regex(r"# %%(?: \[(code|markdown|md|raw)\](?: ([\w-]+))?)?\s*")
_OURS = regex(r"^(?:# %%|#out:).*", re.MULTILINE)
_LIKE_OURS = regex(r"^(?=\\*(?:# %%|#out:))", re.MULTILINE)
_ESCAPE = regex(r"^\\(?=\\*(?:# %%|#out:))")
_POSITION = regex(r"^(# %% \[\w+\]) cell-\d+$", re.MULTILINE)
_SPACE = regex(r"[ \t\r\n,:]*")
_KINDS = ("code", "markdown", "raw")
_ID_LENGTH = 8
_MINOR_WITH_IDS = 5
_KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}
_NEW: Json = {"cells": [], "metadata": {"kernelspec": _KERNEL}, "nbformat": 4, "nbformat_minor": _MINOR_WITH_IDS}
_COLOUR = regex(r"\x1b\[[0-9;]*[A-Za-z]")
_BASE64 = regex(r"(?<=;base64,)[\w+/=]{40,}")
_ONLY_A_NAME = regex(r"<(?:Figure|IPython\.|matplotlib\.figure|PIL\.)[^\n]*>\s*")
_TEXT_LINES = 8
_ERROR_LINES = 24
_OUTPUT_WIDTH = 160


class Broken(JaceError, ValueError):
    """Raised with the reason why a file cannot be shown as cells."""


class _Cell(Struct, frozen=True):
    kind: str
    label: str
    source: str


def is_notebook(name: str) -> bool:
    return name.lower().endswith(".ipynb")


def as_cells(data: bytes, mask: Callable[[str], str]) -> str:
    """A notebook as text. `mask` hides secrets in outputs, before those are cut, but not in cells. Raises `Broken`."""
    stored = _parsed(data)["cells"]
    rows = []
    for cell, whole in zip(_cells(stored), stored, strict=True):
        rows += [_text(cell), *(f"{_OUTPUT}{legible(line)}".rstrip() + "\n" for line in summary(whole, mask))]
    return "".join(rows)


def shown(data: bytes, name: str, mask: Callable[[str], str]) -> str | None:
    """`as_cells`, or `None` for a file that is shown as it is."""
    try:
        return as_cells(data, mask) if is_notebook(name) else None
    except Broken:
        return None


def only_sources(text: str) -> tuple[str, Callable[[str], str]]:
    """The text with a private-use character in place of each header and output line, and what puts those back."""
    used, marks = set(text), dict[str, str]()
    free = (chr(code) for code in range(0x100000, 0x10F000) if chr(code) not in used)

    def mark(line: re.Match[str]) -> str:
        if line[0] not in marks:
            marks[line[0]] = next(free, line[0])
        return marks[line[0]]

    hidden = _OURS.sub(mark, text)
    lines = {ord(character): line for line, character in marks.items() if character != line}
    return hidden, lambda changed: changed.translate(lines)


def for_diff(text: str) -> str:
    """A notebook's text without the labels that are only positions, since one new cell would change all after it."""
    return _POSITION.sub(r"\1", text)


def saved(before: bytes | None, text: str, name: str) -> tuple[bytes, str]:
    """The notebook that has the cells of `text`, or that `text` is as JSON, and a note for the model.

    Raises `ToolError` rather than make a notebook invalid.
    """
    if text.lstrip("\ufeff \t\r\n").startswith("{"):
        return _from_json(text, name), ""
    try:
        old = _parsed(base := before or b"")
    except Broken:
        old = _parsed(base := b"")
    base = base if base.strip() else _dumped(old)
    had, wanted = _cells(old["cells"]), list(_split(text, name))
    origins = _origins(had, wanted)
    ids = {str(cell.get("id")) for cell in old["cells"]} if old["nbformat_minor"] >= _MINOR_WITH_IDS else None
    cells: list[int | Json] = []
    cleared = False
    for cell, origin in zip(wanted, origins, strict=True):
        if origin is None:
            cells.append(_new_cell(cell, ids))
        elif _content(cell) == _content(had[origin]):
            cells.append(origin)
        else:
            cells.append(_changed_cell(old["cells"][origin], cell, name))
            cleared = cleared or bool(old["cells"][origin].get("outputs"))
    if cells == list(range(len(had))) and base == before:
        raise ToolError(
            "{name} was not changed: its cells are the same. Only a command can change its outputs.", name=name
        )
    after = _spliced(base, cells)
    if (problem := _problem(_parsed(after))) and not _problem(old):
        raise ToolError(
            "{name} was not changed, because it would not be a valid notebook: {problem}", name=name, problem=problem
        )
    notes = [" The changed cells' outputs were cleared."] if cleared else []
    if any(at not in (None, now) and had[at or 0].label == f"cell-{at}" for now, at in enumerate(origins)):
        notes.append(" Its cells have new numbers.")
    return after, "".join(notes)


def with_cell(text: str, label: str, mode: str, kind: str, source: str) -> str:
    """The text with a cell replaced, deleted, or inserted after the one of that label, or else at the start."""
    parts = [part for part in re.split(r"(?m)^(?=# %%)", text) if part]
    headers = [_HEADER.fullmatch(part.partition("\n")[0]) for part in parts]
    if not all(headers):
        raise ToolError("The file is not a notebook that can be read as cells. Edit its text.")
    labels = [header[2] or "" for header in headers if header]
    names = {f"cell-{at}": at for at in range(len(parts))} | {each: at for at, each in enumerate(labels) if each}
    at = names.get(label, names.get(label[:_ID_LENGTH]))
    if mode == "insert" and (at is not None or not label):
        parts.insert(0 if at is None else at + 1, _text(_Cell(kind or "code", "", source)))
    elif at is None or not (header := headers[at]):
        raise ToolError(
            "There is no cell {label!r}. Give the label that ends its `# %%` line.", label=one_line(label, 80)
        )
    else:
        parts[at] = "" if mode == "delete" else _text(_Cell(kind or header[1], labels[at], source))
    return "".join(parts)


# From the notebook to text


def _parsed(data: bytes) -> Json:
    """A notebook's JSON. An empty file is an empty notebook, as editors take it."""
    try:
        notebook = json.loads(data.decode("utf-8-sig")) if data.strip() else _NEW
    except UnicodeDecodeError:
        raise Broken("it is not UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise Broken("it is not valid JSON ({error})", error=error) from None
    if not isinstance(notebook, dict) or notebook.get("nbformat") != 4:
        raise Broken("it does not have nbformat 4")
    if not isinstance(notebook.get("cells"), list) or not isinstance(notebook.get("nbformat_minor"), int):
        raise Broken("it lacks cells or nbformat_minor")
    for number, cell in enumerate(notebook["cells"], 1):
        if not (isinstance(cell, dict) and cell.get("cell_type") in _KINDS and joined(cell.get("source")) is not None):
            raise Broken("its cell {number} lacks a known cell_type or a source", number=number)
    return notebook


def _cells(stored: list[Json]) -> list[_Cell]:
    """The cells, each labelled by the start of its id, or by its position if that is not unique."""
    starts = [str(cell.get("id", ""))[:_ID_LENGTH] for cell in stored]
    usable = {start for start, n in Counter(starts).items() if n == 1 and re.fullmatch(r"(?!cell-)[\w-]+", start)}
    return [
        _Cell(cell["cell_type"], start if start in usable else f"cell-{at}", joined(cell["source"]) or "")
        for at, (cell, start) in enumerate(zip(stored, starts, strict=True))
    ]


def _text(cell: _Cell) -> str:
    """A line of the cell that looks like a header or an output gets a backslash before it."""
    source = _LIKE_OURS.sub(r"\\", _content(cell)[1])
    return f"# %% [{cell.kind}] {cell.label}".rstrip() + (f"\n{source}\n" if source else "\n")


def _content(cell: _Cell) -> tuple[str, str]:
    return cell.kind, re.sub(r"\r+\n", "\n", legible(cell.source)).rstrip("\r\n")


# From text to the notebook


def _split(text: str, name: str) -> Iterator[_Cell]:
    start, *parts = re.split(r"(?m)^(?=# %%)", text.removeprefix("\ufeff"))
    stray = [line for line in start.split("\n") if line.strip() and not line.startswith(_OUTPUT.rstrip())]
    for part in [*stray[:1], *parts]:
        first, *lines = part.split("\n")
        if not (header := _HEADER.fullmatch(first)):
            raise ToolError(
                "{name} was not changed: {first!r} stands where a cell must start. Start each cell with a line "
                "that is just `# %% [code]`, `# %% [markdown]` or `# %% [raw]`.",
                name=name,
                first=one_line(first, 80),
            )
        source = "\n".join(_ESCAPE.sub("", line) for line in lines if not line.startswith(_OUTPUT.rstrip()))
        yield _Cell({None: "code", "md": "markdown"}.get(header[1], header[1]), header[2] or "", source)


def _origins(had: list[_Cell], wanted: list[_Cell]) -> list[int | None]:
    """For each cell, the old one that it is. The text counts before the label, which may be a position of before."""
    origins: list[int | None] = [None] * len(wanted)
    keys: tuple[Callable[[_Cell], object], ...] = (lambda cell: (cell.label, _content(cell)), _content, _label)
    for key in keys:
        taken, free = set(origins), dict[object, list[int]]()
        for at, cell in enumerate(had):
            if at not in taken:
                free.setdefault(key(cell), []).append(at)
        for now, cell in enumerate(wanted):
            if origins[now] is None and (candidates := free.get(key(cell))):
                origins[now] = candidates.pop(0)
    return origins


def _label(cell: _Cell) -> str:
    return cell.label


def _lines(cell: _Cell) -> list[str]:
    return _content(cell)[1].splitlines(keepends=True)


def _new_id(source: str, ids: set[str]) -> str:
    """An id for a new cell. It is not random, so that what is written is what the user approved."""
    new = files.digest(ascii(source).encode())[:_ID_LENGTH]
    while new in ids:
        new = files.digest(new.encode())[:_ID_LENGTH]
    ids.add(new)
    return new


def _new_cell(cell: _Cell, ids: set[str] | None) -> Json:
    """Make a cell's JSON. `ids` are those in use, or `None` where the notebook's version has none."""
    new: Json = {"cell_type": cell.kind, "metadata": {}, "source": _lines(cell)}
    if cell.kind == "code":
        new |= {"execution_count": None, "outputs": []}
    if ids is not None:
        new["id"] = _new_id(cell.source, ids)
    return dict(sorted(new.items()))


def _changed_cell(old: Json, cell: _Cell, name: str) -> Json:
    # The text does not show the blank lines that end a cell, so they are carried over.
    was, text = joined(old["source"]) or "", _content(cell)[1]
    text += "\n" * was[len(was.rstrip("\r\n")) :].count("\n") if text else ""
    source = text if isinstance(old["source"], str) else text.splitlines(keepends=True)
    new = old | {"cell_type": cell.kind, "source": source}
    if cell.kind != "code":
        return {key: value for key, value in new.items() if key not in ("execution_count", "outputs")}
    if new.pop("attachments", None):
        raise ToolError(
            "{name} was not changed: cell {label} has attached images, which a code cell cannot hold.",
            name=name,
            label=cell.label,
        )
    new |= {"execution_count": None, "outputs": []}
    return dict(sorted(new.items())) if list(old) == sorted(old) else new


def _from_json(text: str, name: str) -> bytes:
    """A notebook from its JSON. Models often leave out what is the same in every new cell, so that is filled in."""
    try:
        notebook = _parsed(data := text.removeprefix("\ufeff").encode())
        given, ids = json.dumps(notebook), {str(cell.get("id")) for cell in notebook["cells"]}
        for cell in notebook["cells"]:
            usual = _new_cell(_cells([cell])[0], ids if notebook["nbformat_minor"] >= _MINOR_WITH_IDS else None)
            cell.update(usual | cell)
        if problem := _problem(notebook):
            raise Broken(Message.verbatim(problem))
    except Broken as error:
        raise ToolError(
            "{name} was not written, because it would not be a valid notebook: {error}. In place of JSON you "
            "may send just the cells, each after a line `# %% [code]` or `# %% [markdown]`.",
            name=name,
            error=error,
        ) from None
    return data if json.dumps(notebook) == given else _dumped(notebook)


def _problem(notebook: Json) -> str:
    from nbformat.validator import iter_validate

    error = next(iter_validate(notebook), None)  # type: ignore[no-untyped-call]
    if error:
        return f"{one_line(error.message, 200)} (at /{'/'.join(map(str, error.absolute_path))})"
    ids = [cell["id"] for cell in notebook["cells"] if "id" in cell]
    return "two cells have one id" if len(set(ids)) < len(ids) else ""


def _dumped(notebook: Json) -> bytes:
    """A notebook's bytes, as Jupyter writes them."""
    return _encoded(json.dumps(notebook, indent=1, ensure_ascii=False, sort_keys=True) + "\n")


def _encoded(text: str) -> bytes:
    # Half a character can only be in a string, where this writes it as JSON does.
    return text.encode(errors="backslashreplace")


def _spliced(data: bytes, cells: list[int | Json]) -> bytes:
    """The notebook with these cells, in its own style. A number stands for the old cell at that position."""
    text = data.decode("utf-8-sig")
    top = list(_items(text, text.index("{")))
    members = {json.loads(text[slice(*key)]): value for key, value in zip(top[::2], top[1::2], strict=True)}
    start, end = members["cells"]
    spans = list(_items(text, start))
    lead = re.match(r"\s*\{[ \t]*(\r?\n)?([ \t]*)", text)
    newline, step = (lead[1], lead[2]) if lead and lead[1] else ("", "")
    colon, margin = text[top[0][1] : top[1][0]], newline + step * 2
    comma = ", " if not newline and colon.endswith(" ") else ","
    escapes = text.isascii() and not json.dumps(json.loads(text), ensure_ascii=False).isascii()

    def written(cell: int | Json) -> str:
        if isinstance(cell, int):
            return text[slice(*spans[cell])]
        dump = json.dumps(cell, indent=step if newline else None, separators=(comma, colon), ensure_ascii=escapes)
        return dump.replace("\n", margin)

    opening = text[start : spans[0][0]] if spans else f"[{margin}"
    closing = text[spans[-1][1] : end] if spans else f"{newline}{step}]"
    gaps = {at: text[one[1] : other[0]] for at, (one, other) in enumerate(pairwise(spans), 1)}
    usual = gaps.get(1, comma + margin)
    leads = [opening, *(gaps.get(cell, usual) if isinstance(cell, int) else usual for cell in cells[1:])]
    array = "".join(map(add, leads, map(written, cells))) + closing if cells else "[]"
    bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    return bom + _encoded(text[:start] + array + text[end:])


def _items(text: str, opening: int) -> Iterator[tuple[int, int]]:
    """Where each value of a JSON array starts and ends. For an object, its keys and values in turn."""
    decoder, at = json.JSONDecoder(), opening + 1
    while (space := _SPACE.match(text, at)) and text[space.end()] not in "]}":
        at = decoder.raw_decode(text, space.end())[1]
        yield space.end(), at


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
        more = Message.plural("{n} more line", "{n} more lines", len(lines) - most)
        left_out = noted("[{lines}, which a command such as jq can show]", lines=more)
        lines = [*lines[: most // 2], left_out, *lines[-most // 2 :]]
    return [printable(line[:_OUTPUT_WIDTH]) + ("…" if len(line) > _OUTPUT_WIDTH else "") for line in lines]
