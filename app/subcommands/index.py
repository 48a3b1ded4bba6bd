"""`jace index [PATH]`."""

import argparse
import asyncio

from jace.agent_core.events.display import Report
from jace.agent_core.events.plain_text import report_text
from jace.agent_core.features.code_index.client import SearchClient
from jace.agent_core.features.code_index.graph.client import GraphClient
from jace.agent_core.features.code_index.report import build
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.settings.config import Config
from jace.app.subcommands.output import progress_on_stderr, warn_of_untrusted


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", default="", metavar="PATH", help="a part of the project, or another project")


def run(options: argparse.Namespace, config: Config) -> int:
    warn_of_untrusted(config)
    print(report_text(asyncio.run(_index(config, options.path))))
    return 0


async def _index(config: Config, path: str) -> Report:
    search, graph = SearchClient(), GraphClient()
    try:
        return await build(Project(config, config.root), path, search, graph, progress_on_stderr, wait=True)
    finally:
        await asyncio.gather(search.close(), graph.close())
