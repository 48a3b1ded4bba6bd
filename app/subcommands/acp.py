"""`jace acp`."""

import argparse
import asyncio

from jace.agent_core.settings.config import Config
from jace.app import flags


def arguments(parser: argparse.ArgumentParser) -> None:
    flags.agent_flags(parser)


def run(options: argparse.Namespace, config: Config) -> int:
    from jace.agent_core.features.background.worker import working
    from jace.agent_core.features.ledger.cap import require_prices
    from jace.app.acp.server import serve

    require_prices(config)
    with working(config):
        asyncio.run(serve(config.origin, "yes-or-ask" if options.yes else "ask"))
    return 0
