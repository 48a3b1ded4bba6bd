"""A question with the answers yes and no."""

from typing import ClassVar

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.widgets import Static

from jace.agent_core.events import QuestionAsked
from jace.agent_core.questions import Confirm
from jace.agent_core.text import revealed
from jace.themes.palette import Palette
from jace.widgets.key_button import KeyButton
from jace.widgets.questions.modal import Details, QuestionModal
from jace.widgets.questions.preview import Preview

_TITLE_FITS = 64


class ConfirmModal(QuestionModal):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]

    def __init__(self, asked: QuestionAsked, confirm: Confirm, palette: Palette) -> None:
        # Trust is not given by a habitual Enter.
        enter = {} if confirm.personal else {"enter": "yes"}
        fits = cell_len(confirm.title) <= _TITLE_FITS
        super().__init__(asked, confirm.title if fits else "Confirm", {"y": "yes", "n": "no", **enter})
        self._text = confirm.text if fits else f"{confirm.title}\n{confirm.text}"
        self._confirm = confirm
        self._palette = palette

    def compose(self) -> ComposeResult:
        with Details():
            if self._text:
                yield Static(Content(revealed(self._text)))
            for shown in self._confirm.displays:
                heading = (
                    (revealed(f"{shown.verb} {shown.subject}"), "bold"),
                    (f"  {revealed(shown.note)}", "$text-muted"),
                )
                yield Static(Content.assemble(*heading), classes="heading")
                if shown.body:
                    yield Preview(shown, self._palette)
        with HorizontalGroup(id="choosing", classes="buttons"):
            yield KeyButton("y", "Yes", main=not self._confirm.personal)
            yield KeyButton("n", "No")
