"""Ranks the attempts of a round by their checks, and words the comparison."""

import re
from collections import Counter
from enum import IntEnum

from msgspec import Struct

from jace.agent_core.events.attempts import Attempt, Round
from jace.agent_core.events.display import Display, Report
from jace.agent_core.events.questions import Choice, Option
from jace.agent_core.text import duration_message, local_some, one_line, tokens
from jace.agent_core.text.language import Message, local, marked, tr

_SHOWN_CHARACTERS = 100_000
_UNCHECKED = marked(
    "No check ran, so nothing shows that any of them works. --check COMMAND or checks.commands names one."
)
_STOPPED = marked("An old failure stops a check, so nothing shows that any of them works.")


class Standing(IntEnum):
    """What became of an attempt, best first."""

    PASSES = 0
    """It finished, changed files, weakened no test, and left no check failing that would fail a turn."""
    FAILS = 1
    UNFINISHED = 2
    WEAKENED = 3
    UNCHANGED = 4


class Result(Struct, frozen=True):
    """An attempt with its changes."""

    attempt: Attempt
    patch: str
    files: tuple[Display, ...]

    @classmethod
    def of(cls, attempt: Attempt, patch: str) -> "Result":
        parts = re.split(r"(?m)^diff --git ", patch)[1:]
        room = max(_SHOWN_CHARACTERS // (len(parts) or 1), 2000)
        return cls(attempt, patch, tuple(_file(part, room) for part in parts))

    @property
    def letter(self) -> str:
        return self.attempt.letter

    @property
    def answer(self) -> str:
        return self.attempt.ended.answer.strip() if self.attempt.ended else ""

    @property
    def standing(self) -> Standing:
        ended = self.attempt.ended
        if not self.files:
            return Standing.UNCHANGED
        if ended and ended.weakened:
            return Standing.WEAKENED
        if ended and ended.status == "success":
            return Standing.PASSES
        failed = ended and any(row.blocks and row.status == "failed" for row in ended.checks)
        return Standing.FAILS if failed else Standing.UNFINISHED

    @property
    def score(self) -> tuple[int, int, int]:
        """Lower is better. Failures from before count too, since the task may be to fix them."""
        ended = self.attempt.ended
        unpassed = sum(row.status != "passed" for row in ended.checks) if ended else 0
        return self.standing, unpassed, ended.failures if ended else 0

    @property
    def lines(self) -> int:
        return sum(file.added + file.removed for file in self.files)

    @property
    def is_checked(self) -> bool:
        rows = self.attempt.ended.checks if self.attempt.ended else ()
        return any(row.status != "not_run" for row in rows) and not any(row.inconclusive for row in rows)

    @property
    def verdict(self) -> Message:
        ended = self.attempt.ended
        match self.standing:
            case Standing.PASSES if not self.is_checked:
                return Message("unchecked")
            case Standing.PASSES:
                return Message("no new failures") if self.score[1] else Message("passed")
            case Standing.FAILS:
                return Message("failed checks")
            case Standing.WEAKENED:
                return Message("weakened tests")
            case Standing.UNCHANGED if ended and ended.status == "success":
                return Message("changed nothing")
        return Message("unfinished")

    @property
    def detail(self) -> str:
        """What is behind its verdict."""
        if not (ended := self.attempt.ended):
            return tr("It was stopped.")
        ran = " · ".join(row.text.local for row in ended.checks if row.status != "not_run")
        reason = "" if self.standing == Standing.FAILS else one_line(ended.local_reason or ended.reason, 300)
        parts = (local_some(ended.weakened, 3), ran, reason.removesuffix(".").removesuffix("。"))
        return " ".join(tr("{sentence}.", sentence=part) for part in parts if part)

    @property
    def changes(self) -> Message:
        added, removed = sum(file.added for file in self.files), sum(file.removed for file in self.files)
        files = Message.plural("{n} file", "{n} files", len(self.files))
        return Message.joined(" ", [files, f"+{added} −{removed}"] if self.files else [])

    @property
    def cost(self) -> Message:
        bill = self.attempt.bill
        used = tokens(bill.usage.input + bill.usage.output)
        return Message.both(bill.amount, bill.local_amount) if bill.cost else Message("{tokens} tokens", tokens=used)

    @property
    def time(self) -> Message:
        return duration_message(self.attempt.ended.seconds) if self.attempt.ended else Message("")

    @property
    def facts(self) -> str:
        return Message.joined(" · ", (self.verdict, self.changes, self.cost, self.time)).local

    @property
    def line(self) -> str:
        return tr(
            "Attempt {letter} ({model}): {facts}. {detail}",
            letter=self.letter,
            model=self.attempt.model,
            facts=self.facts,
            detail=self.detail,
        ).rstrip()


class Ranking:
    def __init__(self, round_: Round, results: list[Result]) -> None:
        self.round = round_
        preferred = round_.preferred.attempt if round_.preferred else ""
        self.results = sorted(results, key=lambda each: (each.score, each.letter != preferred, each.lines))
        self.changed = [result for result in self.results if result.files]

    @property
    def best(self) -> Result | None:
        return self.results[0] if self.results[0].standing == Standing.PASSES else None

    @property
    def tied(self) -> list[Result]:
        """The best attempts, if the checks cannot tell them apart. Those with the same changes count as one."""
        alike = [each for each in self.results if self.best and each.score == self.best.score]
        distinct = [each for at, each in enumerate(alike) if all(each.patch != other.patch for other in alike[:at])]
        return distinct if len(distinct) > 1 else []

    @property
    def remarks(self) -> list[Message]:
        """What the ranking rests on, where that is not the checks."""
        remarks = []
        if self.best and not self.best.is_checked and (ended := self.best.attempt.ended):
            remarks.append(Message(_STOPPED if any(row.inconclusive for row in ended.checks) else _UNCHECKED))
        preferred = self.round.preferred
        return remarks + ([Message.both(preferred.reason, preferred.local_reason)] if preferred else [])

    @property
    def table(self) -> list[tuple[str | Message, ...]]:
        """The headings, then a row for each attempt."""
        headings = ("", Message("Model"), Message("Result"), Message("Changes"), Message("Cost"), Message("Time"))
        rows = [(it.letter, it.attempt.model, it.verdict, it.changes, it.cost, it.time) for it in self.results]
        return [headings, *rows]

    def report(self) -> Report:
        columns, *rows = (tuple(map(local, row)) for row in self.table)
        return Report(
            title=tr("Attempts at “{task}”", task=one_line(self.round.task, 60)),
            columns=columns,
            rows=tuple(rows),
            text="\n".join([*map(local, self.remarks), *self._kept]),
        )

    def question(self) -> Choice:
        # The files that most attempts have changed come first, so that their diffs lie side by side.
        shared = Counter(file.path for each in self.changed for file in each.files)
        options = tuple(
            Option(
                value=each.letter,
                label=f"{each.letter} {each.attempt.model}",
                note=each.facts,
                preview="\n".join(filter(None, (each.detail, each.answer))),
                displays=tuple(sorted(each.files, key=lambda file: -shared[file.path])),
            )
            for each in self.changed
        )
        title = (
            tr("Which attempt do you keep? The best is first")
            if self.best
            else tr("No attempt passed. Keep one anyway?")
        )
        empty = [each.letter for each in self.results if not each.files]
        notes = [
            *map(local, self.remarks),
            *self._kept,
            *([tr("{empty} changed nothing.", empty=", ".join(empty))] if empty else []),
        ]
        return Choice(topic="attempts", title=title, options=options, text=" ".join(notes))

    @property
    def _kept(self) -> list[str]:
        kept = self.round.kept
        return (
            [tr("{kept} was kept. Unless /undo has taken it back, another is merged on top of it.", kept=kept)]
            if kept
            else []
        )


def _file(part: str, room: int) -> Display:
    """One file of a patch, from after the words `diff --git`."""
    head, *hunks = re.split(r"(?m)^(?=@@ )", part, maxsplit=1)
    names, *notes = head.splitlines()
    renamed = [note.removeprefix("rename to ") for note in notes if note.startswith("rename to ")]
    path = renamed[0] if renamed else names[len(names) // 2 + 1 :].strip('"').removeprefix("b/")
    verb = (
        marked("Create") if "\nnew file" in head else marked("Delete") if "\ndeleted file" in head else marked("Change")
    )
    body = "".join(hunks).removesuffix("\n")
    added, removed = body.count("\n+"), body.count("\n-")
    if len(body) > room:
        body = (
            body[:room].rpartition("\n")[0] + "\n\\ " + tr("The rest is too long to show here; /attempts diff has it")
        )
    facts = [note for note in notes if note.startswith(("rename from", "new mode"))]
    note = ", ".join([*facts, tr("binary") if "\nBinary files" in head else f"+{added} −{removed}"])
    return Display(verb=verb, subject=path, path=path, note=note, kind="diff", body=body, added=added, removed=removed)
