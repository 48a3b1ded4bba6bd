"""`jace eval` from its flags to its exit code, with what it asks the user on the way."""

import argparse
import asyncio
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec.structs import replace

from jace.agent_core.commands.launch import warn_of_untrusted
from jace.agent_core.errors import JaceError, SettingsError, ToolError
from jace.agent_core.events.data import encode
from jace.agent_core.features.checks.settings import CheckSettings
from jace.agent_core.features.evaluation import report
from jace.agent_core.features.evaluation.attempts import Attempt
from jace.agent_core.features.evaluation.copies import Copies, remove
from jace.agent_core.features.evaluation.evaluation import Evaluation
from jace.agent_core.features.evaluation.harbor import export
from jace.agent_core.features.evaluation.history import COMMITS, History
from jace.agent_core.features.evaluation.progress import say
from jace.agent_core.features.ledger.cap import require_prices
from jace.agent_core.llm import catalogue
from jace.agent_core.llm.addresses import is_loopback
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.resolve import resolve
from jace.agent_core.policy.action import Action
from jace.agent_core.policy.policy import Policy
from jace.agent_core.policy.rules import SHELL
from jace.agent_core.settings.atomic import make_private_folder
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.load import load
from jace.agent_core.text import printable, revealed
from jace.agent_core.text.language import Message, marked, plural, tr
from jace.agent_core.text.stored_english import retranslated
from jace.agent_core.workspace.check_commands import find_checks
from jace.agent_core.workspace.git import Repository
from jace.agent_core.workspace.sandbox import sandbox_problem
from jace.agent_core.workspace.shell import environment
from jace.agent_core.workspace.workspace import Workspace

_CONFINED = marked("on: commands have no network, and cannot see your checkout")
_UNCONFINED = marked(
    "off. The models' commands and code run as you, unwatched. "
    "They could read the answers in your checkout, or change it."
)
_TESTS_ONLY = marked(
    "off. The tests run the models' code as you. The models can run no other command that writes or leaves their copy, "
    "unless you give both --no-sandbox and --yes."
)


async def evaluate(options: argparse.Namespace, config: Config) -> int:
    warn_of_untrusted(config)
    if options.image and not options.harbor:
        raise SettingsError("--image goes with --harbor DIR.")
    models = [] if options.harbor else _models(config, options.models or [])
    repository = await _repository(config)
    commands, named = _commands(config)
    confined = _can_confine(config, options.sandbox)
    checks = tr(" and ").join(map(revealed, commands))
    if models and not (confined or options.list or options.yes or options.sandbox is False):
        # Naming a check allows the project's code. What a model writes is another matter.
        doing = tr("the models' code as you, with no sandbox, in {checks}", checks=checks)
        if not _agrees_to(doing, tr("Allow that with --no-sandbox or --yes.")):
            return 1
    elif not (named or confined or options.yes):
        doing = tr("{checks} on earlier commits, with no sandbox", checks=checks)
        if not _agrees_to(doing, tr("Allow that with --check COMMAND or --yes.")):
            return 1
    history = History(repository, commands)
    copies = Copies(config, history, confined)
    await copies.open()
    with _locked(folder := config.folder("evals") / config.project_key):
        if options.fresh:
            await remove(folder)
        evaluation = Evaluation(config, history, copies, commands, folder)
        await evaluation.find_tasks(options.tasks)
        if not evaluation.tasks:
            if options.json:
                _print(encode(report.as_json([])).decode())
            raise JaceError(Message.verbatim(await _why_no_tasks(evaluation, history, confined)))
        others = tr(" Left out: {kinds}.", kinds=report.left_out(evaluation.rejected)) if evaluation.rejected else ""
        say(plural("Found {n} task.", "Found {n} tasks.", len(evaluation.tasks)) + f"{others}\n")
        if options.harbor:
            return await export(evaluation.tasks, history, copies, options.harbor, options.image, folder / "copies")

        may_run = confined or (options.sandbox is False and (options.yes or _has_terminal()))
        attempts, endpoints = evaluation.attempts(models, may_run), list(map(resolve, models))
        sandbox = _CONFINED if confined else _UNCONFINED if may_run else _TESTS_ONLY
        say(report.plan(attempts, endpoints, commands, config, tr(sandbox)) + "\n")
        if options.list:
            if options.json:
                _print(encode(report.as_json([each.result for each in attempts])).decode())
            return 0
        needs_yes = not options.yes and (_has_terminal() or not all(map(_is_free, endpoints)))
        why, advice = tr("The models may cost money"), tr("Add --yes to run them, and --max-cost to set a cap.")
        if (
            needs_yes
            and any(each.result.solved is None for each in attempts)
            and not _agrees(tr("Run them?"), why, advice)
        ):
            return 1
        try:
            await evaluation.run(attempts)
        finally:
            _conclude(attempts, options.json, folder)
        return int(any(each.result.solved is None for each in attempts))


