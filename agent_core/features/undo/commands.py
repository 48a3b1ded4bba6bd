"""/undo, /redo, /restore, /rewind, /diff and /snapshot, and the review panel's queries."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, picked, said
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Reminder
from jace.agent_core.events.changes import ChangedFiles, FileChange
from jace.agent_core.events.display import Display, Report, local_diff
from jace.agent_core.events.panels import ReviewPage
from jace.agent_core.events.questions import Confirm, Option
from jace.agent_core.features.code_index.commands import callers_and_tests
from jace.agent_core.features.undo.feature import Options, Span, Undo
from jace.agent_core.features.undo.settings import SnapshotSettings
from jace.agent_core.features.undo.timeline import Selection, Timeline, too_many
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, local, marked, plural, tr, tr_as
from jace.agent_core.workspace.files import size

if TYPE_CHECKING:
    from jace.agent_core.features.undo.tracker import Tracker

FLAGS = ("--all", "--skip-conflicts", "--any-branch")
FLAGS_USAGE = " ".join(f"[{flag}]" for flag in FLAGS)
_PARTS = {
    "both": marked("The conversation and the files"),
    "conversation": marked("Only the conversation"),
    "files": marked("Only the files"),
}
_REWIND_USAGE = f"[N] [{'|'.join(_PARTS)}]"
_MOST_NAMED = 30
_DIFF_USAGE = "[session|turn|N|PATH]"
_MOST_TURNS = 10
_MOST_WITH_CALLERS = 20


def read_flags(text: str) -> tuple[list[str], Options]:
    """The other words, and the options of a revert."""
    words = text.split()
    options = Options(
        everything="--all" in words, skip_conflicts="--skip-conflicts" in words, any_branch="--any-branch" in words
    )
    return [word for word in words if word not in FLAGS], options


def read_number(word: str, usage: str) -> int:
    if not (word.isdecimal() and len(word) < 10 and int(word)):
        raise JaceError(
            "{word!r} is not a number of turns. Use {usage}, where N is 1 or more.", word=word[:40], usage=usage
        )
    return int(word)


def require_idle(agent: Agent) -> None:
    if agent.busy:
        raise JaceError("A turn is running, and may be changing files. Let it end or stop it first.")


def turn_rows(timeline: Timeline) -> tuple[tuple[str, str, str], ...]:
    """For each turn with changes, the N that reaches it, its name and its size."""
    paths: dict[int, set[str]] = {turn: set() for turn in timeline.turns()}
    for record in timeline.by_calls():
        paths[record.of_turn].update(change.path for change in record.files)
    return tuple(
        (str(n), timeline.name(turn).local, plural("{n} file", "{n} files", len(paths[turn])))
        for n, turn in enumerate(paths, 1)
    )


async def _take_back(agent: Agent, select: Callable[[Timeline], Selection], options: Options) -> Outcome:
    require_idle(agent)
    feature = agent.feature(Undo)
    selection = select(await feature.settled(agent.context()))
    reverted = await feature.revert(agent.context(), selection, **options)
    way_back = "/undo" if selection.cause == "redo" else "/redo"
    advice = (
        "\n" + tr("{way_back} takes this back.", way_back=way_back)
        if reverted.changed
        else "\n" + tr("Run it again to go further.")
        if reverted.done
        else ""
    )
    return said(reverted.text.local + advice)


def _only_flags(name: str, text: str) -> Options:
    words, options = read_flags(text)
    if words:
        raise JaceError(
            "/{name} takes only {flags}. /restore N takes back several turns.", name=name, flags=", ".join(FLAGS)
        )
    return options


async def undo(agent: Agent, text: str) -> Outcome:
    options = _only_flags("undo", text)

    def select(timeline: Timeline) -> Selection:
        return (timeline.leftovers() or timeline.undo(everything=True)) if options["everything"] else timeline.undo()

    return await _take_back(agent, select, options)


async def redo(agent: Agent, text: str) -> Outcome:
    return await _take_back(agent, Timeline.redo, _only_flags("redo", text))


async def restore(agent: Agent, text: str) -> Outcome:
    words, options = read_flags(text)
    if not words and (rows := turn_rows(await agent.feature(Undo).settled(agent.context()))):
        if not agent.attended:
            advice = tr("/restore N takes back the last N of these turns.")
            return Outcome(Report(columns=("N", tr("Turn"), tr("Changed")), rows=rows, text=advice))
        choices = tuple(Option(value=n, label=name, note=size) for n, name, size in rows)
        if not (turns := await picked(agent, "undo", tr("Put the files back to before"), choices)):
            return Outcome()
        words = [turns]
    number = read_number(" ".join(words) or "1", "/restore N")
    return await _take_back(agent, lambda timeline: timeline.last(number), options)


async def rewind(agent: Agent, text: str) -> Outcome:
    require_idle(agent)
    words, options = read_flags(text.lower())
    part = next((word for word in words if word in _PARTS), "")
    rest = " ".join(word for word in words if word != part)
    number = read_number(rest, f"/rewind {_REWIND_USAGE}") if rest else 1 if part else 0
    feature, context = agent.feature(Undo), agent.context()
    saving = agent.config.table(SnapshotSettings).enabled
    timeline = await feature.settled(context) if saving or part in ("both", "files") else feature.timeline
    turns = list(reversed(timeline.messages.items()))
    if not turns:
        raise JaceError("There is nothing to rewind: this conversation has no turn yet.")
    if number > len(turns):
        raise JaceError(
            "This conversation has {turns}, so there is no more to take back.",
            turns=Message.plural("{n} turn", "{n} turns", len(turns)),
        )
    if not number:
        choices = [Option(value=str(n), label=one_line(sent), preview=sent) for n, (_, sent) in enumerate(turns, 1)]
        if not agent.attended:
            rows = tuple((choice.value, choice.label) for choice in choices)
            return Outcome(
                Report(
                    columns=("N", tr("Message")),
                    rows=rows,
                    text=tr("/rewind {rewind_usage} takes back N turns.", rewind_usage=_REWIND_USAGE),
                )
            )
        if not (number := int(await picked(agent, "rewind", tr("Go back to before"), choices) or 0)):
            return Outcome()
    turn, message = turns[number - 1]
    selection = timeline.since(turn)
    if not part and selection.records and agent.attended:
        parts = [Option(value=value, label=tr(label)) for value, label in _PARTS.items()]
        if not (part := await picked(agent, "rewind", tr_as("question", "Take back"), parts)):
            return Outcome()

    report = []
    if part != "conversation" and selection.records:
        reverted = await feature.revert(context, selection, **options)
        if not reverted.done:
            return said(reverted.text.local)
        report.append(reverted.text.local + ("\n" + tr("/redo brings the files back.") if reverted.changed else ""))
    elif part == "files":
        report.append(tr("No changes to files are left from {turn} on.", turn=timeline.name(turn)))
    if part != "files":
        await agent.rewind(turn)
        if paths := _changed_since(timeline, turn):
            named = ", ".join(paths[:_MOST_NAMED]) + (", and more" if len(paths) > _MOST_NAMED else "")
            agent.emit(Reminder(topic="undo", text=f"These files have changed since you last saw them: {named}."))
        report.append(tr("The conversation is back to before {turn}.", turn=timeline.name(turn)))
        return Outcome(Report(text="\n".join(report)), action="rewound", data=message)
    return said("\n".join(report))


def _changed_since(timeline: Timeline, turn: int) -> list[str]:
    """The files changed since a turn. The model forgets these changes with the turns, and the files keep them."""
    changes = [change for record in timeline.records if record.turn >= turn for change in record.files]
    first = {change.path: change.before for change in reversed(changes)}
    return sorted(
        path for path, last in {change.path: change.after for change in changes}.items() if last != first[path]
    )


async def review_page(agent: Agent, turn: int | None) -> ReviewPage:
    feature, review_id = agent.feature(Undo), agent.next_id()
    timeline = await feature.settled(agent.context())
    records = [record for record in timeline.by_calls() if turn in (None, record.of_turn)]
    review = await feature.review(agent.context(), records)
    feature.last_review = {review_id: review}
    return ReviewPage(
        id=review_id,
        turn=turn,
        scope=tr("this session") if turn is None else timeline.name(turn).local,
        files=tuple(review.displays),
        unsaved=tuple(map(local, review.unsaved)),
        next_turn=next((each for each in timeline.turns() if turn is None or each < turn), None),
    )


async def net_changes(agent: Agent) -> dict[str, tuple[int, int]]:
    """For each file that was changed more than once, the lines added and removed from its first version to its last."""
    from jace.agent_core.features.undo.contents import Contents

    feature = agent.feature(Undo)
    steps = ChangedFiles(feature.timeline.records).steps()
    spans = [(path, each[0][1].before, each[-1][1].after) for path, each in steps.items() if len(each) > 1]

    def compare(tracker: "Tracker") -> dict[Span, FileChange]:
        with Contents(tracker.store) as contents:
            return {span: feature.compared.get(span) or contents.change(*span) for span in spans}

    feature.compared = compared = await feature.worker(agent.context()).run(compare) if spans else {}
    return {span[0]: (net.added, net.removed) for span, net in compared.items() if net.added or net.removed}


async def review_revert(agent: Agent, review_id: int, file: int, hunk: int | None) -> str:
    require_idle(agent)
    feature, context = agent.feature(Undo), agent.context()
    if not (review := feature.last_review.get(review_id)):
        raise JaceError("These changes were out of date, so nothing was reverted. Look at them again.")
    await review.revert(feature.worker(context), context, file, hunk)
    path = review.displays[file].path
    return tr(
        "Reverted {path}. u puts it back." if hunk is None else "Reverted a hunk of {path}. u puts it back.", path=path
    )


async def review_put_back(agent: Agent) -> str:
    require_idle(agent)
    feature = agent.feature(Undo)
    selection = feature.timeline.undo()
    if selection.records[0].cause != "review":
        raise JaceError("There is no revert to put back.")
    await feature.revert(agent.context(), replace(selection, cause="redo"), preview=False)
    return tr("Put it back.")


async def diff(agent: Agent, text: str) -> Outcome:
    timeline = await agent.feature(Undo).settled(agent.context())
    changed = {change.path for record in timeline.records for change in record.files}
    turns, turn, path = timeline.turns(), None, ""
    if text not in ("", "session", "turn") and text.removeprefix("./") in changed:
        path = text.removeprefix("./")
    elif text.isdecimal() or text.lower() in ("turn", "last"):
        number = read_number(text, "/diff N") if text.isdecimal() else 1
        if turns and number > len(turns):
            raise too_many(turns)
        turn = turns[number - 1] if turns else None
    elif text.lower() not in ("", "session", "all"):
        raise JaceError(
            "This session has not changed {text}. Use /diff {diff_usage}.", text=text[:200], diff_usage=_DIFF_USAGE
        )
    review = await review_page(agent, turn)
    shown = [display for display in review.files if path in ("", display.path)]
    unsaved = [tr("Not shown: {note}", note=note) for note in review.unsaved]
    if not shown:
        none = (
            tr("No changes to {path} in {scope}.", path=path, scope=review.scope)
            if path
            else tr("No changes to files in {scope}.", scope=review.scope)
        )
        return said("\n".join([none, *unsaved]))
    added, removed = sum(each.added for each in shown), sum(each.removed for each in shown)
    title = tr(
        "Changes in {scope}: {files}, +{added} −{removed}",
        scope=review.scope,
        files=plural("{n} file", "{n} files", len(shown)),
        added=added,
        removed=removed,
    )
    # The panel asks the graph once it is open, so as not to wait for a first build.
    opens_panel = agent.attended and agent.config.settings.ui.front_end == "full"
    notes = [] if opens_panel else await _impact_notes(agent, shown)
    report = Report(title=title, text="\n".join([*map(patch, shown), *notes, *unsaved]))
    return Outcome(report, action="review", data=replace(review, path=path))


async def _impact_notes(agent: Agent, shown: list[Display]) -> list[str]:
    if len(shown) > _MOST_WITH_CALLERS:
        return [tr("/diff PATH also shows one file's callers and tests.")]
    impacts = await callers_and_tests(agent, shown)
    return [tr("Callers and tests for {file}:\n{impact}", file=file, impact=impact) for file, impact in impacts.items()]


def patch(shown: Display) -> str:
    old = "/dev/null" if shown.verb == "Create" else f"a/{shown.path}"
    new = "/dev/null" if shown.verb == "Delete" else f"b/{shown.path}"
    return f"{tr(shown.verb)} {shown.path}  ({shown.note})" + (
        f"\n--- {old}\n+++ {new}\n{local_diff(shown.body)}" if shown.body else ""
    )


async def snapshot(agent: Agent, text: str) -> Outcome:
    if text.lower() not in ("", *_ACTIONS):
        raise JaceError("There is no /snapshot {text}. Use /snapshot status or /snapshot clean.", text=text[:40])
    return await _ACTIONS[text.lower() or "status"](agent)


async def _status(agent: Agent) -> Outcome:
    from jace.agent_core.features.undo.store import bytes_in

    feature, settings = agent.feature(Undo), agent.config.table(SnapshotSettings)
    store, trouble = await feature.worker(agent.context()).run(lambda tracker: (tracker.store, tracker.problem()))
    here, everywhere = await asyncio.to_thread(lambda: (bytes_in(store.folder), bytes_in(store.folder.parent)))
    state = (trouble or tr("on")) if settings.enabled else tr("off (snapshots.enabled)")
    rows = [
        (tr("State"), state),
        (
            tr("Kept"),
            tr(
                "{turns}, of {max_count:,} at most for each session",
                turns=plural("{n} turn", "{n} turns", len(store.turns())),
                max_count=settings.max_count,
            ),
        ),
        (
            tr("Size"),
            tr(
                "{here}, of {most} at most; {all} for all projects",
                here=size(here),
                most=size(settings.max_bytes),
                all=size(everywhere),
            ),
        ),
        (
            tr("Caps"),
            tr(
                "{size} a file, {max_files:,} files, {max_seconds:g} s",
                size=size(settings.max_file_bytes),
                max_files=settings.max_files,
                max_seconds=settings.max_seconds,
            ),
        ),
        (tr("Left out"), ", ".join([tr("what .gitignore names"), *settings.exclude])),
        (tr("Folder"), str(store.folder)),
    ]
    rows += [(f"/restore {n}", f"{name} · {files}") for n, name, files in turn_rows(feature.timeline)[:_MOST_TURNS]]
    return Outcome(Report(title=tr("Snapshots"), rows=tuple(rows)))


async def _clean(agent: Agent) -> Outcome:
    from jace.agent_core.features.undo.store import clean

    require_idle(agent)
    if agent.attended:
        text = tr(
            "No turn so far, of any session in this project, can be undone afterwards. Your files stay as they are."
        )
        answer = await agent.ask(Confirm(topic="snapshots", title=tr("Remove this project's snapshots?"), text=text))
        if answer.choice != "yes":
            return said(tr("Nothing was removed."))
    freed = await agent.feature(Undo).worker(agent.context()).run(lambda tracker: clean(tracker.store))
    return said(tr("Removed this project's snapshots, which freed {size}.", size=size(freed)))


_ACTIONS = {"status": _status, "clean": _clean}


COMMANDS = (
    Command("undo", "Take back the last turn's changes to files", undo, FLAGS_USAGE, topic="Changes"),
    Command("redo", "Bring back what was last undone", redo, FLAGS_USAGE, topic="Changes"),
    Command("restore", "Take back the last N turns that changed files", restore, f"[N] {FLAGS_USAGE}", topic="Changes"),
    Command(
        "rewind",
        "Take back N turns: the conversation, the files or both",
        rewind,
        _REWIND_USAGE,
        choices=lambda _: [*_PARTS],
        topic="Changes",
    ),
    Command(
        "diff",
        "Review what the session or a turn changed",
        diff,
        _DIFF_USAGE,
        choices=lambda _: ["session", "turn"],
        topic="Changes",
    ),
    Command(
        "snapshot",
        "Show or remove what undo restores from",
        snapshot,
        "[status|clean]",
        choices=lambda _: [*_ACTIONS],
        topic="Changes",
    ),
)
QUERIES = (
    net_changes,
    review_page,
    review_revert,
    review_put_back,
)
