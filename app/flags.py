"""The command line's flags. It imports nothing heavy, so that `--help` is instant."""

import argparse
import importlib.util
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from jace.agent_core.settings.flags import agent_flags, project_flags
from jace.agent_core.text.language import marked, tr

SUBCOMMANDS = {
    "index": marked("Build or refresh the code index"),
    "search": marked("Search the code by meaning and by words"),
    "graph": marked("Show what a symbol calls, extends and is used by"),
    "ps": marked("List the live sessions"),
    "stop": marked("End a live session, with its commands"),
    "serve": marked("Serve the HTTP API and its web page"),
    "acp": marked("Speak the Agent Client Protocol to an editor"),
    "task": marked("Queue, work and read background tasks"),
    "eval": marked("Measure models on tasks from this repository's history"),
    "wechat": marked("Let one WeChat account drive the agent"),
    "doctor": marked("Check the setup, and say how to fix it"),
    "completion": marked("Print the shell's completion script"),
}
_IN_ENGLISH = ("serve", "completion")
"""Programs read what these give, whatever terminal they were started in."""
_OWN_WORDS = (
    marked("usage: "),
    marked("positional arguments:"),
    marked("options:"),
    marked("show this help message and exit"),
)
_OWN_ERRORS = (
    marked("unrecognized arguments: {words}"),
    marked("the following arguments are required: {names}"),
    marked("argument {name}: {problem}"),
    marked("expected one argument"),
    marked("expected at least one argument"),
    marked("not allowed with argument {name}"),
    marked("ignored explicit argument {value}"),
    marked("invalid choice: {value} (choose from {choices})"),
    marked("invalid {kind} value: {value}"),
)


class _Parser(argparse.ArgumentParser):
    """A parser that translates argparse's own words too."""

    def format_usage(self) -> str:
        return _translated(super().format_usage())

    def format_help(self) -> str:
        return _translated(super().format_help())

    def error(self, message: str) -> NoReturn:
        from jace.agent_core.text.stored_english import retranslated

        self.print_usage(sys.stderr)
        self.exit(
            2, tr("{program}: error: {problem}", program=self.prog, problem=retranslated(message, _OWN_ERRORS)) + "\n"
        )


def _translated(text: str) -> str:
    for words in _OWN_WORDS:
        text = text.replace(words, tr(words))
    return text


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
        chosen.error(tr("--demo has its own project, model and settings, so it goes with --ui and --yes only"))
    if options.folder and options.working_dir:
        chosen.error(tr("give the project once: as DIR or with -C"))
    if options.output and options.prompt is None:
        chosen.error(tr("--output goes with -p PROMPT"))
    if options.attempt_model and not options.attempts:
        chosen.error(tr("--attempt-model goes with --attempts N"))
    if options.json_schema is not None and not (options.json_schema and options.prompt is not None):
        chosen.error(tr("--json-schema needs a file, and goes with -p PROMPT"))
    if options.resume == "":
        chosen.error(tr("--resume needs a session's id"))
    options.working_dir = options.working_dir or options.folder
    return options


def parser(program: str, folder: bool = True) -> argparse.ArgumentParser:
    listed = "".join(f"  jace {name:<12}{tr(summary)}\n" for name, summary in SUBCOMMANDS.items())
    parser = _Parser(
        prog=program,
        usage=tr("%(prog)s [DIR] [options]"),
        description=tr("A coding agent for the terminal. With no flags it opens a session in this folder."),
        epilog=tr(
            "subcommands:\n{listed}\nExit codes: 0 success, 1 failed, 2 bad usage or settings, 130 cancelled.",
            listed=listed,
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(subcommand=None)
    add = parser.add_argument
    if folder:
        add("folder", nargs="?", metavar="DIR", help=tr("the project (default: this folder)"))
    project_flags(parser)
    add("--ui", choices=("full", "inline", "plain"), help=tr("the whole screen, the scrollback, or no control codes"))
    add("--demo", action="store_true", help=tr("take a tour with a scripted model; it needs no key"))
    add("--version", action=_Version, nargs=0, help=tr("print the version"))

    add = parser.add_argument_group(tr("one turn with no screen")).add_argument
    add("-p", "--prompt", nargs="?", const="", help=tr("run this and exit; piped input is appended"))
    add("--output", choices=("text", "json", "jsonl"), help=tr("the answer (default), a summary, or every event"))
    add("--json-schema", metavar="FILE", help=tr("the answer is JSON that fits this schema, or the run fails"))

    add = parser.add_argument_group(tr("sessions")).add_mutually_exclusive_group().add_argument
    add("--continue", dest="resume", action="store_const", const="latest", help=tr("go on with this project's newest"))
    add("--resume", metavar="ID", help=tr("go on with the one that has this id or saved name"))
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
    parser = _Parser(prog=f"jace {name}", description=tr("{what}.", what=tr(SUBCOMMANDS[name])), allow_abbrev=False)
    parser.set_defaults(subcommand=subcommand, in_english=name in _IN_ENGLISH)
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
