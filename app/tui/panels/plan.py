"""The panels of plans and agents: the tree, the drawer of transcripts, and a task's transcript and diff."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from textual import work

from jace.agent_core.events import Event
from jace.agent_core.events.board import Board
from jace.agent_core.events.client import Result
from jace.agent_core.events.display import Display
from jace.agent_core.events.panels import TaskAgents
from jace.agent_core.text.language import marked, tr
from jace.app.tui.app import JaceApp
from jace.widgets.agents.drawer import Drawer
from jace.widgets.plan.screen import ChangesPager, TreeScreen


def drawer(app: JaceApp, start: str, title: str = marked("Agents"), only: Sequence[str] | None = None) -> Drawer:
    async def replay() -> AsyncGenerator[Sequence[Event], None]:
        async with aclosing(app.session.events(pace=0.01)) as batches:
            async for batch in batches:
                yield batch.events

    return Drawer(app.agents, app.view.transcript_of, replay, start, title, only)


async def show_agents(app: JaceApp, result: Result) -> None:
    roster = app.agents.progress.roster
    if members := roster.working or list(roster.members.values())[-1:]:
        await app.push_screen(drawer(app, result.data_as(str) or members[0].id))


async def show_node(app: JaceApp, result: Result) -> None:
    task = result.data_as(TaskAgents)
    if task.agents:
        start = task.worker if task.worker in task.agents else task.agents[-1]
        await app.push_screen(drawer(app, start, task.title, task.agents))
    elif result.report:
        app.transcript.show(result.report)


async def show_node_diff(app: JaceApp, result: Result) -> None:
    if report := result.report:
        await app.push_screen(ChangesPager(report.title, report.text, result.data_as(list[Display]), app.palette))


class TreePanel(TreeScreen):
    """The plan tree at full size, which runs `/node` for what is asked there.

    It closes with a task's id to have that task reverted, since the preview is a question that it would cover.
    """

    def __init__(self, app: JaceApp, board: Board, start: str) -> None:
        super().__init__(app.agents, board, start)
        self._jace = app

    def on_tree_screen_asked(self, asked: TreeScreen.Asked) -> None:
        if asked.action == "revert":
            self.action_close(asked.task)
        elif asked.action == "show" and not self.board.nodes[asked.task].agents:
            self.say(tr("Task {task} has not started, so it has no transcript.", task=asked.task))
        else:
            self._run(f"/node {asked.action} {asked.task}")

    @work(exclusive=True)
    async def _run(self, line: str) -> None:
        result = await self._jace.run_command(line)
        if not result.view:
            self.tell(result)

    def tell(self, result: Result) -> None:
        self.say(result.report.text if result.report else "", result.summary.status == "failed")


async def show_tree(app: JaceApp, result: Result) -> None:
    if not (board := app.agents.progress.boards.current):
        return
    panel = TreePanel(app, board, result.data_as(str))
    while task := await app.push_screen_wait(panel):
        reverted = await app.session.command(f"/node revert {task}")
        panel = TreePanel(app, panel.board, task)
        panel.tell(reverted)
