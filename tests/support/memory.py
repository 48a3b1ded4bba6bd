"""Looking at what an agent remembers."""

from jace.agent_core import events as ev
from jace.agent_core.events.questions import Answer
from jace.agent_core.features.memory.checkpoint import parse
from jace.agent_core.features.memory.feature import Memory
from jace.agent_core.features.memory.files import CHECKPOINT, Files
from support.runs import said, until


async def sent(agent, server, text, answer="Done."):
    """All that the model is sent for a message."""
    server.script(answer)
    summary = await agent.send(text)
    assert summary.status == "success", summary.reason
    return said(server.requests[-1])


async def answer_next(agent, events, choice):
    asked = await until(events, ev.QuestionAsked)
    agent.answer(asked.id, Answer(choice=choice))
    return asked.question


def file(agent, name):
    (path := Files(agent.config).folder / name).parent.mkdir(parents=True, exist_ok=True)
    return path


async def checkpoint(agent):
    await agent.feature(Memory).checkpoints.written()
    return parse(file(agent, CHECKPOINT).read_text(), file(agent, CHECKPOINT))
