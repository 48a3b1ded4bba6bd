"""`jace completion bash|zsh|fish`: a script made from the parsers themselves."""

import argparse
import shlex
from collections.abc import Iterator

from jace.agent_core.settings.config import Origin
from jace.agent_core.text.language import tr
from jace.app import flags


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))
    parser.epilog = tr(
        "Save the script in a file, and have your shell's startup file `source` it (in zsh, after compinit)."
    )


def run_unloaded(options: argparse.Namespace, origin: Origin) -> int:
    import shtab

    paths = {"DIR": shtab.DIRECTORY, "FILE": shtab.FILE, "PATH": shtab.FILE}
    for parser in (_with_subcommands(), flags.parser("jace-tui")):
        for action in _actions(parser):
            if isinstance(action.metavar, str) and action.metavar in paths:
                vars(action)["complete"] = paths[action.metavar]
        script = shtab.complete(parser, options.shell)
        # The one for zsh registers itself only under `eval`, and would fail under `source`.
        print(f"eval {shlex.quote(script)}" if options.shell == "zsh" else script)
    return 0


def _with_subcommands() -> argparse.ArgumentParser:
    """One parser with every subcommand. The real `jace` keeps them apart, so that a launch imports none of them."""
    parser = flags.parser("jace", folder=False)
    choices = parser.add_subparsers()
    for name, summary in flags.SUBCOMMANDS.items():
        choices.add_parser(name, help=summary, parents=[flags.subcommand_parser(name)], add_help=False)
    return parser


def _actions(parser: argparse.ArgumentParser) -> Iterator[argparse.Action]:
    for action in parser._actions:
        yield action
        for inner in action.choices.values() if isinstance(action, argparse._SubParsersAction) else ():
            yield from _actions(inner)
