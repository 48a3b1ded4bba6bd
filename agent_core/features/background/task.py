"""A background task, and how its end is worded."""

from pathlib import Path
from typing import Any, Literal

from jace.agent_core.events.data import Data
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, language, marked, tr

State = Literal["queued", "running", "done", "failed", "cancelled", "interrupted"]

STATES: dict[State, str] = {
    "queued": marked("queued"),
    "running": marked("running"),
    "done": marked("done"),
    "failed": marked("failed"),
    "cancelled": marked("cancelled"),
    "interrupted": marked("interrupted"),
}
CUT_OFF = marked("The Jace that worked on it was stopped.")
UNCHANGED = marked("It changed no files.")


class Payer(Data, frozen=True, kw_only=True):
    """The run that queued a task under a spending cap."""

    run_id: str
    cap: float


class QueuedTask(Data, frozen=True, kw_only=True):
    number: int
    project: Path
    prompt: str
    flags: dict[str, Any]
    """The model and the restrictions of the run that added it, by dotted key."""
    payer: Payer | None
    state: State
    added: float
    ended: float
    listener: str
    """The session that waits for its end, if any."""
    session: str
    """The task's own session, once it has started."""
    worktree: str
    branch: str
    cancelling: bool
    answer: str
    remarks: str
    """Why it did not succeed, what it was denied, and what it cost."""
    chinese_remarks: str = ""
    """The same, if it was worked on in Chinese."""

    @property
    def id(self) -> str:
        """Its number after a letter, which keeps it apart from the user's work tasks, which are plain numbers."""
        return f"b{self.number}"

    @property
    def over(self) -> bool:
        return self.state not in ("queued", "running")

    @property
    def local_remarks(self) -> str:
        """Of the remarks of a task that was worked on in English, those that never vary are translated."""
        if self.chinese_remarks and language() == "zh":
            return self.chinese_remarks
        return "\n".join(tr(line) if line in (CUT_OFF, UNCHANGED) else line for line in self.remarks.split("\n"))

    @property
    def headline(self) -> Message:
        prompt = one_line(self.prompt, 100)
        if self.state == "failed":
            return Message("Background task {id} has failed: {prompt}", id=self.id, prompt=prompt)
        return Message(
            "Background task {id} is {state}: {prompt}", id=self.id, state=Message(STATES[self.state]), prompt=prompt
        )

    @property
    def next_steps(self) -> list[Message]:
        merge = Message(
            "Its work is kept (branch {branch}). /worktree merge {worktree} brings it in.",
            branch=self.branch,
            worktree=self.worktree,
        )
        resume = Message("/task resume {id} goes on with it.", id=self.id)
        steps = ((merge, self.worktree), (resume, self.state != "done"))
        return [step for step, applies in steps if applies and self.over]

    def news(self, characters: int) -> Message:
        answer: str | Message = self.answer.strip()
        if len(self.answer.strip()) > characters:
            answer = Message("{answer}… (/task log {id} has the rest)", answer=str(answer)[:characters], id=self.id)
        return Message.joined(
            "\n", [self.headline, answer, Message.both(self.remarks, self.local_remarks), *self.next_steps]
        )
