"""A session's changes in order, and which of them each command takes back."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events import MAIN, Event, Rewound, UserMessage
from jace.agent_core.events.changes import Cause, Checkout, FileChange, FilesChanged, in_force
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, marked

_REVERTS = {
    "undo": marked("the last undo"),
    "restore": marked("the last restore"),
    "review": marked("the last revert in the review"),
}


class Selection(Struct, frozen=True):
    """Changes to take back."""

    cause: Cause
    what: Message
    """What is selected, in words: `turn 3 (“Fix the cart”)`."""
    records: Sequence[FilesChanged]


def changes_in(records: Sequence[FilesChanged]) -> list[FileChange]:
    return [change for record in records for change in (*record.folders, *record.files)]


def too_many(turns: Sequence[int]) -> JaceError:
    """The error for a number that reaches none of these turns."""
    return JaceError(
        Message.plural(
            "This session has {n} turn with changes. Give 1 to {last}.",
            "This session has {n} turns with changes. Give 1 to {last}.",
            len(turns),
            last=len(turns),
        )
    )


def _on_new_branch(record: FilesChanged, left: str, new: Checkout) -> FilesChanged:
    checkouts = (new if (old.folder, old.branch) == (new.folder, left) else old for old in record.checkouts)
    return replace(record, checkouts=tuple(checkouts))


class Timeline:
    def __init__(self) -> None:
        self.turn = 0
        self.records: list[FilesChanged] = []
        self.token = ""
        """The token of the newest record that has one."""
        self.messages: dict[int, str] = {}
        """By turn, what the user asked, for the turns that are not rewound."""
        self._titles: dict[int, str] = {}

    def apply(self, event: Event) -> None:
        self.turn = max(self.turn, event.turn)
        match event:
            case FilesChanged() if event.left_branch:
                self.records = [
                    _on_new_branch(record, event.left_branch, event.checkouts[0]) for record in self.records
                ]
            case FilesChanged():
                self.records.append(event)
                self.token = event.token or self.token
            case UserMessage() if event.agent_id == MAIN and event.turn not in self._titles:
                self.messages[event.turn] = event.shown
                self._titles[event.turn] = one_line(event.shown, 40)
            case Rewound():
                self.messages = {turn: text for turn, text in self.messages.items() if turn < event.to_turn}

    def name(self, turn: int) -> Message:
        return (
            Message("turn {turn} (“{title}”)", turn=turn, title=self._titles[turn])
            if turn in self._titles
            else Message("turn {turn}", turn=turn)
        )

    def by_calls(self) -> list[FilesChanged]:
        """What calls changed that is still in force."""
        return [record for record in in_force(self.records) if record.cause == "call"]

    def by_agents(self, agents: Collection[str]) -> list[FilesChanged]:
        """The records in force that these agents made or may have made."""
        return [record for record in self.by_calls() if {record.agent_id, *record.suspects}.intersection(agents)]

    def turns(self) -> list[int]:
        """The turns with changes in force, newest first."""
        return sorted({record.of_turn for record in self.by_calls()}, reverse=True)

    def leftovers(self) -> Selection | None:
        """What the last revert kept because its author is not known, if only a job has changed files since."""
        last = next((record for record in reversed(self.records) if record.kept), None)
        if not last or not all(
            later.unclear and later.of_turn <= last.of_turn for later in self.records if later.seq > last.seq
        ):
            return None
        # It stands in for records that are taken back already, so it takes the number of one of them.
        record = replace(last, seq=last.reverts[0], files=last.kept, folders=(), kept=())
        return Selection("undo", Message("the changes that were kept"), [record])

    def undo(self, everything: bool = False) -> Selection:
        """What `/undo` takes back: the newest turn, or a restore or a revert in the review that came after it.

        A job's log goes on growing after its turn is taken back. Only `everything` returns to that turn for it.
        """
        turn_of = {record.seq: record.of_turn for record in self.records}
        standing = in_force(self.records)
        undone = {turn_of.get(seq) for each in standing if each.cause in ("undo", "restore") for seq in each.reverts}
        steps = [
            record
            for record in standing
            if record.cause not in ("undo", "redo")
            and (everything or record.files or not record.unclear or record.of_turn not in undone)
            and not (record.call_id and {turn_of.get(seq) for seq in record.reverts} == {record.of_turn})
        ]
        if not steps:
            raise JaceError("There is nothing to undo: no turn of this session has changes left.")
        last = max(steps, key=lambda record: (record.of_turn, not record.call_id, record.seq))
        if not last.call_id:
            return Selection("undo", Message(_REVERTS[last.cause]), [last])
        of_turn = [record for record in steps if record.call_id and record.of_turn == last.of_turn]
        return Selection("undo", self.name(last.of_turn), of_turn)

    def redo(self) -> Selection:
        for record in reversed(in_force(self.records)):
            if record.cause in _REVERTS:
                return Selection("redo", Message(_REVERTS[record.cause]), [record])
        raise JaceError("There is nothing to redo: nothing has been undone.")

    def last(self, number: int) -> Selection:
        """The newest `number` turns that changed files."""
        turns = self.turns()
        if not turns:
            raise JaceError("There is nothing to take back: no turn of this session has changes left.")
        if not 1 <= number <= len(turns):
            raise too_many(turns)
        return self.since(turns[number - 1])

    def since(self, turn: int) -> Selection:
        records = [record for record in self.by_calls() if record.of_turn >= turn]
        later = len({record.of_turn for record in records} - {turn})
        what = self.name(turn)
        if later:
            what = Message.plural("{turn} and {n} later turn", "{turn} and {n} later turns", later, turn=what)
        return Selection("restore", what, records)

    def of_agent(self, agent_id: str) -> Selection:
        """One agent's changes among those of others, with those that may be its."""
        records = self.by_agents([agent_id])
        if not records:
            raise JaceError("{agent_id} has no changes to take back.", agent_id=agent_id)
        return Selection("restore", Message("the changes of {agent_id}", agent_id=agent_id), records)
