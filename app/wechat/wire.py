"""What the gateway says, as far as Jace reads it. Every field is optional there."""

import logging
from typing import Any

import msgspec

from jace.agent_core.events.data import Data
from jace.agent_core.text import printable

log = logging.getLogger(__name__)

_FROM_USER = 1


class Code(Data, frozen=True, kw_only=True):
    qrcode: str
    """The key to poll with."""
    qrcode_img_content: str
    """The link to draw."""


class Scan(Data, frozen=True, kw_only=True):
    status: str = "wait"
    redirect_host: str = ""
    bot_token: str = ""
    ilink_bot_id: str = ""
    ilink_user_id: str = ""
    baseurl: str = ""


class Ticket(Data, frozen=True, kw_only=True):
    typing_ticket: str = ""


class Words(Data, frozen=True, kw_only=True):
    text: str = ""


class Item(Data, frozen=True, kw_only=True):
    text_item: Words = msgspec.field(default_factory=Words)
    voice_item: Words = msgspec.field(default_factory=Words)


class Message(Data, frozen=True, kw_only=True):
    message_id: int | str = ""
    from_user_id: str = ""
    group_id: int | str = ""
    create_time_ms: int = 0
    message_type: int = _FROM_USER
    context_token: str = ""
    item_list: tuple[Item, ...] = ()

    @property
    def text(self) -> str:
        """Empty for a picture, a file or a video."""
        texts = (item.text_item.text or item.voice_item.text for item in self.item_list)
        return printable("\n".join(filter(None, texts))).strip()

    @property
    def key(self) -> str:
        """The same if it is delivered again. Empty if nothing tells it from its like."""
        return str(self.message_id or (self.create_time_ms and f"{self.create_time_ms} {self.text[:40]}") or "")


class Updates(Data, frozen=True, kw_only=True):
    msgs: tuple[Any, ...] = ()
    get_updates_buf: str = ""
    longpolling_timeout_ms: int = 0

    def written_by(self, user: str) -> list[Message]:
        """In the direct chat. Each is read by itself, so that a malformed one holds up no other."""
        messages = []
        for raw in self.msgs:
            try:
                message = msgspec.convert(raw, Message, strict=False)
            except (msgspec.ValidationError, UnicodeError) as error:
                log.warning("Skipped a malformed WeChat message: %s", error)
                continue
            if message.from_user_id == user and message.message_type == _FROM_USER and not message.group_id:
                messages.append(message)
            else:
                log.info("Ignored a WeChat message from %r", message.from_user_id)
        return messages
