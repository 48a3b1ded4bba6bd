"""What `/task` and `jace task` do with the queue. Call its methods in a thread."""

import time
from collections.abc import Iterator

from jace.agent_core import events as ev
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Report
from jace.agent_core.events.plain_text import Narration
from jace.agent_core.features.background.queue import Queue
from jace.agent_core.features.background.settings import BackgroundSettings
from jace.agent_core.features.background.task import STATES, Payer, QueuedTask
from jace.agent_core.features.background.task_config import kept_flags, strictest
from jace.agent_core.features.ledger.cap import Spending, require_prices
from jace.agent_core.settings.config import Config
from jace.agent_core.storage.codec import read_events
from jace.agent_core.storage.log import LOG_FILE
from jace.agent_core.text import local_time, one_line, printable
from jace.agent_core.text.language import Message, tr
from jace.agent_core.workspace.programs import own_command

_CANCEL_SECONDS = 5


class QueueCommands:
    def __init__(self, config: Config, listener: str = "") -> None:
        """`listener` is the session of a Jace that stays open."""
        self._config = config
        self._listener = listener
        self._queue = Queue(config)

    def add(self, prompt: str) -> QueuedTask:
        if not prompt.strip():
            raise JaceError("The prompt is empty. Say what the task is to do.")
        return self._queue.add(prompt.strip(), kept_flags(self._config), self._listener, self._payer())

    def resume(self, name: str) -> QueuedTask:
        """Queue a task again. This run's flags replace its own, so that a limit which it ran into can be raised."""
        task = self._queue.get(name)
        own = kept_flags(self._config)
        denials = {key: value for key, value in task.flags.items() if isinstance(value, list)}
        self._queue.resume(task, task.flags | strictest(own, denials), self._listener, self._payer())
        return task

    def receipt(self, task: QueuedTask) -> Report:
        lines = [tr("Queued background task {id}: {prompt}", id=task.id, prompt=one_line(task.prompt, 100))]
        if not (self._listener and self._config.table(BackgroundSettings).work):
            lines.append(tr("It is worked by an open Jace, or by: {jace} task work", jace=own_command()))
        if not any((folder / ".git").exists() for folder in (task.project, *task.project.parents)):
            lines.append(
                tr("Without git it gets no worktree, and can edit only what a saved rule allows (see /rules).")
            )
        return Report(text="\n".join(lines))

    def listed(self) -> Report:
        rows = tuple(
            (task.id, tr(STATES[task.state]), local_time(task.added), one_line(task.prompt, 60), task.worktree)
            for task in self._queue.listed()
        )
        if not rows:
            command = "/task" if self._listener else f"{own_command()} task"
            return Report(
                text=tr("This project has no background tasks. Add one: {command} add PROMPT", command=command)
            )
        return Report(
            title=tr("Background tasks"),
            columns=(tr("ID"), tr("State"), tr("Added"), tr("Task"), tr("Worktree")),
            rows=rows,
        )

    def log(self, name: str) -> Report:
        task = self._queue.get(name)
        lines = [*self._transcript(task)] or [f"> {task.prompt}", task.answer]
        text = Message.joined("\n", [*lines, task.local_remarks, *task.next_steps]).local
        return Report(title=task.headline.local, text=printable(text))

    def cancel(self, name: str) -> Report:
        self._queue.cancel(self._queue.get(name))
        deadline = time.monotonic() + _CANCEL_SECONDS
        while not (task := self._queue.get(name)).over:
            if time.monotonic() > deadline:
                return Report(text=tr("Background task {id} was told to stop, and has not stopped yet.", id=task.id))
            time.sleep(0.05)
        return Report(text=Message.joined("\n", [task.headline, *task.next_steps]).local)

    def _payer(self) -> Payer | None:
        if not (cap := self._config.settings.limits.max_cost):
            return None
        require_prices(self._config)
        Spending.of(self._config).share()
        return Payer(run_id=self._config.origin.run_id, cap=cap)

    def _transcript(self, task: QueuedTask) -> Iterator[str]:
        narration = Narration()
        for event in read_events(self._queue.sessions / task.session / LOG_FILE):
            if isinstance(event, ev.UserMessage) and event.agent_id == ev.MAIN:
                yield f"> {event.text}"
            elif isinstance(event, ev.AssistantMessage) and event.agent_id == ev.MAIN and event.reply.text.strip():
                yield event.reply.text.strip()
            if line := narration.line(event):
                yield line
