"""Carries messages from the gateway to the session, and answers back in parts. Its loops share only the journal."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from jace.agent_core.events.plain_text import Narration
from jace.agent_core.session import Session
from jace.agent_core.settings.config import Config
from jace.agent_core.text import one_line
from jace.agent_core.text.language import marked, tr
from jace.app.wechat.answers import answer, is_cancel
from jace.app.wechat.gateway import Gateway, Refused, Say, TransientError
from jace.app.wechat.journal import Begun, Journal, State

_TICKET_SECONDS = 86_400
MORE = marked("\n\n[More waits. Send /more]")
_BREAKS = ("\n\n", "\n", "。", ". ", "，", " ")


class Bridge:
    def __init__(self, session: Session, config: Config, gateway: Gateway, journal: Journal, say: Say) -> None:
        self._session = session
        self._project = str(config.stored_as(config.root))
        self._gateway = gateway
        self._journal = journal
        self._say = say
        self._settings = config.settings.wechat
        self._user = journal.state.user

    async def run(self) -> None:
        """Run until it is cancelled, or one of its loops fails."""
        try:
            async with asyncio.TaskGroup() as loops:
                for loop in (self._narrate, self._receive, self._work, self._deliver, self._show_typing):
                    loops.create_task(loop())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _narrate(self) -> None:
        narration = Narration()
        async for batch in self._session.events(None, pace=0):
            for event in batch.events:
                if line := narration.line(event):
                    self._say(line)

    async def _receive(self) -> None:
        with suppress(TransientError):
            await self._gateway.announce(running=True)
        while True:
            cursor = self._journal.state.cursor
            updates = await self._gateway.with_retries(partial(self._gateway.updates, cursor), self._say)
            messages, latest = updates.written_by(self._user), updates.get_updates_buf
            heard = self._journal.state.heard
            if messages or latest not in ("", cursor):
                step = partial(State.received, cursor=latest, messages=messages, replies=self._settings.replies)
                await self._journal.note(step)
            if heard == self._journal.state.heard:
                await asyncio.sleep(self._settings.pause_seconds)

    async def _work(self) -> None:
        while True:
            message = (await self._journal.until(lambda state: state.inbox)).inbox[0]
            self._say(f"> {one_line(message)}")
            now = await self._session.state()
            begun = Begun(session=now.session_id, after=now.seq)
            await self._journal.note(partial(State.beginning, project=self._project, begun=begun))
            async with asyncio.TaskGroup() as race:
                working = race.create_task(answer(self._session, message))
                cancelling = race.create_task(self._journal.until(_cancel_at))
                await asyncio.wait([working, cancelling], return_when=asyncio.FIRST_COMPLETED)
                working.cancel()
                cancelling.cancel()
            if working.cancelled():
                await self._journal.note(lambda state: state.answered(tr("Cancelled."), also=_cancel_at(state)))
            else:
                await self._journal.note(partial(State.answered, text=working.result()))

    async def _deliver(self) -> None:
        while True:
            await self._journal.until(lambda state: state.outbox and state.replies_left > 0)
            await self._gateway.with_retries(self._send_to_the_end, self._say)
            if self._journal.state.outbox and self._journal.state.replies_left <= 0:
                self._say(tr("WeChat takes no more replies for now. The rest waits for the next message."))

    async def _send_to_the_end(self) -> None:
        """Send a reply even if Jace is stopped meanwhile. Otherwise the next start could not know if it arrived."""
        sending = asyncio.create_task(self._send())
        try:
            await asyncio.shield(sending)
        finally:
            await asyncio.gather(sending, return_exceptions=True)

    async def _send(self) -> None:
        state = self._journal.state
        text, used = next_reply(state, self._settings.reply_characters)
        try:
            await self._gateway.send(self._user, state.context, state.outbox[0].client_id, text)
        except Refused:
            await self._journal.note(partial(State.refused, heard=state.heard))
        else:
            await self._journal.note(partial(State.delivered, characters=used))
            self._say(f"< {one_line(text)}")

    async def _show_typing(self) -> None:
        ticket, fetched = "", 0.0
        while seconds := self._settings.typing_seconds:
            state = await self._journal.until(lambda state: state.begun)
            with suppress(TransientError):
                if not ticket or time.time() - fetched > _TICKET_SECONDS:
                    ticket, fetched = await self._gateway.typing_ticket(self._user, state.context), time.time()
                await self._gateway.show_typing(self._user, ticket, typing=True)
            with suppress(TransientError, TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._journal.until(lambda state: not state.begun)
                await self._gateway.show_typing(self._user, ticket, typing=False)


def _cancel_at(state: State) -> int:
    """The inbox position of a /cancel that waits behind the running message; 0 if none does."""
    return next((at for at, message in enumerate(state.inbox) if at and is_cancel(message)), 0)


def next_reply(state: State, limit: int) -> tuple[str, int]:
    """The next reply's text, and how many characters of the first unsent answer that uses up."""
    text = state.outbox[0].text
    # Room for the note is always left, so that a part is the same whenever it is tried.
    part = text if _units(text) <= limit else _start(text, limit - len(tr(MORE)))
    more_waits = state.replies_left == 1 and (text[len(part) :].strip() or state.outbox[1:])
    return part + tr(MORE) if more_waits and _units(part + tr(MORE)) <= limit else part, len(part)


def _start(text: str, limit: int) -> str:
    """The start of a text, up to the best break in the second half of what fits."""
    fitting = text[:limit].encode("utf-16-le")[: limit * 2].decode("utf-16-le", errors="ignore")
    for mark in _BREAKS:
        if (at := fitting.rfind(mark, len(fitting) // 2)) >= 0:
            return fitting[: at + len(mark)]
    return fitting


def _units(text: str) -> int:
    """A text's length as Tencent's client counts it: an emoji is two."""
    return len(text.encode("utf-16-le")) // 2
