"""/plan and /react choose how turns run; /tree, /agents and /node show the plan and act on its tasks."""

import asyncio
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
from jace.agent_core.events.plan_text import listed, outline
from jace.agent_core.events.progress import STATES, Roster, figures, kind_of, progress_text
from jace.agent_core.events.tasks import ACTIVE, FINISHED, TaskState
from jace.agent_core.features.plans import wording
from jace.agent_core.features.plans.agents import ROLES
from jace.agent_core.features.plans.feature import RESUME, RETRY, Plans
from jace.agent_core.features.undo.commands import FLAGS, patch, read_flags
from jace.agent_core.features.undo.feature import Options, Undo
from jace.agent_core.features.undo.timeline import Selection
from jace.agent_core.text import local_duration, local_money, one_line
from jace.agent_core.text.language import Message, marked, plural, tr

USAGE = "[show|diff|cancel|skip|retry|revert] [ID]"
_MOVED = {
    "cancelled": marked("The user cancelled it."),
    "skipped": marked("The user skipped it."),
    "reverted": marked("The user reverted it."),
}


def enter(agent: Agent, mode: str, text: str) -> Outcome:
    """Run one task in a mode that makes plans, resume the last plan or, with no text, stay in the mode."""
    if text.lower() == "resume":
        plans = agent.feature(Plans)
        if plans.is_running(board := plans.unfinished()):
            raise JaceError("The plan is running. /node lists its tasks.")
        return Outcome(prompt=RESUME, mode=board.kind)
    if text:
        return Outcome(prompt=text, mode=mode)
    agent.set_mode(mode)
    if mode == "team":
        return said(tr("Team mode: each message gets a plan, which you review before it runs. /react leaves."))
    return said(tr("Plan mode: each message gets a plan, which you review before it runs. /react leaves."))


async def plan(agent: Agent, text: str) -> Outcome:
    return enter(agent, "plan", text)


async def react(agent: Agent, text: str) -> Outcome:
    if text:
        return Outcome(prompt=text, mode="react")
    agent.set_mode("react")
    return said(tr("ReAct mode: the agent acts step by step, with no plan."))


async def tree(agent: Agent, task_id: str) -> Outcome:
    board = agent.feature(Plans).boards.current
    if not board or not board.nodes:
        return said(tr("There is no plan or to-do list. /plan TASK makes a plan."))
    if task_id and task_id not in board.nodes:
        raise JaceError(
            "There is no task {id!r}. The ids are: {ids}",
            id=one_line(task_id, 64),
            ids=one_line(listed([*board.nodes])),
        )
    nodes = [board.nodes[branch.task.id] for branch in outline([node.task for node in board.nodes.values()])]
    rows = tuple(
        (n.task.id, n.task.title, listed(n.task.depends_on), tr(STATES[n.state]), *figures(board, n)) for n in nodes
    )
    title = f"{kind_of(board)} {progress_text(board)}  {one_line(board.goal, 60)}".rstrip()
    return Outcome(
        Report(
            title=title, columns=(tr("ID"), tr("Task"), tr("After"), tr("State"), tr("Time"), tr("Cost")), rows=rows
        ),
        "tree",
        task_id,
    )


def _roster(agent: Agent) -> Roster:
    roster = Roster()
    for event in agent.stored():
        roster.apply(event)
    return roster


def _steps(agent: Agent, agent_id: str) -> str:
    events = (event for event in agent.stored() if event.agent_id == agent_id)
    steps = (
        event.reply.text.strip() if isinstance(event, AssistantMessage) else progress_line(event) for event in events
    )
    return "\n".join(filter(None, steps))


