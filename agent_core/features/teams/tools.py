"""The tools that spawn teammates, post their tasks and send mail."""

import asyncio
import re
from typing import Annotated, Any, TypeVar

from msgspec import Meta

from jace.agent_core.errors import ToolError
from jace.agent_core.events import MAIN
from jace.agent_core.events.board import BoardSet
from jace.agent_core.events.display import Display
from jace.agent_core.events.features import LEAD, MailKind, TeammateJoined, mail_name
from jace.agent_core.events.progress import STATES
from jace.agent_core.events.tasks import ACTIVE, Task
from jace.agent_core.features.plans import graph
from jace.agent_core.features.plans.proposal import with_ids
from jace.agent_core.features.teams.settings import TeamSettings
from jace.agent_core.features.teams.teammates import BOARD, TeammateRunner
from jace.agent_core.features.worktrees.feature import Merges
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, marked
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext, Tool, ToolResult

A = TypeVar("A", bound=Arguments)
_WAIT = "To wait, end your reply: mail wakes you."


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


class Spawn(Arguments, frozen=True):
    name: str
    role: str
    task: Annotated[str, Meta(description="Without one, it takes tasks from the board")] | None = None
    worktree: Annotated[bool, Meta(description="It works in a git worktree, which is merged back")] | None = None
    plan_first: Annotated[bool, Meta(description="It changes nothing until you approve its plan")] | None = None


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
        if task := arguments.task or (
            joined.plan_first and Message("Look at what your role needs, and send me your plan.")
        ):
            teammates.send(LEAD, name, task)
        teammates.activate(name)
        return _told(Message("{name} has joined.", name=name), _WAIT)


class Posted(Arguments, frozen=True):
    id: str
    title: str
    description: str | None = None
    depends_on: list[str] | None = None


class Post(Arguments, frozen=True):
    tasks: Annotated[list[Posted], Meta(min_length=1)]

    @classmethod
    def tidy(cls, values: dict[str, Any]) -> dict[str, Any]:
        tasks = values.get("tasks")
        return {"tasks": list(map(with_ids, tasks))} if isinstance(tasks, list) else values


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
        advice = _WAIT if teammates.roster.present else "Nobody claims them until you spawn_teammate."
        return _told(Message("Posted."), advice)


class Mail(Arguments, frozen=True):
    to: Annotated[str, Meta(description="A teammate's name, or lead")]
    text: str = ""
    kind: (
        Annotated[MailKind, Meta(description="plan: ask the lead to approve yours. shutdown: ask a teammate to leave")]
        | None
    ) = None
    reply_to: Annotated[str, Meta(description="The id of the request that this answers")] | None = None
    approve: bool | None = None


class SendMessage(TeamTool[Mail]):
    name = "send_message"
    description = "Mail a teammate or the lead, make a request, or answer one."
    takes = "to,text"
    arguments = Mail

    async def preview(self, arguments: Mail, context: RunContext) -> Display:
        to = Message.both(arguments.to, mail_name(arguments.to))
        verb = (
            marked("Answer")
            if arguments.reply_to
            else marked("Request")
            if arguments.kind in ("plan", "shutdown")
            else marked("Mail")
        )
        return Display(verb=verb, note=one_line(arguments.text, 60), body=arguments.text).worded(subject=to)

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
        text = Message("Sent." if kind == "message" else "Sent as request {id}.", id=name)
        return _told(text, _WAIT if sender == LEAD else "", ends_run=kind == "plan")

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
        return _told(
            Message("Request {id} is answered.", id=request.id), ends_run=mail.approve and request.kind == "shutdown"
        )


def _told(done: Message, advice: str = "", ends_run: bool = False) -> ToolResult:
    """An acknowledgement. The advice is only for the model."""
    return ToolResult(f"{done} {advice}".rstrip(), local_text=done.translation, ends_run=ends_run)


def team_tools(teammates: TeammateRunner) -> list[Tool[Any]]:
    return [SpawnTeammate(teammates), PostTasks(teammates), SendMessage(teammates)]
