"""The list of commands, the key sheet, and the palette that searches all commands and actions."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from types import NoneType
from typing import ClassVar

from msgspec.structs import replace
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.geometry import Size
from textual.widget import Widget

from jace.agent_core.events.client import CommandInfo, Result, by_topic
from jace.agent_core.events.questions import Option
from jace.app.tui.app import JaceApp
from jace.app.tui.keys import BINDINGS, catalogue, part_of
from jace.widgets.overlay import Overlay
from jace.widgets.picker import Picker


async def show_help(app: JaceApp, result: Result) -> None:
    """Publish the list of commands. Only its end is in view, so it ends with all the names."""
    assert result.report
    groups = by_topic(await app.session.query("commands", list[CommandInfo])).items()
    names = [(topic, " ".join(f"/{command.name}" for command in group)) for topic, group in groups]
    more = ("/help COMMAND", f"Its arguments. {app.keymap.label('app.page_up')} shows what each one does")
    rows = (*result.report.rows, ("At a glance",), *names, more)
    await app.session.query("show_report", NoneType, line="/help", report=replace(result.report, rows=rows))


_HEADINGS = {"app": "Anywhere", "sidebar": "Anywhere", "transcript": "Browsing the transcript"}
_APPROVALS = [
    ("y, enter", "Approve"),
    ("a", "Approve all of this kind"),
    ("tab", "Choose where that holds"),
    ("n", "Reject, with a reason"),
    ("s", "Skip this call"),
    ("m", "Modify and run"),
]
_PLANS = [
    ("enter, esc", "Run; fold, then cancel"),
    ("ctrl+o", "Expand"),
    ("i", "Add instructions and replan"),
    ("e, a, d, l, u", "Edit, add, delete, link, undo"),
]
_COLUMN = 56


class Columns(Widget):
    """Sections of keys, in as many columns as fit."""

    def __init__(self, sections: Mapping[str, Sequence[tuple[str, str]]]) -> None:
        super().__init__()
        self._sections = sections

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def render(self) -> Content:
        return Content("\n").join(self._lines(self.size.width))

    def _lines(self, width: int) -> list[Content]:
        columns: list[list[Content]] = [[] for _ in range(max(1, width // _COLUMN))]
        each = width // len(columns)
        pad = max(len(key) for rows in self._sections.values() for key, _ in rows) + 2
        for heading, rows in self._sections.items():
            column = min(columns, key=len)
            column += ([Content()] if column else []) + [Content.styled(heading, "bold")]
            for key, what in rows:
                lines = textwrap.wrap(what, max(10, each - pad - 2))
                column += [Content.assemble((f"{'' if y else key:{pad}}", "$primary"), t) for y, t in enumerate(lines)]
        across = zip_longest(*columns, fillvalue=Content())
        return [Content.assemble(*(cell.truncate(each, pad=True) for cell in row)) for row in across]


class KeySheet(Overlay):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f1,q,question_mark,enter", "close")]


async def show_keys(app: JaceApp, result: Result) -> None:
    sections: dict[str, list[tuple[str, str]]] = {
        "Anywhere": [],
        "Prompt": [("enter", "Send; while the agent works, steer it")],
        "Approvals": _APPROVALS,
        "Plan review": _PLANS,
    }
    for key_id, binding in catalogue().items():
        part = part_of(key_id)
        rows = sections.setdefault(_HEADINGS.get(part, part.capitalize()), [])
        rows.append((app.keymap.labels(binding), binding.description))
    sections["Anywhere"].sort(key=lambda row: int(row[0][1:]) if re.fullmatch(r"f\d+", row[0]) else 0)
    await app.push_screen(KeySheet("Keys", "↑↓ scroll · /keys ids to rebind", VerticalScroll(Columns(sections))))


_ONLY_AS_KEYS = ("app.palette", "app.interrupt", "app.page_up", "app.page_down")


class CommandPalette(Overlay):
    def on_picker_picked(self, message: Picker.Picked) -> None:
        self.action_close(message.option.value)


async def show_palette(app: JaceApp, _: Result | None) -> None:
    commands = {f"/{command.name}": command for command in await app.session.query("commands", list[CommandInfo])}
    options = [
        Option(value=f"/{command.name}", label=f"/{command.name}", note=command.summary, group=topic)
        for topic, group in by_topic(commands.values()).items()
        for command in group
    ]
    options += [
        Option(value=binding.action, label=binding.description, note=app.keymap.label(binding.id), group="Actions")
        for binding in BINDINGS
        if isinstance(binding, Binding) and binding.id and binding.id not in _ONLY_AS_KEYS
    ]
    picked = await app.push_screen_wait(CommandPalette("Commands and actions", "enter run", Picker(options)))
    if picked is None:
        return
    if picked not in commands:
        app.call_later(app.run_action, picked)
    elif commands[picked].usage[:1] in ("", "["):
        app.action_command(picked)
    else:
        app.composer.insert(f"{picked} ")
