"""The keys that fit the moment, and the welcome's tips."""

from typing import TYPE_CHECKING

from textual.binding import Binding

from jace.app.tui.keys import Keymap, key_label

if TYPE_CHECKING:
    from jace.app.tui.app import JaceApp

Hints = list[tuple[str, str]]
_BROWSING = {
    "transcript.leave": "back",
    "transcript.fold": "open",
    "transcript.read": "read",
    "transcript.copy": "copy",
}


def hints(app: "JaceApp") -> Hints:
    """The most useful first: a narrow status bar drops the last."""
    key = app.keymap.label
    if app.transcript.has_focus:
        bindings = {binding.id: binding for binding in app.transcript.BINDINGS if isinstance(binding, Binding)}
        return [(key_label(app.keymap.keys(bindings[name])[0]), what) for name, what in _BROWSING.items()]
    if app.questions.modal:
        return app.questions.modal.hints() if app.questions.armed else []
    stop = [(key("app.cancel"), "stop")] if app.composer.busy else []
    general = [(key("app.palette"), "palette"), (key("app.keys"), "keys")]
    # Each key and each action once, by its first mention.
    found: dict[str, str] = {}
    for shown_key, what in (*app.composer.hints(), *stop, *general):
        if shown_key not in found and what not in found.values():
            found[shown_key] = what
    return list(found.items())


def tips(keymap: Keymap) -> Hints:
    return [
        ("/  @  !", "run a command, attach a file, or use the shell"),
        (keymap.label("app.permissions"), "choose what runs unasked: ask, edits, auto, read-only"),
        (keymap.label("app.palette"), f"find any action; {keymap.label('app.keys')} shows the keys"),
    ]
