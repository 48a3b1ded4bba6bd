"""A scripted model for teams, which answers each agent by who it is."""

import re

from jace.agent_core.commands.dispatch import run_command
from support.model_server import Say, call
from support.plans import Cast
from support.runs import said


def does(tool, /, **arguments):
    return Say(calls=[call(tool, **arguments)])


def verdict(approved, feedback=""):
    return does("submit_review", approved=approved, feedback=feedback)


async def merge(agent, name="w"):
    outcome = await run_command(agent, f"/worktree merge {name}")
    return await agent.send(outcome.prompt, outcome.mode)


def offered(request):
    return {tool.get("function", tool)["name"] for tool in request.get("tools", ())}


class Troupe(Cast):
    """Also `review ID`, who approves unless scripted, a teammate's name, `merger`, and a sub-agent's one-word task."""

    def _answer(self, body):
        text = said(body)
        if found := re.search(r"# The task under review\n\[(.*?)\]", text):
            who = f"review {found[1]}"
        elif "You are a named teammate" in text:
            who = re.search(r"You are (\S+)\. Your role", text)[1]
        elif "You resolve merge conflicts" in text:
            who = "merger"
        elif "You are a sub-agent" in text:
            who = re.search(r"Job: (\w+)", text)[1]
        else:
            return super()._answer(body)
        self.requests[who].append(body)
        if self._steps[who]:
            return self._steps[who].popleft()
        return verdict(True) if found else f"Result {who}."