async def agents(agent: Agent, name: str) -> Outcome:
    members = list((await asyncio.to_thread(_roster, agent)).members.values())
    if not members:
        return said(tr("No other agent has worked in this session. /plan TASK and /team TASK start some."))
    if not name:
        rows = tuple(
            (member.name, tr(ROLES.get(member.role, member.role)), member.doing, member.id) for member in members
        )
        return Outcome(
            Report(title=tr("Agents"), columns=(tr("Name"), tr("Role"), tr("Doing"), tr("ID")), rows=rows), "agents", ""
        )
    if not (found := [each for each in members if name.casefold() in (each.id.casefold(), each.name.casefold())]):
        raise JaceError("No agent is called {name!r}. /agents lists them.", name=one_line(name, 64))
    member = found[-1]
    text = await asyncio.to_thread(_steps, agent, member.id)
    return Outcome(Report(title=f"{member.name} · {member.doing}", text=text), "agents", member.id)


def _facts(node: Node) -> tuple[str, str, str]:
    """A task's state, time and cost."""
    took = local_duration(node.elapsed(time.time())) if node.started else ""
    return tr(STATES[node.state]), took, local_money(node.cost) if node.cost else ""


def _overview(board: Board) -> Outcome:
    rows = tuple(
        (name, node.task.title, ", ".join(node.task.depends_on), *_facts(node)) for name, node in board.nodes.items()
    )
    title = f"{one_line(board.goal, 60)}: {wording.progress(board).local}"
    return Outcome(
        Report(title=title, columns=(tr("ID"), tr("Task"), tr("After"), tr("State"), tr("Time"), tr("Cost")), rows=rows)
    )


def _step(event: Event) -> str:
    if isinstance(event, AssistantMessage):
        return event.reply.text.strip()
    return progress_line(event) if isinstance(event, ToolFinished) else ""


async def show(agent: Agent, board: Board, node: Node) -> Outcome:
    task = node.task
    steps = list(filter(None, (_step(event) for event in agent.stored() if event.agent_id in node.agents)))
    note = "" if node.note.strip() in steps else node.local_note
    check = task.check and tr("Check: {check}", check=task.check)
    text = "\n\n".join(filter(None, [task.description, check, "\n".join(steps), note]))
    title = " · ".join(filter(None, [tr("Task {id}: {title}", id=task.id, title=task.title), *_facts(node)]))
    agents = TaskAgents(
        title=tr("Task {id}: {title}", id=task.id, title=task.title), agents=tuple(node.agents), worker=node.worker
    )
    return Outcome(Report(title=title, text=text), action="node", data=agents)


async def _changes(agent: Agent, node: Node) -> list[FilesChanged]:
    """The file changes of all of a task's attempts, with those that may be its own."""
    timeline = await agent.feature(Undo).settled(agent.context())
    return timeline.by_agents(node.agents)


async def diff(agent: Agent, board: Board, node: Node) -> Outcome:
    if not (records := await _changes(agent, node)):
        return said(tr("Task {id} has no changes to files.", id=node.task.id))
    shown = (await agent.feature(Undo).review(agent.context(), records)).displays
    title = tr("Changes of task {id}: {files}", id=node.task.id, files=plural("{n} file", "{n} files", len(shown)))
    return Outcome(Report(title=title, text="\n".join(map(patch, shown))), "node_diff", tuple(shown))


def _move(agent: Agent, board: Board, node: Node, state: TaskState, news: str) -> Outcome:
    agent.emit(node.changed(board.id, state, Message(_MOVED[state]) if state in _MOVED else ""))
    if not agent.feature(Plans).is_running(board):
        agent.emit(Reminder(topic="plan", text=f"The user {state} task {node.task.id} of the plan: {node.task.title}"))
        if state == "skipped" and board.open:
            news += " " + tr("/plan resume goes on with the plan.")
    return said(news)


async def cancel(agent: Agent, board: Board, node: Node) -> Outcome:
    if node.state not in (*ACTIVE, "pending", "blocked"):
        raise JaceError(
            "Task {id} is {state}, so there is nothing to cancel.", id=node.task.id, state=Message(STATES[node.state])
        )
    return _move(
        agent, board, node, "cancelled", tr("Cancelled task {id}. What depends on it will not run.", id=node.task.id)
    )


