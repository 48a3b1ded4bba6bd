"""The command line's flags. It imports nothing heavy, so that `--help` is instant."""

import argparse
from typing import Any


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"jace {version('jace')}")
        parser.exit()


def parser(program: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=program,
        description="A coding agent for the terminal. With no flags it opens a session in this folder.",
        epilog="Exit codes: 0 success, 1 failed, 2 bad usage or settings, 130 cancelled.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("folder", nargs="?", metavar="DIR", help="the project (default: this folder)")
    add("-C", "--working-dir", metavar="DIR", help="the same as DIR")
    add("--config", metavar="FILE", help="read this in place of config.toml in JACE_HOME")
    add("--model", metavar="NAME", help="a configured model, a provider such as glm, or a model id")
    add("--ui", choices=("full", "inline", "plain"), help="the whole screen, the scrollback, or no control codes")
    add("--version", action=_Version, nargs=0, help="print the version")

    add = parser.add_argument_group("one turn with no screen").add_argument
    add("-p", "--prompt", nargs="?", const="", help="run this and exit; piped input is appended")
    add("--output", choices=("text", "json", "jsonl"), help="the answer (default), a summary, or every event")

    add = parser.add_argument_group("sessions").add_mutually_exclusive_group().add_argument
    add("--continue", dest="resume", action="store_const", const="latest", help="go on with this project's newest")
    add("--resume", metavar="ID", help="go on with a named one")

    add = parser.add_argument_group("permissions").add_argument
    add("-y", "--yes", action="store_true", help="answer yes to approvals; refusals and caps still hold")
    add("--allow", action="append", metavar="RULE", help="such as 'execute_command(git *)' or 'edit_file(src/**)'")
    add("--deny", action="append", metavar="RULE", help="refuse these calls, whatever allows them")
    add("--trust", action="store_true", help="use this project's own settings for this run")
    add("--sandbox", action="store_const", const=True, help="confine commands to the project, with no network")
    add("--add-dir", action="append", metavar="DIR", help="let tools use this folder too")

    add = parser.add_argument_group("budgets for a turn").add_argument
    add("--max-steps", metavar="N", help="requests to the model (default with -p: 200)")
    add("--max-cost", metavar="AMOUNT", help="in the currency of the model's prices")
    return parser
