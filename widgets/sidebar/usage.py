"""The sidebar's panels for the context and the cost, and their short forms for the status bar."""

from textual.content import Content

from jace.agent_core.events import MAIN, ContextMeasured, Event, SessionStarted
from jace.agent_core.events.ledger import Bill
from jace.agent_core.text import tokens
from jace.agent_core.text.language import marked, tr
from jace.widgets.gauge import meter
from jace.widgets.sidebar.panel import Panel


def _nearly_full(measured: ContextMeasured) -> bool:
    return measured.warn_at is not None and measured.used >= measured.warn_at


def context_use(measured: ContextMeasured) -> Content:
    """The use of the window, as `~38K/192K`. `~` marks an estimate, and `!` a window that is nearly full."""
    used = ("~" if measured.estimated and measured.used else "") + tokens(measured.used)
    if not measured.window:
        return Content(tr("{count} tokens", count=used))
    text = f"{used}/{tokens(measured.window)}"
    return Content.styled(f"{text}!", "$warning") if _nearly_full(measured) else Content(text)


class ContextPanel(Panel):
    """How full the model's window is. What fills it is a click away."""

    NAME, COMMAND, KEY = marked("Context"), "/context", "f2"
    _measured = ContextMeasured(used=0, window=None, estimated=True)

    def take(self, event: Event) -> bool:
        if isinstance(event, SessionStarted):
            self._measured = ContextPanel._measured
        elif isinstance(event, ContextMeasured) and event.agent_id == MAIN:
            self._measured = event
        else:
            return False
        return True

    @property
    def has_data(self) -> bool:
        # Until the conversation begins, the status bar's figure says it all.
        begun = bool(self._measured.parts.get("user"))
        return bool(self._measured.window and begun) or not self._measured.estimated

    def summary(self) -> Content:
        return context_use(self._measured)

    def lines(self, width: int) -> list[Content]:
        if not (window := self._measured.window):
            return []
        share = Content.styled(f"{self._measured.used / window:5.0%}", "$text-muted")
        return [meter(self._measured, width - share.cell_length) + share]


def cache_share(bill: Bill) -> Content:
    usage = bill.usage
    return Content(tr("cache {share:.0%}", share=usage.cached / usage.input) if usage.cached and usage.input else "")


class CostPanel(Panel):
    """What the session has cost."""

    NAME, COMMAND, KEY = marked("Cost"), "/cost", "f3"
    _bill = Bill()

    def take(self, event: Event) -> bool:
        before, self._bill = self._bill, self._bill.plus(event)
        return self._bill is not before

    @property
    def has_data(self) -> bool:
        return self._bill.requests > 0

    def summary(self) -> Content:
        return Content(self._bill.local_amount)

    def lines(self, width: int) -> list[Content]:
        usage, mark = self._bill.usage, "~" if self._bill.usage.estimated else ""
        used = tr("{input} in · {output} out", input=mark + tokens(usage.input), output=mark + tokens(usage.output))
        return [Content(" · ").join(filter(None, [Content(used), cache_share(self._bill)])).stylize("$text-muted")]
