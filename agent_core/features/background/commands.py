"""/task and /tasks: the user's own work tasks, and the background tasks that Jace works on."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, first_word, said, with_subcommands
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Report
from jace.agent_core.events.features import BackgroundQueued, WorkState, WorkTaskChanged
from jace.agent_core.text import one_line
from jace.agent_core.text.language import marked, tr

if TYPE_CHECKING:
    from jace.agent_core.features.background.queue_commands import QueueCommands
    from jace.agent_core.features.memory.work_tasks import Work, WorkFile, WorkTask

_STATES: dict[WorkState, str] = {
    "open": marked("open"),
    "in-progress": marked("in-progress"),
    "blocked": marked("blocked"),
    "done": marked("done"),
    "abandoned": marked("abandoned"),
}


async def new(agent: Agent, text: str) -> Outcome:
    return await _change(agent, lambda work: work.add(text))


async def sub(agent: Agent, arguments: str) -> Outcome:
    parent, text = first_word(arguments)
    return await _change(agent, lambda work: work.add(text, parent))


async def move(state: WorkState, agent: Agent, arguments: str) -> Outcome:
    name, note = first_word(arguments)
    return await _change(agent, lambda work: work.move(name, state, note))


async def after(agent: Agent, arguments: str) -> Outcome:
    name, others = first_word(arguments)
    return await _change(agent, lambda work: work.link(name, others.replace(",", " ").split()))


async def board(agent: Agent, flag: str) -> Outcome:
    if flag.lower() not in ("", "--all", "all", "-a"):
        raise JaceError("Use: /task board [--all]")
    work = await asyncio.to_thread(_file(agent).read)
    none = (
        tr("No open tasks. /task board --all shows the closed ones.")
        if work.tasks
        else tr("No tasks. Add one: /task new TEXT")
    )
    return _table(work, lambda task: bool(flag) or not task.closed, tr("Tasks"), none)


async def gate(agent: Agent, _: str) -> Outcome:
    work = await asyncio.to_thread(_file(agent).read)
    clear = tr("The gate is clear: no task is open or in progress.")
    return _table(work, lambda task: task.state in ("open", "in-progress"), tr("Still to do"), clear)


async def enqueue(again: bool, agent: Agent, text: str) -> Outcome:
    queue_commands = _queue_commands(agent)
    task = await asyncio.to_thread(queue_commands.resume if again else queue_commands.add, text)
    agent.emit(BackgroundQueued(task=task.id))
    return Outcome(await asyncio.to_thread(queue_commands.receipt, task))


async def listed(agent: Agent, _: str) -> Outcome:
    return Outcome(await asyncio.to_thread(_queue_commands(agent).listed))


async def log(agent: Agent, name: str) -> Outcome:
    return Outcome(await asyncio.to_thread(_queue_commands(agent).log, name))


async def cancel(agent: Agent, name: str) -> Outcome:
    if (number := name.strip("# ")).isdecimal() and (await asyncio.to_thread(_file(agent).read)).tasks:
        raise JaceError(
            "{number} may mean a work task. A background task's id starts with b: b{number}.", number=number
        )
    return Outcome(await asyncio.to_thread(_queue_commands(agent).cancel, name))


def _queue_commands(agent: Agent) -> "QueueCommands":
    from jace.agent_core.features.background.feature import BackgroundTasks
    from jace.agent_core.features.background.queue_commands import QueueCommands

    return QueueCommands(
        agent.config, agent.session_id if agent.attended or agent.feature(BackgroundTasks).listens else ""
    )


def _file(agent: Agent) -> "WorkFile":
    from jace.agent_core.features.memory.work_tasks import WorkFile

    return WorkFile(agent.config)


async def _change(agent: Agent, change: Callable[["Work"], list["WorkTask"]]) -> Outcome:
    def save() -> list["WorkTask"]:
        with _file(agent).edit() as work:
            return change(work)

    lines = []
    for task in await asyncio.to_thread(save):
        agent.emit(WorkTaskChanged(id=task.id, text=task.text, state=task.state, note=task.note))
        earlier = ", ".join(task.after)
        facts = [
            tr(_STATES[task.state]),
            task.parent and tr("part of {parent}", parent=task.parent),
            earlier and tr("after {parents}", parents=earlier),
        ]
        note = task.note and f" ({one_line(task.note)})"
        lines.append(
            tr(
                "Task {id} is {facts}: {text}{note}",
                id=task.id,
                facts=", ".join(filter(None, facts)),
                text=one_line(task.text),
                note=note,
            )
        )
    return said("\n".join(lines))


def _table(work: "Work", shown: Callable[["WorkTask"], bool], title: str, none: str) -> Outcome:
    rows = tuple(
        (task.id, tr(_STATES[task.state]), "↳ " * depth + task.text, ", ".join(work.waits_for(task)), task.note)
        for depth, task in work.outline()
        if shown(task)
    )
    columns = (tr("ID"), tr("State"), tr("Task"), tr("Waits for"), tr("Note"))
    return Outcome(Report(title=title, columns=columns, rows=rows)) if rows else said(none)


SUBCOMMANDS = (
    Command("board", "List the open tasks", board, "[--all]"),
    Command("new", "Add a task", new, "TEXT"),
    Command("sub", "Add a part of a task", sub, "PARENT TEXT"),
    Command("start", "Mark it as in progress", partial(move, "in-progress"), "ID [NOTE]"),
    Command("block", "Mark it as blocked", partial(move, "blocked"), "ID [NOTE]"),
    Command("done", "Mark it as done", partial(move, "done"), "ID [NOTE]"),
    Command("abandon", "Give it up, with its parts", partial(move, "abandoned"), "ID [NOTE]"),
    Command("after", "Set the tasks that it comes after", after, "ID [OTHERS]"),
    Command("gate", "List what is open or in progress", gate),
    Command("add", "Have Jace do this in the background", partial(enqueue, False), "PROMPT"),
    Command("list", "List the background tasks", listed),
    Command("log", "Show what a background task has done", log, "ID"),
    Command("cancel", "Stop a background task, keeping its work", cancel, "ID"),
    Command("resume", "Go on with a background task that was stopped", partial(enqueue, True), "ID"),
)

COMMANDS = (
    with_subcommands("task", "Keep your own work tasks, or run tasks in the background", SUBCOMMANDS, topic="Plans"),
    Command("tasks", "List your work tasks", board, "[--all]", choices=lambda _: ("--all",), topic="Plans"),
)
