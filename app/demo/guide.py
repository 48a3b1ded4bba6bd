"""Tells the user of the demo what to try next."""

import asyncio

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.engine.feature import Feature
from jace.agent_core.events.board import BoardEnded
from jace.agent_core.events.changes import FilesChanged
from jace.agent_core.events.questions import Approval, PlanReview
from jace.agent_core.tools.base import RunContext
from jace.app.demo.script import GOAL

_ADVICE = {
    "begin": (
        "Demo: the model is a script, and all else is real. The project is a temporary sample.\n"
        f'Demo 1/5: type any request, such as "{GOAL}", and press Enter.'
    ),
    "plan": "Demo 2/5: nothing runs until you agree to the plan. Press Enter to run it.",
    "revised": "Demo: a real model would change the plan now. The script has only this one.",
    "approval": "Demo 3/5: you see each write and command first. Press y to approve.",
    "done": "Demo 4/5: /diff reviews what changed. Demo 5/5: /undo takes it all back.",
    "stopped": "Demo: the plan stopped short. Send any message to try again, or see /diff and /undo.",
    "undone": "Demo: that is the tour. /redo brings the change back, /help lists the rest, and /exit leaves.",
}


class Guide(Feature):
    agent: Agent
    """Set once there is one, since an agent is made with its features."""

    def __init__(self) -> None:
        self._finished = self._undone = False
        self._told: set[str] = set()

    async def start(self, context: RunContext) -> None:
        self._say("begin")

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.TurnStarted():
                self._told.clear()
                self._undone = False
            case ev.QuestionAsked(question=PlanReview()):
                self._say("plan")
            case ev.QuestionAnswered(answer=answer) if answer.choice == "revise":
                self._say("revised")
            case ev.QuestionAsked(question=Approval()):
                self._say("approval")
            case BoardEnded():
                self._finished = event.status == "success"
            case ev.TurnEnded() if self._finished:
                self._finished = False
                asyncio.get_running_loop().call_soon(self.agent.set_mode, "react")
                self._say("done")
            case ev.TurnEnded() if self.agent.runner.mode != "react":
                self._say("stopped")
            case FilesChanged():
                self._undone = bool(event.reverts) and event.cause != "redo"
            case ev.CommandRan() if self._undone:
                self._say("undone")

    def _say(self, step: str) -> None:
        if step not in self._told:
            self._told.add(step)
            # `apply` runs in the middle of another event's publishing.
            asyncio.get_running_loop().call_soon(self.agent.emit, ev.Notice(text=_ADVICE[step]))
