"""Fits a widget's text into a width of terminal cells."""

from rich.cells import cell_len
from textual.content import Content


def spread(left: Content, right: Content, width: int) -> Content:
    """One line with a text at each end. The left one is cut first."""
    return Content.assemble(left.truncate(max(1, width - right.cell_length - 1), ellipsis=True, pad=True), " ", right)


def left_aligned(text: str, width: int, fill: str = " ") -> str:
    """As `str.ljust`, counting cells."""
    return text + fill * (width - cell_len(text))


def right_aligned(text: str, width: int) -> str:
    """As `str.rjust`, counting cells."""
    return " " * (width - cell_len(text)) + text


def path_end(path: str, width: int) -> str:
    """A path cut at its start, since a file's name says more than its folders."""
    if cell_len(path) <= width:
        return path
    starts = range(max(0, len(path) - 2 * width), len(path))
    return "…" + next((path[start:] for start in starts if cell_len(path[start:]) < width), "")
