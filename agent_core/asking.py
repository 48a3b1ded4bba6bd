"""Puts questions on the bus and waits for their answers."""

import asyncio
import secrets
from typing import Literal

from jace.agent_core.bus import Emit
from jace.agent_core.events import QuestionAnswered, QuestionAsked
from jace.agent_core.questions import Answer, Confirm, Question

Answers = Literal["ask", "yes", "no"]
"""Who answers: a subscriber, `--yes`, or nobody."""


class Asker:
    def __init__(self, answers: Answers) -> None:
        self.answers = answers
        self._open: dict[str, asyncio.Future[Answer]] = {}

    async def ask(self, question: Question, emit: Emit) -> Answer:
        if self.answers != "ask" and self.answers_yes(question):
            return Answer(choice="yes", by="flag")
        question_id = secrets.token_hex(4)
        answer = Answer(choice="no", by="nobody")
        future = self._open[question_id] = asyncio.get_running_loop().create_future()
        emit(QuestionAsked(id=question_id, question=question))
        try:
            if self.answers == "ask":
                answer = await future
        finally:
            del self._open[question_id]
            emit(QuestionAnswered(id=question_id, answer=answer))
        return answer

    def answers_yes(self, question: Question) -> bool:
        return self.answers == "yes" and not (isinstance(question, Confirm) and question.personal)

    def answer(self, question_id: str, answer: Answer) -> bool:
        """Returns False when the question is no longer open."""
        future = self._open.get(question_id)
        if future is None or future.done():
            return False
        future.set_result(answer)
        return True
