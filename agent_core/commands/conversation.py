"""Commands that stop, clear or leave the conversation."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said


async def clear(agent: Agent, _: str) -> Outcome:
    await agent.clear()
    return said("Cleared the conversation. The session's log still has it.")


async def cancel(agent: Agent, _: str) -> Outcome:
    return Outcome() if agent.cancel() else said("Nothing is running.")


async def leave(agent: Agent, _: str) -> Outcome:
    return Outcome(action="exit")


COMMANDS = (
    Command("clear", "Start the conversation over", clear, topic="Basics"),
    Command("cancel", "Stop the running turn", cancel, topic="Basics"),
    Command("exit", "Leave; --continue picks the session up again", leave, aliases=("quit",), topic="Basics"),
)
