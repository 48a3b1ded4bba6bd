"""Completion of `/commands`, their arguments and `@paths`, for any front end."""

from jace.app.completion.completer import Completer
from jace.app.completion.items import Completions, Item

__all__ = ["Completer", "Completions", "Item"]
