"""Tells the model what a mask is, and keeps masks out of what it runs and secrets out of what it commits."""

import asyncio
from collections.abc import Iterator
from typing import Any

from jace.agent_core.context.history import History
from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Run
from jace.agent_core.errors import ToolError
from jace.agent_core.events import Reminder, UserMessage
from jace.agent_core.policy.rules import WRITES
from jace.agent_core.settings.redact import MASK
from jace.agent_core.text.language import Message
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.calls import Call

_TOPIC = "secrets"
_ABOUT_MASKS = (
    f"{MASK} stands for a secret that is hidden from you. Files and programs have the real value. "
    "In an edit, keep the mask where it is, and the value stays."
)


class SecretGuard(Feature):
    def __init__(self) -> None:
        self._searched = False
        """Whether the project has been searched for secrets in this turn."""

    async def before_message(self, message: UserMessage, history: History, context: RunContext) -> UserMessage:
        self._searched = False
        context.secrets.refresh([context.workspace.root])
        if message.attachments:
            await self._search(context)
        return message

    async def before_request(self, run: Run) -> None:
        if run.context.secrets.masked_any and _TOPIC not in run.history.reminded:
            recent = run.history.messages[-20:]
            if any(MASK in message.text for message in recent if message.role != "assistant"):
                run.context.emit(Reminder(topic=_TOPIC, text=_ABOUT_MASKS))

    async def before_tool(self, call: Call, context: RunContext) -> Message | None:
        await self._search(context)
        try:
            # The edit tools put the real values back.
            if call.action.effect != "read" and call.tool.name not in WRITES:
                for text in _texts(call.values):
                    context.secrets.refuse_masks(text)
            if "git" in (line := call.action.command):
                from jace.agent_core.features.secret_guard.commits import check_commits, learn_old_secrets

                start = context.workspace.resolve(call.action.cwd)
                if ":" in line:
                    await learn_old_secrets(line, start, context)
                if "commit" in line:
                    await check_commits(line, start, context)
        except ToolError as error:
            return Message("Refused: {error}", error=error)
        return None

    async def _search(self, context: RunContext) -> None:
        if not self._searched:
            await asyncio.to_thread(context.secrets.search, context.policy.folders)
            self._searched = True


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
