"""Plans and their outcomes in words, for the user and for models."""

from collections.abc import Collection, Iterable
from textwrap import indent

from jace.agent_core.events.board import Board, Node
from jace.agent_core.events.plan_text import TYPES
from jace.agent_core.events.progress import STATES
from jace.agent_core.events.tasks import Task
from jace.agent_core.llm.tokens import estimate, shorten
from jace.agent_core.text.language import Message, local, tr

_LEAST_TOKENS = 15


def plan_text(tasks: Iterable[Task]) -> Message:
    items = []
    for task in tasks:
        check = Message("Check: `{check}`", check=task.check) if task.check else ""
        head = _heading(task, ", ".join(task.depends_on))
        items.append(Message.both(*(_item(read(head), task.description, read(check)) for read in (str, local))))
    return Message.joined("\n", items)


def section(heading: Message, body: object) -> Message:
    """A part of an agent's instructions."""
    return Message.both(f"# {heading}\n{body}", f"# {heading.local}\n{local(body)}")


def task_text(task: Task) -> Message:
    """A task as its worker and its reviewer are told it."""
    return Message.joined("\n", [_heading(task), task.description.rstrip()])


def progress(board: Board) -> Message:
    """A board's progress as text: `2 of 4 tasks done, 1 skipped`."""
    states = [node.state for node in board.nodes.values()]
    done = Message.plural("{done} of {n} task done", "{done} of {n} tasks done", len(states), done=states.count("done"))
    skipped = states.count("skipped")
    return Message("{done}, {skipped} skipped", done=done, skipped=skipped) if skipped else done


def results(nodes: Iterable[Node], tokens: int, for_user: bool = False) -> str:
    """Each task's state and note. Short notes leave their room to long ones."""
    nodes = list(nodes)
    notes: dict[str, str] = {}
    for place, node in enumerate(sorted(nodes, key=lambda node: len(node.note))):
        note = node.local_note if for_user else node.note
        notes[node.task.id] = shorten(note, max(tokens // (len(nodes) - place), _LEAST_TOKENS))
        tokens -= estimate(notes[node.task.id])
    return "\n".join(
        _item(
            tr("[{id}] {title}: {state}", id=node.task.id, title=node.task.title, state=tr(STATES[node.state]))
            if for_user
            else f"[{node.task.id}] {node.task.title}: {node.state}",
            notes[node.task.id],
        )
        for node in nodes
    )


def told_results(nodes: Collection[Node], tokens: int) -> Message:
    """`results` for both readers."""
    return Message.both(results(nodes, tokens), results(nodes, tokens, for_user=True))


def outcome(board: Board, tokens: int) -> Message:
    """What the main conversation keeps of a plan."""
    nodes = list(board.nodes.values())
    if len(nodes) == 1 and nodes[0].state == "done" and nodes[0].note.strip():
        return Message.verbatim(nodes[0].note)
    heading = Message(
        "Plan unfinished: {progress}." if board.open else "Plan finished: {progress}.", progress=progress(board)
    )
    return Message.joined("\n\n", [heading, told_results(nodes, tokens)])


def _heading(task: Task, after: str = "") -> Message:
    kind = Message.both(task.type, tr(TYPES[task.type]))
    kind = Message("{kind}, after {tasks}", kind=kind, tasks=after) if after else kind
    return Message("[{id}] {title} ({kind})", id=task.id, title=task.title, kind=kind)


def _item(heading: str, *paragraphs: str) -> str:
    """An item of a Markdown list, on a single line where it fits."""
    texts = list(filter(None, map(str.strip, paragraphs)))
    if not any("\n" in text for text in texts):
        return " · ".join([f"- {heading}", *texts])
    return f"- {heading}\n\n" + indent("\n\n".join(texts), "  ")
