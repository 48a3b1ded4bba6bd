"""The command line's flags. It imports nothing heavy, so that `--help` is instant."""

import argparse
import importlib
from collections.abc import Sequence
from typing import Any

SUBCOMMANDS = {
    "index": "Build or refresh the code index",
    "search": "Search the code by meaning and by words",
    "graph": "Show what a symbol calls, extends and is used by",
    "serve": "Serve the HTTP API and its web page",
    "acp": "Speak the Agent Client Protocol to an editor",
    "task": "Queue, work and read background tasks",
    "wechat": "Let one WeChat account drive the agent",
    "doctor": "Check the setup, and say how to mend it",
    "completion": "Print the shell's completion script",
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"jace {version('jace')}")
        parser.exit()


def parse(program: str, words: Sequence[str]) -> argparse.Namespace:
    """`subcommand` is its module, or `None` for a session. Bad usage exits with 2."""
    if program == "jace" and (at := _subcommand_at(words)) is not None:
        chosen = subcommand_parser(words[at])
        return chosen.parse_args([*words[:at], *words[at + 1 :]])
    chosen = parser(program)
    options = chosen.parse_args(words)
    given = {name for name, value in vars(options).items() if value not in (None, False)}
    if options.demo and given - {"demo", "ui", "yes"}:
        chosen.error("--demo has its own project, model and settings, so it goes with --ui and --yes only")
    if options.folder and options.working_dir:
        chosen.error("give the project once: as DIR or with -C")
    if options.output and options.prompt is None:
        chosen.error("--output goes with -p PROMPT")
    if options.resume == "":
        chosen.error("--resume needs a session's id")
    options.working_dir = options.working_dir or options.folder
    return options


def parser(program: str, folder: bool = True) -> argparse.ArgumentParser:
    listed = "".join(f"  jace {name:<12}{summary}\n" for name, summary in SUBCOMMANDS.items())
    parser = argparse.ArgumentParser(
        prog=program,
        usage="%(prog)s [DIR] [options]",
        description="A coding agent for the terminal. With no flags it opens a session in this folder.",
        epilog=f"subcommands:\n{listed}\nExit codes: 0 success, 1 failed, 2 bad usage or settings, 130 cancelled.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(subcommand=None)
    add = parser.add_argument
    if folder:
        add("folder", nargs="?", metavar="DIR", help="the project (default: this folder)")
    project_flags(parser)
    add("--ui", choices=("full", "inline", "plain"), help="the whole screen, the scrollback, or no control codes")
    add("--demo", action="store_true", help="take a tour with a scripted model; it needs no key")
    add("--version", action=_Version, nargs=0, help="print the version")

    add = parser.add_argument_group("one turn with no screen").add_argument
    add("-p", "--prompt", nargs="?", const="", help="run this and exit; piped input is appended")
    add("--output", choices=("text", "json", "jsonl"), help="the answer (default), a summary, or every event")

    add = parser.add_argument_group("sessions").add_mutually_exclusive_group().add_argument
    add("--continue", dest="resume", action="store_const", const="latest", help="go on with this project's newest")
    add("--resume", metavar="ID", help="go on with the one that has this id or saved name")
    agent_flags(parser)
    return parser


def subcommand_parser(name: str) -> argparse.ArgumentParser:
    module = importlib.import_module(f"jace.app.subcommands.{name}")
    parser = argparse.ArgumentParser(prog=f"jace {name}", description=f"{SUBCOMMANDS[name]}.", allow_abbrev=False)
    parser.set_defaults(subcommand=module)
    project_flags(parser)
    module.arguments(parser)
    return parser


def agent_flags(parser: argparse.ArgumentParser) -> None:
    """For all that runs an agent. They reach it through the settings, but for `yes`."""
    add = parser.add_argument_group("the model, and budgets").add_argument
    add("--model", metavar="NAME", help="a configured model, a provider such as glm, or a model id")
    add("--max-steps", metavar="N", help="requests to the model in a turn (default with -p: 200)")
    add("--max-cost", metavar="AMOUNT", help="in the currency of the model's prices")

    add = parser.add_argument_group("permissions").add_argument
    add("-y", "--yes", action="store_true", help="answer yes to approvals; refusals and caps still hold")
    add("--allow", action="append", metavar="RULE", help="such as 'execute_command(git *)' or 'edit_file(src/**)'")
    add("--deny", action="append", metavar="RULE", help="refuse these calls, whatever allows them")
    add("--sandbox", action="store_const", const=True, help="confine commands to the project, with no network")
    add("--add-dir", action="append", metavar="DIR", help="let tools use this folder too")


def project_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-C", "--working-dir", metavar="DIR", help="the project")
    add("--config", metavar="FILE", help="read this in place of config.toml in JACE_HOME")
    add("--trust", action="store_true", help="use this project's own settings for this run")


def _subcommand_at(words: Sequence[str]) -> int | None:
    """Flags may come before it, as in `jace -C shop search coupon`. A folder of that name is `./search`."""
    if not SUBCOMMANDS.keys() & words:
        return None
    valued = {flag for action in parser("jace")._actions if action.nargs != 0 for flag in action.option_strings}
    for at, word in enumerate(words):
        if not word.startswith("-") and not (at and words[at - 1] in valued):
            return at if word in SUBCOMMANDS else None
    return None
