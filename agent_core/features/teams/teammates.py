"""Runs the named teammates. They work only within the lead's turn."""

import asyncio
import logging
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.engine.children import Outcome, ReadOnly, SubmitResult
from jace.agent_core.engine.run import Ending, Run
from jace.agent_core.engine.runner import Assignment, Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events.board import AgentStarted, Board, Node
from jace.agent_core.events.features import LEAD, THE_BOARD, MailKind, MailRead, MailSent, TeammateJoined
from jace.agent_core.events.progress import STATES
from jace.agent_core.events.tasks import ACTIVE, TaskState
from jace.agent_core.features.plans.feature import Plans
from jace.agent_core.features.plans.scheduler import claim
from jace.agent_core.features.plans.wording import results
from jace.agent_core.features.teams.roles import CUT, prompt_of, team_limits
from jace.agent_core.features.teams.roster import Roster, local_mail_text, mail_text
from jace.agent_core.features.worktrees.feature import Merges
from jace.agent_core.llm.tokens import shorten
from jace.agent_core.text.language import Message, marked, tr
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.calls import Call
from jace.agent_core.tools.registry import Registry

BOARD = "teammates"
log = logging.getLogger(__name__)

_SHARED = ("send_message", "sub_agent")
"""Tools of the lead that a teammate has too."""
_PLAN_FIRST = marked('Change nothing until the lead has approved your plan. Send it with send_message and kind="plan".')
_RESULT_TOKENS = 4000


