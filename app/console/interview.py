"""Asking until a reply is valid, or patience runs out."""

from dataclasses import dataclass

from jace.agent_core.events.questions import Answer
from jace.agent_core.text import count, one_line
from jace.app.console.dialogue import Dialogue, Dismissed, Menu


@dataclass
class Interview:
    """One question's talk with the user."""

    dialogue: Dialogue
    patience: int
    """The number of invalid answers that ends it."""
    invalid: int = 0

    @property
    def exhausted(self) -> bool:
        return self.invalid >= self.patience

    async def choose(self, menu: Menu) -> Answer:
        """Ask until a reply is valid. Only a refusal, or a key that takes them, may have words after it."""
        while True:
            reply = await self.dialogue.choose(menu)
            word, *rest = reply.split(maxsplit=1) or [""]
            if (key := menu.find(word)) and (key.choice == "no" or key.takes or not rest):
                return Answer(choice=key.choice, text="".join(rest).strip())
            letters = ", ".join(key.letter for key in menu.keys)
            self.complain(f'"{one_line(reply, 30)}" is not one of {letters}.')

    def complain(self, problem: str) -> None:
        self.invalid += 1
        if self.exhausted:
            self.dialogue.tell(f"Rejected after {count(self.invalid, 'invalid answer')}.")
            raise Dismissed
        self.dialogue.tell(f"{problem} Invalid answer {self.invalid} of {self.patience}.")
