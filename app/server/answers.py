"""Checks a client's answer against its question, so that a slip is an error and never a silent no."""

from typing import Any

from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events.questions import Answer, Approval, Choice, Form, PlanReview, Question
from jace.app.server.shapes import Answered

_SYNONYMS = {"approve": "yes", "allow": "yes", "deny": "no", "reject": "no"}


def checked(question: Question, given: Answered) -> Answer:
    choice, data = _SYNONYMS.get(given.choice.lower(), given.choice.lower()), given.data
    if choice not in (choices := _choices(question)):
        raise JaceError(f"choice: this question takes one of {', '.join(choices)}.")
    if choice == "modify" and data is None:
        raise JaceError("data: modify needs the new arguments.")
    if choice == "revise" and not given.text.strip():
        raise JaceError("text: revise needs instructions.")
    if choice == "yes" and isinstance(question, Choice) and all(each.value != given.text for each in question.options):
        raise JaceError("text: give the value of one of the options.")
    if choice == "yes" and isinstance(question, Form):
        data = _filled(question, data or {})
    return Answer(choice=choice, text=given.text, data=data, scope=given.scope)


def _choices(question: Question) -> list[str]:
    if isinstance(question, Approval):
        return ["yes", *["always"] * bool(question.rules), "no", "skip", "modify"]
    return ["yes", "no", "revise"] if isinstance(question, PlanReview) else ["yes", "no"]


def _filled(form: Form, given: dict[str, Any]) -> dict[str, Any]:
    """Each value is read as if it had been typed."""
    try:
        values = {each.name: each.read(replace(each, default=given.get(each.name)).initial) for each in form.fields}
    except ValueError as error:
        raise JaceError(str(error)) from None
    return {name: value for name, value in values.items() if value is not None}
