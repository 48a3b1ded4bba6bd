"""What a server wrote and what went wrong with it, in words."""

from collections import deque
from collections.abc import Iterable

from jace.agent_core.errors import JaceError
from jace.agent_core.settings.redact import redact
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import Message, local

_SHOWN = 2000
_KEPT = 2 * _SHOWN
"""How much of a line is kept. It is cut only after its keys are masked, or half of one could show."""


class CannotStart(JaceError):
    """Raised when a server cannot start, and trying again would not help."""


def cause(error: BaseException) -> BaseException:
    """The error itself, out of the wrappers of the SDK's task groups and OAuth steps."""
    if isinstance(error, BaseExceptionGroup):
        return cause(error.exceptions[0])
    inner = cause(error.__cause__) if error.__cause__ else None
    return inner if isinstance(inner, JaceError) else error


def in_words(error: BaseException) -> Message:
    error = cause(error)
    text = str(error) or type(error).__name__
    if (detail := str(error.__cause__ or "")) not in text:
        text = f"{text}: {detail}"
    english = one_line(text, 2000).rstrip(".") + "."
    return Message.both(english, one_line(local(error), 2000) if local(error) != str(error) else "")


class Log:
    """A server's last lines. Any thread may write. They are cleaned when read, so that a flood costs little."""

    def __init__(self, length: int, secrets: Iterable[str]) -> None:
        self._lines: deque[bytes] = deque(maxlen=length)
        self._open = b""
        self._secrets = secrets

    def feed(self, data: bytes) -> None:
        *lines, rest = (self._open + data).split(b"\n")
        self._open = rest[:_KEPT]
        self._lines.extend(line[:_KEPT] for line in lines if line.strip())

    def flush(self) -> None:
        self.feed(b"\n")

    def note(self, text: str) -> None:
        self._lines.append(text.encode(errors="replace")[:_KEPT])

    @property
    def lines(self) -> list[str]:
        lines = self._lines.copy()
        lines.extend(filter(None, [self._open]))
        return [self.clean(line.decode(errors="replace"))[:_SHOWN] for line in lines]

    def clean_both(self, text: Message) -> Message:
        return Message.both(self.clean(str(text)), self.clean(text.local))

    def clean(self, text: str) -> str:
        return redact(printable(text), self._secrets)
