"""/diff: what a turn or the whole session changed."""

import dataclasses

from msgspec.structs import replace

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Display, Report
from jace.agent_core.events.panels import ReviewPage
from jace.agent_core.features.code_index.commands.graph import callers_and_tests
from jace.agent_core.features.undo.commands.undo import read_number, require_idle
from jace.agent_core.features.undo.feature import Undo
from jace.agent_core.text import count

_USAGE = "[session|turn|N|PATH]"


async def review_page(agent: Agent, turn: int | None) -> ReviewPage:
    feature, review_id = agent.feature(Undo), agent.next_id()
    timeline = await feature.settled(agent.context())
    records = [record for record in timeline.by_calls() if turn in (None, record.of_turn)]
    review = await feature.review(agent.context(), records)
    feature.last_review = {review_id: review}
    return ReviewPage(
        id=review_id,
        turn=turn,
        scope="this session" if turn is None else timeline.name(turn),
        files=tuple(review.displays),
        unsaved=tuple(review.unsaved),
        next_turn=next((each for each in timeline.turns() if turn is None or each < turn), None),
    )


async def review_revert(agent: Agent, review_id: int, file: int, hunk: int | None) -> str:
    require_idle(agent)
    feature, context = agent.feature(Undo), agent.context()
    if not (review := feature.last_review.get(review_id)):
        raise JaceError("These changes were out of date, so nothing was reverted. Look at them again.")
    await review.revert(feature.worker(context), context, file, hunk)
    return f"Reverted {'' if hunk is None else 'a hunk of '}{review.displays[file].path}. u puts it back."


async def review_put_back(agent: Agent) -> str:
    require_idle(agent)
    feature = agent.feature(Undo)
    selection = feature.timeline.undo()
    if selection.records[0].cause != "review":
        raise JaceError("There is no revert to put back.")
    await feature.revert(agent.context(), dataclasses.replace(selection, cause="redo"), preview=False)
    return "Put it back."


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
    review = await review_page(agent, turn)
    shown = [display for display in review.files if path in ("", display.path)]
    unsaved = [f"Not shown: {note}" for note in review.unsaved]
    if not shown:
        return said("\n".join([f"No changes to {path or 'files'} in {review.scope}.", *unsaved]))
    added, removed = sum(each.added for each in shown), sum(each.removed for each in shown)
    title = f"Changes in {review.scope}: {count(len(shown), 'file')}, +{added} −{removed}"
    # The panel asks the graph once it is open, so as not to wait for a first build.
    opens_panel = agent.attended and agent.config.settings.ui.front_end == "full"
    impacts = {} if opens_panel else await callers_and_tests(agent, shown)
    notes = [f"Callers and tests for {file}:\n{impact}" for file, impact in impacts.items()]
    report = Report(title=title, text="\n".join([*map(patch, shown), *notes, *unsaved]))
    return Outcome(report, action="review", data=replace(review, path=path))


def patch(shown: Display) -> str:
    old = "/dev/null" if shown.verb == "Create" else f"a/{shown.path}"
    new = "/dev/null" if shown.verb == "Delete" else f"b/{shown.path}"
    return f"{shown.verb} {shown.path}  ({shown.note})" + (
        f"\n--- {old}\n+++ {new}\n{shown.body}" if shown.body else ""
    )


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
QUERIES = (review_page, review_revert, review_put_back)
