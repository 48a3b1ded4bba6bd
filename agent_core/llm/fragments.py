"""Joins streamed text that may be cut anywhere: inside a `<think>` tag, or between the halves of an emoji."""

from typing import Literal

_OPEN, _CLOSE = "<think>", "</think>"


def whole_characters(text: str) -> str:
    """Join surrogate pairs, and replace a lone half, which no encoder takes."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class TextPieces:
    def __init__(self) -> None:
        self._parts: list[str] = []
        self._half = ""

    def add(self, piece: str) -> str:
        """Take a piece, and return what can be shown of it."""
        self._parts.append(piece)
        piece, self._half = self._half + piece, ""
        if "\ud800" <= piece[-1:] <= "\udbff":
            piece, self._half = piece[:-1], piece[-1]
        return whole_characters(piece)

    def __str__(self) -> str:
        return whole_characters("".join(self._parts))


class ThinkTags:
    """Splits a leading `<think>` block from the answer. A tag later on is the answer's own text."""

    def __init__(self) -> None:
        self._state: Literal["start", "thinking", "after", "answer"] = "start"
        self._held = ""

    def add(self, piece: str) -> tuple[str, str]:
        """Take a piece, and return the reasoning and the answer that are now certain."""
        text, self._held, reasoning = self._held + piece, "", ""
        if self._state == "start":
            if text.lstrip().startswith(_OPEN):
                self._state, text = "thinking", text.lstrip().removeprefix(_OPEN)
            elif _OPEN.startswith(text.lstrip()):
                self._held = text
                return "", ""
            else:
                self._state = "answer"
        if self._state == "thinking":
            reasoning, closed, text = text.partition(_CLOSE)
            if closed:
                self._state = "after"
            elif (start := reasoning.rfind("<")) >= 0 and _CLOSE.startswith(reasoning[start:]):
                reasoning, self._held = reasoning[:start], reasoning[start:]
        if self._state == "after" and (text := text.lstrip()):
            self._state = "answer"
        return reasoning, text

    def flush(self) -> tuple[str, str]:
        held, self._held = self._held, ""
        return (held, "") if self._state == "thinking" else ("", held)
