"""Named teammates: who they are, their mail, their tools, and running them. They work only within the lead's turn."""

import asyncio
import logging
import re
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field

from jace.agent_core import events as ev
from jace.agent_core.engine.children import Outcome, ReadOnly, SubmitResult
from jace.agent_core.engine.run import Ending, Run
from jace.agent_core.engine.runner import Assignment, Runner
from jace.agent_core.errors import JaceError, ToolError
from jace.agent_core.events import MAIN
from jace.agent_core.events.board import AgentStarted, Board, BoardSet, Node
from jace.agent_core.events.display import Display
from jace.agent_core.events.features import LEAD, MailKind, MailRead, MailSent, TeammateJoined
from jace.agent_core.events.progress import STATES
from jace.agent_core.events.tasks import ACTIVE, Task, TaskState
from jace.agent_core.features.plans import graph
from jace.agent_core.features.plans.feature import Plans
from jace.agent_core.features.plans.proposal import Id
from jace.agent_core.features.plans.scheduler import claim
from jace.agent_core.features.plans.wording import results
from jace.agent_core.features.teams.roles import CUT, prompt_of, team_limits
from jace.agent_core.features.teams.settings import TeamSettings
from jace.agent_core.features.worktrees.feature import Merges
from jace.agent_core.llm.tokens import shorten
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, local, marked
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult
from jace.agent_core.tools.calls import Call
from jace.agent_core.tools.registry import Registry

BOARD = "teammates"
log = logging.getLogger(__name__)

_SHARED = ("send_message", "sub_agent")
"""Tools of the lead that a teammate has too."""
_PLAN_FIRST = marked('Change nothing until the lead has approved your plan. Send it with send_message and kind="plan".')
_RESULT_TOKENS = 4000
A = TypeVar("A", bound=Arguments)
_WAIT = "To wait, end your reply: mail wakes you."


class Roster:
    """The teammates of a session and their inboxes, rebuilt from its log so that both outlast a crash."""

    def __init__(self) -> None:
        self.members: dict[str, TeammateJoined] = {}
        self.mail: dict[str, MailSent] = {}
        self._read: dict[str, int] = {}
        """By mail, the turn in which it was read."""

    def apply(self, event: ev.Event) -> None:
        match event:
            case TeammateJoined():
                self.members[event.name] = event
            case MailSent():
                self.mail[event.id] = event
            case MailRead():
                self._read |= dict.fromkeys(event.ids, event.turn)
            case ev.Rewound():
                self.members = {name: member for name, member in self.members.items() if member.turn < event.to_turn}
                self.mail = {name: mail for name, mail in self.mail.items() if mail.turn < event.to_turn}
                self._read = {name: turn for name, turn in self._read.items() if turn < event.to_turn}
            case ev.SessionStarted() | ev.Cleared(agent_id=ev.MAIN):
                self.members, self.mail, self._read = {}, {}, {}

    @property
    def present(self) -> dict[str, TeammateJoined]:
        """The teammates who have not shut down."""
        return {name: member for name, member in self.members.items() if not self._granted(member, "shutdown")}

    def next_id(self) -> str:
        return f"m{len(self.mail) + 1}"

    def name_of(self, agent_id: str) -> str:
        """The teammate's name, or nothing for another agent."""
        return next((name for name, member in self.members.items() if member.agent_id == agent_id), "")

    def is_read(self, mail: MailSent) -> bool:
        return mail.id in self._read

    def unread(self, name: str) -> list[MailSent]:
        return [mail for mail in self._since_joining(name) if mail.to == name and not self.is_read(mail)]

    def answer(self, request: MailSent) -> MailSent | None:
        return next((mail for mail in self.mail.values() if mail.reply_to == request.id), None)

    def open_requests(self, name: str) -> list[MailSent]:
        """The unanswered requests that were sent by or to someone."""
        return [mail for mail in self._since_joining(name) if mail.kind != "message" and not self.answer(mail)]

    def may_change(self, member: TeammateJoined) -> bool:
        return not member.plan_first or self._granted(member, "plan")

    def awaits_approval(self, member: TeammateJoined) -> bool:
        return any(request.kind == "plan" for request in self.open_requests(member.name))

    def _since_joining(self, name: str) -> list[MailSent]:
        """Someone's mail since they joined, since an earlier teammate may have had the same name."""
        since = self.members[name].seq if name in self.members else 0
        return [mail for mail in self.mail.values() if mail.seq > since and name in (mail.sender, mail.to)]

    def _granted(self, member: TeammateJoined, kind: str) -> bool:
        answers = (self.answer(mail) for mail in self._since_joining(member.name) if mail.kind == kind)
        return any(answer and answer.approve for answer in answers)


