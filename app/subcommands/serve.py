"""`jace serve`: runs the HTTP server."""

import argparse

from jace.agent_core.commands.launch import serving
from jace.agent_core.settings import flags
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import tr


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--http", action="store_true", help=tr("serve HTTP, which is the default"))
    parser.add_argument("--port", metavar="N", help=tr("on 127.0.0.1 (default: 8080; 0 takes any free one)"))
    parser.epilog = tr("Requests need the bearer key: JACE_SERVER_KEY, or one that is made and printed at the start.")
    flags.agent_flags(parser)


def run(options: argparse.Namespace, config: Config) -> int:
    from jace.app.server.run import serve

    with serving(config):
        return serve(config, options.port, options.yes)
