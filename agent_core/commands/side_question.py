"""`/btw`: a question about the conversation, whose answer does not join it."""

from msgspec.structs import replace

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome
from jace.agent_core.engine.forks import fork
from jace.agent_core.errors import JaceError, NoModel
from jace.agent_core.events.display import Report
from jace.agent_core.storage.recovery import OUTCOME_UNKNOWN

_INSTRUCTION = (
    "The user has a question on the side. Any work above goes on without you, so do not continue it. "
    "Answer briefly from what you know, and say so if the conversation does not tell. You can call no tool now.\n\n"
    "The question: {}"
)
_RUNNING = "This call has no result yet."


async def ask_aside(agent: Agent, instruction: str, purpose: str) -> str:
    """Have the model answer from the conversation as it stands, which the provider has cached."""
    if agent.endpoint is None:
        raise NoModel(agent.model_problem)
    runner = agent.runner
    prefix = runner.upcoming().request()
    if agent.busy:
        running = (each.role == "tool" and not each.seq and each.text == OUTCOME_UNKNOWN for each in prefix.messages)
        pairs = zip(prefix.messages, running, strict=True)
        prefix = replace(prefix, messages=tuple(replace(each, text=_RUNNING) if runs else each for each, runs in pairs))
    return await fork(prefix, runner.secrets.mask(instruction), purpose, runner.model, agent.emit, for_user=True)


async def btw(agent: Agent, question: str) -> Outcome:
    if not question:
        raise JaceError("Give a question, such as /btw which file holds the prices?")
    return Outcome(Report(text=await ask_aside(agent, _INSTRUCTION.format(question), "btw"), markdown=True))


COMMANDS = (
    Command(
        "btw", "Ask on the side, without adding to the conversation", btw, "QUESTION", topic="Basics", replaceable=True
    ),
)
