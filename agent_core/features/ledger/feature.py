"""Keeps the session's account, copies its totals to the project's ledger files, and holds every request to the cap."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Run
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Event, Notice, Spent
from jace.agent_core.events.ledger import EMBEDDING, Priced
from jace.agent_core.features.ledger.account import Account, ByModel, LedgerFiles
from jace.agent_core.features.ledger.cap import Cap, Capped
from jace.agent_core.text.language import tr
from jace.agent_core.tools.base import RunContext

_SAVE_AFTER = 0.1
"""Seconds to wait before saving, by when the next request is on its way. A thread that wrote sooner would delay it."""


class Ledger(Feature):
    def __init__(self, runner: Runner) -> None:
        self.account = Account()
        self.cap = Cap(runner)
        self._runner = runner
        self._files = LedgerFiles(runner.config)
        self._state: Literal["replaying", "running", "stopped"] = "replaying"
        self._unsaved = False
        self._warned = False
        self._stopping = asyncio.Event()
        self._saving: asyncio.Task[None] | None = None
        runner.model = Capped(runner.model, self.cap)

    def apply(self, event: Event) -> None:
        self.account.apply(event)
        if self._state == "replaying" or not isinstance(event, Spent | Priced):
            return
        # No model sent it, so the cap has not seen it. The cap counts in the model's currency alone.
        if (
            isinstance(event, Spent)
            and event.purpose == EMBEDDING
            and (model := self._runner.model.chosen)
            and (model.currency or "USD") in (event.cost or {})
        ):
            self.cap.count(event)
        if self._state == "running":
            self._save_soon()
        else:
            # A fork that is cancelled as Jace closes is billed last of all, when no task would be waited for.
            with suppress(JaceError):
                self._files.write(self._runner.log.id, self.account.by_model)

    async def start(self, context: RunContext) -> None:
        self._state = "running"
        if self.account.lines:
            # A crash may have come between the log's last line and the ledger file.
            self._save_soon()

    async def stop(self) -> None:
        self._stopping.set()
        while self._saving and not self._saving.done():
            await self._saving
        self._state = "stopped"

    async def before_request(self, run: Run) -> None:
        """Check the cap before compression does, which would take a refusal for a failed summary."""
        await self.cap.check(run.spec.model.endpoint)

    def price_earlier_requests(self) -> int:
        """Give the current model's price to its requests that had none, and return how many they are."""
        if not ((model := self._runner.model.chosen) and (price := model.price)):
            return 0
        spent = [line.spent for line in self.account.unpriced(model.platform, model.model)]
        if costs := tuple(price.of(each.usage, datetime.fromtimestamp(each.time, UTC)) for each in spent):
            self._runner.bus.publish(Priced(model=model.model, platform=model.platform, costs=costs))
        return len(costs)

    async def project(self) -> tuple[dict[str, ByModel], list[str]]:
        """The project's totals by session, this one up to the moment; and the files that could not be read."""
        sessions, problems = await asyncio.to_thread(self._files.read)
        return sessions | ({self._runner.log.id: self.account.by_model} if self.account.lines else {}), problems

    def _save_soon(self) -> None:
        self._unsaved = True
        if self._saving is None or self._saving.done():
            self._saving = asyncio.create_task(self._save())

    async def _save(self) -> None:
        while self._unsaved:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), _SAVE_AFTER)
            self._unsaved = False
            try:
                await asyncio.to_thread(self._files.write, self._runner.log.id, self.account.by_model)
            except JaceError as error:
                if not self._warned:
                    self._warned = True
                    text = tr("This session's cost is not being added to the project's total. {error}", error=error)
                    self._runner.bus.publish(Notice(level="warning", text=text))
