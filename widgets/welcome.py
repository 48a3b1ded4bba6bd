"""What a new session shows until its conversation begins."""

from collections.abc import Sequence
from pathlib import Path

from rich.cells import cell_len
from textual.content import Content
from textual.widget import Widget

from jace.agent_core.events import CommandRan, Event, SessionStarted, StatusChanged, ToolStarted, UserMessage
from jace.agent_core.text import one_line
from jace.agent_core.text.language import plural, tr
from jace.widgets.fitting import path_end

_LOGO = ("  █ █▀█ █▀▀ █▀▀", "  █ █▀█ █   █▀▀", "▀▀▀ ▀ ▀ ▀▀▀ ▀▀▀")
_WIDEST_FACT = 48
_SHOWN_AFTER: dict[type[Event], bool] = {
    SessionStarted: True,
    UserMessage: False,
    ToolStarted: False,
    CommandRan: False,
}


def short_folder(folder: str) -> str:
    path, home = Path(folder), Path.home()
    return one_line(str(Path("~", path.relative_to(home)) if path.is_relative_to(home) else path))


class Welcome(Widget):
    def __init__(self, version: str, tips: Sequence[tuple[str, str]]) -> None:
        super().__init__()
        self._version, self._tips = version, tips
        self._status = StatusChanged(model="", platform="", mode="", permissions="", folder="")

    def apply(self, events: Sequence[Event]) -> None:
        shown = self.display
        for event in events:
            if isinstance(event, StatusChanged):
                self._status = event
                self.refresh()
            else:
                shown = _SHOWN_AFTER.get(type(event), shown)
        if shown != self.display:
            self.display = shown

    def render(self) -> Content:
        status = self._status
        model = (one_line(status.model), "") if status.model else (tr("no model yet"), "$warning")
        have = status.counts.get
        counts = " · ".join(
            [
                *([plural("{n} server", "{n} servers", have("servers", 0))] if have("servers") else []),
                plural("{n} tool", "{n} tools", have("tools", 0)),
                plural("{n} skill", "{n} skills", have("skills", 0)),
            ]
        )
        counts = counts if have("tools") else ""
        folder = path_end(short_folder(status.folder), max(16, _WIDEST_FACT - cell_len(model[0]) - 3))
        place = Content.assemble(model, (f" · {folder}", "$text-muted"))
        facts = [
            Content.assemble(("Jace", "bold"), (f" {self._version}", "$text-muted")),
            place if status.folder else Content.styled(tr("starting…"), "$text-muted"),
            Content.styled(counts, "$text-muted"),
        ]
        # A long folder would move the whole, which is centred, once it is known.
        facts = [fact.truncate(_WIDEST_FACT, ellipsis=True) for fact in facts]
        lines = [
            Content.assemble((logo, "bold $primary"), "   ", fact) for logo, fact in zip(_LOGO, facts, strict=True)
        ]
        tips = [Content.assemble(f"{key:>{len(_LOGO[0])}}   ", (tip, "$text-muted")) for key, tip in self._tips]
        return Content("\n").join([*lines, Content(), *tips])