def mail_text(mails: list[MailSent]) -> str:
    """The mails as text for the recipient's conversation."""
    return "\n\n".join(f"{_heading(mail)}\n{mail.text}".rstrip() for mail in mails)


def _heading(mail: MailSent) -> str:
    if mail.reply_to:
        return f"# {mail.sender} has {'approved' if mail.approve else 'refused'} your request {mail.reply_to}"
    if mail.kind == "message":
        return f"# Mail from {mail.sender}"
    wish = "approve this plan" if mail.kind == "plan" else "shut down"
    return f'# Request {mail.id}: {mail.sender} asks you to {wish}. Answer with send_message and reply_to="{mail.id}"'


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
        self, sender: str, to: str, text: str, kind: MailKind = "message", reply_to: str = "", approve: bool = False
    ) -> str:
        """Send a mail, and return its id."""
        name = self.roster.next_id()
        mail = MailSent(id=name, sender=sender, to=to, text=text, kind=kind, reply_to=reply_to, approve=approve)
        self.runner.bus.publish(mail)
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
            text = f"You have claimed task [{task.id}] {task.title}\n{task.description}".rstrip()
            if needed:
                text += f"\n\nResults of the tasks that it depends on:\n{results(needed, _RESULT_TOKENS)}"
            self.send("the board", member.name, text)
        return node

    def _deliver_mail(self, member: TeammateJoined) -> None:
        if mails := self.roster.unread(member.name):
            emit = partial(self.runner.bus.publish_as, member.agent_id)
            emit(ev.UserMessage(text=mail_text(mails)))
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

    async def _run(self, member: TeammateJoined, instructions: str, root: Path | None) -> Ending:
        runner, node, submit = self.runner, self.claimed(member), SubmitResult(can_wait=True)
        tools = Registry([*(tool for tool in runner.tools if not tool.main_only or tool.name in _SHARED), submit])
        limits = team_limits(runner.config)
        assignment = Assignment(member.agent_id, prompt_of("teammate"), tools, "", limits, [self, submit], root)
        board, task = (BOARD, node.task.id) if node else ("", "")
        started = AgentStarted(name=member.name, role="teammate", board=board, task=task)
        opening = f"You are {member.name}. Your role: {member.role}" + (f"\n{_PLAN_FIRST}" if member.plan_first else "")
        ending = await runner.run_child(assignment, started, ev.UserMessage(text=opening), instructions)
        self._outcomes[member.name] = submit.outcome
        return ending

    def _report(self, member: TeammateJoined, ending: Ending) -> None:
        name, roster, failed = member.name, self.roster, ending.status != "success"
        text = shorten(str(ending.reason) if failed else ending.answer, _RESULT_TOKENS, CUT)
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
            note = Message.both(text, shorten(local(ending.reason), _RESULT_TOKENS, CUT) if failed else "")
            self.runner.bus.publish(node.changed(BOARD, state, note))
            self.send(name, LEAD, f"Task [{node.task.id}] {node.task.title} is {state}.\n{text}")
        elif text.strip() or name in roster.present:
            self.send(name, LEAD, f"I failed: {text}" if failed else text or "I have nothing to report.")


