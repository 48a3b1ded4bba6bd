"""Asks one model for one reply: retries what may pass, bills every attempt, and explains the rest."""

import asyncio
import importlib
import logging
import random
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING
from zlib import crc32

from jace.agent_core.events import Emit, Notice, Retrying, Spent
from jace.agent_core.events.messages import Reply, Request, Usage
from jace.agent_core.llm import catalogue
from jace.agent_core.llm.chat_wire import ChatWire
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.failures import Failure, ModelError, describe, explain
from jace.agent_core.llm.messages_wire import MessagesWire
from jace.agent_core.llm.provider_spec import Kind, KnownModel
from jace.agent_core.llm.responses_wire import ResponsesWire
from jace.agent_core.llm.tokens import estimate, estimate_request
from jace.agent_core.llm.windows import ServedWindow, served_window
from jace.agent_core.llm.wire import Reader, RequestFix, Wire
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Requests, WireName
from jace.agent_core.settings.keys import dotted
from jace.agent_core.text import duration_message
from jace.agent_core.text.language import Message, marked, tr

if TYPE_CHECKING:
    from jace.agent_core.llm.connection import Connection

log = logging.getLogger(__name__)

_WIRES: dict[WireName, type[ChatWire | ResponsesWire | MessagesWire]] = {
    "chat": ChatWire,
    "responses": ResponsesWire,
    "messages": MessagesWire,
}
_TITLES: dict[WireName, str] = {
    "chat": "Chat Completions",
    "responses": marked("the Responses API"),
    "messages": marked("the Messages API"),
}
# Gateways answer in all of these ways for a route that they lack.
_MAY_LACK_WIRE: tuple[Kind, ...] = ("missing", "refused", "auth", "server", "broken")
_PASSING: tuple[Kind, ...] = ("throttled", "server", "broken", "unreachable")
# A server that has never answered is more likely off or misspelt than busy.
_FIRST_CONTACT_RETRIES = 2
_SHORT_WAIT = 5
_MOST_FIXES = 12


@cache
def preload() -> None:
    """Do the slow imports, also those that httpcore2 leaves to a first request. Call it in a thread with no loop."""
    import anyio

    for name in ("jace.agent_core.llm.connection", "filelock"):
        importlib.import_module(name)
    anyio.run(anyio.sleep, 0)  # This loads its backend.


async def connect(base_url: str, api_key: str, settings: Requests) -> "Connection":
    """Open a connection in a thread, since importing httpcore2 and loading certificates would stall the screen."""

    def build() -> "Connection":
        preload()
        from jace.agent_core.llm.connection import Connection

        return Connection(base_url, api_key, settings)

    return await asyncio.to_thread(build)


