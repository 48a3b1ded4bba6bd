"""The arguments of edit_file: a list of edits across files, or a single one."""

from typing import Literal

from pydantic import PositiveInt, model_validator

from jace.agent_core.llm.tool_aliases import Values
from jace.agent_core.tools.base import Arguments, unlisted


class Cell(Arguments):
    """The notebook cell that `new_string` replaces or comes after, or that is deleted."""

    id: str = ""
    mode: Literal["replace", "insert", "delete"] = "replace"
    kind: Literal["code", "markdown", "raw"] | None = None


class Edit(Arguments):
    path: str = ""
    old_string: str
    new_string: str
    replace_all: bool | None = None
    expected_replacements: PositiveInt | None = unlisted()
    cell: Cell | None = unlisted()

    def as_values(self) -> Values:
        return self.model_dump(exclude_none=True)


class EditArguments(Arguments):
    path: str | None = unlisted()
    old_string: str | None = unlisted()
    new_string: str | None = unlisted()
    replace_all: bool | None = unlisted()
    expected_replacements: PositiveInt | None = unlisted()
    cell: Cell | None = unlisted()
    edits: list[Edit] | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> "EditArguments":
        options = self.replace_all or self.expected_replacements or self.cell
        if self.edits and (self.old_string or self.new_string or options):
            raise ValueError("give either edits, or old_string and new_string with their options")
        if not self.edits and (self.old_string is None or self.new_string is None):
            raise ValueError("old_string and new_string are required")
        if not (self.path or (self.edits and self.edits[0].path)):
            raise ValueError("the first edit needs a path")
        return self

    def each(self) -> list[Edit]:
        """The edits in order, each with a path: its own, or else the call's, or else that of the edit before it."""
        done: list[Edit] = []
        for edit in self.edits or [Edit.model_validate(self, from_attributes=True)]:
            done.append(edit.model_copy(update={"path": edit.path or self.path or done[-1].path}))
        return done
