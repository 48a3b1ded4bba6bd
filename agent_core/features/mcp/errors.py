"""What goes wrong with a server, in words."""

from jace.agent_core.errors import JaceError
from jace.agent_core.text import one_line


class CannotStart(JaceError):
    """A server cannot start, and trying again would not help."""


def cause(error: BaseException) -> BaseException:
    """The error itself, out of the wrappers of the SDK's task groups and OAuth steps."""
    if isinstance(error, BaseExceptionGroup):
        return cause(error.exceptions[0])
    inner = cause(error.__cause__) if error.__cause__ else None
    return inner if isinstance(inner, JaceError) else error


def in_words(error: BaseException) -> str:
    error = cause(error)
    text = str(error) or type(error).__name__
    if (detail := str(error.__cause__ or "")) not in text:
        text = f"{text}: {detail}"
    return one_line(text, 2000).rstrip(".") + "."
