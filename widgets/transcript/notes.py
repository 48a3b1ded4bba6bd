"""Entries for what Jace itself says: notices, commands' reports and the end of a turn."""

from typing import Literal

from rich.segment import Segment

from jace.agent_core.events import Notice, Retrying, Summary
from jace.agent_core.events.display import Report
from jace.agent_core.text import count, duration, one_line, printable
from jace.widgets.render.lines import Trim, clip, hang, ink, wrap_text
from jace.widgets.render.report import report_lines
from jace.widgets.transcript.entry import INDENT, Drawing, DrawStyle, Entry, prose_height

Tone = Literal["muted", "warning", "error"]


class Note(Entry):
    """Text behind a sign, and a quiet line under it. Either may be empty."""

    def __init__(self, sign: str, text: str, tone: Tone, footer: str = "") -> None:
        self._sign, self._text, self._tone, self._footer = sign, text.strip(), tone, footer

    def estimate(self, width: int) -> int:
        return prose_height(self._text, width)

    def source(self) -> str:
        return printable(f"{self._text}\n{self._footer}").strip()

    def draw(self, pen: DrawStyle, previous: Drawing | None) -> Drawing:
        style = ink(getattr(pen.palette, self._tone))
        lines = wrap_text(self._text, pen.width - 2, style) if self._text else []
        if self._footer:
            lines += wrap_text(self._footer, pen.width - 2, ink(pen.palette.muted))
        return Drawing(hang(lines, [Segment(f"{self._sign} ", style)]))


class Reported(Entry):
    """A report, under the command line that asked for it if there was one."""

    def __init__(self, report: Report, line: str = "") -> None:
        self._report, self._line = report, line

    def estimate(self, width: int) -> int:
        return prose_height(self._report.text, width) + len(self._report.rows)

    def source(self) -> str:
        report = self._report
        rows = ("\t".join(row) for row in (report.columns, *report.rows))
        return printable("\n".join(filter(None, (self._line, report.title, report.text, *rows))))

    def draw(self, pen: DrawStyle, previous: Drawing | None) -> Drawing:
        palette = pen.palette
        sign = [Segment("✗ ", ink(palette.error))] if self._report.failed else INDENT
        lines = hang(report_lines(self._report, pen.width - 2, palette), sign)
        if self._line:
            command = [Trim("› ", ink(palette.accent, bold=True)), Segment(one_line(self._line), ink(palette.muted))]
            lines.insert(0, clip(command, pen.width))
        return Drawing(lines)


def notice_note(notice: Notice) -> Note:
    if notice.level == "info":
        return Note("·", notice.text, "muted")
    return Note("!" if notice.level == "warning" else "✗", notice.text, notice.level)


def retry_note(retry: Retrying) -> Note:
    wait = f" in {duration(retry.delay)}" if retry.delay else ""
    plan = f"Retrying{wait} (attempt {retry.attempt} of {retry.attempts})"
    return Note("↻", retry.reason, "warning", plan) if retry.reason else Note("↻", plan, "warning")


def ending_note(summary: Summary) -> Note:
    figures = [count(summary.steps, "step")] if summary.steps else []
    footer = " · ".join([*figures, *summary.figures(), duration(summary.seconds)])
    if summary.status == "success":
        return Note(" ", "", "muted", footer)
    if summary.status == "cancelled":
        return Note("⊘", summary.reason or "Cancelled", "warning", footer)
    return Note("✗", summary.reason or "The turn failed.", "error", footer)
