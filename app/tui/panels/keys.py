"""The key sheet."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widget import Widget

from jace.app.commands.command import Outcome
from jace.app.tui.app import JaceApp
from jace.app.tui.keys import catalogue
from jace.widgets.overlay import Overlay

_HEADINGS = {"app": "Anywhere", "sidebar": "Anywhere"}
_APPROVALS = [
    ("y, enter", "Approve"),
    ("a", "Approve all of this kind"),
    ("tab", "Choose how far a reaches"),
    ("n", "Reject, with a reason"),
    ("s", "Skip this call"),
    ("m", "Modify and run"),
]
_COLUMN = 48


class Columns(Widget):
    """Sections of keys, in as many columns as fit."""

    def __init__(self, sections: dict[str, list[tuple[str, str]]]) -> None:
        super().__init__()
        pad = max(len(key) for rows in sections.values() for key, _ in rows) + 2
        self._sections = [
            [
                Content.styled(heading, "bold"),
                *(Content.assemble((key.ljust(pad), "$primary"), what) for key, what in rows),
            ]
            for heading, rows in sections.items()
        ]

    def get_content_height(self, container: object, viewport: object, width: int) -> int:
        return len(self._lines(width))

    def render(self) -> Content:
        return Content("\n").join(self._lines(self.size.width))

    def _lines(self, width: int) -> list[Content]:
        columns: list[list[Content]] = [[] for _ in range(max(1, width // _COLUMN))]
        for section in self._sections:
            shortest = min(columns, key=len)
            shortest += [Content(), *section] if shortest else section
        each = width // len(columns)
        return [
            Content.assemble(
                *((c[y] if y < len(c) else Content()).truncate(each, ellipsis=True, pad=True) for c in columns)
            )
            for y in range(max(map(len, columns)))
        ]


class KeySheet(Overlay):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f1,q,question_mark,enter", "close")]


async def show(app: JaceApp, outcome: Outcome) -> None:
    sections: dict[str, list[tuple[str, str]]] = {"Anywhere": [], "Prompt": [], "Approvals": _APPROVALS}
    for key_id, binding in catalogue().items():
        part = key_id.partition(".")[0]
        rows = sections.setdefault(_HEADINGS.get(part, part.capitalize()), [])
        rows.append((app.keymap.labels(binding), binding.description))
    await app.push_screen(KeySheet("Keys", "↑↓ scroll · /keys ids to rebind", VerticalScroll(Columns(sections))))
