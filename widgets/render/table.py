"""Tables that fit a width without losing a word, and the reports of slash commands."""

from collections.abc import Sequence
from itertools import zip_longest

from rich.segment import Segment

from jace.agent_core.events.display import Report
from jace.themes.palette import Palette
from jace.widgets.render.lines import Line, Trim, as_trim, hang, ink, styled, text_of, width_of, wrap, wrap_text

Cell = list[Line]

_GAP = 2
_NARROWEST = 8


def table_lines(
    head: Sequence[Cell], body: Sequence[Sequence[Cell]], width: int, palette: Palette, align: Sequence[str] = ()
) -> list[Line]:
    """A table's lines. Cells wrap, the widest first. With no room for columns, a row becomes `heading: value` lines."""
    rows = [head, *body] if head else list(body)
    columns = zip_longest(*rows, fillvalue=[[Segment("")]])
    natural = [max(1, *(width_of(line) for cell in column for line in cell)) for column in columns]
    room = width - _GAP * (len(natural) - 1)
    if sum(min(size, _NARROWEST) for size in natural) > room:
        return _records(head, body, width, palette)
    widths = _share(natural, room)
    drawn = [_row(row, widths, align) for row in rows]
    if head:
        drawn.insert(1, [[Trim((" " * _GAP).join("─" * size for size in widths), ink(palette.border))]])
    return [line for row in drawn for line in row]


def _share(natural: list[int], room: int) -> list[int]:
    widths = natural.copy()
    for done, index in enumerate(sorted(range(len(natural)), key=natural.__getitem__)):
        widths[index] = min(natural[index], room // (len(natural) - done))
        room -= widths[index]
    return widths


def _row(cells: Sequence[Cell], widths: list[int], align: Sequence[str]) -> list[Line]:
    wrapped = [[row for line in cell for row in wrap(line, size)] for cell, size in zip(cells, widths, strict=False)]
    lines: list[Line] = []
    for parts in zip_longest(*wrapped):
        line: Line = []
        owed = 0
        for index, part in enumerate(parts):
            spare = widths[index] - width_of(part or [])
            before = {"right": spare, "center": spare // 2}.get(align[index] if align else "", 0)
            if part:
                line += [Segment(" " * (owed + before)), *part]
                owed = -before
            owed += spare + _GAP
        # The rest of wrapped cells is not in the order of the source.
        lines.append(as_trim(line) if lines and len(wrapped) > 1 else line)
    return lines


def _records(head: Sequence[Cell], body: Sequence[Sequence[Cell]], width: int, palette: Palette) -> list[Line]:
    lines: list[Line] = []
    for row in body or [[]]:
        if lines:
            lines.append([])
        for heading, cell in zip_longest(head, row):
            first, *others = cell or [[]]
            label = [Trim(" ".join(map(text_of, heading)) + ": ", ink(palette.muted))] if heading else []
            wrapped = [part for line in (label + first, *others) for part in wrap(line, width - 2)]
            lines += hang(wrapped, [], [Segment("  ")])
    return lines


def report_lines(report: Report, width: int, palette: Palette) -> list[Line]:
    plain, strong = ink(palette.text), ink(palette.text, bold=True)
    lines = wrap_text(report.title, width, strong) if report.title else []
    if report.text:
        lines += wrap_text(report.text.rstrip("\n"), width, ink(palette.error) if report.failed else plain)
    if report.rows:
        if report.text:
            lines.append([])
        head = [styled(column, strong) for column in report.columns]
        body: list[list[Cell]] = []
        grouped = any(len(row) > 1 for row in report.rows)
        for row in report.rows:
            if grouped and len(row) == 1:
                body += ([[styled("", plain)]] if body else []) + [[styled(row[0], strong)]]
            else:
                body.append([styled(cell, plain if index else ink(palette.accent)) for index, cell in enumerate(row)])
        lines += table_lines(head, body, width, palette)
    return lines