async def skip(agent: Agent, board: Board, node: Node) -> Outcome:
    if node.state in FINISHED:
        raise JaceError("Task {id} is {state} already.", id=node.task.id, state=Message(STATES[node.state]))
    return _move(
        agent, board, node, "skipped", tr("Skipped task {id}. What depends on it can run without it.", id=node.task.id)
    )


async def retry(agent: Agent, board: Board, node: Node) -> Outcome:
    if node.state == "blocked" and (needs := [n for n in node.task.depends_on if board.nodes[n].state not in FINISHED]):
        raise JaceError("Task {id} needs {needs}. Retry or skip that first.", id=node.task.id, needs=", ".join(needs))
    if not agent.feature(Plans).is_running(board):
        return Outcome(prompt=RETRY.format(node.task.id), mode=board.kind)
    if node.state == "pending":
        raise JaceError("Task {id} is waiting to run already.", id=node.task.id)
    return _move(agent, board, node, "pending", tr("Task {id} will run again.", id=node.task.id))


async def revert(agent: Agent, board: Board, node: Node, **options: Unpack[Options]) -> Outcome:
    name, attempt = node.task.id, node.attempt
    if node.state in ACTIVE:
        raise JaceError("Task {name} is running. Cancel it first: /node cancel {name}", name=name)
    if not (records := await _changes(agent, node)):
        raise JaceError("Task {name} has no changes to take back.", name=name)
    selection = Selection(
        "restore", Message("task {name} (“{title}”)", name=name, title=one_line(node.task.title, 40)), records
    )
    reverted = await agent.feature(Undo).revert(agent.context(), selection, **options)
    if not reverted.done or node.attempt != attempt:
        return said(reverted.text.local)
    built = [key for key, other in board.nodes.items() if name in other.task.depends_on and other.state == "done"]
    warning = tr("\nBuilt on it, and left as they are: {built}.", built=", ".join(built)) if built else ""
    return _move(agent, board, node, "reverted", reverted.text.local + warning)


ACTIONS: dict[str, Callable[[Agent, Board, Node], Awaitable[Outcome]]] = {
    "show": show,
    "diff": diff,
    "cancel": cancel,
    "skip": skip,
    "retry": retry,
    "revert": revert,
}


async def node_command(agent: Agent, text: str) -> Outcome:
    if not (board := agent.feature(Plans).boards.plan):
        raise JaceError("This session has no plan. /plan TASK makes one.")
    words, options = read_flags(text)
    if not words:
        return _overview(board)
    named = words[0].lower() in ACTIONS and " ".join(words) not in board.nodes
    action, name = words[0].lower() if named else "show", " ".join(words[named:])
    if any(options.values()) and action != "revert":
        raise JaceError("Only /node revert takes {flags}.", flags=", ".join(FLAGS))
    if not (node := board.nodes.get(name)):
        problem = Message("The plan has no task {id!r}.", id=one_line(name, 64)) if name else Message("Say which task.")
        raise JaceError(
            "{problem} Use /node {usage}. The ids are: {ids}",
            problem=problem,
            usage=USAGE,
            ids=one_line(", ".join(board.nodes), 300),
        )
    return await (revert(agent, board, node, **options) if action == "revert" else ACTIONS[action](agent, board, node))


COMMANDS = (
    Command(
        "plan",
        "Plan a task and run it, or stay in plan mode",
        plan,
        "[TASK|resume]",
        choices=lambda _: ["resume"],
        topic="Plans",
    ),
    Command("react", "Go back to acting step by step", react, "[TASK]", topic="Plans"),
    Command("tree", "Show the plan or to-do list as a live tree", tree, "[ID]", topic="Plans"),
    Command("agents", "Show what each agent is doing, or one's transcript", agents, "[NAME]", topic="Plans"),
    Command(
        "node",
        "List the plan's tasks, or act on one",
        node_command,
        USAGE,
        choices=lambda _: list(ACTIONS),
        topic="Plans",
    ),
)
