"""The keys that fit the moment, and the welcome's tips."""

from typing import TYPE_CHECKING

from jace.app.tui.keys import Keymap, key_label

if TYPE_CHECKING:
    from jace.app.tui.app import JaceApp

Hints = list[tuple[str, str]]


def hints(app: "JaceApp") -> Hints:
    """The most useful first: a narrow status bar drops the last."""
    key = app.keymap.label
    if app.transcript.has_focus:
        shown = [active for active in app.screen.active_bindings.values() if active.node is app.transcript]
        by_action = {a.binding.description.lower(): key_label(a.binding.key) for a in reversed(shown) if a.binding.show}
        return [("esc", "back"), *((key, what) for what, key in reversed(by_action.items()) if key != "esc")]
    if app.questions.modal:
        return app.questions.modal.hints() if app.questions.armed else []
    stop = [(key("app.cancel"), "stop")] if app.agent.busy else []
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
