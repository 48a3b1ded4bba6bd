"""Puts questions on the bus and waits for their answers."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, get_args

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Emit, QuestionAnswered, QuestionAsked
from jace.agent_core.events.questions import Answer, Approval, Choice, Confirm, Form, Question

Answers = Literal["ask", "yes", "yes-or-ask", "no"]
"""Who answers: a subscriber; `--yes`; `--yes`, and a subscriber where only a person may; or nobody."""
Settled = Callable[[], Awaitable[Answer | None]]
"""Gives the answer to a question, if it need no longer be asked."""
_FOR_FOLLOWING = ("yes", "always", "sandbox", "no", "skip")
_CHOICES = (*_FOR_FOLLOWING, "modify", "revise")
_REQUEST: ContextVar[object] = ContextVar("request", default=None)
"""The request that the running task works for. Tasks that it starts inherit it."""


class Asker:
    """Asks the questions of one agent, and keeps those that are open."""

    def __init__(self, answers: Answers, by: Literal["user", "flag"] = "flag") -> None:
        """`by` is who is on record for a standing yes."""
        if answers not in get_args(Answers):
            raise JaceError(
                "answers must be one of {known}, not {answers!r}.", known=", ".join(get_args(Answers)), answers=answers
            )
        self.watched = True
        """False while a session has no client, so that a question would wait for one to join."""
        self.in_person = False
        """True while a terminal or a page shows the session. Any other client may be a script."""
        self._answers = answers
        self._by = by
        self._attended: dict[object, bool] = {}
        """For each running request, whether its questions may go to a person."""
        self._open: dict[str, asyncio.Future[Answer]] = {}
        self._asked: dict[str, QuestionAsked] = {}
        self._settled_by: dict[str, Settled] = {}

    @contextmanager
    def request(self, attended: bool) -> Iterator[None]:
        """Surrounds one turn or command. Unless it is `attended`, no question of it waits for a person."""
        token = _REQUEST.set(request := object())
        self._attended[request] = attended
        try:
            yield
        finally:
            del self._attended[request]
            _REQUEST.reset(token)

    @property
    def in_attended_request(self) -> bool:
        return self._attended.get(_REQUEST.get(), True)

    @property
    def answers(self) -> Answers:
        """Who answers the running task."""
        # A task of no request, such as an MCP server's, may be asking for any that is running.
        if self._attended.get(_REQUEST.get(), all(self._attended.values())):
            return self._answers
        return "yes" if self._answers in ("yes", "yes-or-ask") else "no"

    @property
    def open_questions(self) -> tuple[QuestionAsked, ...]:
        return tuple(asked for asked in self._asked.values() if self.is_open(asked.id))

    @property
    def attended(self) -> bool:
        """Whether a person can be asked."""
        return self.answers in ("ask", "yes-or-ask")

    async def ask(self, question: Question, emit: Emit, settled: Settled | None = None) -> Answer:
        personal = isinstance(question, Choice | Form) or (isinstance(question, Confirm) and question.personal)
        personal |= isinstance(question, Approval) and question.leaves_sandbox
        if self.answers in ("yes", "yes-or-ask") and not personal:
            return Answer(choice="yes", by=self._by)
        question_id = secrets.token_hex(4)
        answer = Answer(choice="no", by="nobody")
        future = self._open[question_id] = asyncio.get_running_loop().create_future()
        if settled:
            self._settled_by[question_id] = settled
        asked = emit(QuestionAsked(id=question_id, question=question))
        if isinstance(asked, QuestionAsked):
            self._asked[question_id] = asked
        try:
            if self.attended:
                answer = await future
        finally:
            del self._open[question_id]
            self._asked.pop(question_id, None)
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
        """Answer a question. Returns False when it is no longer open."""
        if answer.choice not in _CHOICES:
            raise JaceError(
                "choice must be one of {choices}, not {choice!r}.", choices=", ".join(_CHOICES), choice=answer.choice
            )
        if not self.is_open(question_id):
            return False
        question = asked.question if (asked := self._asked.get(question_id)) else None
        calls = question.calls if isinstance(question, Approval) else ()
        for call_id, choice in answer.also.items():
            if choice not in _FOR_FOLLOWING or all(each.call_id != call_id for each in calls[1:]):
                raise JaceError(
                    "also must give calls that the question lists one of {for_following}.",
                    for_following=", ".join(_FOR_FOLLOWING),
                )
        if "sandbox" in (answer.choice, *answer.also.values()) and not (calls and calls[0].offers_sandbox):
            raise JaceError("This question does not offer the sandboxed mode.")
        self._open[question_id].set_result(answer)
        return True
