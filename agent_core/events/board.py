"""The task boards: their events, and their state as folded from those. The core and the screens share it."""

from typing import Literal

from msgspec import Struct, field

from jace.agent_core import events as ev
from jace.agent_core.events import Event, Status
from jace.agent_core.events.changes import FilesChanged, in_force
from jace.agent_core.events.ledger import add_costs
from jace.agent_core.events.talk import TALK
from jace.agent_core.events.tasks import ACTIVE, FINISHED, Task, TaskState
from jace.agent_core.text.language import Message


class BoardSet(Event, frozen=True, kw_only=True):
    """Sets all the tasks of a board. When it is set again, as by a replan, tasks whose ids remain keep their states."""

    board: str
    kind: Literal["plan", "team", "todo"]
    goal: str
    tasks: tuple[Task, ...]


class TaskChanged(Event, frozen=True, kw_only=True):
    """A task of a plan, a team or a to-do list has a new state."""

    board: str
    task: str
    state: TaskState
    worker: str = ""
    """The id of the agent that has it."""
    attempt: int = 1
    note: str = ""
    """Its result, or why it is not done."""
    local_note: str = ""
    """`note` in the user's language, where that differs."""


class BoardEnded(Event, frozen=True, kw_only=True):
    """The work on a plan or a team's board is over."""

    board: str
    status: Status


class AgentStarted(Event, frozen=True, kw_only=True):
    """The event's own agent begins to work, or wakes. A sub-agent's id is `<parent's id>/<call id>`."""

    name: str
    role: Literal["planner", "worker", "reviewer", "teammate", "sub-agent"]
    board: str = ""
    task: str = ""
    in_worktree: bool = False
    """Whether its edits are to a copy, and not to the user's files."""


class AgentEnded(Event, frozen=True, kw_only=True):
    """The event's own agent has stopped working."""

    status: Status
    note: str = ""


class Node(Struct):
    """A task on a board, with its state."""

    task: Task
    state: TaskState = "pending"
    note: str = ""
    """Its result, or why it is not done."""
    translation: str = ""
    attempt: int = 0
    """The number of its attempt: 0 until it first starts."""
    worker: str = ""
    """The agent that has it, or had it last."""
    agents: list[str] = field(default_factory=list)
    """All that have worked on it or reviewed it, oldest first."""
    started: float = 0.0
    ended: float = 0.0
    cost: dict[str, float] | None = None
    changes: set[int] = field(default_factory=set)
    """The sequence numbers of its changes to files."""
    undone: tuple[int, str] | None = None
    """The attempt and the result that it was done with, before its changes were taken back."""

    @property
    def local_note(self) -> str:
        """The note, for a person."""
        return self.translation or self.note

    def move(self, state: TaskState, note: Message) -> None:
        self.state, self.note, self.translation = state, str(note), note.translation

    def elapsed(self, now: float) -> float:
        """Seconds of its last attempt."""
        return max((now if self.state in ACTIVE else self.ended) - self.started, 0.0) if self.started else 0.0

    def changed(self, board: str, state: TaskState, note: str | Message = "") -> TaskChanged:
        """The event that moves it to another state within the same attempt."""
        return TaskChanged(
            board=board,
            task=self.task.id,
            state=state,
            worker=self.worker,
            attempt=self.attempt,
            note=str(note),
            local_note=Message.of(note).translation,
        )


class Board(Struct):
    """One plan or to-do list."""

    id: str
    kind: Literal["plan", "team", "todo"]
    goal: str
    turn: int
    """The turn in which it was first set."""
    nodes: dict[str, Node] = field(default_factory=dict)
    status: ev.Status | None = None
    """How it ended. `None` while it runs, and for a to-do list."""
    interrupted: bool = False
    """Whether its turn ended and it did not, because Jace was killed."""

    @property
    def finished(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.state in FINISHED]

    @property
    def open(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.state not in FINISHED]

    def ready(self) -> list[Node]:
        """The pending tasks whose dependencies are all finished."""
        return [
            node
            for node in self.nodes.values()
            if node.state == "pending" and all(self.nodes[other].state in FINISHED for other in node.task.depends_on)
        ]


