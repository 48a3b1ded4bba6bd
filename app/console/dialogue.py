"""The few ways in which a question talks to the user. Each front end does them in its own manner."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from jace.agent_core.events.display import Display
from jace.agent_core.events.questions import Answer, Option
from jace.agent_core.text import one_line
from jace.agent_core.text.language import plural, tr

_CHINESE = {"是": "y", "好": "y", "同意": "y", "否": "n", "不": "n", "拒绝": "n", "跳过": "s"}


class Dismissed(Exception):
    """The user left the question without an answer, or input ended."""


@dataclass(frozen=True)
class Key:
    letter: str
    choice: str
    label: str
    takes: str = ""
    """What may follow it on a typed line."""
    control: bool = False
    """Ctrl with its letter does the same."""


@dataclass(frozen=True)
class Menu:
    title: str
    keys: tuple[Key, ...]
    enter: str = ""
    """The letter that a bare Enter stands for."""
    unforeseen: bool = False
    """A script may not expect this question, so a piped line that does not answer it is kept for the prompt."""
    cancels: bool = False
    """Esc stops the turn, and does not just dismiss the question."""

    def find(self, word: str) -> Key | None:
        """The key that a letter or a word names, also as an input method writes it."""
        word = unicodedata.normalize("NFKC", word).casefold().rstrip(",:")
        word = _CHINESE.get(word, word)
        named = (key for key in self.keys if word and word in (key.choice, key.label, tr(key.label)))
        return next((key for key in self.keys if word == key.letter), None) or next(named, None)


class Dialogue(Protocol):
    """How a front end talks with the user. Whatever waits for the user may raise `Dismissed`."""

    one_key: bool
    """Whether a reply is a single key, so that a reason cannot come with it."""
    piped: bool
    """Whether the replies come from a script, which wrote them before it saw the questions."""

    def tell(self, text: str, *, heading: bool = False) -> None: ...

    def preview(self, display: Display) -> None:
        """Show a whole diff or command, with control characters spelled out."""
        ...

    async def choose(self, menu: Menu) -> str:
        """Offer a menu, and return the reply as it was given, which may be invalid."""
        ...

    async def read(self, label: str, text: str = "", *, secret: bool = False) -> str | None:
        """Read free text, starting from `text`. `None` goes back."""
        ...

    async def pick(self, title: str, options: Sequence[Option], current: str = "") -> str:
        """Let the user pick an option, and return its value."""
        ...


@dataclass
class Interview:
    """Asks one question until a reply is valid, or too many were not."""

    dialogue: Dialogue
    most_invalid: int
    """The number of invalid answers that ends it."""
    invalid: int = 0

    @property
    def exhausted(self) -> bool:
        return self.invalid >= self.most_invalid

    async def choose(self, menu: Menu) -> Answer:
        """Ask until a reply is valid. Only a refusal, or a key that takes them, may have words after it."""
        while True:
            reply = await self.dialogue.choose(menu)
            word, *rest = reply.split(maxsplit=1) or [""]
            if (key := menu.find(word)) and (key.choice == "no" or key.takes or not rest):
                return Answer(choice=key.choice, text="".join(rest).strip())
            letters = ", ".join(key.letter for key in menu.keys)
            self.complain(tr('"{reply}" is not one of {letters}.', reply=one_line(reply, 30), letters=letters))

    def complain(self, problem: str) -> None:
        self.invalid += 1
        if self.exhausted:
            self.dialogue.tell(
                plural("Rejected after {n} invalid answer.", "Rejected after {n} invalid answers.", self.invalid)
            )
            raise Dismissed
        self.dialogue.tell(
            tr(
                "{problem} Invalid answer {number} of {most}.",
                problem=problem,
                number=self.invalid,
                most=self.most_invalid,
            )
        )
