"""A question with the answers yes and no."""

from typing import ClassVar

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.widgets import Static

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.display import Display
from jace.agent_core.events.questions import TAKE_ALL, Confirm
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
        take = {"t": "all"} if confirm.extra else {}
        fits = cell_len(confirm.title) <= _TITLE_FITS
        super().__init__(asked, confirm.title if fits else "Confirm", {"y": "yes", "n": "no", **enter, **take})
        self._text = confirm.text if fits else f"{confirm.title}\n{confirm.text}"
        self._confirm = confirm
        self._palette = palette

    def compose(self) -> ComposeResult:
        extra = self._confirm.extra
        with Details():
            yield from self._part(self._text, self._confirm.displays)
            if extra:
                yield Static(Content.styled(revealed(extra.title), "bold $warning"), classes="heading")
                yield from self._part(extra.text, extra.displays)
        with HorizontalGroup(id="choosing", classes="buttons"):
            yield KeyButton("y", "Yes", main=not self._confirm.personal)
            if extra:
                yield KeyButton("t", "Take all")
            yield KeyButton("n", "No")

    def choose(self, choice: str) -> None:
        if choice == "all":
            self.answer(TAKE_ALL)
        else:
            super().choose(choice)

    def _part(self, text: str, displays: tuple[Display, ...]) -> ComposeResult:
        if text:
            yield Static(Content(revealed(text)))
        for shown in displays:
            heading = (revealed(f"{shown.verb} {shown.subject}"), "bold"), (f"  {revealed(shown.note)}", "$text-muted")
            yield Static(Content.assemble(*heading), classes="heading")
            if shown.body:
                yield Preview(shown, self._palette)
