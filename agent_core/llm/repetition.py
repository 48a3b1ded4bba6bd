"""Notices a stream of text that repeats one passage without end."""

import re

from jace.agent_core.llm.prose import Prose
from jace.agent_core.text import one_line

PROSE_CHARACTERS = 5_000
DATA_CHARACTERS = 100_000
"""Tables, data and code repeat for good reasons, so far more of them must be the same."""
_REPEATS = 5
_STRIDE = 500
_KEPT = 2 * DATA_CHARACTERS


class Looping(Exception):
    """A reply repeats itself. It is raised into the stream's reader, which closes the connection."""

    def __init__(self, passage: str) -> None:
        super().__init__(f"The model kept repeating itself ({one_line(passage, 60)!r}), so its reply was cut off.")


class Repetition:
    def __init__(self, before: str = "", reasoning: bool = False) -> None:
        self._prose = Prose(before)
        self._reasoning = reasoning
        self._text = ""
        self._new = ""

    def add(self, piece: str, in_call: bool) -> None:
        """Take a piece of text, and raise `Looping` if it repeats. The size of the pieces makes no difference."""
        self._new += piece
        if len(self._new) < _STRIDE:
            return
        new, whole = self._new, len(self._new) // _STRIDE * _STRIDE
        self._new = new[whole:]
        for start in range(0, whole, _STRIDE):
            stride = new[start : start + _STRIDE]
            self._prose.add(stride)
            self._text = self._text[-_KEPT:] + stride
            self._check(in_call)

    def _check(self, in_call: bool) -> None:
        text = self._text
        if (earlier := text.rfind(text[-_STRIDE:], -_KEPT // 10, -1)) < 0:
            return
        passage = text[earlier + _STRIDE :]
        is_data = self._prose.fenced or in_call or not self._is_prose(passage)
        # One call after another is no data, though a call's value may be.
        if in_call and re.search("tool.call|<function|invoke", passage, re.IGNORECASE):
            is_data = False
        length = max(DATA_CHARACTERS if is_data else PROSE_CHARACTERS, _REPEATS * len(passage))
        if len(text) >= length and text.endswith(text[-length : -len(passage)]):
            raise Looping(_from_its_start(passage))

    def _is_prose(self, passage: str) -> bool:
        words = " ".join(passage.split())
        if len(words) <= 2 and not any(map(str.isdigit, words)):
            return True  # A model that is stuck on one character, or on white space.
        if not any(map(str.isalpha, words)) or re.search(r"\||\t|\w,\w", passage):
            return False
        ordinary = sum(character.isalpha() or character in " .,!?:'’-`。，！？：、" for character in words)
        return ordinary >= len(words) * (0.6 if self._reasoning else 0.85)


def _from_its_start(passage: str) -> str:
    """The passage from its real start, since it may have been found from the middle of a word."""
    found = re.search(r"[.!?]\s|[\n。]", passage + passage[:1])
    return passage[found.end() :] + passage[: found.end()] if found else passage
