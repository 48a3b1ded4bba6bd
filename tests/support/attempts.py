"""A scripted model for attempts, which answers each by the worktree that it works in."""

import re

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events import QuestionAsked, TurnEnded
from jace.agent_core.events.attempts import AttemptKept
from jace.agent_core.events.questions import Answer, Choice
from support.changes import git
from support.model_server import Say, call
from support.plans import Cast
from support.runs import said, stored
from support.teams import offered


class Rivals(Cast):
    """`script(who, ...)` for an attempt's letter, `reviewer`, `merger` or `main`. A bare call is a whole reply."""

    def script(self, who, *steps):
        super().script(who, *(Say(calls=[step]) if isinstance(step, type(call("x"))) else step for step in steps))

    def _answer(self, body):
        found = re.search(r"attempt-\w{6}-(\w)", body["messages"][0]["content"])
        who = "reviewer" if "submit_choice" in offered(body) else found[1].upper() if found else "main"
        who = "merger" if "You resolve merge conflicts" in said(body) else who
        self.requests[who].append(body)
        return self._steps[who].popleft() if self._steps[who] else f"Result {who}."


def picks(letter, reason="It is plainer."):
    return call("submit_choice", attempt=letter, reason=reason)


async def attempt(agent, line="/attempts 2 Change it", keep=None):
    """Run the command's turn. `keep` is the letter that the user picks, or a function from the question to it."""
    outcome = await run_command(agent, line)
    async for event in agent.stream(outcome.prompt, outcome.mode):
        if isinstance(event, QuestionAsked) and agent.is_open(event.id):
            letter = keep(event.question) if callable(keep) else keep
            picked = letter and isinstance(event.question, Choice)
            agent.answer(event.id, Answer(choice="yes", text=letter) if picked else Answer(choice="no"))
        elif isinstance(event, TurnEnded):
            summary = event.summary
    return summary


def kept(agent):
    return [event.attempt for event in stored(agent, AttemptKept)]


def litter(project, home):
    """What attempts have left in the repository and in Jace's folder of worktrees."""
    folder = home / ".jace/worktrees"
    return [
        *git(project, "worktree", "list", "--porcelain").split("\n\n")[1:-1],
        *(ref for ref in git(project, "for-each-ref", "--format=%(refname)").split() if ref != "refs/heads/main"),
        *folder.glob("*/attempt-*"),
        *folder.glob("*/.attempts/*"),
        *folder.glob("*/.originals/*"),
    ]
