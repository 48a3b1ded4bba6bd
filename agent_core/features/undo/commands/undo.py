"""Commands that take changes to files back."""

from collections.abc import Callable

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, picked, said
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Report
from jace.agent_core.events.questions import Option
from jace.agent_core.features.undo.feature import Options, Undo
from jace.agent_core.features.undo.timeline import Selection, Timeline
from jace.agent_core.text import count

FLAGS = ("--all", "--skip-conflicts", "--any-branch")
FLAGS_USAGE = " ".join(f"[{flag}]" for flag in FLAGS)


def read_flags(text: str) -> tuple[list[str], Options]:
    """The other words, and the options of a revert."""
    words = text.split()
    options = Options(
        everything="--all" in words, skip_conflicts="--skip-conflicts" in words, any_branch="--any-branch" in words
    )
    return [word for word in words if word not in FLAGS], options


def read_number(word: str, usage: str) -> int:
    if not (word.isdecimal() and len(word) < 10 and int(word)):
        raise JaceError(f"{word[:40]!r} is not a number of turns. Use {usage}, where N is 1 or more.")
    return int(word)


def require_idle(agent: Agent) -> None:
    if agent.busy:
        raise JaceError("A turn is running, and may be changing files. Let it end or stop it first.")


def turn_rows(timeline: Timeline) -> tuple[tuple[str, str, str], ...]:
    """For each turn with changes, the N that reaches it, its name and its size."""
    paths: dict[int, set[str]] = {turn: set() for turn in timeline.turns()}
    for record in timeline.by_calls():
        paths[record.of_turn].update(change.path for change in record.files)
    return tuple((str(n), timeline.name(turn), count(len(paths[turn]), "file")) for n, turn in enumerate(paths, 1))


async def _take_back(agent: Agent, select: Callable[[Timeline], Selection], options: Options) -> Outcome:
    require_idle(agent)
    feature = agent.feature(Undo)
    selection = select(await feature.settled(agent.context()))
    reverted = await feature.revert(agent.context(), selection, **options)
    way_back = "/undo" if selection.cause == "redo" else "/redo"
    advice = (
        f"\n{way_back} takes this back."
        if reverted.changed
        else "\nRun it again to go further."
        if reverted.done
        else ""
    )
    return said(reverted.text + advice)


def _only_flags(name: str, text: str) -> Options:
    words, options = read_flags(text)
    if words:
        raise JaceError(f"/{name} takes only {', '.join(FLAGS)}. /restore N takes back several turns.")
    return options


async def undo(agent: Agent, text: str) -> Outcome:
    options = _only_flags("undo", text)

    def select(timeline: Timeline) -> Selection:
        return (timeline.leftovers() if options["everything"] else None) or timeline.undo()

    return await _take_back(agent, select, options)


async def redo(agent: Agent, text: str) -> Outcome:
    return await _take_back(agent, Timeline.redo, _only_flags("redo", text))


async def restore(agent: Agent, text: str) -> Outcome:
    words, options = read_flags(text)
    if not words and (rows := turn_rows(await agent.feature(Undo).settled(agent.context()))):
        if not agent.attended:
            advice = "/restore N takes back the last N of these turns."
            return Outcome(Report(columns=("N", "Turn", "Changed"), rows=rows, text=advice))
        choices = tuple(Option(value=n, label=name, note=size) for n, name, size in rows)
        if not (turns := await picked(agent, "undo", "Put the files back to before", choices)):
            return Outcome()
        words = [turns]
    number = read_number(" ".join(words) or "1", "/restore N")
    return await _take_back(agent, lambda timeline: timeline.last(number), options)


COMMANDS = (
    Command("undo", "Take back the last turn's changes to files", undo, FLAGS_USAGE, topic="Changes"),
    Command("redo", "Bring back what was last undone", redo, FLAGS_USAGE, topic="Changes"),
    Command("restore", "Take back the last N turns that changed files", restore, f"[N] {FLAGS_USAGE}", topic="Changes"),
)
