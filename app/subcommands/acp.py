"""`jace acp`: runs Jace for an editor, over the Agent Client Protocol."""

import argparse
import asyncio

from jace.agent_core.commands.launch import serving
from jace.agent_core.settings import flags
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import tr

FOR_PEOPLE = True


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--setup", action="store_true", help=tr("connect a model in this terminal, and exit"))
    flags.agent_flags(parser)


def run(options: argparse.Namespace, config: Config) -> int:
    if options.setup:
        from jace.agent_core.session import Session
        from jace.app.console.plain.run import run_setup

        return run_setup(Session.create(config), config)

    from jace.app.acp.server import serve

    with serving(config):
        asyncio.run(serve(config.origin, "yes-or-ask" if options.yes else "ask"))
    return 0
