"""Sets the demo up in a temporary folder, apart from all that is the user's, and guides the user through it."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jace.agent_core import events as ev
from jace.agent_core.events.board import BoardEnded
from jace.agent_core.events.changes import FilesChanged
from jace.agent_core.events.client import Batch
from jace.agent_core.events.questions import Approval, PlanReview
from jace.agent_core.policy.asking import Answers
from jace.agent_core.session import Session
from jace.agent_core.settings.config import Config, Origin
from jace.agent_core.settings.debug_log import start_debug_log
from jace.agent_core.settings.load import load
from jace.agent_core.text.language import marked, tr
from jace.app.commands import terminal_commands
from jace.app.demo.sample import write_project
from jace.app.demo.script import GOAL, TEST, scripted_model
from jace.app.follower import Follower

MODEL = "scripted-demo"
# What the terminal, the clipboard, an editor and a shell need. No key, proxy or setting is among them.
_KEPT = ("TERM", "COLOR", "NO_COLOR", "LANG", "LC_", "TMUX", "DISPLAY", "WAYLAND_", "EDITOR", "VISUAL")
_KEPT_ON_WINDOWS = ("SYSTEMROOT", "WINDIR", "COMSPEC", "PATHEXT", "PROGRAMFILES", "LOCALAPPDATA", "TEMP", "TMP")
_SETTINGS = {
    "model": MODEL,
    "context_window": 128_000,
    f"models.{MODEL}.input_price": 0,
    f"models.{MODEL}.output_price": 0,
    "plans.mode": "plan",
    "plans.replans": 0,
    "checks.commands": [TEST],
    "language_servers.enabled": False,
}
_ADVICE = {
    "begin": marked(
        "Demo: the model is a script, and all else is real. The project is a temporary sample.\n"
        'Demo 1/5: type any request, such as "{goal}", and press Enter.'
    ),
    "plan": marked("Demo 2/5: nothing runs until you agree to the plan. Press Enter to run it."),
    "revised": marked("Demo: a real model would change the plan now. The script has only this one."),
    "approval": marked("Demo 3/5: you see each write and command first. Press y to approve."),
    "done": marked("Demo 4/5: /diff reviews what changed. Demo 5/5: /undo takes it all back."),
    "stopped": marked("Demo: the plan stopped short. Send any message to try again, or see /diff and /undo."),
    "undone": marked("Demo: that is the tour. /redo brings the change back, /help lists the rest, and /exit leaves."),
}


@contextmanager
def demo_session(answers: Answers = "ask") -> Iterator[tuple[Session, Config]]:
    """A session in the sample project, with its settings. The caller starts and closes it."""
    with tempfile.TemporaryDirectory(prefix="jace-demo-", ignore_cleanup_errors=True) as folder:
        home = Path(folder).resolve()
        write_project(root := home / "shop")
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        kept = (*_KEPT, *_KEPT_ON_WINDOWS) if os.name == "nt" else _KEPT
        environ = {name: value for name, value in os.environ.items() if name.startswith(kept)}
        with scripted_model(root) as url:
            config = load(Origin(root, {**environ, "HOME": str(home), "PATH": path}, {**_SETTINGS, "base_url": url}))
            start_debug_log(config)
            yield GuidedSession.create(config, answers=answers, commands=terminal_commands(config)), config


class GuidedSession(Session):
    """A session that the guide follows from its start, as one more client."""

    _guide: "Guide | None" = None

    async def start(self, *, ask_trust: bool = False) -> None:
        await super().start(ask_trust=ask_trust)
        if not self._guide:
            self._guide = Guide(self)
            await self._guide.say("begin")

    async def settle(self) -> None:
        await super().settle()
        if self._guide:
            await self._guide.follower.flush()


class Guide:
    """Tells the user of the demo what to try next."""

    def __init__(self, session: Session) -> None:
        self.follower = Follower(session)
        self._session = session
        self._finished = self._undone = False
        self._told: set[str] = set()
        self._following = asyncio.create_task(self.follower.follow(session.events(0, pace=0), self._read))

    async def say(self, step: str) -> None:
        if step not in self._told:
            self._told.add(step)
            await self._session.query("notice", type(None), text=tr(_ADVICE[step], goal=tr(GOAL)))

    async def _read(self, batch: Batch) -> None:
        for event in batch.events:
            match event:
                case ev.TurnStarted():
                    self._told.clear()
                    self._undone = False
                case ev.QuestionAsked(question=PlanReview()):
                    await self.say("plan")
                case ev.QuestionAnswered(answer=answer) if answer.choice == "revise":
                    await self.say("revised")
                case ev.QuestionAsked(question=Approval()):
                    await self.say("approval")
                case BoardEnded():
                    self._finished = event.status == "success"
                case ev.TurnEnded() if self._finished:
                    self._finished = False
                    await self._session.query("set_mode", type(None), mode="react")
                    await self.say("done")
                case ev.TurnEnded() if batch.state.status.mode != "react":
                    await self.say("stopped")
                case FilesChanged():
                    self._undone = bool(event.reverts) and event.cause != "redo"
                case ev.CommandRan() if self._undone:
                    await self.say("undone")