class Boards:
    """All the boards of a session, as they stand now."""

    def __init__(self) -> None:
        self.by_id: dict[str, Board] = {}
        """The boards by id, in the order in which they were last set."""
        self._work: dict[str, Node] = {}
        self._changes: list[FilesChanged] = []

    @property
    def current(self) -> Board | None:
        """The board to show."""
        return next(reversed(self.by_id.values()), None)

    @property
    def plan(self) -> Board | None:
        """The newest board that is no to-do list."""
        return next((board for board in reversed(self.by_id.values()) if board.kind != "todo"), None)

    def node_of(self, agent_id: str) -> Node | None:
        """The task that an agent, or the parent of a sub-agent, last took up."""
        return self._work.get(agent_id) or self._work.get(agent_id.partition("/")[0])

    def apply(self, event: ev.Event) -> bool:
        """Apply an event, and return whether a board may have changed."""
        if type(event) in TALK or not (self.by_id or self._work or isinstance(event, BoardSet)):
            return False
        match event:
            case BoardSet():
                self._set(event)
            case TaskChanged() if node := self._node(event.board, event.task):
                self._change(node, event)
            case AgentStarted() if node := self._node(event.board, event.task):
                self._assign(event.agent_id, node)
            case ev.Spent() if event.cost is not None and (node := self.node_of(event.agent_id)):
                node.cost = add_costs(node.cost or {}, event.cost)
            case FilesChanged() if self.plan:
                self._follow_files(event)
            case BoardEnded() if board := self.by_id.get(event.board):
                board.status, board.interrupted = event.status, False
            case ev.TurnEnded() if (board := self.plan) and board.status is None and not board.interrupted:
                board.interrupted = True
                for node in board.nodes.values():
                    if node.state in ACTIVE:
                        node.move("pending", Message("Jace was stopped while it ran."))
            case ev.Rewound():
                self.by_id = {name: board for name, board in self.by_id.items() if board.turn < event.to_turn}
            case ev.SessionStarted() | ev.Cleared(agent_id=ev.MAIN):
                self.by_id, self._work, self._changes = {}, {}, []
            case _:
                return False
        return True

    def _node(self, board: str, task: str) -> Node | None:
        return self.by_id[board].nodes.get(task) if board in self.by_id else None

    def _set(self, event: BoardSet) -> None:
        board = self.by_id.pop(event.board, None) or Board(event.board, event.kind, event.goal, event.turn)
        board.nodes = {task.id: board.nodes.get(task.id) or Node(task) for task in event.tasks}
        for task in event.tasks:
            board.nodes[task.id].task = task
        board.goal, board.status, board.interrupted = event.goal, None, False
        self.by_id[board.id] = board

    def _change(self, node: Node, event: TaskChanged) -> None:
        if event.state in ACTIVE and node.state not in ACTIVE:
            node.started = event.time
        elif node.state in ACTIVE:
            node.ended = event.time
        node.move(event.state, Message.both(event.note, event.local_note))
        node.attempt = event.attempt
        if event.worker:
            node.worker = event.worker
            if event.state in ACTIVE:
                self._assign(event.worker, node)

    def _follow_files(self, event: FilesChanged) -> None:
        """Keep a task done only while some of its changes stand, or a resumed plan would build on what is gone."""
        self._changes.append(event)
        if not event.reverts:
            if node := self.node_of(event.agent_id):
                node.changes.add(event.seq)
            return
        standing = {record.seq for record in in_force(self._changes)}
        for node in (node for board in self.by_id.values() for node in board.nodes.values() if node.changes):
            if node.state == "done" and not node.changes & standing:
                node.undone = node.attempt, node.note
                node.move("reverted", Message("Its changes were taken back."))
            elif (
                node.state == "reverted" and node.changes & standing and node.undone and node.undone[0] == node.attempt
            ):
                node.move("done", Message.verbatim(node.undone[1]))

    def _assign(self, agent_id: str, node: Node) -> None:
        self._work[agent_id] = node
        if agent_id not in node.agents:
            node.agents.append(agent_id)
