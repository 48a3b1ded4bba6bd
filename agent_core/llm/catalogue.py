"""Prices and windows from genai-prices, for models that the provider table lacks. It is slow to import."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from jace.agent_core.llm.addresses import is_loopback
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.prices import Price
from jace.agent_core.llm.series import KnownModel
from jace.agent_core.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


@dataclass(frozen=True)
class _ListedPrice(Price):
    """The library does the sums, since it knows each model's tiers and hours."""

    model: "ModelInfo" = field(kw_only=True, compare=False, repr=False)

    def of(self, usage: Usage, when: datetime) -> dict[str, float]:
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=max(usage.input, usage.cached + usage.cache_write),
            cache_read_tokens=usage.cached,
            cache_write_tokens=usage.cache_write,
            output_tokens=usage.output,
        )
        return {self.currency: float(self.model.get_prices(when).calc_price(counts)["total_price"])}


def may_list(endpoint: Endpoint) -> bool:
    return bool(endpoint.catalogue) or (endpoint.base_url.startswith("https:") and not is_loopback(endpoint.base_url))


def look_up(endpoint: Endpoint) -> KnownModel:
    """Call it in a thread."""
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
