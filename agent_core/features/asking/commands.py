"""The query by which a front end without dialogs has questions asked as messages."""

from jace.agent_core.agent import Agent
from jace.agent_core.features.asking.feature import Asking


async def ask_by_message(agent: Agent) -> None:
    """From now on the model's question ends its turn, and the next message answers it."""
    agent.feature(Asking).tool.by_message = True


QUERIES = (ask_by_message,)
