"""The to-do list that an agent keeps for itself, on the same board as a plan."""

from typing import Any, Literal

from jace.agent_core import events as ev
from jace.agent_core.engine.run import Run
from jace.agent_core.errors import ToolError
from jace.agent_core.events.board import Board, Boards, BoardSet, TaskChanged
from jace.agent_core.events.display import Display
from jace.agent_core.events.tasks import Task, TaskState
from jace.agent_core.features.plans.settings import PlanSettings
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, marked, noted
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext, Tool, ToolResult

BOARD = "todo"
_STATES: dict[str, TaskState] = {"pending": "pending", "in_progress": "running", "done": "done", "skipped": "skipped"}
_SYNONYMS = {"completed": "done", "running": "in_progress", "todo": "pending", "cancelled": "skipped"}
_MARKS = {"running": ">", "done": "x", "skipped": "-"}


class Item(Arguments, frozen=True):
    title: str
    status: Literal["pending", "in_progress", "done", "skipped"] = "pending"


class Items(Arguments, frozen=True):
    items: list[Item]

    @classmethod
    def tidy(cls, values: dict[str, Any]) -> dict[str, Any]:
        items = values.get("items")
        return values | {"items": list(map(_as_item, items))} if isinstance(items, list) else values


def _as_item(item: Any) -> Any:
    if not isinstance(item, dict):
        return {"title": item}
    status = str(item.get("status") or "pending").lower()
    return item | {"status": _SYNONYMS.get(status, status)}


class Todo(Tool[Items]):
    name = "todo"
    description = "Replace your to-do list (todos, checklist), which the user sees. Send every item each time."
    arguments = Items
    effect = "read"
    on_demand = main_only = waits = True
    takes = "items:[{title,status}]"

    def __init__(self, boards: Boards) -> None:
        self._boards = boards
        self._idle_steps = 0

    async def preview(self, arguments: Items, context: RunContext) -> Display:
        if context.agent_id != ev.MAIN:
            raise ToolError("Only the main agent keeps a to-do list. Go on without one.")
        if not all(one_line(item.title) for item in arguments.items):
            raise ToolError("Every item needs a title.")
        return Display(
            verb=marked("To-do"), subject=next((i.title for i in arguments.items if i.status == "in_progress"), "")
        )

    async def run(self, arguments: Items, context: RunContext) -> ToolResult:
        tasks = tuple(Task(id=str(n), title=one_line(item.title)) for n, item in enumerate(arguments.items, 1))
        context.emit(BoardSet(board=BOARD, kind="todo", goal="", tasks=tasks))
        board = self._boards.by_id[BOARD]
        for node, item in zip(board.nodes.values(), arguments.items, strict=True):
            if node.state != _STATES[item.status]:
                context.emit(TaskChanged(board=BOARD, task=node.task.id, state=_STATES[item.status]))
        note = (
            Message("{done} of {total} done", done=len(board.finished), total=len(tasks))
            if tasks
            else Message("cleared")
        )
        shown = await self.preview(arguments, context)
        return ToolResult(
            noted("To-do list: {note}.", note=note),
            Display(verb=shown.verb, subject=shown.subject, body=_listed(board)).worded(note=note),
            closes_work=not board.open,
        )

    def apply(self, event: ev.Event) -> None:
        match event:
            case BoardSet(kind="todo") | ev.Reminder(topic="todo"):
                self._idle_steps = 0
            case ev.AssistantMessage(agent_id=ev.MAIN) if event.reply.tool_calls:
                self._idle_steps += 1

    def open_list(self) -> str:
        """The list as text, or nothing if no item is open."""
        board = self._boards.by_id.get(BOARD)
        return f"## Your to-do list\n{_listed(board)}" if board and board.open else ""

    def remind(self, run: Run) -> None:
        due = self._idle_steps >= run.context.config.table(PlanSettings).todo_steps
        if due and run.context.agent_id == ev.MAIN and (listed := self.open_list()):
            text = f"{listed}\nIt has open items, and you have not touched it lately. Bring it up to date with todo."
            run.context.emit(ev.Reminder(topic="todo", text=text))


def _listed(board: Board) -> str:
    return "\n".join(f"[{_MARKS.get(node.state, ' ')}] {node.task.title}" for node in board.nodes.values())
