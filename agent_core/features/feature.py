"""The one interface through which a feature joins an agent."""

from collections.abc import Sequence
from typing import Any

from jace.agent_core.context.history import History
from jace.agent_core.events import UserMessage
from jace.agent_core.run import Hook
from jace.agent_core.tools.base import RunContext, Tool


class Feature(Hook):
    def tools(self) -> Sequence[Tool[Any]]:
        return ()

    def prompt(self) -> str:
        """A section of the system prompt. It is read once a session; what changes belongs in a reminder."""
        return ""

    async def start(self, context: RunContext) -> None:
        """Must return quickly: slow work goes into a task of the feature's own."""

    async def stop(self) -> None: ...

    async def before_message(self, message: UserMessage, history: History, context: RunContext) -> UserMessage:
        """The user's message is about to join the conversation. Emit reminders, or return it with attachments."""
        return message
