"""The command line's flags. It imports nothing heavy, so that `--help` is instant."""

import argparse
import importlib.util
from collections.abc import Sequence
from typing import Any

from jace.agent_core.settings.flags import agent_flags, project_flags

SUBCOMMANDS = {
    "index": "Build or refresh the code index",
    "search": "Search the code by meaning and by words",
    "graph": "Show what a symbol calls, extends and is used by",
    "ps": "List the live sessions",
    "stop": "End a live session, with its commands",
    "serve": "Serve the HTTP API and its web page",
    "acp": "Speak the Agent Client Protocol to an editor",
    "task": "Queue, work and read background tasks",
    "eval": "Measure models on tasks from this repository's history",
    "wechat": "Let one WeChat account drive the agent",
    "doctor": "Check the setup, and say how to fix it",
    "completion": "Print the shell's completion script",
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"jace {version('jace')}")
        parser.exit()


def parse(program: str, words: Sequence[str]) -> argparse.Namespace:
    """Read the command line. `subcommand` is `None` for a session. Bad usage exits with 2."""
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
    if options.attempt_model and not options.attempts:
        chosen.error("--attempt-model goes with --attempts N")
    if options.json_schema is not None and not (options.json_schema and options.prompt is not None):
        chosen.error("--json-schema needs a file, and goes with -p PROMPT")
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
    add("--json-schema", metavar="FILE", help="the answer is JSON that fits this schema, or the run fails")

    add = parser.add_argument_group("sessions").add_mutually_exclusive_group().add_argument
    add("--continue", dest="resume", action="store_const", const="latest", help="go on with this project's newest")
    add("--resume", metavar="ID", help="go on with the one that has this id or saved name")
    agent_flags(parser)
    return parser


def subcommand_parser(name: str) -> argparse.ArgumentParser:
    """The parser of a module in `app/subcommands`, or else of a feature's subcommand."""
    subcommand: Any
    if importlib.util.find_spec(own := f"jace.app.subcommands.{name}"):
        subcommand = importlib.import_module(own)
    else:
        from jace.agent_core.settings.feature_list import feature_modules

        subcommand = next(each.SUBCOMMANDS[name] for each in feature_modules("subcommands") if name in each.SUBCOMMANDS)
    parser = argparse.ArgumentParser(prog=f"jace {name}", description=f"{SUBCOMMANDS[name]}.", allow_abbrev=False)
    parser.set_defaults(subcommand=subcommand)
    project_flags(parser)
    subcommand.arguments(parser)
    return parser


def _subcommand_at(words: Sequence[str]) -> int | None:
    """Where the subcommand is, as in `jace -C shop search coupon`. A folder of that name is `./search`."""
    if not SUBCOMMANDS.keys() & words:
        return None
    valued = {flag for action in parser("jace")._actions if action.nargs != 0 for flag in action.option_strings}
    for at, word in enumerate(words):
        if not word.startswith("-") and not (at and words[at - 1] in valued):
            return at if word in SUBCOMMANDS else None
    return None
