"""What /theme, /sidebar, /statusbar and /mouse do on the screen."""

from textual.content import Content
from textual.widgets import Static

from jace.agent_core.errors import SettingsError
from jace.agent_core.events.client import Places, Result
from jace.agent_core.events.display import Display
from jace.agent_core.events.questions import Option
from jace.agent_core.text import printable
from jace.agent_core.text.language import Message, local, marked, tr
from jace.app.theme_files import load_theme, theme_files, theme_names
from jace.app.tui.app import JaceApp
from jace.widgets.overlay import Overlay
from jace.widgets.picker import Picker
from jace.widgets.questions.modal import Preview

_BUILT_IN = (marked("dark"), marked("light"), marked("high-contrast"), marked("terminal"))
_SAMPLE = Display(
    verb="Edit",
    kind="diff",
    path="pricing.py",
    body="@@ -1,3 +1,3 @@\n def total(cart: Cart) -> float:  # a sample\n"
    '     subtotal = cart.sum("price") * 1.2\n-    return subtotal\n+    return subtotal - cart.discount\n',
)


class ThemePicker(Overlay):
    """The list of themes. The whole screen previews the highlighted one."""

    DEFAULT_CSS = "ThemePicker { background: transparent; }"

    def __init__(self, app: JaceApp, places: Places) -> None:
        files = theme_files(places)
        notes = {name: Message(name).translation for name in _BUILT_IN} | dict.fromkeys(files, tr("yours"))
        options = [Option(value=name, label=name, note=notes.get(name, "")) for name in theme_names(places)]
        self._jace, self._places = app, places
        self._sample = Preview(_SAMPLE, app.palette)
        self._problem = Static(classes="problem")
        picker = Picker(options, app.look.theme if app.no_color else app.palette.name)
        super().__init__(tr("Theme"), tr("↑↓ preview · enter keep"), picker, self._sample, self._problem)

    def on_picker_highlighted(self, message: Picker.Highlighted) -> None:
        problem = tr("NO_COLOR is set, so no theme shows.") if self._jace.no_color else ""
        try:
            self._jace.set_palette(load_theme(self._places, message.option.value))
        except SettingsError as error:
            problem = printable(local(error))
        self._sample.set_palette(self._jace.palette)
        self._problem.update(Content(problem))
        self._problem.display = bool(problem)

    def on_picker_picked(self, message: Picker.Picked) -> None:
        self.action_close(message.option.value)


async def show_theme(app: JaceApp, result: Result) -> None:
    places = await app.session.query("places", Places)
    if result.data:
        app.set_palette(load_theme(places, result.data_as(str)))
        if result.report:
            app.transcript.show(result.report)
        return
    before = app.palette
    name = await app.push_screen_wait(ThemePicker(app, places))
    if name != app.palette.name:
        app.set_palette(before)
    if name:
        app.action_command(f"/theme {name}")


async def show_layout(app: JaceApp, result: Result) -> None:
    setting, wanted, caveat = result.data_as(tuple[str, bool | None, str])
    await app.arrangement.switch(setting, wanted)
    if caveat:
        app.show_error(caveat)
