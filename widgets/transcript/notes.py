"""Entries for what Jace itself says: notices, commands' reports, compressions and the end of a turn."""

from typing import Literal

from rich.segment import Segment

from jace.agent_core.events import Notice, Retrying, Summary, Verdict
from jace.agent_core.events.context import Compacted, Masked
from jace.agent_core.events.display import Display, Report
from jace.agent_core.text import local_duration, one_line, printable, tokens
from jace.agent_core.text.language import marked, plural, tr
from jace.widgets.render.lines import Trim, clip, hang, ink, wrap_text
from jace.widgets.render.markdown import markdown_lines
from jace.widgets.render.table import report_lines
from jace.widgets.transcript.entry import INDENT, Drawing, DrawStyle, Entry, Working, arrow, link_line, prose_height

Tone = Literal["muted", "success", "warning", "error"]
_VERDICTS: dict[Verdict, tuple[str, Tone]] = {
    "good": ("✓", "success"),
    "doubtful": ("!", "warning"),
    "bad": ("✗", "error"),
}


class Note(Entry):
    """Text after a sign, and a dimmed line under it. Either may be empty."""

    def __init__(self, sign: str, text: str, tone: Tone, footer: str = "") -> None:
        self._sign, self._text, self._tone, self._footer = sign, text.strip(), tone, footer

    def estimate(self, width: int) -> int:
        return prose_height(self._text, width)

    def source(self) -> str:
        return printable(f"{self._text}\n{self._footer}").strip()

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        style = ink(getattr(draw_style.palette, self._tone))
        lines = wrap_text(self._text, draw_style.width - 2, style) if self._text else []
        if self._footer:
            lines += wrap_text(self._footer, draw_style.width - 2, ink(draw_style.palette.muted))
        return Drawing(hang(lines, [Segment(f"{self._sign} ", style)]))


class ReportEntry(Entry):
    """A report, under the command line that asked for it if there was one."""

    def __init__(self, report: Report, line: str = "") -> None:
        self._report, self._line = report, line

    def estimate(self, width: int) -> int:
        return prose_height(self._report.text, width) + len(self._report.rows)

    def source(self) -> str:
        report = self._report
        rows = ("\t".join(row) for row in (report.columns, *report.rows))
        return printable("\n".join(filter(None, (self._line, report.title, report.text, *rows))))

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        palette = draw_style.palette
        sign = [Segment("✗ ", ink(palette.error))] if self._report.failed else INDENT
        report, width = self._report, draw_style.width - 2
        lines = hang(
            markdown_lines(report.text, width, palette) if report.markdown else report_lines(report, width, palette),
            sign,
        )
        if self._line:
            command = [Trim("› ", ink(palette.accent, bold=True)), Segment(one_line(self._line), ink(palette.muted))]
            lines.insert(0, clip(command, draw_style.width))
        return Drawing(lines)


def notice_note(notice: Notice) -> Note:
    if notice.level == "info":
        return Note("·", notice.text, "muted")
    return Note("!" if notice.level == "warning" else "✗", notice.text, notice.level)


def retry_note(retry: Retrying) -> Note:
    text = (
        marked("Retrying in {wait} (attempt {attempt} of {attempts})")
        if retry.delay
        else marked("Retrying (attempt {attempt} of {attempts})")
    )
    plan = tr(text, wait=local_duration(retry.delay), attempt=retry.attempt, attempts=retry.attempts)
    return Note("↻", retry.reason, "warning", plan) if retry.reason else Note("↻", plan, "warning")


def ending_note(summary: Summary) -> Note:
    figures = [plural("{n} step", "{n} steps", summary.steps)] if summary.steps else []
    footer = " · ".join([*figures, *summary.figures(), local_duration(summary.seconds)])
    if summary.status == "success":
        sign, tone = _VERDICTS[summary.verdict] if summary.checked else (" ", "muted")
        return Note(sign, summary.checked, tone, footer)
    if summary.status == "cancelled":
        return Note("⊘", f"{summary.reason or tr('Cancelled')}\n{summary.checked}", "warning", footer)
    return Note("✗", f"{summary.reason or tr('The turn failed.')}\n{summary.checked}", "error", footer)


_LEVELS = {
    "summary": marked("Compressed ahead of need"),
    "full": marked("Compressed"),
    "reactive": marked("Dropped old exchanges"),
}
_CAUSES = {"micro": marked("Masked"), "clipped": marked("Cut short"), "dropped": marked("Dropped")}


class CompactionCard(Entry):
    """A compression. It opens to the summary, and its last line leads to what the summary replaced."""

    foldable = True

    def __init__(self, event: Compacted) -> None:
        self.event = event
        self.title = _shrunk(tr(_LEVELS[event.level]), event)

    def in_full(self) -> Display:
        return Display(verb=self.title, body=self.event.summary or self.event.text)

    def source(self) -> str:
        return printable(f"{self.title}\n{self.in_full().body}")

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        palette = draw_style.palette
        head = clip([arrow(self.open, palette), Trim("≡ ", ink(palette.accent)), Segment(self.title)], draw_style.width)
        if not self.open:
            return Drawing([head])
        lines = wrap_text(self.in_full().body.strip(), draw_style.width - 4, ink(palette.muted))
        link = link_line(tr("what it replaced"), draw_style.width - 4, palette)
        return Drawing([head, *hang([*lines, link], INDENT * 2)], more=len(lines) + 1)


class Summarising(Working):
    def source(self) -> str:
        return tr("Compressing the conversation")


def masked_note(event: Masked) -> Note:
    size = len(event.replacements)
    what = (
        plural("{n} old result", "{n} old results", size)
        if event.cause == "micro"
        else plural("{n} item", "{n} items", size)
    )
    return Note("·", _shrunk(f"{tr(_CAUSES[event.cause])} {what}", event), "muted")


def _shrunk(how: str, event: Compacted | Masked) -> str:
    return tr("{how}: {before} → {after} tokens", how=how, before=tokens(event.before), after=tokens(event.after))
