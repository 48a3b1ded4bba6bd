"""`jace eval`: its flags. The rest is imported when it runs."""

import argparse
import re
from pathlib import Path

from jace.agent_core.commands.launch import Subcommand
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import tr


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", action="append", dest="models", metavar="NAME", help=tr("a model to measure; repeatable"))
    add(
        "--check",
        action="append",
        metavar="COMMAND",
        help=tr("runs the tests, in place of what Jace finds; repeatable"),
    )
    add("--tasks", type=_positive, default=10, metavar="N", help=tr("how many tasks to look for (default: 10)"))
    add("--max-steps", metavar="N", help=tr("requests to the model for one task (default: 200)"))
    add("--max-cost", metavar="AMOUNT", help=tr("for the whole run, in the currency of the models' prices"))
    add("--sandbox", action=argparse.BooleanOptionalAction, help=tr("confine commands (default: where that works)"))
    add("-y", "--yes", action="store_true", help=tr("run the tests and the models without asking"))
    add("--fresh", action="store_true", help=tr("delete this project's stored tasks and results first"))
    add("--json", action="store_true", help=tr("print the results as JSON"))
    add = parser.add_argument_group(tr("instead of running a model")).add_argument
    add("--list", action="store_true", help=tr("find the tasks, and show what would run"))
    add("--harbor", type=Path, metavar="DIR", help=tr("write the tasks there in Harbor's format"))
    add("--image", type=_image, metavar="NAME", help=tr("with --harbor, the Docker image that they start from"))


def run(options: argparse.Namespace, config: Config) -> int:
    import asyncio

    from jace.agent_core.features.evaluation.command import evaluate

    return asyncio.run(evaluate(options, config))


def _positive(text: str) -> int:
    if not text.strip().isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(tr("must be a whole number from 1 up, not {text!r}", text=text))
    return int(text)


def _image(text: str) -> str:
    if not re.fullmatch(r"\w[\w.:/@-]*", text):
        raise argparse.ArgumentTypeError(tr("must name a Docker image, such as python:3.12, not {text!r}", text=text))
    return text


SUBCOMMANDS = {"eval": Subcommand(arguments, run)}
