"""The plan tree at full size, which posts what the user wants done with a task, and the pager of a task's diff."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import ClassVar

from msgspec.structs import replace
from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.timer import Timer
from textual.widgets import Static

from jace.agent_core.events.board import Board, Node
from jace.agent_core.events.display import Display
from jace.agent_core.events.ledger import add_costs
from jace.agent_core.events.plan_text import listed, traits
from jace.agent_core.events.progress import has_clock, kind_of, progress_text
from jace.agent_core.events.tasks import ACTIVE, FINISHED
from jace.agent_core.text import money, one_line, revealed
from jace.agent_core.text.language import marked, tr
from jace.themes.palette import Palette
from jace.widgets.agents.drawer import LiveScreen
from jace.widgets.agents.strip import AgentStrip
from jace.widgets.fitting import left_aligned
from jace.widgets.key_button import KeyButton
from jace.widgets.pager import Pager, pages
from jace.widgets.plan.rows import MUTED, TaskRows, TreeRows, colour, sign
from jace.widgets.render.lines import clip, ink
from jace.widgets.textual_fixes import after
from jace.widgets.transcript.entry import Drawing, DrawStyle, Entry

_ACTIONS = {"enter": "show", "d": "diff", "c": "cancel", "s": "skip", "r": "retry", "v": "revert"}
_LABELS = {
    "show": marked("Open"),
    "diff": marked("Diff"),
    "cancel": marked("Cancel"),
    "skip": marked("Skip"),
    "retry": marked("Retry"),
    "revert": marked("Revert"),
}


class _Scroll(VerticalScroll, can_focus=False):
    pass


class TreeScreen(LiveScreen):
    DEFAULT_CSS = """
    TreeScreen {
        background: $background;
        #title { height: 1; margin-bottom: 1; padding: 0 1; background: $surface; text-wrap: nowrap; }
        #tasks { height: 1fr; padding: 0 1; }
        #details { height: 30%; max-height: 12; padding: 0 1; border-top: solid $border-blurred; }
        #said { display: none; height: auto; max-height: 3; padding: 0 1; color: $primary; }
        #said.-failed { color: $error; }
        KeyButton { margin-right: 0; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home", "move(-1000000)"),
        Binding("end", "move(1000000)"),
        Binding("tab", "next_board"),
        *(Binding(key, f"ask({action!r})") for key, action in _ACTIONS.items()),
    ]

    @dataclass
    class Asked(Message):
        action: str
        """A word of `/node`."""
        task: str

    def __init__(self, strip: AgentStrip, board: Board, start: str = "") -> None:
        super().__init__(strip)
        self.board = board
        self._rows = TreeRows(self.progress)
        nodes = board.nodes.items()
        unfinished = next((name for name, node in nodes if node.state not in FINISHED), "")
        self._rows.cursor = start or next((name for name, node in nodes if node.state in ACTIVE), unfinished)
        self._title, self._details, self._said = Static(id="title"), Static(), Static(id="said")
        self._actions = [KeyButton(key, tr(_LABELS[word])) for key, word in _ACTIONS.items()]
        self._switch = KeyButton("tab", tr("Next"))
        self._described = Content()
        self._tick: Timer | None = None

    def compose(self) -> ComposeResult:
        yield self._title
        yield _Scroll(self._rows, id="tasks")
        yield _Scroll(self._details, id="details")
        yield from (self._said, self.waiting)
        yield HorizontalGroup(*self._actions, self._switch, KeyButton("esc", tr("Close")), classes="buttons")

    def on_mount(self) -> None:
        self.call_after_refresh(self._rows.reveal)

    def follow(self) -> None:
        board, boards = self.board, self.progress.boards
        self._rows.show(board)
        self._title.update(_title(board), layout=False)
        self._switch.display = len(boards.by_id) > 1
        for button in self._actions:
            button.display = board is boards.plan
        self._describe()
        if self._tick is None and has_clock(board):
            self._tick = after(self, 1, self._move_clocks)

    def say(self, text: str, failed: bool = False) -> None:
        self._said.update(Content(one_line(text, 400)))
        self._said.set_class(failed, "-failed").display = bool(text)

    def action_move(self, step: int) -> None:
        self._rows.move(step)
        self._describe()
        self.say("")

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(1, self.query_one("#tasks").size.height - 1))

    def action_next_board(self) -> None:
        if boards := list(self.progress.boards.by_id.values()):
            at = next((at for at, board in enumerate(boards) if board is self.board), 0)
            self.board = boards[at - 1]
            self.follow()

    def action_ask(self, action: str) -> None:
        if self.board is self.progress.boards.plan and self._rows.cursor in self.board.nodes:
            self.post_message(self.Asked(action, self._rows.cursor))
        else:
            self.say(tr("Only the tasks of the newest plan can be opened and changed."), failed=True)

    def on_task_rows_clicked(self, event: TaskRows.Clicked) -> None:
        self._describe()
        if event.again:
            self.action_ask("show")

    def _describe(self) -> None:
        node = self.board.nodes.get(self._rows.cursor)
        text = _details(self.board, node) if node else Content()
        # An update lays the screen out, and most events concern other tasks.
        if not text.is_same(self._described):
            self._described = text
            self._details.update(text)

    def _move_clocks(self) -> None:
        self._tick = None
        self.follow()


