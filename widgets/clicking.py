"""Makes a part of a line run an action of the App when it is clicked."""

import re

from textual.content import Content
from textual.style import Style

_KEY_NAMES = {"esc": "escape", "?": "question_mark"}


def clickable(text: Content, action: str, argument: str) -> Content:
    """Its widget should turn `auto_links` off, or the text loses its colours."""
    return text.stylize(Style.from_meta({"@click": f"app.{action}({argument!r})"}))


def pressing(text: Content, key: str) -> Content:
    """A click presses the key that a hint names. A hint of several keys, such as `↑↓`, takes no click."""
    if not re.fullmatch(r"[a-z0-9+]+|[/?]", key):
        return text
    return clickable(text, "simulate_key", _KEY_NAMES.get(key, key))
