"""`jace wechat setup|start`: connects Jace to a WeChat chat."""

import argparse
import asyncio
import sys
from contextlib import suppress

from jace.agent_core.commands.launch import serving
from jace.agent_core.errors import SettingsError
from jace.agent_core.settings import flags
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import marked, tr

_ACTIONS = {
    "setup": marked("bind a WeChat account by a QR code"),
    "start": marked("let that account drive the agent in this project; read-only but for wechat.allow and --allow"),
}
_REFUSED = {"yes": "--yes", "add_dir": "--add-dir"}

FOR_PEOPLE = True


def arguments(parser: argparse.ArgumentParser) -> None:
    flags.agent_flags(parser)
    choices = parser.add_subparsers(dest="action", required=True)
    for name, summary in _ACTIONS.items():
        # Without defaults of their own, these leave the flags alone that came before the action.
        action = choices.add_parser(name, help=tr(summary), argument_default=argparse.SUPPRESS, allow_abbrev=False)
        flags.project_flags(action)
        if name == "start":
            flags.agent_flags(action)


def run(options: argparse.Namespace, config: Config) -> int:
    from jace.app.wechat.login import set_up, sole_use
    from jace.app.wechat.start import until_signalled

    if refused := [flag for name, flag in _REFUSED.items() if getattr(options, name)]:
        raise SettingsError(
            "WeChat runs unattended, so it does not take {flags}. Name what may run in the project "
            "with --allow RULE or wechat.allow.",
            flags=" or ".join(refused),
        )
    for consent in config.pending:
        _say(consent.warning)
    with sole_use(config):
        if options.action == "setup":
            asyncio.run(set_up(config, _say))
            return 0
        with serving(config):
            asyncio.run(until_signalled(config, _say))
        return 130


def _say(line: str) -> None:
    """Print a line as UTF-8 whatever the locale. The chat goes on when nobody reads the terminal any more."""
    with suppress(OSError):
        sys.stdout.buffer.write(line.encode(errors="replace") + b"\n")
        sys.stdout.buffer.flush()
