"""Attaches the files that a message names with `@path`."""

import asyncio

from msgspec.structs import replace

from jace.agent_core.context.history import History
from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Run
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice, UserMessage
from jace.agent_core.text import may_mention, one_line
from jace.agent_core.text.language import Message, tr
from jace.agent_core.tools.base import RunContext

_WARNINGS_SHOWN = 5


class Mentions(Feature):
    def __init__(self) -> None:
        self._warnings: list[str] = []

    async def before_message(self, message: UserMessage, history: History, context: RunContext) -> UserMessage:
        if not may_mention(message.text):
            return message
        from jace.agent_core.features.mentions.attach import attach, meant, names_image
        from jace.agent_core.text.mentions import find_mentions

        mentions = (mention for mention in find_mentions(message.text) if mention.kind == "path")
        root = context.workspace.root
        readings = filter(None, (meant(mention, root) for mention in mentions))
        named = await asyncio.to_thread(dict.fromkeys, (one for one in readings if not names_image(one, root)))
        # At four characters to a token, this leaves three quarters of the window free.
        room = context.room_to_attach()
        attachments, seen = list(message.attachments), dict(message.seen)
        for reading in named:
            try:
                attached = await attach(reading, context, room)
            except (JaceError, OSError) as error:
                reason = Message("{why}.", why=Message.detail(error)) if isinstance(error, OSError) else error
                self._warnings.append(
                    tr("@{path} was not attached. {reason}", path=one_line(reading.path), reason=reason)
                )
                continue
            if attached.attachment not in attachments:
                attachments.append(attached.attachment)
                seen |= attached.seen
                room -= len(attached.attachment.text)
                self._warnings += filter(None, [attached.shortfall])
        return replace(message, attachments=tuple(attachments), seen=seen)

    async def before_request(self, run: Run) -> None:
        self._warn(run.context)

    async def after_turn(self, context: RunContext) -> None:
        self._warn(context)

    def _warn(self, context: RunContext) -> None:
        """Publish the warnings now, so that they show below the message and not above."""
        lines, self._warnings = self._warnings, []
        if len(lines) > _WARNINGS_SHOWN + 1:
            lines[_WARNINGS_SHOWN:] = [tr("{n} more were cut or not attached.", n=len(lines) - _WARNINGS_SHOWN)]
        if lines:
            context.emit(Notice(level="warning", text="\n".join(lines)))
