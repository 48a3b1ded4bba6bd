"""The spending cap, which is checked before every request, and what one run of Jace has spent over all its sessions."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from jace.agent_core.engine.run import Model
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events import Emit, Event, Spent
from jace.agent_core.events.data import Data, encode
from jace.agent_core.events.ledger import Bill, added
from jace.agent_core.events.messages import Reply, Request
from jace.agent_core.events.questions import Confirm
from jace.agent_core.llm import catalogue
from jace.agent_core.llm.client import ModelClient
from jace.agent_core.llm.current_model import Admit
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.resolve import resolve
from jace.agent_core.settings.atomic import make_private_folder, private_opener
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.keys import dotted
from jace.agent_core.text import money, money_message
from jace.agent_core.text.language import Message, marked, tr
from jace.agent_core.workspace.programs import own_command

log = logging.getLogger(__name__)

_RUNS: dict[str, "Spending"] = {}
"""The spending of each run, by its id. A run outlasts each of its agents."""
_WAIT_SECONDS = 0.05


class _Entry(Data, frozen=True, kw_only=True):
    """A line of a shared run's file."""

    version: int = 1
    bill: Bill = msgspec.field(default_factory=Bill)
    raised: tuple[float, float] | None = None


class Spending:
    """What one run has spent: in memory, and in a file once it queues a task for any process. It is thread-safe."""

    def __init__(self, file: Path) -> None:
        self.under_way = 0
        """Requests of this process that are not billed yet."""
        self.highest_cost: float | None = None
        """The most that one request of this process has cost."""
        self._file = file
        self._lock = threading.Lock()
        self._shared = False
        self._unwritten = _Entry()

    @staticmethod
    def of(config: Config, run_id: str = "") -> "Spending":
        """The spending of the run that loaded `config`, or of the one that is named."""
        run_id = run_id or config.origin.run_id
        if run_id not in _RUNS:
            _RUNS.setdefault(run_id, Spending(config.folder("queue") / "spending" / f"{run_id}.jsonl"))
        return _RUNS[run_id]

    @property
    def bill(self) -> Bill:
        return added(entry.bill for entry in self._entries())

    def limit(self, cap: float) -> float:
        """`cap`, or what the user has allowed beyond it. Changing the cap forgets that."""
        return max([cap, *(entry.raised[1] for entry in self._entries() if entry.raised and entry.raised[0] == cap)])

    def add(self, bill: Bill) -> None:
        self.highest_cost = max(self.highest_cost or 0, sum(bill.cost.values()))
        self._record(_Entry(bill=bill))

    def raise_limit(self, cap: float, limit: float) -> None:
        self._record(_Entry(raised=(cap, limit)))

    def share(self) -> None:
        """Count together with the other processes that spend for this run."""
        self._shared = True
        self._record(_Entry())

    @contextmanager
    def request(self) -> Iterator[None]:
        with self._lock:
            self.under_way += 1
        try:
            yield
        finally:
            with self._lock:
                self.under_way -= 1

    def _record(self, entry: _Entry) -> None:
        with self._lock:
            before = self._unwritten
            self._unwritten = _Entry(bill=before.bill + entry.bill, raised=entry.raised or before.raised)
            if not self._shared or self._unwritten == _Entry():
                return
            try:
                make_private_folder(self._file.parent)
                with open(self._file, "ab", opener=private_opener) as file:
                    file.write(b"\n" + encode(self._unwritten))
                self._unwritten = _Entry()
            except OSError as error:
                log.warning("Other processes cannot see this spending yet: %s", error)

    def _entries(self) -> list[_Entry]:
        with self._lock:
            entries = [self._unwritten]
            try:
                lines = self._file.read_bytes().splitlines() if self._shared else []
            except FileNotFoundError:
                lines = []
            except OSError as error:
                raise JaceError(
                    "The spending cap cannot read {file}: {strerror}.", file=self._file, strerror=Message.detail(error)
                ) from None
        for line in lines:
            with suppress(msgspec.DecodeError):  # Another process is writing it, or was killed while it did.
                entries.append(msgspec.json.decode(line, type=_Entry))
        return entries