class TeamTool(Tool[A]):
    effect = "read"
    """It has no effect of its own, since a teammate's calls pass the gate."""
    on_demand = main_only = waits = True

    def __init__(self, teammates: TeammateRunner) -> None:
        self._teammates = teammates

    def _spend_message(self, context: RunContext) -> None:
        if self._teammates.sent >= (most := context.config.table(TeamSettings).messages):
            raise ToolError(
                "The team has used its {messages} for this turn (teams.messages). Finish now.",
                messages=Message.plural("{n} message", "{n} messages", most),
            )
        self._teammates.sent += 1


class Spawn(Arguments):
    name: str
    role: str
    task: str | None = Field(default=None, description="Without one, it takes tasks from the board")
    worktree: bool | None = Field(default=None, description="It works in a git worktree, which is merged back")
    plan_first: bool | None = Field(default=None, description="It changes nothing until you approve its plan")


class SpawnTeammate(TeamTool[Spawn]):
    name = "spawn_teammate"
    description = (
        "Start a named teammate that works beside you, sees nothing of this conversation and mails you its results. "
        "See also post_tasks and send_message."
    )
    arguments = Spawn

    async def preview(self, arguments: Spawn, context: RunContext) -> Display:
        name, present, most = (
            arguments.name,
            self._teammates.roster.present,
            context.config.table(TeamSettings).teammates,
        )
        if not re.fullmatch(r"\w[\w-]{0,31}", name) or name.lower() in (LEAD, MAIN, "user"):
            raise ToolError(
                "{name!r} cannot name a teammate. Use up to 32 letters, digits, - and _.", name=one_line(name, 40)
            )
        if name in present:
            raise ToolError("{name} is on the team already. Give it work with send_message.", name=name)
        if len(present) >= most:
            raise ToolError(
                "The limit is {teammates} (teams.teammates). Use or shut down one of them.",
                teammates=Message.plural("{n} teammate", "{n} teammates", most),
            )
        return Display(verb=marked("Spawn"), subject=name, note=one_line(arguments.role, 60), body=arguments.task or "")

    async def run(self, arguments: Spawn, context: RunContext) -> ToolResult:
        teammates, name = self._teammates, arguments.name
        merger = teammates.runner.feature(Merges).merger
        worktree = await merger.wanted(bool(arguments.worktree), context.config.table(TeamSettings).worktrees)
        self._spend_message(context)
        joined = TeammateJoined(
            agent_id=f"{name}@{teammates.runner.log.last_seq}",
            name=name,
            role=arguments.role,
            worktree=worktree,
            plan_first=bool(arguments.plan_first),
        )
        context.emit(joined)
        if task := arguments.task or (joined.plan_first and "Look at what your role needs, and send me your plan."):
            teammates.send(LEAD, name, task)
        teammates.activate(name)
        return ToolResult(f"{name} has joined. {_WAIT}")


class Posted(Arguments):
    id: Id
    title: str
    description: str | None = None
    depends_on: list[Id] | None = None


class Post(Arguments):
    tasks: list[Posted] = Field(min_length=1)


class PostTasks(TeamTool[Post]):
    name = "post_tasks"
    description = (
        "Add tasks to the team's board. Each idle teammate claims one whose dependencies are done. "
        "Posting the id of a pending or failed task replaces it."
    )
    takes = "tasks:[{id,title}]"
    arguments = Post

    async def preview(self, arguments: Post, context: RunContext) -> Display:
        body = "\n".join(f"[{task.id}] {task.title}" for task in arguments.tasks)
        return Display(verb=marked("Post"), body=body).worded(
            subject=Message.plural("{n} task", "{n} tasks", len(arguments.tasks))
        )

    async def run(self, arguments: Post, context: RunContext) -> ToolResult:
        teammates = self._teammates
        nodes = teammates.board.nodes if teammates.board else {}
        new = [
            Task(
                id=t.id, title=one_line(t.title), description=t.description or "", depends_on=tuple(t.depends_on or ())
            )
            for t in arguments.tasks
        ]
        names = {task.id for task in new}
        tasks = [*(node.task for name, node in nodes.items() if name not in names), *new]
        faults = await asyncio.to_thread(graph.faults, tasks)
        again = [node for name, node in nodes.items() if name in names]
        faults += [
            Message("Task {id} is {state}; use another id.", id=n.task.id, state=Message(STATES[n.state]))
            for n in again
            if n.state in (*ACTIVE, "done")
        ]
        if faults:
            raise ToolError("Nothing was posted. {faults}", faults=Message.joined(" ", faults))
        self._spend_message(context)
        context.emit(BoardSet(board=BOARD, kind="todo", goal="The teammates' tasks", tasks=tuple(tasks)))
        for node in again:
            context.emit(node.changed(BOARD, "pending"))
        teammates.activate(*teammates.roster.present)
        return ToolResult(
            f"Posted. {_WAIT if teammates.roster.present else 'Nobody claims them until you spawn_teammate.'}"
        )


