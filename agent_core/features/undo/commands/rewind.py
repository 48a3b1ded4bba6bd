"""/rewind: takes back the conversation, the files or both."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, picked, said
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Reminder
from jace.agent_core.events.display import Report
from jace.agent_core.events.questions import Option
from jace.agent_core.features.undo.commands.undo import read_flags, read_number, require_idle
from jace.agent_core.features.undo.feature import Undo
from jace.agent_core.features.undo.settings import SnapshotSettings
from jace.agent_core.features.undo.timeline import Timeline
from jace.agent_core.text import count, one_line

_PARTS = {"both": "The conversation and the files", "conversation": "Only the conversation", "files": "Only the files"}
_USAGE = f"[N] [{'|'.join(_PARTS)}]"
_MOST_NAMED = 30


async def rewind(agent: Agent, text: str) -> Outcome:
    require_idle(agent)
    words, options = read_flags(text.lower())
    part = next((word for word in words if word in _PARTS), "")
    rest = " ".join(word for word in words if word != part)
    number = read_number(rest, f"/rewind {_USAGE}") if rest else 1 if part else 0
    feature, context = agent.feature(Undo), agent.context()
    saving = agent.config.table(SnapshotSettings).enabled
    timeline = await feature.settled(context) if saving or part in ("both", "files") else feature.timeline
    turns = list(reversed(timeline.messages.items()))
    if not turns:
        raise JaceError("There is nothing to rewind: this conversation has no turn yet.")
    if number > len(turns):
        raise JaceError(f"This conversation has {count(len(turns), 'turn')}, so there is no more to take back.")
    if not number:
        choices = [Option(value=str(n), label=one_line(sent), preview=sent) for n, (_, sent) in enumerate(turns, 1)]
        if not agent.attended:
            rows = tuple((choice.value, choice.label) for choice in choices)
            return Outcome(Report(columns=("N", "Message"), rows=rows, text=f"/rewind {_USAGE} takes back N turns."))
        if not (number := int(await picked(agent, "rewind", "Go back to before", choices) or 0)):
            return Outcome()
    turn, message = turns[number - 1]
    selection = timeline.since(turn)
    if not part and selection.records and agent.attended:
        parts = [Option(value=value, label=label) for value, label in _PARTS.items()]
        if not (part := await picked(agent, "rewind", "Take back", parts)):
            return Outcome()

    report = []
    if part != "conversation" and selection.records:
        reverted = await feature.revert(context, selection, **options)
        if not reverted.done:
            return said(reverted.text)
        report.append(reverted.text + ("\n/redo brings the files back." if reverted.changed else ""))
    elif part == "files":
        report.append(f"No changes to files are left from {timeline.name(turn)} on.")
    if part != "files":
        await agent.rewind(turn)
        if paths := _changed_since(timeline, turn):
            named = ", ".join(paths[:_MOST_NAMED]) + (", and more" if len(paths) > _MOST_NAMED else "")
            agent.emit(Reminder(topic="undo", text=f"These files have changed since you last saw them: {named}."))
        report.append(f"The conversation is back to before {timeline.name(turn)}.")
        return Outcome(Report(text="\n".join(report)), action="rewound", data=message)
    return said("\n".join(report))


def _changed_since(timeline: Timeline, turn: int) -> list[str]:
    """The model forgets these changes along with the turns, and the files keep them."""
    changes = [change for record in timeline.records if record.turn >= turn for change in record.files]
    first = {change.path: change.before for change in reversed(changes)}
    return sorted(
        path for path, last in {change.path: change.after for change in changes}.items() if last != first[path]
    )


COMMANDS = (
    Command(
        "rewind",
        "Take back N turns: the conversation, the files or both",
        rewind,
        _USAGE,
        choices=lambda _: [*_PARTS],
        topic="Changes",
    ),
)
