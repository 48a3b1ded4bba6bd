"""The list of commands, the key sheet, and the palette that searches all commands and actions."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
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
from jace.agent_core.text.language import marked, tr
from jace.app.tui.app import JaceApp
from jace.app.tui.keys import BINDINGS, catalogue, part_of
from jace.widgets.overlay import Overlay
from jace.widgets.picker import Picker
from jace.widgets.render.lines import text_of, wrap_text


async def show_help(app: JaceApp, result: Result) -> None:
    """Publish the list of commands. Only its end is in view, so it ends with all the names."""
    assert result.report
    groups = by_topic(await app.session.query("commands", list[CommandInfo])).items()
    names = [(topic, " ".join(f"/{command.name}" for command in group)) for topic, group in groups]
    more = (
        tr("/help COMMAND"),
        tr("Its arguments. {key} shows what each one does", key=app.keymap.label("app.page_up")),
    )
    rows = (*result.report.rows, (tr("At a glance"),), *names, more)
    await app.session.query("show_report", NoneType, line="/help", report=replace(result.report, rows=rows))


HEADINGS = {
    "app": marked("Anywhere"),
    "sidebar": marked("Anywhere"),
    "prompt": marked("At the prompt"),
    "transcript": marked("Browsing the transcript"),
    "search": marked("Search"),
    "pager": marked("Pager"),
    "review": marked("Review"),
}
_APPROVALS = [
    ("y, enter", marked("Approve")),
    ("a", marked("Always allow this kind")),
    ("tab", marked("Choose where that holds")),
    ("n", marked("Reject, with a reason")),
    ("s", marked("Skip this call")),
    ("m", marked("Modify and run")),
]
_PLANS = [
    ("enter, esc", marked("Run; fold, then cancel")),
    ("ctrl+o", marked("Expand")),
    ("i", marked("Add instructions and replan")),
    ("e, a, d, l, u", marked("Edit, add, delete, link, undo")),
]
_COLUMN = 56


class Columns(Widget):
    """Sections of keys, in as many columns as fit."""

    def __init__(self, sections: Mapping[str, Sequence[tuple[str, str]]]) -> None:
        super().__init__()
        self._lines = cache(partial(_in_columns, sections))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def render(self) -> Content:
        return Content("\n").join(self._lines(self.size.width))


def _in_columns(sections: Mapping[str, Sequence[tuple[str, str]]], width: int) -> list[Content]:
    columns: list[list[Content]] = [[] for _ in range(max(1, width // _COLUMN))]
    each = width // len(columns)
    pad = max(len(key) for rows in sections.values() for key, _ in rows) + 2
    for heading, rows in sections.items():
        column = min(columns, key=len)
        column += ([Content()] if column else []) + [Content.styled(heading, "bold")]
        for key, what in rows:
            lines = map(text_of, wrap_text(what, max(10, each - pad - 2), None))
            column += [Content.assemble((f"{'' if y else key:{pad}}", "$primary"), t) for y, t in enumerate(lines)]
    across = zip_longest(*columns, fillvalue=Content())
    return [Content.assemble(*(cell.truncate(each, pad=True) for cell in row)) for row in across]


class KeySheet(Overlay):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f1,q,question_mark,enter", "close")]


async def show_keys(app: JaceApp, result: Result) -> None:
    sections: dict[str, list[tuple[str, str]]] = {
        tr("Anywhere"): [],
        tr("At the prompt"): [("enter", tr("Send; while the agent works, steer it"))],
        tr("Approvals"): [(key, tr(what)) for key, what in _APPROVALS],
        tr("Plan review"): [(key, tr(what)) for key, what in _PLANS],
    }
    for key_id, binding in catalogue().items():
        rows = sections.setdefault(tr(HEADINGS[part_of(key_id)]), [])
        rows.append((app.keymap.labels(binding), tr(binding.description)))
    sections[tr("Anywhere")].sort(key=lambda row: int(row[0][1:]) if re.fullmatch(r"f\d+", row[0]) else 0)
    await app.push_screen(
        KeySheet(tr("Keys"), tr("↑↓ scroll · /keys ids to rebind"), VerticalScroll(Columns(sections)))
    )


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
        Option(
            value=binding.action, label=tr(binding.description), note=app.keymap.label(binding.id), group=tr("Actions")
        )
        for binding in BINDINGS
        if isinstance(binding, Binding) and binding.id and binding.id not in _ONLY_AS_KEYS
    ]
    picked = await app.push_screen_wait(CommandPalette(tr("Commands and actions"), tr("enter run"), Picker(options)))
    if picked is None:
        return
    if picked not in commands:
        app.call_later(app.run_action, picked)
    elif commands[picked].usage[:1] in ("", "["):
        app.action_command(picked)
    else:
        app.composer.insert(f"{picked} ")
