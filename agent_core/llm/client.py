"""Asks one model for one reply: retries what may pass, bills every attempt, and explains the rest."""

import asyncio
import importlib
import logging
import random
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from jace.agent_core.bus import Emit
from jace.agent_core.events import Retrying, Spent
from jace.agent_core.llm.chat_wire import ChatWire
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.failures import Failure, describe, explain
from jace.agent_core.llm.providers import GENERIC, SERIES
from jace.agent_core.llm.series import Kind
from jace.agent_core.llm.tokens import estimate, estimate_request
from jace.agent_core.llm.wire import Reader, Wire
from jace.agent_core.messages import Reply, Request, Usage
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.sections.models import Requests
from jace.agent_core.text import count, duration

if TYPE_CHECKING:
    from jace.agent_core.llm.connection import Connection

log = logging.getLogger(__name__)

_WIRES: dict[str, Callable[[Endpoint, Callable[[str], bytes], bool], Wire]] = {"chat": ChatWire}
_PASSING: tuple[Kind, ...] = ("throttled", "server", "broken", "unreachable")
# A server that has never answered is more likely off or misspelt than busy.
_FIRST_CONTACT_RETRIES = 2


def preload() -> None:
    """Do the slow imports, about a second's worth. Call it in a thread before the first request is due."""
    for name in ("jace.agent_core.llm.connection", "httpcore2", "anyio._backends._asyncio"):
        importlib.import_module(name)


async def connect(base_url: str, api_key: str, settings: Requests) -> "Connection":
    """In a thread, because importing the SDK and loading certificates would stall the screen."""

    def build() -> "Connection":
        preload()
        from jace.agent_core.llm.connection import Connection

        return Connection(base_url, api_key, settings)

    return await asyncio.to_thread(build)


class ModelClient:
    def __init__(self, endpoint: Endpoint, config: Config, blobs: Callable[[str], bytes]) -> None:
        self.endpoint = endpoint
        self._settings = config.settings.requests
        self._secrets = config.secrets
        self._wire = _WIRES[SERIES.get(endpoint.series, GENERIC).wire](endpoint, blobs, self._settings.stream)
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()
        self._answered = False

    async def complete(self, request: Request, emit: Emit) -> Reply:
        """Raises `ModelError`. Cancelling it closes the connection, which stops the model."""
        retries = 0
        refused: set[bytes] = set()
        while True:
            body = self._wire.encode(request)
            try:
                return await self._attempt(request, body, emit)
            except Failure as failure:
                kind, reason = describe(failure, self.endpoint, self._secrets)
                log.info("%s", reason)
                if failure.status and kind in ("refused", "server") and body not in refused:
                    refused.add(body)
                    if change := self._wire.adapt(failure):
                        log.info("From now on, for %s: %s", self.endpoint.platform, change)
                    # Also true when a request running beside this one has already learned the lesson.
                    if self._wire.encode(request) != body:
                        continue
                delay = self._delay(failure, kind, retries)
            retries += 1
            emit(Retrying(reason=reason, attempt=retries, attempts=self._retries(kind), delay=delay))
            await asyncio.sleep(delay)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    def _retries(self, kind: Kind) -> int:
        if kind == "unreachable" and not self._answered:
            return min(self._settings.retries, _FIRST_CONTACT_RETRIES)
        return self._settings.retries if kind in _PASSING else 0

    def _delay(self, failure: Failure, kind: Kind, retries: int) -> float:
        """Seconds until the next try. Raises if there is to be none."""
        if retries >= self._retries(kind):
            note = f"Gave up after {count(retries + 1, 'try', 'tries')}." if retries and kind in _PASSING else ""
        elif failure.wait is not None and failure.wait > self._settings.max_wait:
            note = f"It asks for a wait of {duration(failure.wait)}, which is over requests.max_wait."
        elif failure.wait:
            return failure.wait
        else:
            # The spread keeps agents that were throttled together from coming back together.
            backoff = self._settings.backoff * 2.0 ** min(retries, 30) * random.uniform(1, 1.25)
            return min(backoff, self._settings.max_wait)
        raise explain(failure, self.endpoint, self._secrets, note) from None

    async def _attempt(self, request: Request, body: bytes, emit: Emit) -> Reply:
        async with self._connecting:
            if self._connection is None:
                self._connection = await connect(self.endpoint.base_url, self.endpoint.api_key, self._settings)
        reader = self._wire.reader(request, emit)
        failed = False
        try:
            await self._connection.post(self._wire.path, body, reader)
        except Failure:
            failed = True
            raise
        finally:
            reply = reader.reply()
            if not failed or reader.usage or reply.text or reply.reasoning or reply.tool_calls:
                emit(self._bill(request, reader, reply))
        self._answered = True
        return reply

    def _bill(self, request: Request, reader: Reader, reply: Reply) -> Spent:
        usage = reader.usage
        if usage is None:
            written = [reply.text, reply.reasoning, *(call.name + call.arguments for call in reply.tool_calls)]
            usage = Usage(input=estimate_request(request), output=sum(map(estimate, written)), estimated=True)
        price = self.endpoint.price
        cost = price.of(usage, datetime.now(UTC)) if price else None
        return Spent(model=self.endpoint.model, platform=self.endpoint.platform, usage=usage, cost=cost)
