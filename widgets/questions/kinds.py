"""The modal for each kind of question."""

from typing import assert_never

from jace.agent_core.events import QuestionAsked
from jace.agent_core.questions import Approval, Confirm
from jace.themes.palette import Palette
from jace.widgets.questions.approval import ApprovalModal
from jace.widgets.questions.confirm import ConfirmModal
from jace.widgets.questions.modal import QuestionModal


def modal_for(asked: QuestionAsked, palette: Palette) -> QuestionModal:
    match asked.question:
        case Approval():
            return ApprovalModal(asked, asked.question, palette)
        case Confirm():
            return ConfirmModal(asked, asked.question, palette)
        case _:
            assert_never(asked.question)
