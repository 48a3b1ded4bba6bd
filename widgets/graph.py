"""The code graph as a tree. A symbol's own relations are asked for when it is opened."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.message import Message
from textual.widgets import Static, Tree
from textual.widgets.tree import TreeNode

from jace.agent_core.events.graph import Row, Symbol
from jace.agent_core.text import one_line
from jace.agent_core.text.language import marked, tr
from jace.widgets.key_button import KeyButton
from jace.widgets.overlay import Overlay

_BUTTONS = {
    "g": (marked("Start here"), "start"),
    "b": (marked("Back"), "back"),
    "a": (marked("Attach"), "attach"),
    "esc": (marked("Close"), "close"),
}
_OPEN_AT_FIRST = 12
"""A longer list starts folded, so that every heading is in sight."""
_AT_ONCE = 200


@dataclass(frozen=True)
class Item:
    """What a node of the tree stands for."""

    symbol: Symbol | None
    rest: Sequence[Row] = ()
    """For the last row of a long list, the rows that take its place once it is opened."""


Node = TreeNode[Item | None]


class _Tree(Tree[Item | None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right,l", "inward"),
        Binding("left,h", "outward"),
        Binding("j", "cursor_down"),
        Binding("k", "cursor_up"),
    ]

    def action_inward(self) -> None:
        if (node := self.cursor_node) and node.is_expanded and node.children:
            self.action_cursor_down()
        elif node and node.allow_expand:
            node.expand()

    def action_outward(self) -> None:
        if (node := self.cursor_node) and node.is_expanded:
            node.collapse()
        elif node and node.parent is not self.root:
            self.action_cursor_parent()


class GraphScreen(Overlay):
    DEFAULT_CSS = """
    GraphScreen > .card { max-width: 120; height: 100%; max-height: 44; }
    GraphScreen _Tree {
        height: 1fr;
        background: $background;
        overflow-x: hidden;
        scrollbar-size-vertical: 1;
        &:focus { background-tint: transparent; }
        &:focus > .tree--cursor { background: $primary 25%; color: $foreground; text-style: bold; }
        & .tree--guides, & .tree--guides-hover, &:focus .tree--guides-selected { color: $border-blurred; }
    }
    GraphScreen .remark { height: 3; color: $text-muted; border-top: solid $border-blurred; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("g", "start"),
        Binding("b,backspace", "back"),
        Binding("a", "attach"),
        Binding("q", "close"),
    ]

    @dataclass
    class Wanted(Message):
        symbol: Symbol
        node: Node | None
        """Where its relations go; `None` to start a new tree with them."""

    @dataclass
    class Attached(Message):
        symbol: Symbol

    def __init__(self, rows: Sequence[Row]) -> None:
        self._trail = [rows]
        self._tree, self._remark = _Tree(""), Static(classes="remark")
        self._tree.show_root, self._tree.guide_depth = False, 3
        buttons = HorizontalGroup(
            *(KeyButton(key, tr(label)) for key, (label, _) in _BUTTONS.items()), classes="buttons"
        )
        super().__init__("", tr("↑↓ move · ←→ or click fold"), self._tree, self._remark, buttons)

    def on_mount(self) -> None:
        self._draw()

    def grow(self, node: Node | None, rows: Sequence[Row]) -> None:
        if not node:
            self._trail.append(rows)
            self._draw()
        elif not node.children:
            _add_rows(node, rows[0].rows)

    def say(self, *lines: str) -> None:
        self._remark.update(Content("\n".join(one_line(line, 400) for line in lines)))

    def on_tree_node_expanded(self, event: Tree.NodeExpanded[Item | None]) -> None:
        if event.node.data and event.node.data.rest and (parent := event.node.parent):
            event.node.remove()
            _add_rows(parent, event.node.data.rest)
        elif event.node.data and event.node.data.symbol and not event.node.children:
            self.post_message(self.Wanted(event.node.data.symbol, event.node))

    def on_tree_node_highlighted(self, event: Tree.NodeHighlighted[Item | None]) -> None:
        if symbol := self._symbol():
            self.say(f"{symbol.name} · {symbol.place}", symbol.signature)

    async def on_key_button_pressed(self, event: KeyButton.Pressed) -> None:
        await self.run_action(_BUTTONS[event.key][1])

    def action_start(self) -> None:
        if symbol := self._symbol():
            self.post_message(self.Wanted(symbol, None))

    def action_back(self) -> None:
        if self._trail[1:]:
            self._trail.pop()
            self._draw()

    def action_attach(self) -> None:
        if (symbol := self._symbol()) and symbol.path:
            self.post_message(self.Attached(symbol))

    def _symbol(self) -> Symbol | None:
        """The symbol of a node or, on a heading, the symbol that the heading belongs to."""
        node = self._tree.cursor_node
        while node and not node.data:
            node = node.parent
        return node.data.symbol if node and node.data else None

    def _draw(self) -> None:
        rows, root = self._trail[-1], self._tree.clear().root
        starts = [symbol for each in self._trail[-4:] if (symbol := each[0].symbol)]
        matches = sum(1 if row.symbol else row.count for row in rows)
        self._card.border_title = Content(
            one_line(
                tr("Graph: {names}", names=" › ".join(symbol.short for symbol in starts))
                + (" " + tr("· {matches} of that name", matches=matches) if matches > 1 else "")
            )
        )
        _add_rows(root, rows, opened=matches <= 2)
        self._tree.cursor_line = 0
        self.say(f"{starts[-1].name} · {starts[-1].place}", starts[-1].signature)


def _add_rows(node: Node, rows: Sequence[Row], opened: bool = True) -> None:
    for row in rows[:_AT_ONCE]:
        if row.symbol:
            name = one_line(row.symbol.short), "bold" if node.is_root else ""
            guessed = "  " + tr("guessed") if row.guessed else ""
            label = Text.assemble(name, (guessed, "italic"), (f"  {one_line(row.text)}", "dim"))
            _add_rows(node.add(label, Item(row.symbol), expand=opened and bool(row.rows)), row.rows)
        elif row.rows:
            label = Text.assemble((row.text, "italic"), (f"  {row.count:,}", "dim"))
            _add_rows(node.add(label, expand=row.count <= _OPEN_AT_FIRST), row.rows)
        else:
            node.add_leaf(Text(one_line(row.text), "dim"))
    if rest := rows[_AT_ONCE:]:
        node.add(Text(tr("{n:,} more", n=len(rest)), "dim"), Item(rest[0].symbol, rest))
