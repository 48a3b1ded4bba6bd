"""Keeps the checkpoint and the progress files up with a session's events, off the event loop."""

import asyncio
import re
from copy import copy, deepcopy

from jace.agent_core import events as ev
from jace.agent_core.engine.runner import Runner
from jace.agent_core.engine.warnings import Warnings
from jace.agent_core.errors import JaceError
from jace.agent_core.events.board import Boards, BoardSet, Node, TaskChanged
from jace.agent_core.events.features import WorkTaskChanged
from jace.agent_core.features.memory import checkpoint
from jace.agent_core.features.memory.checkpoint import Source, Turn
from jace.agent_core.features.memory.files import CHECKPOINT, GOAL, Files, progress_file
from jace.agent_core.settings.config import Config
from jace.agent_core.text import one_line

Move = tuple[str, str]
"""A task's id, and the line for its progress file."""


class CheckpointWriter:
    def __init__(self, runner: Runner, warnings: Warnings) -> None:
        self.turn = Turn()
        self.boards = Boards()
        """The session's, once it has started."""
        self.live = False
        """The events are new, not those of a resumed session."""
        self._runner, self._warnings = runner, warnings
        self._ended: list[tuple[Turn, list[Node]]] = []
        self._moved: list[Move] = []
        self._board_turns: dict[str, int] = {}
        self._gone_boards: list[str] = []
        """Those of rewound turns, whose progress files are still there."""
        self._rewound: set[int] = set()
        """The session's turns that were taken back."""
        self._due = False
        self._before: list[ev.Event] | None = []
        """Until `start`: the events of the last turn, the only stored one that matters."""
        self._writing: asyncio.Task[None] | None = None

    def start(self, boards: Boards, live: bool) -> None:
        before, self._before = self._before or [], None
        for event in before:
            self.apply(event)
        self.boards, self.live = boards, live

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, BoardSet):
            self._board_turns.setdefault(event.board, event.turn)
        elif isinstance(event, ev.Rewound):
            self._rewound.update(range(event.to_turn, event.turn + 1))
            gone = [board for board, turn in self._board_turns.items() if turn >= event.to_turn]
            self._board_turns = {board: turn for board, turn in self._board_turns.items() if board not in gone}
            self._gone_boards += gone if self.live else []
        if self._before is not None:
            if type(event) is ev.TurnStarted:
                self._before.clear()
            self._before.append(event)
            return
        self.turn.apply(event)
        if isinstance(event, ev.TurnEnded) and self.live:
            self._ended.append((self.turn, self._nodes()))
        elif isinstance(event, WorkTaskChanged) and self.live:
            self._moved.append((event.id, _line(event.state, event.text, event.note)))
        elif isinstance(event, TaskChanged) and self.live:
            self._moved += self._plan_moves(event)
        if isinstance(event, ev.TurnStarted | ev.TurnEnded | ev.Rewound):
            self.turn = Turn(event.mode if isinstance(event, ev.TurnStarted) else "", event.turn)
        if isinstance(event, ev.TurnEnded | ev.Rewound | BoardSet | TaskChanged | WorkTaskChanged) and self.live:
            self.write_soon()

    def write_soon(self) -> None:
        self._due = True
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._keep_up())

    async def written(self) -> None:
        """Wait until the files have all that has happened."""
        while self._writing and not self._writing.done():
            await asyncio.shield(self._writing)

    def _plan_moves(self, event: TaskChanged) -> list[Move]:
        """None for a to-do list. A plan's ids are the model's, and mean nothing outside their session and board."""
        board = self.boards.by_id.get(event.board)
        if not board or board.kind == "todo" or event.task not in board.nodes:
            return []
        name = _task_name(self._runner.log.id, board.id, event.task)
        return [(name, _line(event.state, board.nodes[event.task].task.title, one_line(event.note, 1000)))]

    def _nodes(self) -> list[Node]:
        board = self.boards.current
        return list(map(copy, board.nodes.values())) if board and (self.turn.planned or board.open) else []

    async def _keep_up(self) -> None:
        while self._due:
            turns, moved = [*self._ended, (deepcopy(self.turn), self._nodes())], self._moved
            self._due, self._ended, self._moved = False, [], []
            boards, self._gone_boards = self._gone_boards, []
            try:
                await asyncio.to_thread(self._write, turns, moved, set(self._rewound), boards)
            except (JaceError, OSError) as error:
                self._warnings.say([f"The checkpoint was not updated. {error}"], self._runner.context())

    def _write(
        self, turns: list[tuple[Turn, list[Node]]], moved: list[Move], rewound: set[int], rewound_boards: list[str]
    ) -> None:
        from jace.agent_core.features.memory.work_tasks import WorkFile

        config, session = self._runner.config, self._runner.log.id
        files = Files(config)
        for task, line in moved:
            files.append(progress_file(task), line)
        for board in rewound_boards:
            files.drop_progress(_task_name(session, board, ""))

        def updated(old: str) -> str:
            sections, sources = checkpoint.parse(old, files.folder / CHECKPOINT), checkpoint.sources_in(old)
            for turn, nodes in turns:
                if turn.request or turn.planned:
                    before = checkpoint.digests(sections)
                    checkpoint.add_turn(sections, turn, nodes)
                    sources |= dict.fromkeys(checkpoint.digests(sections) - before, Source(session, turn.number))
            checkpoint.forget(sections, sources, lambda source: source.session == session and source.turn in rewound)
            checkpoint.add_standing(sections, files.read(GOAL), list(WorkFile(config).read().tasks.values()))
            return checkpoint.render(sections, sources)

        files.change(CHECKPOINT, updated)


def forget_session(config: Config, session: str) -> None:
    """Take all that a deleted session left out of the checkpoint and the progress files. It blocks."""
    files = Files(config)

    def without(old: str) -> str:
        if session not in old:
            return old
        sections, sources = checkpoint.parse(old, files.folder / CHECKPOINT), checkpoint.sources_in(old)
        checkpoint.forget(sections, sources, lambda source: source.session == session)
        return checkpoint.render(sections, sources)

    files.drop_progress(f"{session}-")
    files.change(CHECKPOINT, without)


def _task_name(session: str, board: str, task: str) -> str:
    return re.sub(r"[^\w.-]", "-", f"{session}-{board}-{task}")[:60]


def _line(state: str, title: str, note: str) -> str:
    return f"[{state}] {title}" + (note and f": {note}")
