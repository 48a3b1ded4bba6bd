"""The tree that /graph opens: asks the graph about each symbol that is unfolded."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Outcome
from jace.agent_core.errors import JaceError
from jace.agent_core.events.graph import Answer
from jace.agent_core.features.code_index.commands.graph import ask_graph
from jace.agent_core.features.mentions.syntax import written
from jace.app.tui.app import JaceApp
from jace.widgets.graph.screen import GraphScreen


class GraphPanel(GraphScreen):
    def __init__(self, agent: Agent, answer: Answer) -> None:
        super().__init__(answer)
        self._agent = agent

    def on_graph_screen_wanted(self, message: GraphScreen.Wanted) -> None:
        self.run_worker(self._fetch(message))

    def on_graph_screen_attached(self, message: GraphScreen.Attached) -> None:
        symbol = message.symbol
        self.action_close(written(symbol.path) + f":{symbol.line}-{symbol.last_line}" * bool(symbol.local))

    async def _fetch(self, wanted: GraphScreen.Wanted) -> None:
        try:
            self.grow(wanted.node, await ask_graph(self._agent, wanted.symbol.address))
        except JaceError as error:
            self.say(str(error))


async def show(app: JaceApp, outcome: Outcome) -> None:
    if mention := await app.push_screen_wait(GraphPanel(app.agent, outcome.data)):
        app.composer.insert(f"{' ' * bool(app.prompt.text[-1:].strip())}{mention} ")
