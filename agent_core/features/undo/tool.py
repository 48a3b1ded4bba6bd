"""revert_turn."""

from typing import TYPE_CHECKING

from pydantic import Field

from jace.agent_core.events.display import Display
from jace.agent_core.text import count
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult

if TYPE_CHECKING:
    from jace.agent_core.features.undo.feature import Undo
    from jace.agent_core.features.undo.revert import Revert


class RevertArguments(Arguments):
    n: int | None = Field(default=None, description="How many; 1 by default")


class RevertTurn(Tool[RevertArguments]):
    name = "revert_turn"
    description = (
        "Undo the file changes of the last n turns that changed files, this one included. The user's edits stay."
    )
    arguments = RevertArguments
    effect = "write"
    on_demand = main_only = True

    def __init__(self, undo: "Undo") -> None:
        self._undo = undo

    async def preview(self, arguments: RevertArguments, context: RunContext) -> Display:
        revert = await self._revert(arguments, context)
        reversal = await revert.outlook()
        files, shown = reversal.files, reversal.displays
        parts = [f"{each.verb} {each.subject}  {each.note}\n{each.body}".rstrip("\n") for each in shown]
        parts += [f"Change {change.path}" for change in files[len(shown) :]]
        note = count(len(files), "file")
        return Display(verb="Revert", subject=revert.selection.what, note=note, kind="diff", body="\n".join(parts))

    async def run(self, arguments: RevertArguments, context: RunContext) -> ToolResult:
        reverted = await (await self._revert(arguments, context)).run()
        return ToolResult(f"{reverted.text}\nRead these files again before you change them.")

    async def _revert(self, arguments: RevertArguments, context: RunContext) -> "Revert":
        from jace.agent_core.features.undo.revert import Revert

        selection = (await self._undo.settled(context)).last(1 if arguments.n is None else arguments.n)
        return Revert(self._undo.worker(context), context, selection, preview=False)
