"""`jace search QUERY [-k N] [--json]`."""

import argparse
import asyncio
import sys

from jace.agent_core.errors import SettingsError
from jace.agent_core.events.data import encode
from jace.agent_core.events.search import Found
from jace.agent_core.features.code_index.client import SearchClient
from jace.agent_core.features.code_index.report import hits_text
from jace.agent_core.features.code_index.settings import SearchSettings
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.settings.config import Config
from jace.agent_core.text import printable
from jace.app.subcommands.output import print_bytes, progress_on_stderr, warn_of_untrusted


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="+", metavar="QUERY", help="plain words, or a symbol's name")
    parser.add_argument("-k", "--top-k", type=int, metavar="N", help="how many hits (default: 10)")
    parser.add_argument("--json", action="store_true", help="print a list of hits, with their whole text")


def run(options: argparse.Namespace, config: Config) -> int:
    warn_of_untrusted(config)
    query = " ".join(options.query)
    if not query.strip():
        raise SettingsError("QUERY is empty. Give some words or a name to search for.")
    if options.top_k is not None and options.top_k < 1:
        raise SettingsError(f"-k must be 1 or more, not {options.top_k}.")
    found = asyncio.run(_search(config, query, options.top_k or config.table(SearchSettings).results))
    if found.note:
        advice = " Run jace index to finish it." if found.pending else ""
        print(f"jace: {printable(found.note)}{advice}", file=sys.stderr)
    output = encode(found.hits) if options.json else printable(hits_text(found)).encode()
    print_bytes(output)
    return 0


async def _search(config: Config, query: str, most: int) -> Found:
    client = SearchClient()
    try:
        return await client.search(Project(config, config.root), query, most, progress_on_stderr)
    finally:
        await client.close()