class Mail(Arguments):
    to: str = Field(description="A teammate's name, or lead")
    text: str = ""
    kind: MailKind | None = Field(
        default=None, description="plan: ask the lead to approve yours. shutdown: ask a teammate to leave"
    )
    reply_to: str | None = Field(default=None, description="The id of the request that this answers")
    approve: bool | None = None


class SendMessage(TeamTool[Mail]):
    name = "send_message"
    description = "Mail a teammate or the lead, make a request, or answer one."
    takes = "to,text"
    arguments = Mail

    async def preview(self, arguments: Mail, context: RunContext) -> Display:
        verb = (
            marked("Answer")
            if arguments.reply_to
            else marked("Ask")
            if arguments.kind in ("plan", "shutdown")
            else marked("Mail")
        )
        return Display(verb=verb, subject=arguments.to, note=one_line(arguments.text, 60), body=arguments.text)

    async def run(self, arguments: Mail, context: RunContext) -> ToolResult:
        teammates, to, kind = self._teammates, arguments.to, arguments.kind or "message"
        sender = teammates.roster.name_of(context.agent_id) or LEAD
        if to not in (others := [name for name in (LEAD, *teammates.roster.present) if name != sender]):
            raise ToolError(
                "You cannot mail {to!r}. There are: {others}.",
                to=one_line(to, 40),
                others=", ".join(others) or Message("no teammates"),
            )
        if arguments.reply_to:
            return self._answer(sender, arguments)
        if (kind == "plan" and to != LEAD) or (kind == "shutdown" and sender != LEAD):
            raise ToolError("A plan goes to the lead, and only the lead asks for a shutdown.")
        if not (arguments.text.strip() or kind == "shutdown"):
            raise ToolError("The text is empty. Say what you want.")
        self._spend_message(context)
        name = teammates.send(sender, to, arguments.text, kind)
        text = "Sent." if kind == "message" else f"Sent as request {name}."
        return ToolResult(f"{text} {_WAIT}" if sender == LEAD else text, ends_run=kind == "plan")

    def _answer(self, sender: str, mail: Mail) -> ToolResult:
        requests = {
            r.id: r for r in self._teammates.roster.open_requests(sender) if (r.sender, r.to) == (mail.to, sender)
        }
        if not (request := requests.get(mail.reply_to or "")):
            known = ", ".join(requests) or Message("none")
            raise ToolError(
                "{to} has no open request {request!r} to you. The open ones: {known}.",
                to=mail.to,
                request=mail.reply_to,
                known=known,
            )
        if mail.approve is None:
            raise ToolError("An answer needs `approve`, true or false.")
        self._teammates.send(sender, mail.to, mail.text, reply_to=request.id, approve=mail.approve)
        return ToolResult(f"Request {request.id} is answered.", ends_run=mail.approve and request.kind == "shutdown")


def team_tools(teammates: TeammateRunner) -> list[Tool[Any]]:
    return [SpawnTeammate(teammates), PostTasks(teammates), SendMessage(teammates)]
