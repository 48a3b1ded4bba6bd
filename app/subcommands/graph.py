"""jace graph."""

import argparse
import asyncio
import sys

from jace.agent_core.events.data import encode
from jace.agent_core.events.graph import Answer
from jace.agent_core.features.code_index.graph.client import GraphClient
from jace.agent_core.features.code_index.graph.relations import RELATIONS
from jace.agent_core.features.code_index.graph.wording import answer_text, listed
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.settings.config import Config
from jace.agent_core.text import printable
from jace.app.subcommands.output import print_bytes, warn_of_untrusted


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("symbol", metavar="SYMBOL", help="such as Cart.total, shop/cart.py or shop/cart.py:total")
    parser.add_argument("--relation", choices=RELATIONS, default="", metavar="NAME", help=", ".join(RELATIONS))
    parser.add_argument("--depth", type=_depth, default=1, metavar="N", help="follow each relation this many steps")
    parser.add_argument("--json", action="store_true", help="print a list of edges")


def run(options: argparse.Namespace, config: Config) -> int:
    warn_of_untrusted(config)
    answer = asyncio.run(_ask(options, Project(config, config.root)))
    if options.json:
        notes = [*(note for each in answer.found for note in each.notes), *answer.notes]
        for note in notes + [f"Not followed:\n{listed(answer.others)}"] * bool(answer.others):
            print(f"jace: {printable(note)}", file=sys.stderr)
    output = (
        encode([edge.row() for edge in answer.edges()]) if options.json else printable(answer_text(answer)).encode()
    )
    print_bytes(output)
    return 0


async def _ask(options: argparse.Namespace, project: Project) -> Answer:
    client = GraphClient()
    try:
        return await client.query(project, options.symbol, options.relation, options.depth)
    finally:
        await client.close()


def _depth(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number from 1, not {text!r}")
    return int(text)
