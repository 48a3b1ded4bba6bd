"""The spending cap: counts what one run of Jace spends, and stands before every request to a model."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from jace.agent_core.bus import Emit
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice
from jace.agent_core.events.ledger import Bill
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.messages import Reply, Request
from jace.agent_core.questions import Confirm
from jace.agent_core.run import Model
from jace.agent_core.runner import Runner
from jace.agent_core.text import money


class Cap:
    """Each currency is held against the cap by itself."""

    def __init__(self) -> None:
        self.spent = Bill()
        self._step: float | None = None
        self._raised: dict[str, float] = {}
        self._refusals = 0
        self._asking = asyncio.Lock()
        self._warned: set[str] = set()

    def limits(self, step: float) -> dict[str, float]:
        """By currency, for a setting of `step`. Changing the setting forgets what the user allowed beyond it."""
        raised = self._raised if step == self._step else {}
        return {currency: raised.get(currency, step) for currency in self.spent.cost}

    async def check(self, runner: Runner, endpoint: Endpoint) -> None:
        """Returns when a request may be sent, and raises `JaceError` when it may not."""
        if not (step := runner.config.settings.limits.max_cost):
            return
        if endpoint.price is None and endpoint.name not in self._warned:
            self._warned.add(endpoint.name)
            text = f"The price of {endpoint.name} is unknown, so the spending cap cannot count it. /cost tells how to"
            runner.bus.publish(Notice(level="warning", text=f"{text} set one."))
        refusals = self._refusals
        async with self._asking:
            limits = self.limits(step)
            if not (reached := {name: most for name, most in limits.items() if self.spent.cost[name] >= most}):
                return
            # Those who waited here while the user said no have had their answer.
            if refusals == self._refusals and runner.asker.attended and await self._ask(runner, reached, step):
                return
            self._refusals += 1
        raise JaceError(
            f"Stopped at the spending cap of {money(reached)}: this run of Jace has spent {self.spent.amount}. "
            "Raise it with --max-cost or limits.max_cost."
        )

    async def _ask(self, runner: Runner, reached: dict[str, float], step: float) -> bool:
        further = {currency: round(self.spent.cost[currency] + step, 10) for currency in reached}
        question = Confirm(
            topic="spending",
            title=f"Spend up to {money(dict.fromkeys(reached, step))} more?",
            text=f"This run of Jace has spent {self.spent.amount}, and its cap is {money(reached)}. "
            f"Yes goes on, and asks again at {money(further)}. No stops the turn; the work so far is kept.",
            personal=True,
        )
        if agreed := (await runner.asker.ask(question, runner.bus.publish)).choice == "yes":
            self._raised, self._step = self.limits(step) | further, step
        return agreed


@dataclass(frozen=True)
class Capped:
    """A model that awaits `check` before each request, which no hook could do for a fork."""

    model: Model
    check: Callable[[Endpoint], Awaitable[None]]

    @property
    def chosen(self) -> Endpoint | None:
        return self.model.chosen

    @property
    def endpoint(self) -> Endpoint:
        return self.model.endpoint

    async def complete(self, request: Request, emit: Emit) -> Reply:
        await self.check(self.endpoint)
        return await self.model.complete(request, emit)

    async def prepare(self, emit: Emit) -> None:
        await self.model.prepare(emit)

    def for_role(self, role: str) -> "Capped":
        return Capped(self.model.for_role(role), self.check)

    def learn_window(self, tokens: int) -> None:
        self.model.learn_window(tokens)
