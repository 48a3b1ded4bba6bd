"""One line: the model, the mode, context use, cost and the keys that fit the moment."""

from collections.abc import Sequence

from textual.content import Content
from textual.reactive import reactive
from textual.timer import Timer
from textual.widget import Widget

from jace.agent_core.events import (
    MAIN,
    ContextMeasured,
    Event,
    SessionStarted,
    StatusChanged,
    TurnEnded,
    TurnStarted,
)
from jace.agent_core.events.display import mode_name
from jace.agent_core.events.features import ServersChanged, ServerState
from jace.agent_core.events.ledger import Bill
from jace.agent_core.events.talk import TALK
from jace.agent_core.text import one_line, tokens
from jace.agent_core.text.language import tr
from jace.widgets.clicking import clickable, pressing
from jace.widgets.fitting import spread
from jace.widgets.textual_fixes import after

_GAP = Content("   ")
"""Never ask for its `cell_length`: Textual would then count it once too often in each `join`."""
_DOT = Content(" · ")
_FLASH_SECONDS = 3
_USUAL_MODE = "react"


def _nearly_full(measured: ContextMeasured) -> bool:
    return measured.warn_at is not None and measured.used >= measured.warn_at


def context_use(measured: ContextMeasured) -> Content:
    """The use of the window, as `~38K/192K`. `~` marks an estimate, and `!` a window that is nearly full."""
    used = ("~" if measured.estimated and measured.used else "") + tokens(measured.used)
    if not measured.window:
        return Content(tr("{count} tokens", count=used))
    text = f"{used}/{tokens(measured.window)}"
    return Content.styled(f"{text}!", "$warning") if _nearly_full(measured) else Content(text)


def cache_share(bill: Bill) -> Content:
    usage = bill.usage
    return Content(tr("cache {share:.0%}", share=usage.cached / usage.input) if usage.cached and usage.input else "")


class StatusBar(Widget):
    ALLOW_SELECT = False

    alarm = reactive("")
    """While there is one, it takes the whole line."""
    progress = reactive("")
    """While there is any, it stands in place of the key hints."""

    def __init__(self) -> None:
        super().__init__()
        self.auto_links = False
        self._status: StatusChanged | None = None
        self._servers: list[ServerState] = []
        self._measured: ContextMeasured | None = None
        self._bill = Bill()
        self._turn_mode = ""
        self._hints: Sequence[tuple[str, str]] = ()
        self._flash: tuple[str, Timer] | None = None

    def apply(self, events: Sequence[Event]) -> None:
        before = self._shown()
        for event in events:
            if type(event) in TALK:
                continue
            self._bill = self._bill.plus(event)
            match event:
                case StatusChanged():
                    self._status = event
                case ServersChanged():
                    self._servers = [state for state in event.states.values() if state != "disabled"]
                case ContextMeasured() if event.agent_id == MAIN:
                    self._measured = event
                case TurnStarted() if event.agent_id == MAIN:
                    self._turn_mode = event.mode
                case TurnEnded() if event.agent_id == MAIN:
                    self._turn_mode = ""
                case SessionStarted():
                    self._measured, self._servers, self._turn_mode = None, [], ""
        if self._shown() != before:
            self.refresh()

    def hint(self, hints: Sequence[tuple[str, str]]) -> None:
        """Show keys and what they do, the most useful first."""
        if hints != self._hints:
            self._hints = hints
            self.refresh()

    def flash(self, text: str) -> None:
        """Show `text` for a moment in place of the key hints."""
        if self._flash:
            self._flash[1].stop()
        self._flash = (one_line(text), after(self, _FLASH_SECONDS, lambda: self.flash(""))) if text else None
        self.refresh()

    def render(self) -> Content:
        if self.alarm:
            return Content.styled(self.alarm, "bold $warning")
        width = self.size.width
        if news := self._flash[0] if self._flash else self.progress:
            hints = [Content.styled(news, "$primary").truncate(width - 2, ellipsis=True)]
        else:
            hints = [pressing(Content.assemble((key, "$foreground"), " ", what), key) for key, what in self._hints]
            hints = hints or [Content()]
        facts = self._facts(width - hints[0].cell_length - len(_GAP))
        while len(hints) > 1 and _GAP.join([facts, *hints]).cell_length > width:
            hints.pop()
        return spread(facts, _GAP.join(hints), width)

    def _shown(self) -> tuple[object, ...]:
        return self._status, self._servers, self._measured, self._bill, self._turn_mode

    def _facts(self, width: int) -> Content:
        """The facts that fit. The cache's share is dropped first, then the model's name is cut."""
        if (status := self._status) is None:
            return Content()
        model = Content.styled(one_line(status.model) or tr("no model"), "$foreground" if status.model else "$warning")
        context = context_use(self._measured) if self._measured and status.model else Content()
        mode = self._turn_mode or status.mode
        mode_shown = Content.styled("" if mode == _USUAL_MODE else one_line(mode_name(mode)), "$primary")
        opening = {"/context": context, "/cost": Content(self._bill.total), "/mcp": self._mcp()}
        figures = (clickable(figure, "command", line) for line, figure in opening.items())
        rest = _DOT.join([Content(), *filter(None, (mode_shown, *figures))])
        model, cache = clickable(model, "command", "/model"), clickable(cache_share(self._bill), "command", "/cost")
        if cache and (facts := model + rest + _DOT + cache).cell_length <= width:
            return facts
        return model.truncate(max(12, width - rest.cell_length), ellipsis=True) + rest

    def _mcp(self) -> Content:
        if not (states := self._servers):
            return Content()
        troubled = "failed" in states or "restarting" in states
        return Content.styled(f"MCP {states.count('ready')}/{len(states)}", "$warning" if troubled else "")
