"""What completion offers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Item:
    text: str
    """What is put in, with any quotes and closing space."""
    note: str = ""


@dataclass(frozen=True)
class Completions:
    """Each item, best first, would replace `text[start:end]`."""

    start: int = 0
    end: int = 0
    items: tuple[Item, ...] = ()
    settled: bool = False
    """What is typed makes sense as it is, so Enter should send it."""
    partial: bool = False
    """The project is still being listed: asking again may give more."""
