"""Tells the model what it cannot see for itself: today's date, and that the user stopped its last turn."""

from datetime import datetime

from jace.agent_core.context.history import History
from jace.agent_core.events import Reminder, UserMessage
from jace.agent_core.features.feature import Feature
from jace.agent_core.tools.base import RunContext

CANCELLED = "The user cancelled the last turn. Do not go on with it unless they ask."


class Bearings(Feature):
    async def before_message(self, message: UserMessage, history: History, context: RunContext) -> UserMessage:
        today = f"Today is {datetime.now().astimezone():%Y-%m-%d}, time zone UTC{datetime.now().astimezone():%z}."
        if history.reminded.get("date") != today:
            context.emit(Reminder(topic="date", text=today))
        if history.last_status == "cancelled" and not message.steering:
            context.emit(Reminder(topic="cancelled", text=CANCELLED))
        return message
