"""The plan tree at full size: runs `/node` for what is asked there."""

from textual import work

from jace.agent_core.commands.command import Outcome
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events.board import Board
from jace.app.tui import panels
from jace.app.tui.app import JaceApp
from jace.widgets.plan.screen import TreeScreen


class TreePanel(TreeScreen):
    """It closes with a task's id to have that task reverted, since the preview is a question that it would cover."""

    def __init__(self, session: JaceApp, board: Board, start: str) -> None:
        super().__init__(session.agents, board, start)
        self._session = session

    def on_tree_screen_asked(self, asked: TreeScreen.Asked) -> None:
        if asked.action == "revert":
            self.action_close(asked.task)
        elif asked.action == "show" and not self.board.nodes[asked.task].agents:
            self.say(f"Task {asked.task} has not started, so it has no transcript.")
        else:
            self._run(f"/node {asked.action} {asked.task}")

    @work(exclusive=True)
    async def _run(self, line: str) -> None:
        session = self._session
        outcome = await run_command(session.agent, line, can_do=panels.exists)
        if panels.exists(outcome.action):
            await panels.show(session, outcome)
        else:
            self.tell(outcome)
        if outcome.prompt:
            session.submit(outcome)

    def tell(self, outcome: Outcome) -> None:
        self.say(outcome.report.text if outcome.report else "", outcome.failed)


async def show(app: JaceApp, outcome: Outcome) -> None:
    if not (board := app.agents.progress.boards.current):
        return
    panel = TreePanel(app, board, outcome.data)
    while task := await app.push_screen_wait(panel):
        reverted = await run_command(app.agent, f"/node revert {task}")
        panel = TreePanel(app, panel.board, task)
        panel.tell(reverted)