def _title(board: Board) -> Content:
    cost: dict[str, float] = {}
    for node in board.nodes.values():
        cost = add_costs(cost, node.cost or {})
    spent = f" · {money(cost)}" if cost else ""
    return Content.assemble(
        (kind_of(board), "bold"), f"  {progress_text(board)}{spent}  ", (one_line(board.goal), MUTED)
    )


def _details(board: Board, node: Node) -> Content:
    task = node.task
    facts = (traits(task) if board.kind != "todo" else "") + (
        " " + tr("· attempt {attempt}", attempt=node.attempt) if node.attempt > 1 else ""
    )
    head = Content.assemble(sign(node.state), " ", (one_line(f"{task.id} {task.title}", 400), "bold"))
    parents = (Content.assemble(sign(board.nodes[name].state), f" {one_line(name)}") for name in task.depends_on)
    lines = {
        tr("After"): Content(", ").join(parents),
        tr("Then"): Content(listed([name for name, other in board.nodes.items() if task.id in other.task.depends_on])),
        tr("Check"): Content(revealed(task.check)),
        tr("Result") if node.state == "done" else tr("Why"): Content.styled(
            one_line(node.local_note, 2000), colour(node.state) if node.state == "failed" else ""
        ),
        tr("Brief"): Content(one_line(task.description, 2000)),
    }
    rows = [Content.assemble((left_aligned(name, 7), MUTED), text) for name, text in lines.items() if text]
    return Content("\n").join([head + Content.styled(f"  {facts}", MUTED), *rows])


class _Heading(Entry):
    spaced = False

    def __init__(self, change: Display) -> None:
        self._change = change

    def estimate(self, width: int) -> int:
        return 2

    def source(self) -> str:
        return one_line(f"{tr(self._change.verb)} {self._change.subject}", 1000)

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        palette = draw_style.palette
        title = Segment(self.source(), ink(palette.text, bold=True))
        head = clip([title, Segment(f"  {one_line(self._change.note)}", ink(palette.muted))], draw_style.width)
        return Drawing([[], head] if self.index else [head])


class ChangesPager(Pager):
    def __init__(self, title: str, patch: str, changes: Sequence[Display], palette: Palette) -> None:
        """`patch` is what copying gives."""
        super().__init__(Display(verb=title, body=patch), palette)
        self._text.sheet.reset(entry for change in changes for entry in _entries(change))


def _entries(change: Display) -> list[Entry]:
    return [_Heading(change), *pages(BytesIO(change.body.encode(errors="replace")), replace(change, kind="diff"))]
