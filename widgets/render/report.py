"""What a slash command returned."""

from jace.agent_core.events.display import Report
from jace.themes.palette import Palette
from jace.widgets.render.lines import Line, ink, styled, wrap_text
from jace.widgets.render.table import Cell, table_lines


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
                body += [[styled("", plain)]] * bool(body) + [[styled(row[0], strong)]]
            else:
                body.append([styled(cell, plain if index else ink(palette.accent)) for index, cell in enumerate(row)])
        lines += table_lines(head, body, width, palette)
    return lines
