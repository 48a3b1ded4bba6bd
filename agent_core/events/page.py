"""A table whose rows lead further."""

from dataclasses import dataclass

from jace.agent_core.events.display import Report


@dataclass(frozen=True)
class Row:
    cells: tuple[str, ...]
    opens: str = ""
    """The arguments of the same command that show more of it."""
    note: str = ""
    sign: str = ""
    """What a screen marks it with: a category of the context, or what befell a request."""


@dataclass(frozen=True)
class Page:
    title: str
    columns: tuple[str, ...]
    rows: list[Row]
    text: str = ""
    newest_last: bool = False

    def report(self, *more: str) -> Report:
        """With the notes as a last column, and `more` lines after the text."""
        noted = any(row.note for row in self.rows)
        return Report(
            title=self.title,
            columns=(*self.columns, *["Note"] * noted) if self.rows else (),
            rows=tuple((*row.cells, *[row.note] * noted) for row in self.rows),
            text="\n".join(filter(None, (self.text, *more))),
        )
