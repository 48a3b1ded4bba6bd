"""Large pastes, each kept aside while a short label stands for it in the prompt."""

import re
from collections.abc import Iterator

from jace.agent_core.text import count

_LABEL = re.compile(r"\[Paste \d+: [\d,]+ (?:line|character)s?\]")


class Folds:
    def __init__(self, most_lines: int, most_characters: int) -> None:
        self._most_lines = most_lines
        self._most_characters = most_characters
        self._texts: dict[str, str] = {}

    def fold(self, text: str, tolerance: int = 1) -> str:
        """A label for the text, or the text itself if it is within `tolerance` times the limits."""
        lines = text.count("\n") + (not text.endswith("\n"))
        if lines <= self._most_lines * tolerance and len(text) <= self._most_characters * tolerance:
            return text
        size = count(lines, "line") if lines > 1 else count(len(text), "character")
        known = next((label for label, folded in self._texts.items() if folded == text), None)
        label = known or f"[Paste {len(self._texts) + 1}: {size}]"
        self._texts[label] = text
        return label

    def refold(self, message: str) -> str:
        """A message that comes back to the prompt, with labels again for the pastes in it."""
        for label, text in reversed(self._texts.items()):
            message = message.replace(text, label)
            # Sending took the blank space off the end.
            if (kept := text.rstrip()) and message.endswith(kept):
                message = message.removesuffix(kept) + label
        if not any(self.spans(message)):
            return self.fold(message, tolerance=10)
        return message

    def unfold(self, text: str) -> str:
        return _LABEL.sub(lambda label: self._texts.get(label[0], label[0]), text)

    def spans(self, line: str) -> Iterator[tuple[int, int]]:
        return (label.span() for label in _LABEL.finditer(line) if label[0] in self._texts)