def _models(config: Config, names: Sequence[str]) -> list[Config]:
    """The settings for each model. They share the run's spending cap."""
    origin = config.origin
    loaded = [load(replace(origin, flags={**origin.flags, "model": name})) for name in names] or [config]
    models = {resolve(each).name: each for each in loaded}
    require_prices(loaded[0], names)
    return list(models.values())


async def _repository(config: Config) -> Repository:
    try:
        repository = await Repository.open(Workspace(config.root), environment(config))
    except ToolError as error:
        problem = error.local.partition(". ")[0].partition("。")[0]
        raise SettingsError(
            "{problem}. jace eval takes its tasks from a repository's history.", problem=problem
        ) from None
    if not await repository.head():
        raise SettingsError("The repository has no commit yet. jace eval takes its tasks from the history.")
    return repository


def _commands(config: Config) -> tuple[list[str], bool]:
    """The commands that run the tests, and whether the user has named them."""
    settings, policy = config.table(CheckSettings), Policy(config)
    named = list(dict.fromkeys(filter(str.strip, settings.required or settings.commands)))
    found = [] if named else find_checks(config.root, lambda path: policy.may_read(str(path)), environment(config))
    if not (commands := named or [check.command for check in found if check.kind == "test"]):
        raise SettingsError("Jace found no installed command that runs this project's tests. Name it with --check.")
    for command in commands:
        verdict = policy.judge(Action(SHELL, "shell", command=command))
        if verdict.outcome == "deny" and verdict.by != "mode":
            raise SettingsError(
                "The tests cannot be run with {command}. {reason}", command=revealed(command), reason=verdict.reason
            )
    return commands, bool(named)


def _can_confine(config: Config, flag: bool | None) -> bool:
    if flag is False:
        return False
    if problem := sandbox_problem(config):
        if config.settings.commands.sandbox:
            raise SettingsError("{problem} --no-sandbox does without it.", problem=problem)
        say(problem.local)
    return not problem


def _is_free(model: Endpoint) -> bool:
    price = catalogue.price_of(model)
    return not (price.input or price.output) if price else is_loopback(model.base_url)


def _has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def _agrees_to(doing: str, advice: str) -> bool:
    return _agrees(tr("Run {doing}?", doing=doing), tr("Jace would run {doing}", doing=doing), advice)


def _agrees(question: str, why: str, advice: str) -> bool:
    if not _has_terminal():
        raise SettingsError("{why}, and there is no terminal to ask on. {advice}", why=why, advice=advice)
    # asyncio's own handler would wait for the line before it cancels.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        say(f"{question} [y/N] ", end="")
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    finally:
        signal.signal(signal.SIGINT, handler)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        make_private_folder(folder.parent)
        with FileLock(folder.with_name(f".{folder.name}.lock"), timeout=0):
            yield
    except Timeout:
        raise JaceError("Another jace eval is running for this project. Wait for it, or stop it.") from None
    except OSError as error:
        raise JaceError("jace eval cannot go on: {error}. What is done is kept.", error=error) from None


async def _why_no_tasks(evaluation: Evaluation, history: History, confined: bool) -> str:
    if evaluation.rejected:
        lines = [tr("No commit makes a task. Left out: {kinds}.", kinds=report.left_out(evaluation.rejected))]
    else:
        lines = [tr("No commit makes a task: none of the newest {n:,} changes both tests and source.", n=COMMITS)]
    if await history.is_shallow():
        lines.append(tr("This clone is shallow. Get the rest of its history with: git fetch --unshallow"))
    if failed := evaluation.judge.failed:
        outside = tr(" If they need the network or a service, add --no-sandbox.") if confined else ""
        lines += [failed, tr("Install what the tests need in the checkout, or name them with --check.") + outside]
    return "\n".join(lines)


def _conclude(attempts: Sequence[Attempt], as_json: bool, folder: Path) -> None:
    results = [each.result for each in attempts]
    _print(encode(report.as_json(results)).decode() if as_json else f"\n{report.table(results)}")
    say("\n" + tr("Each attempt's patch, test output and session are in {folder}", folder=folder / "attempts"))
    if unfinished := [each for each in results if each.solved is None]:
        left = plural("{n} attempt", "{n} attempts", len(unfinished))
        say(tr("Not finished, and not counted: {attempts}. Run the same command to go on.", attempts=left))
        if not ((task := asyncio.current_task()) and task.cancelling()):
            for reason in dict.fromkeys(filter(None, (each.reason for each in unfinished))):
                say(f"jace: {retranslated(reason)}")


def _print(text: str) -> None:
    sys.stdout.buffer.write(printable(text).encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()
