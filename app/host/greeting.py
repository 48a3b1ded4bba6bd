"""A host's first lines to a client. The screen's first frame waits for one, so this does not import asyncio."""

import logging
import sys
from typing import Any, Self

from jace.agent_core.errors import JaceError
from jace.agent_core.events.data import Data

log = logging.getLogger(__name__)


class Failure(Data, frozen=True):
    """An exception as plain data."""

    classes: tuple[tuple[str, str], ...]
    """The module and name of its class, then of each base."""
    message: str
    fields: dict[str, str | int | float | bool | None]

    @classmethod
    def of(cls, error: Exception) -> Self:
        if not isinstance(error, JaceError | OSError):
            log.error("A call to the host failed", exc_info=error)
            error = JaceError(
                "Jace hit a fault of its own ({kind}: {error}). The debug log has the details.",
                kind=type(error).__name__,
                error=error,
            )
        fields = {key: value for key, value in vars(error).items() if isinstance(value, str | int | float | None)}
        return cls(tuple((kind.__module__, kind.__name__) for kind in type(error).__mro__), str(error), fields)

    def error(self) -> Exception:
        """An exception of the nearest class that this process has loaded. No handler here can name another."""
        kinds = (getattr(sys.modules.get(module), name, None) for module, name in self.classes)
        kind = next((each for each in kinds if isinstance(each, type) and issubclass(each, Exception)), JaceError)
        error = kind.__new__(kind)
        error.args = (self.message,)
        vars(error).update(self.fields)
        return error


class Greeting(Data, frozen=True, kw_only=True):
    """A host's first line. A client that joins through its socket has first sent the session's id, as a line."""

    failure: Failure | None = None
    look: dict[str, Any] | None = None
    """The settings of the screen. Such a line comes as soon as they are loaded, and the greeting proper follows."""
    session_id: str = ""
    front_end: str = ""
    """The setting `ui.front_end`."""
    home: str = ""
    elsewhere: bool = False
    """The session is live in another host, so this one exits."""
