"""Text for people, in their language. What a model or a script reads stays English, and never passes through `tr`.

`scripts/translations` collects the marked texts into `zh.po`, and compiles that.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from gettext import GNUTranslations

Language = Literal["en", "zh"]
_of_process: Language = "en"
_of_request: ContextVar[Language | None] = ContextVar("language", default=None)
_notes: ContextVar[dict[str, str] | None] = ContextVar("notes", default=None)


def language() -> Language:
    return _of_request.get() or _of_process


def language_for(setting: str, environ: Mapping[str, str]) -> Language:
    """The language that `ui.language` means. With `auto`, it is the locale's."""
    if setting == "auto":
        setting = next(filter(None, map(environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), "")
        if not setting and sys.platform == "win32":
            import locale

            setting = locale.getlocale()[0] or ""
    return "zh" if setting.lower().startswith(("zh", "chinese")) else "en"


def use_language(chosen: Language) -> None:
    """Set the language of a process that serves one person."""
    global _of_process
    _of_process = chosen


@contextmanager
def speaking(chosen: Language) -> Iterator[None]:
    """Set the language of the code within, and of the tasks that it starts."""
    token = _of_request.set(chosen)
    try:
        yield
    finally:
        _of_request.reset(token)


def tr(text: str, /, **values: object) -> str:
    """The text in the reader's language, with each `{name}` filled in. A `Message` or an error is translated too."""
    return _filled(text if language() == "en" or not text else _chinese().gettext(text), values)


def plural(one: str, many: str, n: int, /, **values: object) -> str:
    """As `tr`, for a text that depends on a number, which it gets as `{n}`."""
    text = (one if n == 1 else many) if language() == "en" else _chinese().ngettext(one, many, n)
    return _filled(text, {"n": f"{n:,}", **values})


def tr_as(meaning: str, text: str) -> str:
    """As `tr`, for a word that means something else elsewhere. The catalogue has it as `meaning|word`."""
    return text if language() == "en" else _chinese().gettext(f"{meaning}|{text}").removeprefix(f"{meaning}|")


def marked(text: str) -> str:
    """Marks a constant for the catalogue. The code that shows it calls `tr`."""
    return text


class Message:
    """A text with two readers. `str` gives it in English, for a model or a script, and `local` for a person."""

    __slots__ = ("_english", "local")

    def __init__(self, text: str, /, **values: object) -> None:
        self._english = text.format(**values) if values else text
        self.local = self._english if language() == "en" else tr(text, **values)

    @classmethod
    def of(cls, value: object) -> "Message":
        """An error, a `Message` or any other value, for both readers."""
        return cls._of(str(value), local(value))

    @classmethod
    def verbatim(cls, text: str) -> "Message":
        """A text that is the same for both, such as a name or the output of a program."""
        return cls._of(text, text)

    @classmethod
    def detail(cls, said: str | OSError) -> "Message":
        """What the system or a parser has said, which is translated if `details.py` lists it."""
        english = said if isinstance(said, str) else said.strerror or str(said)
        if language() == "en":
            return cls.verbatim(english)
        from jace.agent_core.text.details import BY_ERRNO, OF_PARSERS
        from jace.agent_core.text.stored_english import retranslated

        known = BY_ERRNO.get(said.errno or 0) if isinstance(said, OSError) else None
        return cls._of(english, tr(known) if known else retranslated(tr(english), OF_PARSERS))

    @classmethod
    def for_model(cls, text: str) -> "Message":
        """Advice that only a model can follow, which a translation leaves out."""
        return cls._of(text, text if language() == "en" else "")

    @classmethod
    def plural(cls, one: str, many: str, n: int, /, **values: object) -> "Message":
        """A text that depends on a number, which it gets as `{n}`."""
        return cls._of((one if n == 1 else many).format(n=f"{n:,}", **values), plural(one, many, n, **values))

    @classmethod
    def both(cls, english: str, translated: str) -> "Message":
        """A text that is at hand in both languages. `translated` may be empty where it is the same."""
        return cls._of(english, translated or english)

    @classmethod
    def joined(cls, separator: str, parts: Iterable[object]) -> "Message":
        """The parts that are not empty, in a row: whole sentences, lines or the items of a list."""
        kept = list(filter(None, parts))
        # A Chinese full stop has its own space.
        texts, tight = list(map(local, kept)), separator == " " and language() == "zh"
        spaced = (text if tight and text.endswith("。") else text + separator for text in texts[:-1])
        return cls._of(separator.join(map(str, kept)), "".join([*spaced, *texts[-1:]]))

    @classmethod
    def _of(cls, english: str, translated: str) -> "Message":
        made = cls("")
        made._english, made.local = english, translated
        return made

    @property
    def translation(self) -> str:
        """`local`, or nothing where that is the English."""
        return "" if self.local == self._english else self.local

    def capitalized(self) -> "Message":
        return self._of(*(text[:1].upper() + text[1:] for text in (self._english, self.local)))

    def changed(self, change: Callable[[str], str]) -> "Message":
        """With the same change to both texts, such as masking keys."""
        return self._of(change(self._english), change(self.local))

    def __str__(self) -> str:
        return self._english

    def __bool__(self) -> bool:
        return bool(self._english)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and self._english == other._english

    def __hash__(self) -> int:
        return hash(self._english)


def noted(text: str | Message, /, **values: object) -> str:
    """Jace's own words amid a tool's result, in English. The call's event carries their translation to the screen."""
    note = text if isinstance(text, Message) else Message(text, **values)
    if note.translation and (notes := _notes.get()) is not None:
        notes[str(note)] = note.local
    return str(note)


@contextmanager
def noting(notes: dict[str, str]) -> Iterator[None]:
    """Gather what the code within has `noted`, each with its translation."""
    token = _notes.set(notes)
    try:
        yield
    finally:
        _notes.reset(token)


def local(value: object) -> str:
    """A `Message` or an error as a person reads it. Anything else is its own text."""
    return str(_for_reader(value))


def _for_reader(value: object) -> object:
    if language() == "en" != _of_process:
        return str(value) if hasattr(value, "local") else value
    if isinstance(value, OSError) and (why := Message.detail(value).translation):
        return f"{why}：{value.filename}" if value.filename else why
    if isinstance(value, ValueError | re.error) and not hasattr(value, "local"):
        return Message.detail(str(value)).local
    return getattr(value, "local", value)


def _filled(text: str, values: Mapping[str, object]) -> str:
    return text.format(**{name: _for_reader(value) for name, value in values.items()}) if values else text


@cache
def _chinese() -> "GNUTranslations":
    from gettext import GNUTranslations

    with Path(__file__).with_name("zh.mo").open("rb") as file:
        return GNUTranslations(file)
