"""Refuses to begin under a spending cap that cannot count the model."""

from jace.agent_core.settings.config import Config


def check(config: Config) -> None:
    if config.settings.limits.max_cost:
        from jace.agent_core.features.ledger.cap import require_prices

        require_prices(config)
