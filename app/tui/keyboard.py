"""Which pane a key is for, what Ctrl+C does at this moment, and which keys to show as hints."""

import time
from typing import TYPE_CHECKING

from textual.binding import Binding
from textual.events import Event, Key, MouseEvent, Paste

from jace.agent_core.events.client import is_command
from jace.agent_core.text.language import marked, tr
from jace.app.tui.keys import Keymap, key_label
from jace.widgets.editor import text_of_key

if TYPE_CHECKING:
    from jace.app.tui.app import JaceApp
    from jace.app.tui.session_view import SessionView

_SECOND_PRESS = 3.0
_SECOND_ESCAPE = 1.0
_ON_EVERY_SCREEN = ("interrupt", "quit", "flip", "focus_next", "focus_previous")


class Keyboard:
    def __init__(self, app: "JaceApp") -> None:
        self._app = app
        self._quit_offered_until = 0.0
        self._rewind_offered_until = 0.0
        self._held: list[Event] = []

    def hold(self, event: Event) -> bool:
        """Keep an event until there is a session: the first key that does more than type, and all that follow."""
        if isinstance(event, MouseEvent):
            return True
        typing = isinstance(event, Key) and event.key != "question_mark" and event.is_printable
        if isinstance(event, Key | Paste) and (self._held or not typing):
            self._held.append(event)
            if [getattr(each, "key", "") for each in self._held[-2:]] == ["ctrl+c"] * 2:
                self._app.sessions.quit()
            return True
        return False

    def forget(self) -> None:
        self._held.clear()

    async def release(self) -> None:
        while self._held and self._app.view.connected:
            event = self._held.pop(0)
            # The App acts on its own keys at once, while earlier ones may still wait in the prompt's queue.
            if isinstance(event, Key) and not text_of_key(event):
                await self._app.prompt.catch_up()
            await self._app.on_event(event)

    async def route(self, event: Key | Paste) -> bool:
        """Give the focus to the pane that the key is for. True means that the key is used up."""
        if not self._app.view.has_panes:
            return False
        app, questions = self._app, self._app.questions
        cancels = app.keymap.changes.get("app.cancel", "escape").split(",")
        if app.at_home and isinstance(event, Key) and event.key in cancels and "escape" not in cancels:
            # Only Esc is shared with the prompt. Another key must act before the prompt's editing keys do.
            app.action_cancel()
            return True
        resumes = isinstance(event, Key) and event.key == "enter" and app.view.lost and app.at_home
        if resumes and app.prompt.has_focus and not is_command(app.prompt.text):
            app.sessions.resume()
            return True
        if not app.at_home or app.transcript.has_focus:
            questions.typed_elsewhere(event)
        elif questions.intercept(event):
            return True
        elif questions.modal and questions.armed:
            questions.modal.take_focus()
        elif not app.composer.has_focus_within:
            app.screen.set_focus(app.prompt)
        return False

    def allows(self, action: str) -> bool:
        """Whether an action of the App may run. While another screen is open, most keys are left to it."""
        app = self._app
        if action == "browse" and app.transcript.has_focus:
            return False
        if action == "next_mode" and app.questions.modal and app.questions.modal.editing:
            return False
        return app.at_home or action in _ON_EVERY_SCREEN

    def escape(self) -> None:
        """Stop what runs. With nothing to stop and an empty prompt, a second press goes back to an earlier message."""
        app, view = self._app, self._app.view
        may_rewind = view.connected and view.link.state.idle and view.link.state.turns and not app.prompt.text
        offered_until, self._rewind_offered_until = self._rewind_offered_until, 0.0
        if may_rewind and time.monotonic() < offered_until:
            app.flash("")
            view.start_command("/rewind")
            return
        view.cancel()
        if may_rewind:
            self._rewind_offered_until = time.monotonic() + _SECOND_ESCAPE
            app.flash(tr("{key} again to go back", key=app.keymap.label("app.cancel")))

    def interrupt(self) -> None:
        app = self._app
        if app.at_home and app.transcript.copy_selection():
            return
        if app.at_home and app.prompt.text:
            app.prompt.clear()
        elif time.monotonic() < self._quit_offered_until:
            app.sessions.quit(stopping=app.at_home)
        else:
            if app.at_home:
                app.view.cancel()
            app.flash(tr("{key} again to quit", key=app.keymap.label("app.interrupt")))
            self._quit_offered_until = time.monotonic() + _SECOND_PRESS


Hints = list[tuple[str, str]]
_BROWSING = {
    "transcript.leave": marked("back"),
    "transcript.fold": marked("unfold"),
    "transcript.read": marked("view"),
    "transcript.copy": marked("copy"),
}


def hints(view: "SessionView", keymap: Keymap) -> Hints:
    """The keys that fit the moment, the most useful first, since a narrow status bar drops the last."""
    key = keymap.label
    if view.has_panes and view.transcript.has_focus:
        bindings = {binding.id: binding for binding in view.transcript.BINDINGS if isinstance(binding, Binding)}
        return [(key_label(keymap.keys(bindings[name])[0]), tr(what)) for name, what in _BROWSING.items()]
    if view.lost:
        return [("enter", tr("resume")), ("/exit", tr("quit"))]
    if view.has_panes and view.questions.modal:
        return view.questions.modal.hints() if view.questions.armed else []
    works = view.composer.busy or (view.has_panes and view.activity.has_commands)
    stop = [(key("app.cancel"), tr("stop"))] if works else []
    general = [(key("app.palette"), tr("palette")), (key("app.keys"), tr("keys"))]
    # Each key and each action once, by its first mention.
    found: dict[str, str] = {}
    for shown_key, what in (*view.composer.hints(), *stop, *general):
        if shown_key not in found and what not in found.values():
            found[shown_key] = what
    return list(found.items())


def tips(keymap: Keymap) -> Hints:
    return [
        ("/  @  !", tr("run a command, attach a file, or use the shell")),
        (keymap.label("app.permissions"), tr("choose what Jace may do without asking you first")),
        (keymap.label("app.palette"), tr("find any action; {key} shows the keys", key=keymap.label("app.keys"))),
    ]
