"""`/attempts`: run a task several times, or compare the last attempts and keep one."""

import re

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, first_word
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Report
from jace.agent_core.features.attempts.feature import KEEP, Attempts, Lineup
from jace.agent_core.features.attempts.settings import MOST, AttemptSettings
from jace.agent_core.llm.resolve import resolve
from jace.agent_core.text import printable
from jace.agent_core.text.language import marked, tr

_USAGE = marked("Use: /attempts N [--model NAME]... TASK, /attempts, /attempts diff LETTER or /attempts keep LETTER")
_MODEL = re.compile(r"--model(?:=|\s+)(\S+)\s*")


async def attempts(agent: Agent, text: str) -> Outcome:
    word, rest = first_word(text)
    if re.fullmatch(r"\d{1,9}", word):
        return await _start(agent, int(word), rest)
    if word and (word.lower() not in ("diff", "keep") or len(rest.split()) != 1):
        raise JaceError(_USAGE)
    return await _review(agent, word.lower(), rest.strip())


async def _start(agent: Agent, number: int, task: str) -> Outcome:
    from jace.agent_core.features.attempts.turn import open_worktrees

    models: list[str] = []
    while found := _MODEL.match(task):
        models, task = [*models, found[1]], task[found.end() :]
    if not task.strip() or task.startswith("--model"):
        raise JaceError(_USAGE)
    if not max(2, len(models)) <= number <= MOST:
        raise JaceError("A task can have 2 to {most} attempts, and needs one for each model.", most=MOST)
    for name in models:
        resolve(agent.config, name)
    await open_worktrees(agent.runner)
    agent.feature(Attempts).lineups[task] = Lineup(number, tuple(models) or agent.config.table(AttemptSettings).models)
    return Outcome(prompt=task, mode="attempts")


async def _review(agent: Agent, action: str, letter: str) -> Outcome:
    from jace.agent_core.features.attempts.copies import Copies
    from jace.agent_core.features.attempts.turn import saved_ranking, with_changes
    from jace.agent_core.features.worktrees.worktrees import Worktrees

    round_ = agent.feature(Attempts).last()
    if agent.busy and action == "keep":
        raise JaceError("A turn is running. Wait for it, or stop it.")
    await agent.runner.start()
    ranking = await saved_ranking(Copies(agent.runner, await Worktrees.open(agent.config), round_.id), round_)
    if not action:
        may_ask = agent.attended and ranking.changed and not agent.busy
        if not (may_ask and (answer := await agent.ask(ranking.question())).choice == "yes"):
            return Outcome(ranking.report())
        letter = answer.text
    result = with_changes(ranking, letter)
    if action == "diff":
        return Outcome(
            Report(title=tr("What attempt {letter} changed", letter=result.letter), text=printable(result.patch))
        )
    return Outcome(prompt=KEEP.format(result.letter), mode="keep")


COMMANDS = (
    Command(
        "attempts",
        "Run a task N times and keep the best, or compare the last attempts",
        attempts,
        "[N TASK|diff|keep]",
        choices=lambda _: ("2", "3", "diff", "keep"),
        topic="Plans",
        replaceable=True,
    ),
)
