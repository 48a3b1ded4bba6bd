"""How much of the window a conversation fills."""

from jace.agent_core.context.history import History
from jace.agent_core.data import encode
from jace.agent_core.events import ContextMeasured
from jace.agent_core.llm.tokens import estimate, estimate_message


def measure(history: History, window: int | None) -> ContextMeasured:
    """The server's count for the last request, plus an estimate of what came since."""
    if history.reported:
        used, counted = history.reported
    else:
        request = history.request()
        used, counted = estimate(request.system) + estimate(encode(request.tools).decode()), 0
    used += sum(map(estimate_message, history.messages[counted:]))
    return ContextMeasured(used=used, window=window, estimated=history.reported is None)
