"""/node: look at one task of the newest plan, or cancel, skip, retry or revert it."""

import time
from collections.abc import Awaitable, Callable
from typing import Unpack

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.errors import JaceError
from jace.agent_core.events import AssistantMessage, Event, Reminder, ToolFinished
from jace.agent_core.events.board import Board, Node
from jace.agent_core.events.changes import FilesChanged
from jace.agent_core.events.display import Report
from jace.agent_core.events.panels import TaskAgents
from jace.agent_core.events.plain_text import progress_line
from jace.agent_core.events.tasks import ACTIVE, FINISHED, TaskState
from jace.agent_core.features.plans import wording
from jace.agent_core.features.plans.feature import RETRY, Plans
from jace.agent_core.features.undo.commands.diff import patch
from jace.agent_core.features.undo.commands.undo import FLAGS, read_flags
from jace.agent_core.features.undo.feature import Options, Undo
from jace.agent_core.features.undo.timeline import Selection
from jace.agent_core.text import count, duration, money, one_line

USAGE = "[show|diff|cancel|skip|retry|revert] [ID]"


def _facts(node: Node) -> tuple[str, str, str]:
    """Its state, time and cost."""
    return node.state, duration(node.elapsed(time.time())) * bool(node.started), money(node.cost) * bool(node.cost)


def _overview(board: Board) -> Outcome:
    rows = tuple(
        (name, node.task.title, ", ".join(node.task.depends_on), *_facts(node)) for name, node in board.nodes.items()
    )
    title = f"{one_line(board.goal, 60)}: {wording.progress(board)}"
    return Outcome(Report(title=title, columns=("ID", "Task", "After", "State", "Time", "Cost"), rows=rows))


def _step(event: Event) -> str:
    if isinstance(event, AssistantMessage):
        return event.reply.text.strip()
    return progress_line(event) if isinstance(event, ToolFinished) else ""


async def show(agent: Agent, board: Board, node: Node) -> Outcome:
    task = node.task
    steps = list(filter(None, (_step(event) for event in agent.stored() if event.agent_id in node.agents)))
    note = "" if node.note.strip() in steps else node.note
    text = "\n\n".join(filter(None, [task.description, task.check and f"Check: {task.check}", "\n".join(steps), note]))
    title = " · ".join(filter(None, [f"Task {task.id}: {task.title}", *_facts(node)]))
    agents = TaskAgents(title=f"Task {task.id}: {task.title}", agents=tuple(node.agents), worker=node.worker)
    return Outcome(Report(title=title, text=text), action="node", data=agents)


async def _changes(agent: Agent, node: Node) -> list[FilesChanged]:
    """Of all its attempts, with those that may be its."""
    timeline = await agent.feature(Undo).settled(agent.context())
    return timeline.by_agents(node.agents)


async def diff(agent: Agent, board: Board, node: Node) -> Outcome:
    if not (records := await _changes(agent, node)):
        return said(f"Task {node.task.id} has no changes to files.")
    shown = (await agent.feature(Undo).review(agent.context(), records)).displays
    title = f"Changes of task {node.task.id}: {count(len(shown), 'file')}"
    return Outcome(Report(title=title, text="\n".join(map(patch, shown))), "node_diff", tuple(shown))


def _move(agent: Agent, board: Board, node: Node, state: TaskState, news: str) -> Outcome:
    agent.emit(node.changed(board.id, state, f"The user {state} it." * (state != "pending")))
    if not agent.feature(Plans).is_running(board):
        agent.emit(Reminder(topic="plan", text=f"The user {state} task {node.task.id} of the plan: {node.task.title}"))
        news += " /plan resume goes on with the plan." * (state == "skipped" and bool(board.open))
    return said(news)


async def cancel(agent: Agent, board: Board, node: Node) -> Outcome:
    if node.state not in (*ACTIVE, "pending", "blocked"):
        raise JaceError(f"Task {node.task.id} is {node.state}, so there is nothing to cancel.")
    return _move(agent, board, node, "cancelled", f"Cancelled task {node.task.id}. What depends on it will not run.")


async def skip(agent: Agent, board: Board, node: Node) -> Outcome:
    if node.state in FINISHED:
        raise JaceError(f"Task {node.task.id} is {node.state} already.")
    return _move(agent, board, node, "skipped", f"Skipped task {node.task.id}. What depends on it can run without it.")


async def retry(agent: Agent, board: Board, node: Node) -> Outcome:
    if node.state == "blocked" and (needs := [n for n in node.task.depends_on if board.nodes[n].state not in FINISHED]):
        raise JaceError(f"Task {node.task.id} needs {', '.join(needs)}. Retry or skip that first.")
    if not agent.feature(Plans).is_running(board):
        return Outcome(prompt=RETRY.format(node.task.id), mode=board.kind)
    if node.state == "pending":
        raise JaceError(f"Task {node.task.id} is waiting to run already.")
    return _move(agent, board, node, "pending", f"Task {node.task.id} will run again.")


async def revert(agent: Agent, board: Board, node: Node, **options: Unpack[Options]) -> Outcome:
    name, attempt = node.task.id, node.attempt
    if node.state in ACTIVE:
        raise JaceError(f"Task {name} is running. Cancel it first: /node cancel {name}")
    if not (records := await _changes(agent, node)):
        raise JaceError(f"Task {name} has no changes to take back.")
    selection = Selection("restore", f"task {name} (“{one_line(node.task.title, 40)}”)", records)
    reverted = await agent.feature(Undo).revert(agent.context(), selection, **options)
    if not reverted.done or node.attempt != attempt:
        return said(reverted.text)
    built = [key for key, other in board.nodes.items() if name in other.task.depends_on and other.state == "done"]
    warning = f"\nBuilt on it, and left as they are: {', '.join(built)}." * bool(built)
    return _move(agent, board, node, "reverted", reverted.text + warning)


ACTIONS: dict[str, Callable[[Agent, Board, Node], Awaitable[Outcome]]] = {
    "show": show,
    "diff": diff,
    "cancel": cancel,
    "skip": skip,
    "retry": retry,
    "revert": revert,
}


async def run(agent: Agent, text: str) -> Outcome:
    if not (board := agent.feature(Plans).boards.plan):
        raise JaceError("This session has no plan. /plan TASK makes one.")
    words, options = read_flags(text)
    if not words:
        return _overview(board)
    named = words[0].lower() in ACTIONS and " ".join(words) not in board.nodes
    action, name = words[0].lower() if named else "show", " ".join(words[named:])
    if any(options.values()) and action != "revert":
        raise JaceError(f"Only /node revert takes {' and '.join(FLAGS)}.")
    if not (node := board.nodes.get(name)):
        problem = f"The plan has no task {one_line(name, 64)!r}." if name else "Say which task."
        raise JaceError(f"{problem} Use /node {USAGE}. The ids are: {one_line(', '.join(board.nodes), 300)}")
    return await (revert(agent, board, node, **options) if action == "revert" else ACTIONS[action](agent, board, node))


COMMANDS = (
    Command("node", "List the plan's tasks, or act on one", run, USAGE, choices=lambda _: list(ACTIONS), topic="Plans"),
)
