"""Tells the model what the frozen system prompt cannot: the date, the project's state, the mode, and a cancel."""

from datetime import datetime

from jace.agent_core.context.history import History
from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Run
from jace.agent_core.events import Reminder, UserMessage
from jace.agent_core.features.reminders.overview import overview
from jace.agent_core.tools.base import RunContext

CANCELLED = "The user cancelled the last turn. Do not go on with it unless they ask."
MODES = {
    "ask": "Permission mode: ask. The user approves each edit and command.",
    "edits": "Permission mode: edits. Edits run freely; the user approves commands.",
    "auto": "Permission mode: auto. Calls run unasked, so take care with what cannot be undone.",
    "read-only": "Permission mode: read-only. Every change is refused: describe changes, and make none.",
}


class Reminders(Feature):
    def carry(self, agent_id: str) -> str:
        return _today()

    async def before_message(self, message: UserMessage, history: History, context: RunContext) -> UserMessage:
        if "date" not in history.reminded:
            context.emit(Reminder(topic="date", text=f"{_today()}\n{await overview(context)}".rstrip()))
        elif not history.reminded["date"].startswith(_today()):
            context.emit(Reminder(topic="date", text=_today()))
        _tell_mode(history, context)
        if history.last_status == "cancelled" and not message.steering:
            context.emit(Reminder(topic="cancelled", text=CANCELLED))
        return message

    async def before_request(self, run: Run) -> None:
        _tell_mode(run.history, run.context)


def _today() -> str:
    return f"Today is {datetime.now().astimezone():%Y-%m-%d, UTC%z}."


def _tell_mode(history: History, context: RunContext) -> None:
    if history.reminded.get("permissions", MODES["ask"]) != (text := MODES[context.policy.mode]):
        context.emit(Reminder(topic="permissions", text=text))
