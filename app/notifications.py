"""Notifies a user who is looking elsewhere, with the bell or a desktop notification."""

from collections.abc import Mapping

from jace.agent_core.events import MAIN, Event, QuestionAsked, TurnEnded
from jace.agent_core.events.questions import Approval
from jace.agent_core.text import one_line
from jace.agent_core.text.language import tr

_BELL = "\a"
_OSC_9 = "\x1b]9;Jace: {}\x1b\\"
_OSC_777 = "\x1b]777;notify;Jace;{}\x1b\\"
# By a word in TERM or TERM_PROGRAM. Other terminals may print a sequence that they do not know.
_DESKTOP = {
    "iterm": _OSC_9,
    "wezterm": _OSC_9,
    "ghostty": _OSC_9,
    "kitty": "\x1b]99;;Jace: {}\x1b\\",
    "foot": _OSC_777,
    "rxvt": _OSC_777,
    "warp": _OSC_777,
}


def news(event: Event) -> str:
    """The text to notify the user with; empty for most events."""
    match event:
        case QuestionAsked(question=Approval(display=shown)):
            return tr("Needs your approval: {verb} {subject}", verb=tr(shown.verb), subject=shown.subject)
        case QuestionAsked():
            return tr("Needs your answer")
        case TurnEnded(summary=summary) if event.agent_id == MAIN and summary.status != "cancelled":
            return (
                tr("Finished. {answer}", answer=summary.local_answer or summary.answer)
                if summary.status == "success"
                else tr("Failed. {reason}", reason=summary.reason)
            )
    return ""


def notification(event: Event, method: str, environ: Mapping[str, str]) -> str:
    """What to write to the terminal for `event`, if anything. `method` is the setting `ui.notify`."""
    if method == "off" or not (text := news(event)):
        return ""
    terminal = f"{environ.get('TERM', '')} {environ.get('TERM_PROGRAM', '')}".lower()
    form = next((form for name, form in _DESKTOP.items() if name in terminal), "")
    # tmux drops these sequences, and marks the window on a bell.
    if method == "bell" or "TMUX" in environ:
        return _BELL
    return form.format(one_line(text, 120).replace(";", ",")) + _BELL
