"""The App's own keys, the list of every key that can be rebound, and the check of `[ui.keys]`."""

import difflib
import importlib
import re
import unicodedata
from collections.abc import Iterator, Mapping

from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.keys import KEY_NAME_REPLACEMENTS, format_key

from jace.agent_core.text.language import tr

BINDINGS: list[BindingType] = [
    Binding("escape", "cancel", "Stop the turn", id="app.cancel"),
    Binding("ctrl+c", "interrupt", "Copy, clear, stop or quit", id="app.interrupt", priority=True),
    Binding("shift+tab", "next_mode", "Next permission mode", id="app.permissions", priority=True),
    Binding("ctrl+p", "panel('palette')", "Command palette", id="app.palette", priority=True),
    Binding("f1", "command('/keys')", "Key sheet", id="app.keys", priority=True),
    Binding("ctrl+o", "toggle_blocks", "Open or fold all blocks", id="app.blocks", priority=True),
    Binding("ctrl+f", "search", "Search the transcript", id="app.search", priority=True),
    Binding("ctrl+up", "browse", "Browse the blocks", id="app.browse", priority=True),
    Binding("pageup", "page(-1)", "Scroll up", id="app.page_up", priority=True),
    Binding("pagedown", "page(1)", "Scroll down", id="app.page_down", priority=True),
    Binding("ctrl+b", "flip('sidebar')", "Show or hide the sidebar", id="app.sidebar", priority=True),
    Binding("f6", "command('/agents')", "Agents' transcripts", id="app.agents", priority=True),
    Binding("alt+n,f12", "switch_session(1)", "Next session", id="app.next_session", priority=True),
    Binding("alt+p", "switch_session(-1)", "Previous session", id="app.previous_session", priority=True),
    Binding("f8", "flip('status_bar')", "Show or hide the status bar", id="app.status_bar", priority=True),
    Binding("f9", "flip('mouse')", "Release or take the mouse", id="app.mouse", priority=True),
    Binding("f5", "command('/tree')", "Plan in detail", id="sidebar.plan", priority=True),
    Binding("f4", "command('/diff')", "Changes in detail", id="sidebar.changes", priority=True),
    Binding("f2", "command('/context')", "Context in detail", id="sidebar.context", priority=True),
    Binding("f3", "command('/cost')", "Cost in detail", id="sidebar.cost", priority=True),
]

_MODULES_WITH_KEYS = (
    "jace.app.tui.composer",
    "jace.widgets.transcript.reader",
    "jace.widgets.pager",
    "jace.widgets.review",
)
"""Modules that load late and have bindings with an id, which `catalogue` would otherwise miss."""
_EVERYWHERE = {"app", "sidebar"}
_WHILE_TYPING = {*_EVERYWHERE, "prompt"}
_AT_HOME = {*_WHILE_TYPING, "transcript"}
_EDITING = ("enter", "backspace", "delete", "left", "right")
_MODIFIERS = ("alt", "ctrl", "shift", "super")
_NAMED = "escape|enter|tab|space|backspace|delete|insert|home|end|pageup|pagedown|up|down|left|right|f[1-9]|f1[0-9]"
_SPELLINGS = {"esc": "escape", "return": "enter", "del": "delete", "pgup": "pageup", "pgdn": "pagedown"}
_SPELLINGS |= {"control": "ctrl", "option": "alt", "meta": "alt", "cmd": "super"}


def catalogue() -> dict[str, Binding]:
    """Every binding that can be rebound, by id, with its default keys."""
    for module in _MODULES_WITH_KEYS:
        importlib.import_module(module)
    # Sorted, since the order in which classes were imported depends on what the user has opened.
    kinds = sorted(_our_nodes(DOMNode), key=lambda kind: (kind.__module__, kind.__name__), reverse=True)
    bindings = [*BINDINGS, *(binding for kind in kinds for binding in vars(kind).get("BINDINGS", ()))]
    return {binding.id: binding for binding in bindings if isinstance(binding, Binding) and binding.id}


def _our_nodes(base: type[DOMNode]) -> Iterator[type[DOMNode]]:
    for kind in base.__subclasses__():
        if kind.__module__.startswith("jace."):
            yield kind
        yield from _our_nodes(kind)


