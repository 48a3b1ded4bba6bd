"""Prices and windows from genai-prices, and the choice of the price that a request is billed at."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from jace.agent_core.events.messages import Usage
from jace.agent_core.llm.addresses import is_loopback
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.provider_spec import KnownModel, Price
from jace.agent_core.llm.providers import GENERIC, PROVIDERS

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_LOAD_AFTER = 0.15
"""Seconds to wait before the import, so that it does not hold up the first request."""
_DEAR = Price(5, 0.5, 25)
"""Stands in for the price of a model that a router has not named yet, or that no list has. Few cost more."""


class _ListedPrice(Price, frozen=True, kw_only=True):
    """A price from genai-prices. The library does the sums, since it knows each model's tiers, dates and hours."""

    model: "ModelInfo"

    def of(self, usage: Usage, when: datetime) -> dict[str, float]:
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=max(usage.input, usage.cached + usage.cache_write),
            cache_read_tokens=usage.cached,
            cache_write_tokens=usage.cache_write,
            cache_write_1h_tokens=usage.cache_write_hour,
            output_tokens=usage.output,
        )
        return {self.currency: float(self.model.get_prices(when).calc_price(counts)["total_price"])}


def may_list(endpoint: Endpoint) -> bool:
    return bool(endpoint.catalogue) or (endpoint.base_url.startswith("https:") and not is_loopback(endpoint.base_url))


def look_up(endpoint: Endpoint) -> KnownModel:
    """What genai-prices has on the model. The first call is slow, as it imports the library."""
    if not may_list(endpoint):
        return KnownModel()
    from genai_prices.data_snapshot import get_snapshot

    provider, url = (endpoint.catalogue, None) if endpoint.catalogue else (None, endpoint.base_url)
    try:
        _, model = get_snapshot().find_provider_model(endpoint.model, None, provider, url)
    except LookupError:
        return KnownModel()
    rates = model.get_prices(datetime.now(UTC))
    if rates.input_mtok is None:
        return KnownModel(model.context_window)
    read, cached, output = map(_base, (rates.input_mtok, rates.cache_read_mtok or rates.input_mtok, rates.output_mtok))
    return KnownModel(model.context_window, prices=(_ListedPrice(read, cached, output, model=model),))


def _base(rate: Any) -> float:
    return float(getattr(rate, "base", rate) or 0)


def price_of(endpoint: Endpoint) -> Price | None:
    """The price of the settings or the provider table, or else that of genai-prices, which can be slow."""
    return endpoint.price or next(iter(look_up(endpoint).prices), None)


class Pricing:
    """Prices one endpoint's requests: by the user's own price, the provider's figure, or the list price."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._price = endpoint.price
        self._looked_up = bool(endpoint.price) or not may_list(endpoint)

    @asynccontextmanager
    async def loading(self, charged: Callable[[], float | None]) -> AsyncIterator[None]:
        """Look the price up while the request inside this block is under way."""
        timer = None
        if not (self._looked_up or PROVIDERS.get(self._endpoint.series, GENERIC).reports_cost):
            loop = asyncio.get_running_loop()
            timer = loop.call_later(_LOAD_AFTER, loop.run_in_executor, None, self._look_up)
        try:
            yield
        finally:
            if timer:
                timer.cancel()
        if not self._looked_up and charged() is None:
            await asyncio.to_thread(self._look_up)

    def cost(self, usage: Usage, charged: float | None) -> dict[str, float] | None:
        """What a request cost. `charged` is the provider's figure, if it sent one."""
        price = self._price
        if charged is not None and not (price and (price.own or price.currency != "USD")):
            return {"USD": charged}
        # Only a first request that is cancelled or breaks off at once has to wait here.
        self._look_up()
        return self._price.of(usage, datetime.now(UTC)) if self._price else None

    def cost_of_unfinished(self, usage: Usage, served: str) -> dict[str, float] | None:
        """What a request cost that has no list price, and ended before the provider could send its figure."""
        if not PROVIDERS.get(self._endpoint.series, GENERIC).reports_cost:
            return None
        if (model := served or self._endpoint.model).endswith((":free", "/free")):
            return {"USD": 0}
        return (price_of(replace(self._endpoint, model=model)) or _DEAR).of(usage, datetime.now(UTC))

    def _look_up(self) -> None:
        if not self._looked_up:
            self._price, self._looked_up = price_of(self._endpoint), True
