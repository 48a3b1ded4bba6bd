"""`jace index`, `jace search` and `jace graph`: the code index from the command line."""

import argparse
import asyncio
import contextlib
import sys
import time

from jace.agent_core.commands.launch import Subcommand, warn_of_untrusted
from jace.agent_core.errors import SettingsError
from jace.agent_core.events.data import encode
from jace.agent_core.events.display import Report
from jace.agent_core.events.graph import Answer
from jace.agent_core.events.plain_text import report_text
from jace.agent_core.events.search import Found, IndexProgress
from jace.agent_core.features.code_index.bills import collect_bills
from jace.agent_core.features.code_index.client import GraphClient, SearchClient
from jace.agent_core.features.code_index.graph.relations import RELATIONS
from jace.agent_core.features.code_index.graph.wording import answer_text, listed
from jace.agent_core.features.code_index.report import build, hits_text
from jace.agent_core.features.code_index.settings import SearchSettings
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.features.ledger.account import Account, LedgerFiles
from jace.agent_core.settings.config import Config
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import tr
from jace.agent_core.workspace.programs import own_command


def index_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="?", default="", metavar="PATH", help=tr("a part of the project, or another project")
    )


def run_index(options: argparse.Namespace, config: Config) -> int:
    warn_of_untrusted(config)
    print(report_text(asyncio.run(_index(config, options.path))))
    return 0


async def _index(config: Config, path: str) -> Report:
    search, graph = SearchClient(), GraphClient()
    try:
        return await build(Project(config, config.root), path, search, graph, _progress_on_stderr, wait=True)
    finally:
        await asyncio.gather(search.close(), graph.close())
        _book(config)


def _book(config: Config) -> None:
    """Add what an embedding server has charged to the project's cost, since there is no session to hold it."""
    if bills := Account(collect_bills(config)).by_model:
        LedgerFiles(config).write(f"{time.strftime('%Y%m%d-%H%M%S')}-index-{config.origin.run_id[:6]}", bills)


def search_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="+", metavar="QUERY", help=tr("plain words, or a symbol's name"))
    parser.add_argument("-k", "--top-k", type=int, metavar="N", help=tr("how many hits (default: 10)"))
    parser.add_argument("--json", action="store_true", help=tr("print a list of hits, with their whole text"))


def run_search(options: argparse.Namespace, config: Config) -> int:
    warn_of_untrusted(config)
    query = " ".join(options.query)
    if not query.strip():
        raise SettingsError("QUERY is empty. Give some words or a name to search for.")
    if options.top_k is not None and options.top_k < 1:
        raise SettingsError("-k must be 1 or more, not {top_k}.", top_k=options.top_k)
    found = asyncio.run(_search(config, query, options.top_k or config.table(SearchSettings).results))
    if found.note:
        advice = " " + tr("Run {jace} index to finish it.", jace=own_command()) if found.pending else ""
        print(f"jace: {printable(found.note)}{advice}", file=sys.stderr)
    output = encode(found.hits) if options.json else printable(hits_text(found)).encode()
    _print_bytes(output)
    return 0


async def _search(config: Config, query: str, most: int) -> Found:
    client = SearchClient()
    try:
        return await client.search(Project(config, config.root), query, most, _progress_on_stderr)
    finally:
        await client.close()
        _book(config)


def graph_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("symbol", metavar="SYMBOL", help=tr("such as Cart.total, shop/cart.py or shop/cart.py:total"))
    parser.add_argument("--relation", choices=RELATIONS, default="", metavar="NAME", help=", ".join(RELATIONS))
    parser.add_argument("--depth", type=_depth, default=1, metavar="N", help=tr("follow each relation this many steps"))
    parser.add_argument("--json", action="store_true", help=tr("print a list of edges"))


def run_graph(options: argparse.Namespace, config: Config) -> int:
    warn_of_untrusted(config)
    answer = asyncio.run(_ask(options, Project(config, config.root)))
    if options.json:
        notes = [*(note for each in answer.found for note in each.notes), *answer.notes]
        if answer.others:
            notes.append(f"Not followed:\n{listed(answer.others)}")
        for note in notes:
            print(f"jace: {printable(note)}", file=sys.stderr)
    output = (
        encode([edge.row() for edge in answer.edges()]) if options.json else printable(answer_text(answer)).encode()
    )
    _print_bytes(output)
    return 0


async def _ask(options: argparse.Namespace, project: Project) -> Answer:
    client = GraphClient()
    try:
        return await client.query(project, options.symbol, options.relation, options.depth)
    finally:
        await client.close()


def _depth(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(tr("give a whole number from 1, not {text!r}", text=text))
    return int(text)


def _print_bytes(result: bytes) -> None:
    """Write the result whatever the locale, also to a reader that may leave early, as `head` does."""
    with contextlib.suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
        stdout.write(result + b"\n")


def _progress_on_stderr(progress: IndexProgress) -> None:
    """A terminal gets one line that is rewritten; a log gets a line for each stage that has a count."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{one_line(progress.text, 76)}", end="", file=sys.stderr, flush=True)
    elif progress.begins and progress.total:
        print(one_line(progress.text), file=sys.stderr, flush=True)


SUBCOMMANDS = {
    "index": Subcommand(index_arguments, run_index),
    "search": Subcommand(search_arguments, run_search),
    "graph": Subcommand(graph_arguments, run_graph),
}
