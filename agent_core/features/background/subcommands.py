"""`jace task add|list|log|cancel|resume|work`: the background queue from the command line."""

import argparse
import contextlib
import signal
import sys

from jace.agent_core.commands.launch import Subcommand
from jace.agent_core.errors import SettingsError
from jace.agent_core.events.display import Report
from jace.agent_core.events.plain_text import report_text
from jace.agent_core.features.background.queue_commands import QueueCommands
from jace.agent_core.features.background.settings import BackgroundSettings
from jace.agent_core.features.background.task import QueuedTask
from jace.agent_core.features.background.worker import Worker
from jace.agent_core.settings import flags
from jace.agent_core.settings.config import Config
from jace.agent_core.text import printable
from jace.agent_core.text.decoding import decode_typed
from jace.agent_core.text.language import marked, tr

_ACTIONS = {
    "add": marked("queue a task"),
    "list": marked("list this project's tasks"),
    "log": marked("show what a task has done"),
    "cancel": marked("stop a task, keeping its work"),
    "resume": marked("queue a task again that was interrupted, has failed or was cancelled"),
    "work": marked("work until the queue is empty"),
}
_IGNORED = {"yes": "--yes", "allow": "--allow", "add_dir": "--add-dir", "trust": "--trust"}


def arguments(parser: argparse.ArgumentParser) -> None:
    flags.agent_flags(parser)
    choices = parser.add_subparsers(dest="action", metavar="ACTION")
    for name, summary in _ACTIONS.items():
        # Without defaults of their own, these leave the flags alone that came before the action.
        action = choices.add_parser(name, help=tr(summary), argument_default=argparse.SUPPRESS, allow_abbrev=False)
        if name == "add":
            action.add_argument("words", nargs="*", default=[], metavar="PROMPT", help=tr("or pipe it in"))
        elif name == "work":
            action.add_argument("--watch", action="store_true", default=False, help=tr("then wait for more"))
        elif name != "list":
            action.add_argument("id", metavar="ID", help=tr("such as b1"))
        flags.project_flags(action)
        if name in ("add", "resume", "work"):
            flags.agent_flags(action)


def run(options: argparse.Namespace, config: Config) -> int:
    if ignored := [flag for name, flag in _IGNORED.items() if getattr(options, name)]:
        _complain(tr("ignoring {flags}: a background task runs under saved rules only.", flags=", ".join(ignored)))
    queue = QueueCommands(config)
    match options.action:
        case "work":
            return _work(config, options.watch)
        case "add":
            _show(queue.receipt(queue.add(" ".join(options.words) or _piped())))
        case "resume":
            _show(queue.receipt(queue.resume(options.id)))
        case "log":
            _show(queue.log(options.id))
        case "cancel":
            _show(queue.cancel(options.id))
        case _:
            _show(queue.listed())
    return 0


def _work(config: Config, watch: bool) -> int:
    told: list[str] = []

    def tell(task: QueuedTask) -> None:
        told.append(task.id)
        _show(Report(text=task.news(config.table(BackgroundSettings).answer_characters).local))

    worker = Worker(config, tell)
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: worker.leaving.set())
    worker.drain()
    if watch:
        worker.watch(_complain)
    elif not told:
        _show(Report(text=tr("No task is queued.")))
    return 130 if worker.leaving.is_set() else 0


def _piped() -> str:
    if sys.stdin and not sys.stdin.isatty() and (text := decode_typed(sys.stdin.buffer.read()).strip()):
        return text
    raise SettingsError("The prompt is empty. Use: jace task add PROMPT")


def _show(report: Report) -> None:
    with contextlib.suppress(OSError):  # A reader that has gone must not stop the work.
        print(report_text(report), flush=True)


def _complain(problem: str) -> None:
    print(f"jace: {printable(problem)}", file=sys.stderr)


SUBCOMMANDS = {"task": Subcommand(arguments, run)}
