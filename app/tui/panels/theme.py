"""The picker of themes. The whole screen previews the highlighted one."""

from textual.content import Content
from textual.widgets import Static

from jace.agent_core.commands.command import Outcome
from jace.agent_core.errors import SettingsError
from jace.agent_core.events.display import Display
from jace.agent_core.events.questions import Option
from jace.agent_core.text import printable
from jace.app.theme_files import load_theme, theme_files, theme_names
from jace.app.tui.app import JaceApp
from jace.widgets.overlay import Overlay
from jace.widgets.picker import Picker
from jace.widgets.questions.preview import Preview

_SAMPLE = Display(
    verb="Edit",
    kind="diff",
    path="pricing.py",
    body="@@ -1,3 +1,3 @@\n def total(cart: Cart) -> float:  # a sample\n"
    '     subtotal = cart.sum("price") * 1.2\n-    return subtotal\n+    return subtotal - cart.discount\n',
)


class ThemePicker(Overlay):
    def __init__(self, session: JaceApp) -> None:
        config = session.agent.config
        files = theme_files(config)
        options = [Option(value=name, label=name, note="yours" * (name in files)) for name in theme_names(config)]
        self._session = session
        self._sample = Preview(_SAMPLE, session.palette)
        self._problem = Static(classes="problem")
        picker = Picker(options, config.settings.ui.theme)
        super().__init__("Theme", "↑↓ preview · enter keep", picker, self._sample, self._problem)

    def on_picker_highlighted(self, message: Picker.Highlighted) -> None:
        problem = "NO_COLOR is set, so no theme shows." if self._session.no_color else ""
        try:
            self._session.set_palette(load_theme(self._session.agent.config, message.option.value))
        except SettingsError as error:
            problem = printable(str(error))
        self._sample.set_palette(self._session.palette)
        self._problem.update(Content(problem))
        self._problem.display = bool(problem)

    def on_picker_picked(self, message: Picker.Picked) -> None:
        self.action_close(message.option.value)


async def show(app: JaceApp, outcome: Outcome) -> None:
    if outcome.data:
        app.set_palette(load_theme(app.agent.config, outcome.data))
        if outcome.report:
            app.transcript.show(outcome.report)
        return
    before = app.palette
    name = await app.push_screen_wait(ThemePicker(app))
    if name != app.palette.name:
        app.set_palette(before)
    if name:
        app.action_command(f"/theme {name}")
