"""Puts questions on the bus and waits for their answers."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import Literal, get_args

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Emit, QuestionAnswered, QuestionAsked
from jace.agent_core.events.questions import Answer, Choice, Confirm, Form, Question

Answers = Literal["ask", "yes", "yes-or-ask", "no"]
"""Who answers: a subscriber; `--yes`; `--yes`, and a subscriber where only a person may; or nobody."""
Settled = Callable[[], Awaitable[Answer | None]]
"""The answer to a question, if it need no longer be asked."""
_CHOICES = ("yes", "always", "no", "skip", "modify", "revise")


class Asker:
    def __init__(self, answers: Answers, by: Literal["user", "flag"] = "flag") -> None:
        """`by` is who is on record for a standing yes."""
        if answers not in get_args(Answers):
            raise JaceError(f"answers must be one of {', '.join(get_args(Answers))}, not {answers!r}.")
        self.answers = answers
        self._by = by
        self._open: dict[str, asyncio.Future[Answer]] = {}
        self._settled_by: dict[str, Settled] = {}

    @property
    def attended(self) -> bool:
        """Whether a person can be asked."""
        return self.answers in ("ask", "yes-or-ask")

    async def ask(self, question: Question, emit: Emit, settled: Settled | None = None) -> Answer:
        personal = isinstance(question, Choice | Form) or (isinstance(question, Confirm) and question.personal)
        if self.answers in ("yes", "yes-or-ask") and not personal:
            return Answer(choice="yes", by=self._by)
        question_id = secrets.token_hex(4)
        answer = Answer(choice="no", by="nobody")
        future = self._open[question_id] = asyncio.get_running_loop().create_future()
        if settled:
            self._settled_by[question_id] = settled
        emit(QuestionAsked(id=question_id, question=question))
        try:
            if self.attended:
                answer = await future
        finally:
            del self._open[question_id]
            self._settled_by.pop(question_id, None)
            emit(QuestionAnswered(id=question_id, answer=answer))
        return answer

    async def review(self) -> None:
        """Close the waiting questions that an answer to another has settled."""
        for question_id, settled in list(self._settled_by.items()):
            if answer := await settled():
                self.answer(question_id, answer)

    def is_open(self, question_id: str) -> bool:
        return question_id in self._open and not self._open[question_id].done()

    def answer(self, question_id: str, answer: Answer) -> bool:
        """Returns False when the question is no longer open."""
        if answer.choice not in _CHOICES:
            raise JaceError(f"choice must be one of {', '.join(_CHOICES)}, not {answer.choice!r}.")
        if not self.is_open(question_id):
            return False
        self._open[question_id].set_result(answer)
        return True
