"""Events as plain text on standard output."""

import os
import sys
from collections.abc import Callable

from jace.agent_core import events as ev
from jace.agent_core.events.display import local_diff, with_local_notes
from jace.agent_core.events.plain_text import Narration, report_text, running_line, summary_line
from jace.agent_core.text import printable
from jace.agent_core.text.language import plural, tr


class Printer:
    def __init__(self, read_blob: Callable[[str], str], reader_gone: Callable[[], object]) -> None:
        self.sent = self.previewed = ""
        """The line and the diff that the user has just seen, and need not see again."""
        self.output_lines = 0
        """How many of the last lines of a command's output to show."""
        self._read_blob = read_blob
        self._reader_gone = reader_gone
        self._narration, self._at_terminal = Narration(), sys.stdout.isatty()
        self._mid_line = self._thinking = False
        self._streamed = self._held = ""

    def write(self, text: str) -> None:
        if not (text := printable(text)):
            return
        self._mid_line = not text.endswith("\n")
        try:
            sys.stdout.buffer.write(text.encode(errors="replace"))
            sys.stdout.buffer.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self._reader_gone()

    def line(self, text: str = "", end: str = "\n") -> None:
        """Write on a fresh line. With no text, it only ends an unfinished one."""
        self.write(("\n" if self._mid_line else "") + (text and text.rstrip("\n") + end))

    def echoed(self) -> None:
        """The terminal has ended the line, as the user pressed Enter."""
        self._mid_line = False

    def show(self, event: ev.Event) -> None:
        said = (
            event.shown if isinstance(event, ev.UserMessage) else event.line if isinstance(event, ev.CommandRan) else ""
        )
        if said.strip() not in ("", self.sent.strip()):
            self.line(f"> {said}")
        if line := self._narration.line(event) or (self._at_terminal and running_line(event)):
            self.line(line)
        if event.agent_id != ev.MAIN:
            return
        match event:
            case ev.ReasoningDelta() if not self._thinking:
                self._thinking = True
                self.line(tr("Thinking ..."))
            case ev.TextDelta():
                self._stream(event.text)
            case ev.AssistantMessage():
                text, streamed = event.local_text or event.reply.text, self._streamed
                self._stream(text[len(streamed) :] if text.startswith(streamed.rstrip()) else f"\n{text}")
                self._end_reply()
            case ev.Retrying():
                self._end_reply()
            case ev.DeltasWithdrawn():
                note = f"({event.note})" if self._streamed.strip() else ""
                self._end_reply()
                self.line(note)
            case ev.ToolFinished():
                self._detail(event)
            case ev.CommandRan():
                self.line((tr("error:") + " " if event.report.failed else "") + report_text(event.report))
            case ev.TurnEnded():
                self._end_reply()
                self.line(event.summary.checked)
                self.line(event.summary.reason)
                self.line(summary_line(event.summary))

    def _stream(self, text: str) -> None:
        if not self._streamed.strip():
            if not text.strip():
                self._streamed += text
                return
            self.line()
        self._streamed += text
        # An escape may be split over deltas, and is dropped whole only once its line is complete.
        text = self._held + text
        escape = text.find("\x1b", text.rfind("\n") + 1)
        text, self._held = (text, "") if escape < 0 else (text[:escape], text[escape:])
        self.write(text)

    def _end_reply(self) -> None:
        self.write(self._held)
        self.line()
        self._streamed = self._held = ""
        self._thinking = False

    def _detail(self, event: ev.ToolFinished) -> None:
        display = event.display
        if display.kind == "diff" and event.status == "ok" and display.body != self.previewed:
            self.line(with_local_notes(local_diff(display.body), event.local_notes))
        elif display.kind == "command" and display.note and event.status in ("ok", "error") and not display.folded:
            text = display.body or event.local_text or (self._read_blob(event.blob) if event.blob else event.text)
            lines = with_local_notes(text, event.local_notes).splitlines()
            by_user = event.call_id.startswith("user_")
            shown = lines if by_user else lines[-self.output_lines :]
            if left_out := len(lines) - len(shown):
                shown.insert(0, plural("({n} earlier line not shown)", "({n} earlier lines not shown)", left_out))
            self.line("\n".join(f"  {line}" for line in shown))
