"""A scripted model for plans, which answers each agent by who it is."""

import re
import threading
from collections import defaultdict, deque

from jace.agent_core import events as ev
from jace.agent_core.events.questions import Answer
from jace.agent_core.features.plans.feature import Plans
from support.model_server import Say, call
from support.runs import said, until


def task(id, *depends_on, **fields):
    return {"id": id, "title": f"Title {id}", "description": f"Brief {id}.", "depends_on": list(depends_on)} | fields


def submit(*tasks):
    return Say(calls=[call("submit_plan", tasks=list(tasks))])


def result(status, text=""):
    return Say(calls=[call("submit_result", status=status, result=text)])


def write(path, content):
    return Say(calls=[call("write_file", path=path, content=content)])


def held(text="Working.", calls=()):
    """A reply that ends once its `hold` is set."""
    return Say(text, calls=list(calls), hold=threading.Event())


class Cast:
    """`script(who, ...)` for `planner`, `main` or a task's id. With nothing scripted, a worker just gives a result."""

    def __init__(self, server):
        self.requests = defaultdict(list)
        self._steps = defaultdict(deque)
        server.default = self._answer

    def script(self, who, *steps):
        self._steps[who].extend(steps)

    def _answer(self, body):
        if any(tool["function"]["name"] == "submit_plan" for tool in body.get("tools", ())):
            who = "planner"
        else:
            who = found[1] if (found := re.search(r"# Your task\n\[(.*?)\]", said(body))) else "main"
        self.requests[who].append(body)
        return self._steps[who].popleft() if self._steps[who] else f"Result {who}."


def board(agent):
    return agent.feature(Plans).boards.plan


def states(agent):
    return {name: node.state for name, node in board(agent).nodes.items()} if board(agent) else {}


async def reply(agent, events, choice, **fields):
    """Answer the next question, and return it."""
    asked = await until(events, ev.QuestionAsked)
    agent.answer(asked.id, Answer(choice=choice, **fields))
    return asked.question
