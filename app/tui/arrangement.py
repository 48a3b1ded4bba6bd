"""Which parts of the screen are switched on: the sidebar, the status bar and the mouse."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from jace.agent_core.events.display import Report
from jace.agent_core.text.language import tr
from jace.widgets.textual_fixes import switch_mouse

if TYPE_CHECKING:
    from jace.app.tui.app import JaceApp

_FEWEST_COLUMNS, _FEWEST_ROWS = 30, 8
_RULED_ROWS = 42
_ROOMY_ROWS = 16
"""In fewer, a question needs the rows of the top line and the activity."""


class Arrangement:
    def __init__(self, app: "JaceApp") -> None:
        self._app = app
        self._peeking = False
        """The user asked for the sidebar although the terminal is narrow."""
        self._mouse = app.look.mouse

    def follow_settings(self) -> None:
        app, ui = self._app, self._app.look
        self._peeking &= self._narrow
        if app.view.has_panes:
            app.view.sidebar.set_class(not (self._peeking if self._narrow else ui.sidebar), "-folded")
            app.view.activity.display = app.size.height >= _ROOMY_ROWS
            app.view.activity.refresh()
        app.sessions.strip.display = app.size.height >= _ROOMY_ROWS or len(app.sessions.views) > 1
        app.sessions.strip.set_class(app.size.height >= _RULED_ROWS, "-ruled")
        too_small = app.size.width < _FEWEST_COLUMNS or app.size.height < _FEWEST_ROWS
        app.view.status_bar.display = ui.status_bar or too_small
        app.view.status_bar.alarm = tr("Too small: enlarge") if too_small else ""
        if ui.mouse != self._mouse:
            self._mouse = ui.mouse
            switch_mouse(app, ui.mouse)

    async def switch(self, setting: str, wanted: bool | None) -> None:
        """Follow a setting that a command has set to `wanted`. With `None`, flip the setting."""
        app = self._app
        if setting == "sidebar" and self._narrow:
            self._peeking = not self._peeking if wanted is None else wanted
        elif wanted is None:
            value = not getattr(app.look, setting)
            app.look = replace(app.look, **{setting: value})
            if caveat := await app.session.query("prefer", str, name=setting, value=value):
                app.transcript.show(Report(text=caveat))
        else:
            app.look = replace(app.look, **{setting: wanted})
        self.follow_settings()
        if setting == "mouse":
            key = app.keymap.label("app.mouse")
            app.flash(
                tr("Jace has the mouse")
                if self._mouse
                else tr("The terminal has the mouse; {key} takes it back", key=key)
            )
        elif setting == "sidebar" and app.view.sidebar.is_blank:
            app.flash(tr("The sidebar has nothing to show yet"))

    @property
    def _narrow(self) -> bool:
        return self._app.size.width < self._app.look.sidebar_from
