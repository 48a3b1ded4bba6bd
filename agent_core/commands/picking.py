"""Has the user pick one of a command's options."""

from collections.abc import Iterable

from jace.agent_core.agent import Agent
from jace.agent_core.events.questions import Choice, Option


async def picked(agent: Agent, topic: str, title: str, options: Iterable[Option], current: str = "") -> str:
    """The option's value. It is empty if the user picked none."""
    answer = await agent.ask(Choice(topic=topic, title=title, options=tuple(options), current=current))
    return answer.text if answer.choice == "yes" else ""
