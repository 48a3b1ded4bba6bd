"""/tree and /agents: the plan or to-do list as it stands, and the agents that work on it."""

import asyncio

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.errors import JaceError
from jace.agent_core.events import AssistantMessage
from jace.agent_core.events.display import Report
from jace.agent_core.events.plain_text import progress_line
from jace.agent_core.events.plan_text import listed, outline
from jace.agent_core.events.progress import Roster, figures, kind_of, standing
from jace.agent_core.features.plans.feature import Plans
from jace.agent_core.text import one_line


async def tree(agent: Agent, task_id: str) -> Outcome:
    board = agent.feature(Plans).boards.current
    if not board or not board.nodes:
        return said("There is no plan or to-do list. /plan TASK makes a plan.")
    if task_id and task_id not in board.nodes:
        raise JaceError(f"There is no task {one_line(task_id, 64)!r}. The ids are: {one_line(listed([*board.nodes]))}")
    nodes = [board.nodes[branch.task.id] for branch in outline([node.task for node in board.nodes.values()])]
    rows = tuple((n.task.id, n.task.title, listed(n.task.depends_on), n.state, *figures(board, n)) for n in nodes)
    title = f"{kind_of(board)} {standing(board)}  {one_line(board.goal, 60)}".rstrip()
    return Outcome(
        Report(title=title, columns=("ID", "Task", "After", "State", "Time", "Cost"), rows=rows), "tree", task_id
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
        return said("No other agent has worked in this session. /plan TASK and /team TASK start some.")
    if not name:
        rows = tuple((member.name, member.role, member.doing, member.id) for member in members)
        return Outcome(Report(title="Agents", columns=("Name", "Role", "Doing", "ID"), rows=rows), "agents", "")
    if not (found := [each for each in members if name.casefold() in (each.id.casefold(), each.name.casefold())]):
        raise JaceError(f"No agent is called {one_line(name, 64)!r}. /agents lists them.")
    member = found[-1]
    text = await asyncio.to_thread(_steps, agent, member.id)
    return Outcome(Report(title=f"{member.name} · {member.doing}", text=text), "agents", member.id)


COMMANDS = (
    Command("tree", "Show the plan or to-do list as a live tree", tree, "[ID]", topic="Plans"),
    Command("agents", "Show what each agent is doing, or one's transcript", agents, "[NAME]", topic="Plans"),
)