class Keymap:
    """`[ui.keys]`, checked. A bad line is left out, and `problems` says why."""

    def __init__(self, table: Mapping[str, str]) -> None:
        self.changes: dict[str, str] = {}
        self.problems: list[str] = []
        self._known = catalogue() if table else {b.id: b for b in BINDINGS if isinstance(b, Binding) and b.id}
        for key_id, keys in table.items():
            try:
                self.changes[key_id] = self._checked(key_id, keys)
            except ValueError as error:
                self.problems.append(tr('ui.keys."{id}" is ignored: {error}', id=key_id, error=error))
        # Dropping one change brings back its default key, which another change may have taken.
        while clash := next(self._clashes(), None):
            key_id, key, other = clash
            del self.changes[key_id]
            self.problems.append(
                tr(
                    'ui.keys."{id}" is ignored: {key} is the key of {other}. Rebind that one too.',
                    id=key_id,
                    key=key,
                    other=other,
                )
            )

    def keys(self, binding: Binding) -> list[str]:
        return self.changes.get(binding.id or "", binding.key).split(",")

    def label(self, key_id: str) -> str:
        """The first key of one of the App's bindings, as a hint shows it."""
        return key_label(self.keys(self._known[key_id])[0])

    def labels(self, binding: Binding) -> str:
        """Its first two keys. Any further ones are other terminals' spellings of them."""
        return ", ".join(map(key_label, self.keys(binding)[:2]))

    def _checked(self, key_id: str, text: str) -> str:
        if key_id not in self._known:
            near = difflib.get_close_matches(key_id.lower(), self._known, n=1, cutoff=0.5)
            guess = " " + tr("Did you mean {name}?", name=near[0]) if near else ""
            raise ValueError(tr("no key has this id.{guess} /keys ids lists them.", guess=guess))
        keys = [_parsed(part) for part in text.split(",")]
        for key in keys:
            typed = key not in self._known[key_id].key.split(",") and _types_text(key)
            if typed and part_of(key_id) in _WHILE_TYPING:
                raise ValueError(tr("{key} is needed for typing. Add ctrl+ or alt+.", key=key_label(key)))
        return ",".join(keys)

    def _clashes(self) -> Iterator[tuple[str, str, str]]:
        for key_id in self.changes:
            taken = set(self.keys(self._known[key_id])) - set(self._known[key_id].key.split(","))
            for other, binding in self._known.items():
                parts = {part_of(key_id), part_of(other)}
                if other != key_id and (len(parts) == 1 or (parts & _EVERYWHERE and parts <= _AT_HOME)):
                    yield from ((key_id, key_label(key), other) for key in self.keys(binding) if key in taken)


def key_label(key: str) -> str:
    *modifiers, name = key.split("+")
    if not re.fullmatch(_NAMED, name):
        name = format_key(name)
    return "+".join([*modifiers, "esc" if name == "escape" else name])


def part_of(key_id: str) -> str:
    """The part of the screen in which a key works. The transcript's pager and search bar are parts of their own."""
    inner = re.match(r"transcript\.(pager|search)_", key_id)
    return inner[1] if inner else key_id.partition(".")[0]


def _types_text(key: str) -> bool:
    name = key.removeprefix("shift+")
    return name == "space" or key in _EDITING or not ("+" in name or re.fullmatch(_NAMED, name))


def _parsed(text: str) -> str:
    """`Ctrl-B` as Textual's `ctrl+b`."""
    text = text.strip()
    *modifiers, name = (_SPELLINGS.get(word, word) for word in re.split(r"\s*[+-]\s*(?=.)", text.lower()))
    if len(name) == 1:
        sign = re.sub("[- ]", "_", unicodedata.name(name, "").lower())
        name = (name if modifiers else text) if name.isalnum() else KEY_NAME_REPLACEMENTS.get(sign, sign)
    elif not re.fullmatch(_NAMED, name):
        name = ""
    if not name or not set(modifiers) <= set(_MODIFIERS):
        raise ValueError(tr('{text!r} is not a key. Write it like "ctrl+t", "alt+enter" or "f7".', text=text))
    return "+".join([*sorted(set(modifiers)), name])