class Allowance(Struct, frozen=True):
    """One run's spending, and its cap if it has one."""

    spending: Spending
    cap: float | None
    whose: str = marked("this run of Jace")

    @classmethod
    def of(cls, config: Config, whose: str = marked("this run of Jace")) -> "Allowance":
        return cls(Spending.of(config), config.settings.limits.max_cost, whose)

    @property
    def spent(self) -> float:
        """The amount spent. There is one currency, unless the cap was set in the middle of the run."""
        return sum(self.spending.bill.cost.values())

    @property
    def reached(self) -> bool:
        return self.cap is not None and self.spent >= self.spending.limit(self.cap)

    @property
    def may_be_used_up(self) -> bool:
        """Whether the requests that are under way may use up what is left."""
        spending = self.spending
        if self.cap is None or not spending.under_way:
            return False
        if spending.highest_cost is None:
            return True
        return self.spent + spending.under_way * spending.highest_cost >= spending.limit(self.cap)

    def as_money(self, amount: float) -> str:
        currency = next(iter(self.spending.bill.cost), "")
        return money({currency: amount}) if currency else f"{amount:g}"

    def refusal(self) -> JaceError:
        bill, limit = self.spending.bill, self.as_money(self.spending.limit(self.cap or 0))
        return JaceError(
            "Stopped at the spending cap of {limit}: {whose} has spent {cost}. Raise it with --max-cost or "
            "limits.max_cost.",
            limit=limit,
            whose=Message(self.whose),
            cost=money_message(bill.cost, bool(bill.unpriced)),
        )


class Cap:
    """Holds one session's requests to the cap of its run, and to those of the other runs that it works for."""

    def __init__(self, runner: Runner) -> None:
        self.others: list[Allowance] = []
        """More allowances: for a background task, those of the run that added it and the run that works it."""
        self._runner = runner
        self.unpriced: set[tuple[str, str]] = set()
        """The platform and id of each model that gave a whole reply with no cost, which no cap can count."""
        self._refusals = 0
        self._asking = asyncio.Lock()

    @property
    def own(self) -> Allowance:
        return Allowance.of(self._runner.config)

    async def check(self, endpoint: Endpoint) -> None:
        """Returns when a request may be sent, and raises `JaceError` when it may not."""
        if not (capped := self._capped()):
            return
        currency = endpoint.currency or await asyncio.to_thread(_currency, endpoint)
        if (endpoint.platform, endpoint.model) in self.unpriced and not endpoint.price:
            currency = ""
        for allowance in capped:
            _require_price(endpoint.name, currency, allowance.spending.bill.cost)
        refusals = self._refusals
        async with self._asking:
            while reached := next((each for each in capped if each.reached), None):
                # Those who waited here while the user said no have had their answer.
                if not (refusals == self._refusals and self._runner.asker.attended and await self._ask(reached)):
                    self._refusals += 1
                    raise reached.refusal()

    @asynccontextmanager
    async def admit(self, client: ModelClient) -> AsyncIterator[None]:
        """Surrounds one request. Near the cap they go one at a time, so that parallel agents do not all pass it."""
        await self.check(client.endpoint)
        while any(each.may_be_used_up or each.reached for each in self._capped()):
            await asyncio.sleep(_WAIT_SECONDS)
            await self.check(client.endpoint)
        with ExitStack() as stack:
            for spending in self._spendings():
                stack.enter_context(spending.request())
            yield

    def count(self, spent: Spent) -> None:
        for spending in self._spendings():
            spending.add(Bill.of(spent))

    def _capped(self) -> list[Allowance]:
        return [each for each in (self.own, *self.others) if each.cap]

    def _spendings(self) -> set[Spending]:
        return {each.spending for each in (self.own, *self.others)}

    async def _ask(self, reached: Allowance) -> bool:
        cap, spending, as_money = reached.cap or 0, reached.spending, reached.as_money
        further = round(reached.spent + cap, 10)
        question = Confirm(
            topic="spending",
            title=tr("Spend up to {as_money} more?", as_money=as_money(cap)),
            text=tr(
                "This run of Jace has spent {local_amount}, and its cap is {as_money}. Yes goes on, and asks "
                "again at {as_money2}. No stops the turn; the work so far is kept.",
                local_amount=spending.bill.local_amount,
                as_money=as_money(spending.limit(cap)),
                as_money2=as_money(further),
            ),
            personal=True,
        )
        if agreed := (await self._runner.asker.ask(question, self._runner.bus.publish)).choice == "yes":
            spending.raise_limit(cap, further)
        return agreed


