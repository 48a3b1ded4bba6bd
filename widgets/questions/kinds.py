"""The modal for each kind of question."""

from collections.abc import Callable
from typing import Any

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.questions import Approval, Choice, Confirm, Form, PlanReview, Question
from jace.themes.palette import Palette
from jace.widgets.plan.review import PlanModal
from jace.widgets.questions.approval import ApprovalModal
from jace.widgets.questions.choice import ChoiceModal
from jace.widgets.questions.confirm import ConfirmModal
from jace.widgets.questions.form import FormModal
from jace.widgets.questions.modal import QuestionModal

MODALS: dict[type[Question], Callable[[QuestionAsked, Any, Palette], QuestionModal]] = {
    Approval: ApprovalModal,
    Choice: ChoiceModal,
    Confirm: ConfirmModal,
    Form: FormModal,
    PlanReview: PlanModal,
}
