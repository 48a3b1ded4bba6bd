"""The bills of an embedding server. The worker files each as it comes, also between calls, and Jace collects them."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from jace.agent_core.events import Spent
from jace.agent_core.events.ledger import EMBEDDING
from jace.agent_core.events.messages import Usage
from jace.agent_core.llm.addresses import host_of, is_loopback
from jace.agent_core.llm.catalogue import price_of
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.resolve import own_price
from jace.agent_core.settings.atomic import make_private_folder, replacing
from jace.agent_core.settings.config import Config


def file_bill(config: Config, url: str, model: str, usage: Usage) -> None:
    """File one request's bill. A server on this machine is free, unless the user has given its model a price."""
    table, host = config.settings.models.get(model), host_of(url)
    if not (price := own_price(table) if table else None) and is_loopback(url):
        return
    price = price_of(Endpoint(model, model, host, "", url, price=price))
    cost = price.of(usage, datetime.now(UTC)) if price else None
    make_private_folder(folder := _folder(config))
    with replacing(folder / f"{config.origin.run_id}-{time.time_ns()}-{os.urandom(4).hex()}.json") as draft:
        draft.write_bytes(
            msgspec.json.encode(Spent(model=model, platform=host, usage=usage, cost=cost, purpose=EMBEDDING))
        )


def collect_bills(config: Config) -> Iterator[Spent]:
    """This run's bills that nobody has collected yet."""
    for file in sorted(_folder(config).glob(f"{config.origin.run_id}-*.json")):
        with suppress(OSError, msgspec.DecodeError):
            content = file.read_bytes()
            file.unlink()
            yield msgspec.json.decode(content, type=Spent)


def _folder(config: Config) -> Path:
    return config.folder("index") / "bills"
