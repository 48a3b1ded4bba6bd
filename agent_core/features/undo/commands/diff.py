"""/diff: what a turn or the whole session changed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Display, Report
from jace.agent_core.features.code_index.commands.graph import callers_and_tests
from jace.agent_core.features.undo.commands.undo import read_number
from jace.agent_core.features.undo.feature import Undo
from jace.agent_core.text import count

if TYPE_CHECKING:
    from jace.agent_core.features.undo.review import Review

_USAGE = "[session|turn|N|PATH]"


@dataclass(frozen=True)
class Opened:
    """What the review panel starts with."""

    review: "Review"
    turn: int | None
    path: str


async def load_review(agent: Agent, turn: int | None) -> "Review":
    """Of one turn, or of the session."""
    feature = agent.feature(Undo)
    timeline = await feature.settled(agent.context())
    records = [record for record in timeline.by_calls() if turn in (None, record.of_turn)]
    return await feature.review(agent.context(), records)


def scope_name(agent: Agent, turn: int | None) -> str:
    return "this session" if turn is None else agent.feature(Undo).timeline.name(turn)


async def diff(agent: Agent, text: str) -> Outcome:
    timeline = await agent.feature(Undo).settled(agent.context())
    changed = {change.path for record in timeline.records for change in record.files}
    turns, turn, path = timeline.turns(), None, ""
    if text not in ("", "session", "turn") and text.removeprefix("./") in changed:
        path = text.removeprefix("./")
    elif text.isdecimal() or text.lower() in ("turn", "last"):
        number = read_number(text, "/diff N") if text.isdecimal() else 1
        if turns and number > len(turns):
            raise JaceError(f"This session has {count(len(turns), 'turn')} with changes. Give 1 to {len(turns)}.")
        turn = turns[number - 1] if turns else None
    elif text.lower() not in ("", "session", "all"):
        raise JaceError(f"This session has not changed {text[:200]}. Use /diff {_USAGE}.")
    review = await load_review(agent, turn)
    shown = [display for display in review.displays if path in ("", display.path)]
    unsaved = [f"Not shown: {note}" for note in review.unsaved]
    if not shown:
        return said("\n".join([f"No changes to {path or 'files'} in {scope_name(agent, turn)}.", *unsaved]))
    added, removed = sum(each.added for each in shown), sum(each.removed for each in shown)
    title = f"Changes in {scope_name(agent, turn)}: {count(len(shown), 'file')}, +{added} −{removed}"
    # The panel asks the graph once it is open, so as not to wait for a first build.
    opens_panel = agent.attended and agent.config.settings.ui.front_end == "full"
    impacts = {} if opens_panel else await callers_and_tests(agent, shown)
    notes = [f"Callers and tests for {file}:\n{impact}" for file, impact in impacts.items()]
    report = Report(title=title, text="\n".join([*map(patch, shown), *notes, *unsaved]))
    return Outcome(report, action="review", data=Opened(review, turn, path))


def patch(shown: Display) -> str:
    old = "/dev/null" if shown.verb == "Create" else f"a/{shown.path}"
    new = "/dev/null" if shown.verb == "Delete" else f"b/{shown.path}"
    return f"{shown.verb} {shown.path}  ({shown.note})" + f"\n--- {old}\n+++ {new}\n{shown.body}" * bool(shown.body)


COMMANDS = (
    Command(
        "diff",
        "Review what the session or a turn changed",
        diff,
        _USAGE,
        choices=lambda _: ["session", "turn"],
        topic="Changes",
    ),
)