class TeammateRunner(ReadOnly):
    """Runs the teammates. As their hook, it delivers mail at each step, and holds changes until a plan is approved."""

    def __init__(self, runner: Runner, roster: Roster) -> None:
        self.runner, self.roster = runner, roster
        self.working: dict[str, asyncio.Task[None]] = {}
        self.sent = 0
        """How many messages models have sent in this turn."""
        self._active: set[str] = set()
        """The teammates who were written to in this turn, and have not failed since. Nobody else wakes, or spends."""
        self._outcomes: dict[str, Outcome | None] = {}
        """By teammate, how its last run ended. `None` if that was with a request, or an answer to one."""

    @property
    def board(self) -> Board | None:
        return self.runner.feature(Plans).boards.by_id.get(BOARD)

    def claimed(self, member: TeammateJoined) -> Node | None:
        nodes = self.board.nodes.values() if self.board else ()
        return next((node for node in nodes if node.state in ACTIVE and node.worker == member.agent_id), None)

    def send(
        self,
        sender: str,
        to: str,
        text: str | Message,
        kind: MailKind = "message",
        reply_to: str = "",
        approve: bool = False,
    ) -> str:
        """Send a mail, and return its id."""
        name = self.roster.next_id()
        mail = MailSent(id=name, sender=sender, to=to, text=str(text), kind=kind, reply_to=reply_to, approve=approve)
        self.runner.bus.publish(replace(mail, local_text=Message.of(text).translation))
        self._active.add(to)
        return name

    def wake(self) -> None:
        for name, member in self.roster.present.items():
            if name in self._active and name not in self.working and (self.roster.unread(name) or self._claim(member)):
                self.working[name] = asyncio.create_task(self._serve(member))

    def activate(self, *names: str) -> None:
        """Let the teammates claim tasks in this turn."""
        self._active.update(names)

    async def wait(self) -> bool:
        """Wait until the lead has mail, the user writes, or all are idle. Returns whether there is news."""
        self.wake()
        with self.runner.bus.subscribe() as events:
            while self.working and not self.roster.unread(LEAD):
                batch = asyncio.create_task(events.batch())
                try:
                    await asyncio.wait([batch, *self.working.values()], return_when=asyncio.FIRST_COMPLETED)
                finally:
                    batch.cancel()
                for event in batch.result() if batch.done() else ():
                    if isinstance(event, ev.InboxChanged) and any(item.when == "step" for item in event.waiting):
                        return True
        return bool(self.roster.unread(LEAD))

    async def stop_all(self) -> None:
        """Stop everyone, and put the tasks that they hold back on the board. Unread mail stays."""
        self._active.clear()
        for work in (works := list(self.working.values())):
            work.cancel()
        if works:
            await asyncio.wait(works)
        self._active.clear()
        self.working.clear()
        self.sent = 0
        for member in self.roster.members.values():
            self.runner.release(member.agent_id)
            if node := self.claimed(member):
                self.runner.bus.publish(node.changed(BOARD, "pending", Message("Stopped while it ran.")))

    async def before_request(self, run: Run) -> None:
        self.wake()
        self._deliver_mail(self._member(run.context))

    async def before_tool(self, call: Call, context: RunContext) -> Message | None:
        if self.roster.may_change(self._member(context)):
            return None
        # A sub-agent would not be held to this.
        refused = call.tool.name == "sub_agent" or await super().before_tool(call, context)
        return Message.joined(" ", [Message("Refused."), Message(_PLAN_FIRST)]) if refused else None

    def _member(self, context: RunContext) -> TeammateJoined:
        return self.roster.members[self.roster.name_of(context.agent_id)]

    def _claim(self, member: TeammateJoined) -> Node | None:
        if not self.board or self.claimed(member) or not self.roster.may_change(member):
            return None
        if node := claim(self.board, member.agent_id, self.runner.bus.publish):
            task, needed = node.task, [self.board.nodes[name] for name in node.task.depends_on]
            text = Message("You have claimed task [{id}] {title}", id=task.id, title=task.title)
            text = Message.joined("\n", [text, task.description]).changed(str.rstrip)
            if needed:
                heading = Message("Results of the tasks that it depends on:")
                text = Message.joined("", [text, "\n\n", heading, "\n", results(needed, _RESULT_TOKENS)])
            self.send(THE_BOARD, member.name, text)
        return node

    def _deliver_mail(self, member: TeammateJoined) -> None:
        if mails := self.roster.unread(member.name):
            emit = partial(self.runner.bus.publish_as, member.agent_id)
            emit(ev.UserMessage(text=mail_text(mails), typed=local_mail_text(mails)))
            emit(MailRead(ids=tuple(mail.id for mail in mails)))

    async def _serve(self, member: TeammateJoined) -> None:
        try:
            ending = await self._work(member)
        except Exception as error:
            if not isinstance(error, JaceError):
                log.exception("The teammate %s failed", member.name)
            ending = Ending("failed", reason=Message.of(error))
        del self.working[member.name]
        self._report(member, ending)
        self.wake()

    async def _work(self, member: TeammateJoined) -> Ending:
        if not member.worktree:
            return await self._run(member, "", None)
        run = partial(self._run, member)
        name = f"{member.name}-{self.runner.log.id[-4:]}"
        return await self.runner.feature(Merges).merger.work_in(
            name, member.agent_id, run, run, finished=lambda: self._outcomes[member.name] == "done"
        )

    async def _run(self, member: TeammateJoined, instructions: str | Message, root: Path | None) -> Ending:
        runner, node, submit = self.runner, self.claimed(member), SubmitResult(can_wait=True)
        tools = Registry([*(tool for tool in runner.tools if not tool.main_only or tool.name in _SHARED), submit])
        limits = team_limits(runner.config)
        assignment = Assignment(member.agent_id, prompt_of("teammate"), tools, "", limits, [self, submit], root)
        board, task = (BOARD, node.task.id) if node else ("", "")
        started = AgentStarted(name=member.name, role="teammate", board=board, task=task)
        role = Message("You are {name}. Your role: {role}", name=member.name, role=member.role)
        opening = Message.joined("\n", [role, member.plan_first and Message(_PLAN_FIRST)])
        message = ev.UserMessage(text=str(opening), typed=opening.translation)
        ending = await runner.run_child(assignment, started, message, instructions)
        self._outcomes[member.name] = submit.outcome
        return ending

    def _report(self, member: TeammateJoined, ending: Ending) -> None:
        name, roster, failed = member.name, self.roster, ending.status != "success"
        text = Message.of(ending.reason if failed else ending.answer)
        text = text.changed(lambda whole: shorten(whole, _RESULT_TOKENS, CUT))
        for request in roster.open_requests(name):
            if request.kind == "shutdown" and (failed or roster.is_read(request)):
                self.send(name, LEAD, "", reply_to=request.id, approve=True)
        if failed:
            self._active.discard(name)
        elif name in roster.present and roster.awaits_approval(member):
            return
        waits = name in roster.present and not failed and self._outcomes[name] != "done"
        if (node := self.claimed(member)) and not waits:
            state: TaskState = "failed" if failed else "done" if name in roster.present else "pending"
            self.runner.bus.publish(node.changed(BOARD, state, text))
            shown = Message.both(state, tr(STATES[state]))
            news = Message(
                "Task [{id}] {title} is {state}.\n{text}",
                id=node.task.id,
                title=node.task.title,
                state=shown,
                text=text,
            )
            self.send(name, LEAD, news)
        elif str(text).strip() or name in roster.present:
            report = Message("I failed: {text}", text=text) if failed else text
            self.send(name, LEAD, report or Message("I have nothing to report."))