class ModelClient:
    def __init__(self, endpoint: Endpoint, config: Config, blobs: Callable[[str], bytes]) -> None:
        self.endpoint = endpoint
        self.key = f"{crc32(ascii((endpoint.identity, endpoint.context_window)).encode()):08x}"
        """Names the endpoint with its configured window, so that a new setting outranks what was learned."""
        self.settings = config.settings.requests
        self.secrets = config.secrets
        self._wires = {name: kind(endpoint, blobs, self.settings.stream) for name, kind in _WIRES.items()}
        self._wire = self._wires[endpoint.wire]
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()
        self._pricing = catalogue.Pricing(endpoint)
        self._answered: set[Wire] = set()

    async def complete(self, request: Request, emit: Emit, retries: int | None = None) -> Reply:
        """Get one reply. Raises `ModelError`. Cancelling it closes the connection, which stops the model.

        `retries` lowers the settings' number, and rules out long waits, when another model stands by.
        """
        first, spare = self._wire, self.endpoint.spare_wire
        try:
            return await self._complete(request, emit, retries)
        except ModelError as error:
            if not (spare and self._wire is first and self._is_guess(first) and error.kind in _MAY_LACK_WIRE):
                raise
            on_first = error
        self._wire = self._wires[spare]
        is_news = not self._answered
        try:
            reply = await self._complete(request, emit, retries)
        except ModelError as error:
            raise (on_first if error.kind == "missing" else error) from None
        finally:
            if not self._answered:
                self._wire = first
        if is_news:
            name, tried, used = self.endpoint.name, tr(_TITLES[self.endpoint.wire]), tr(_TITLES[spare])
            said = tr("{name} did not answer on {tried}, so Jace uses {used}.", name=name, tried=tried, used=used)
            if self.endpoint.extra.get("reasoning_effort") == "none":
                said += " " + tr("There it takes tools only with thinking off.")
            way_on = tr("To skip the try: /config set {key} {wire}", key=dotted(("models", name, "wire")), wire=spare)
            emit(Notice(level="warning", text=f"{said} {on_first.what.local} {way_on}"))
        return reply

    def _is_guess(self, wire: Wire) -> bool:
        """Whether the server may lack this wire, and have the spare one."""
        return bool(self.endpoint.spare_wire) and wire is self._wires[self.endpoint.wire] and wire not in self._answered

    async def _complete(self, request: Request, emit: Emit, retries: int | None) -> Reply:
        retried = 0
        refusals = 0
        while True:
            wire = self._wire
            path, body = wire.path, wire.encode(request)
            try:
                return await self._attempt(request, wire, body, emit)
            except Failure as failure:
                kind, reason = describe(failure, self.endpoint, self.secrets)
                log.info("%s", reason)
                refused = failure.status and kind in ("refused", "server", "overflow")
                if (refused or kind == "missing") and refusals < _MOST_FIXES:
                    refusals += 1
                    if self._learned(failure, kind, request, (path, body), emit):
                        continue
                allowed = self._retries(kind, retries, wire)
                delay = self._delay(failure, retried, allowed, patient=retries is None)
            retried += 1
            emit(Retrying(reason=reason.local, attempt=retried, attempts=allowed, delay=delay))
            await asyncio.sleep(delay)

    async def served_window(self) -> ServedWindow:
        with suppress(Failure, TimeoutError):
            connection = await self._connected()
            async with asyncio.timeout(self.settings.window_timeout):
                served = await served_window(partial(connection.get, headers=self._wire.headers), self.endpoint)
            for wire in self._wires.values():
                wire.window = wire.window or served.window
            return served
        return ServedWindow()

    async def listed(self) -> KnownModel:
        """What genai-prices has on the model."""
        return await asyncio.to_thread(catalogue.look_up, self.endpoint)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    def _learned(self, failure: Failure, kind: Kind, request: Request, sent: tuple[str, bytes], emit: Emit) -> bool:
        """Adapt to a failure, and return whether the request will now differ, perhaps thanks to a parallel one."""
        while (self._wire.path, self._wire.encode(request)) == sent:
            tries_responses = self.endpoint.wire == "chat" and self._wire is self._wires["responses"]
            if kind == "overflow":
                fix = self._wire.shorten_reply(failure, explain(failure, self.endpoint).limit)
            elif failure.status in (404, 405, 501) and tries_responses:
                fix = RequestFix("has no Responses API after all", wire="chat")
            else:
                fix = self._wire.adapt(failure)
            if fix is None:
                return False
            log.info("%s %s", self.endpoint.name, fix.change)
            if fix.tell:
                emit(Notice(level="warning", text=tr("{name} {change}.", name=self.endpoint.name, change=fix.change)))
            if fix.wire:
                self._wire = self._wires[fix.wire]
        return True

    def _retries(self, kind: Kind, most: int | None, wire: Wire) -> int:
        allowed = self.settings.retries if most is None else min(most, self.settings.retries)
        if (kind == "unreachable" and not self._answered) or (kind in ("server", "broken") and self._is_guess(wire)):
            return min(allowed, _FIRST_CONTACT_RETRIES)
        return allowed if kind in _PASSING else 0

    def _delay(self, failure: Failure, retried: int, allowed: int, patient: bool) -> float:
        """Seconds until the next try. Raises if there is to be none."""
        if retried >= allowed or (not patient and (failure.wait or 0) > _SHORT_WAIT):
            note = Message("Gave up after {n} tries.", n=retried + 1) if retried and allowed else Message("")
        elif failure.wait is not None and failure.wait > self.settings.max_wait:
            note = Message(
                "It asks for a wait of {wait}, which is over requests.max_wait.", wait=duration_message(failure.wait)
            )
        elif failure.wait:
            return failure.wait
        else:
            # The spread keeps agents that were throttled together from coming back together.
            backoff = self.settings.backoff * 2.0 ** min(retried, 30) * random.uniform(1, 1.25)
            return min(backoff, self.settings.max_wait)
        raise explain(failure, self.endpoint, self.secrets, note) from None

    async def _connected(self) -> "Connection":
        async with self._connecting:
            if self._connection is None:
                self._connection = await connect(self.endpoint.base_url, self.endpoint.api_key, self.settings)
            return self._connection

    async def _attempt(self, request: Request, wire: Wire, body: bytes, emit: Emit) -> Reply:
        connection, reader = await self._connected(), wire.reader(request, emit)
        failed = whole = False
        try:
            async with self._pricing.loading(lambda: reader.charged):
                await connection.post(wire.path, body, reader, wire.headers)
                whole = True
        except Failure:
            failed = True
            raise
        finally:
            reply = reader.reply()
            began = reader.finished or reader.usage or reply.text or reply.reasoning or reply.tool_calls
            if began:
                self._answered.add(wire)
            if began or not failed:
                emit(self._bill(request, reader, reply, whole))
        return reply

    def _bill(self, request: Request, reader: Reader, reply: Reply, whole: bool) -> Spent:
        usage = reader.usage
        if usage is None:
            written = [reply.text, reply.reasoning, *(call.name + call.arguments for call in reply.tool_calls)]
            usage = Usage(input=estimate_request(request), output=sum(map(estimate, written)), estimated=True)
        cost = self._pricing.cost(usage, reader.charged)
        if cost is None and not whole:
            cost = self._pricing.cost_of_unfinished(usage, reader.served)
        return Spent(model=self.endpoint.model, platform=self.endpoint.platform, usage=usage, cost=cost)