class Capped(Struct, frozen=True):
    """A model whose every request passes the cap and is counted, which no hook could do for a fork or a fallback."""

    model: Model
    cap: Cap

    @property
    def chosen(self) -> Endpoint | None:
        return self.model.chosen

    @property
    def endpoint(self) -> Endpoint:
        return self.model.endpoint

    async def complete(self, request: Request, emit: Emit, admit: Admit | None = None) -> Reply:
        bills: list[Spent] = []

        def counting(event: Event) -> Event:
            if isinstance(event, Spent):
                bills.append(event)
                self.cap.count(event)
            return emit(event)

        reply = await self.model.complete(request, counting, admit or self.cap.admit)
        if bills and bills[-1].cost is None:
            self.cap.unpriced.add((bills[-1].platform, bills[-1].model))
        return reply

    async def prepare(self, emit: Emit) -> None:
        await self.model.prepare(emit)

    def for_role(self, role: str) -> "Capped":
        return Capped(self.model.for_role(role), self.cap)

    def named(self, name: str, config: Config) -> "Capped":
        return Capped(self.model.named(name, config), self.cap)

    def learn_window(self, tokens: int) -> None:
        self.model.learn_window(tokens)


def require_prices(config: Config, others: Iterable[str] = ()) -> None:
    """Under a cap, raises `SettingsError` unless it can count the model, those of the roles and their fallbacks."""
    if not config.settings.limits.max_cost:
        return
    chosen = _usable(config, ["", *others, *filter(None, astuple(config.settings.roles))])
    currencies: list[str] = []
    for endpoint in (*chosen, *_usable(config, [name for each in chosen for name in each.fallbacks])):
        currencies.append(_require_price(endpoint.name, _currency(endpoint), currencies))


def _usable(config: Config, names: Iterable[str]) -> list[Endpoint]:
    """The endpoints of those models that can be used. One that cannot spends nothing."""
    endpoints = []
    for name in names:
        with suppress(SettingsError):
            endpoints.append(resolve(config, name))
    return endpoints


def _currency(endpoint: Endpoint) -> str:
    """What its requests are billed in; empty if they have no price. Slow for a model that the table lacks."""
    return endpoint.currency or ("USD" if catalogue.price_of(endpoint) else "")


def _require_price(name: str, currency: str, currencies: Iterable[str]) -> str:
    """Returns the model's currency, which must be among those that the cap counts in, if there are any yet."""
    counted = list(currencies)
    if currency and (not counted or currency in counted):
        return currency
    if currency:
        problem = Message(
            "{name} is priced in {currency}, so the spending cap, which is in {counted}, cannot count it.",
            name=name,
            currency=currency,
            counted=counted[0],
        )
    else:
        problem = Message("The price of {name} is unknown, so the spending cap cannot count it.", name=name)
    command = " ".join(["/cost price INPUT OUTPUT", *counted[:1]])
    raise SettingsError(
        "{problem} Set its price for a million tokens, 0 if it is free: {jace} --model {name} -p "
        '"{command}", or input_price and output_price under [{dotted}] in config.toml.',
        problem=problem,
        jace=own_command(),
        name=name,
        command=command,
        dotted=dotted(("models", name)),
    )
