"""The iLink gateway: which addresses may get the bot's token, what it says, its requests and how they fail."""

import asyncio
import base64
import logging
import re
import secrets
from collections.abc import Awaitable, Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import httpx2
import msgspec

from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events.data import Data, encode, parse_json
from jace.agent_core.llm.addresses import is_loopback
from jace.agent_core.llm.proxies import AsyncTransport
from jace.agent_core.settings.core_tables import Wechat
from jace.agent_core.settings.redact import MASK, redact
from jace.agent_core.text import local_duration, one_line, printable
from jace.agent_core.text.language import tr
from jace.agent_core.workspace.programs import own_command

# No user name, backslash, escape or query, over which two parsers could disagree about the host.
_PLAIN = re.compile(r"(https?)://((?:[a-z0-9.-]+|\[::1\])(?::\d{1,5})?)(/[\w./-]*)?", re.ASCII | re.IGNORECASE)
log = logging.getLogger(__name__)
_FROM_USER = 1
T = TypeVar("T")
Say = Callable[[str], None]
"""Shows a line in the terminal."""
_CLIENT = {"iLink-App-Id": "bot", "iLink-App-ClientVersion": "132105"}
_BASE_INFO = {"channel_version": "2.4.9", "bot_agent": "Jace/1.0"}
_EXPIRED, _REFUSED = -14, -2
_TEXT, _FROM_BOT, _FINISHED = 1, 2, 2


def configured(settings: Wechat) -> str:
    if not _host(settings.gateway):
        raise SettingsError(
            "wechat.gateway is {gateway!r}. Write it like https://example.com; plain http is only for this machine.",
            gateway=redact(settings.gateway),
        )
    return settings.gateway.rstrip("/")


def admitted(address: str, settings: Wechat) -> str:
    """Accept an address that the gateway supplied, if it is the gateway's own or one of `wechat.hosts`."""
    host, own = _host(address), _host(configured(settings))
    if not host or not (host == own or any(fnmatchcase(host, pattern.lower()) for pattern in settings.hosts)):
        raise JaceError(
            "The gateway sends Jace on to {address!r}, and nothing was sent there. It must be an "
            "https address whose host is in wechat.hosts. Add the host if you trust it.",
            address=one_line(redact(address)),
        )
    return address.rstrip("/")


def _host(address: str) -> str:
    """An address's host and port. Empty unless the connection is encrypted or stays on this machine."""
    if not (match := _PLAIN.fullmatch(address)):
        return ""
    if match[1].lower() == "https":
        return match[2].lower().removesuffix(":443")
    return match[2].lower() if is_loopback(address) else ""


# What the gateway says, as far as Jace reads it. Every field is optional there.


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
        """Its text or transcribed voice. Empty for a picture, a file or a video."""
        texts = (item.text_item.text or item.voice_item.text for item in self.item_list)
        return printable("\n".join(filter(None, texts))).strip()

    @property
    def key(self) -> str:
        """An id that is the same if it is delivered again. Empty if it has no field to make one from."""
        return str(self.message_id or (self.create_time_ms and f"{self.create_time_ms} {self.text[:40]}") or "")


class Updates(Data, frozen=True, kw_only=True):
    msgs: tuple[Any, ...] = ()
    get_updates_buf: str = ""
    longpolling_timeout_ms: int = 0

    def written_by(self, user: str) -> list[Message]:
        """That user's direct messages. Each is decoded by itself, so that a malformed one holds up no other."""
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


class TransientError(JaceError):
    """A failure that may pass."""


class NoAnswer(TransientError):
    """The request went out, and no answer came in time."""


class Refused(TransientError):
    """The gateway takes no reply until the user writes again."""


class Expired(JaceError):
    """The gateway no longer accepts the token."""


class Gateway:
    def __init__(self, address: str, settings: Wechat, token: str = "") -> None:
        self.address = address
        self._settings = settings
        self._token = token
        self._poll_seconds = settings.poll_seconds
        try:
            self._http = httpx2.AsyncClient(headers=_CLIENT, transport=AsyncTransport())
        except OSError as error:
            raise SettingsError("The certificate settings are unusable: {error}", error=error) from None

    async def aclose(self) -> None:
        await self._http.aclose()

    async def new_code(self, tokens: Sequence[str]) -> Code:
        return await self._request(Code, "get_bot_qrcode", {"local_token_list": tokens}, query={"bot_type": "3"})

    async def scan(self, code: Code, digits: str) -> Scan:
        query = {"qrcode": code.qrcode} | ({"verify_code": digits} if digits else {})
        try:
            return await self._request(Scan, "get_qrcode_status", None, query=query, seconds=self._poll_seconds)
        except NoAnswer:
            return Scan()

    async def updates(self, cursor: str) -> Updates:
        try:
            updates = await self._request(
                Updates, "getupdates", {"get_updates_buf": cursor}, seconds=self._poll_seconds
            )
        except NoAnswer:
            return Updates()
        if updates.longpolling_timeout_ms > 0:
            self._poll_seconds = updates.longpolling_timeout_ms / 1000
        return updates

    async def send(self, user: str, context: str, client_id: str, text: str) -> None:
        message = {
            "from_user_id": "",
            "to_user_id": user,
            "client_id": client_id,
            "message_type": _FROM_BOT,
            "message_state": _FINISHED,
            "context_token": context,
            "item_list": [{"type": _TEXT, "text_item": {"text": text}}],
        }
        await self._request(Data, "sendmessage", {"msg": message})

    async def typing_ticket(self, user: str, context: str) -> str:
        ticket = await self._request(Ticket, "getconfig", {"ilink_user_id": user, "context_token": context})
        return ticket.typing_ticket

    async def show_typing(self, user: str, ticket: str, typing: bool) -> None:
        body = {"ilink_user_id": user, "typing_ticket": ticket, "status": 1 if typing else 2}
        await self._request(Data, "sendtyping", body)

    async def announce(self, running: bool) -> None:
        await self._request(Data, "msg/notifystart" if running else "msg/notifystop", {})

    async def with_retries(self, request: Callable[[], Awaitable[T]], say: Say) -> T:
        """Make a request until it gets through, waiting longer after each failure."""
        wait = self._settings.backoff_seconds
        while True:
            try:
                return await request()
            except TransientError as failure:
                wait = min(wait, self._settings.max_backoff_seconds)
                say(tr("{failure} Trying again in {wait}.", failure=failure, wait=local_duration(wait)))
                await asyncio.sleep(wait)
                wait *= 2

    async def _request(
        self,
        shape: type[T],
        path: str,
        body: dict[str, Any] | None,
        *,
        query: dict[str, str] | None = None,
        seconds: float = 0,
    ) -> T:
        """Make one request, a GET if there is no body. No redirect is followed."""
        failed = tr("{path} at {address} failed", path=path, address=self.address)
        try:
            response = await self._http.request(
                "GET" if body is None else "POST",
                f"{self.address}/ilink/bot/{path}",
                params=query,
                headers=None if body is None else self._headers(),
                content=None if body is None else encode(body | ({"base_info": _BASE_INFO} if self._token else {})),
                timeout=httpx2.Timeout(self._settings.send_seconds, read=seconds or self._settings.send_seconds),
            )
        except httpx2.ReadTimeout:
            raise NoAnswer(tr("{failed}: no answer came.", failed=failed)) from None
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            raise TransientError(f"{failed}: {self._quoted(error) or type(error).__name__}.") from None
        if not response.is_success:
            raise TransientError(f"{failed}: HTTP {response.status_code}.")
        try:
            answer = parse_json(response.content.decode("utf-8-sig") or "{}", object_hook=_without_nulls)
            self._check(msgspec.convert(answer, _Result, strict=False), failed)
            return msgspec.convert(answer, shape, strict=False)
        except ValueError as error:
            raise TransientError(
                tr(
                    "{failed}: its answer is not an iLink gateway's ({error}).",
                    failed=failed,
                    error=self._quoted(error),
                )
            ) from None

    def _check(self, result: "_Result", failed: str) -> None:
        codes = (result.ret, result.errcode)
        if _EXPIRED in codes:
            raise Expired(
                tr(
                    "The WeChat login has expired. Run `{jace} wechat setup` and scan again, then `{jace} wechat "
                    "start`. Waiting messages and answers are kept.",
                    jace=own_command(),
                )
            )
        if any(codes):
            reason = f"{failed}: code {result.ret or result.errcode} {self._quoted(result.errmsg)}".rstrip(". ")
            raise (Refused if _REFUSED in codes else TransientError)(f"{reason}.")

    def _headers(self) -> dict[str, str]:
        return {
            "Content-Type": "application/json",
            "AuthorizationType": "ilink_bot_token",
            "X-WECHAT-UIN": base64.b64encode(b"%d" % secrets.randbits(32)).decode(),
        } | ({"Authorization": f"Bearer {self._token}"} if self._token else {})

    def _quoted(self, words: object) -> str:
        return one_line(str(words).replace(self._token, MASK) if self._token else str(words)).rstrip(".")


class _Result(Data, frozen=True, kw_only=True):
    """The status fields of a response. The gateway reports failures here, with HTTP 200."""

    ret: int = 0
    errcode: int = 0
    errmsg: str = ""


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
