"""Each kind of question as a short dialogue."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from jace.agent_core.questions import Answer, Approval, Choice, Confirm, Form, PlanReview, Question
from jace.agent_core.text import revealed
from jace.app.console.dialogue import Dialogue, Dismissed, Key, Menu
from jace.app.console.form import fill_in
from jace.app.console.interview import Interview
from jace.app.console.plan_review import review_plan
from jace.widgets.questions import arguments

_APPROVAL_KEYS = (
    Key("y", "yes", "approve"),
    Key("a", "always", "always"),
    Key("n", "no", "reject", takes="reason"),
    Key("s", "skip", "skip"),
    Key("m", "modify", "modify"),
)
_CONFIRM_KEYS = (Key("y", "yes", "yes"), Key("n", "no", "no"))


async def put(question: Question, dialogue: Dialogue, patience: int) -> Answer:
    interview = Interview(dialogue, patience)
    try:
        return await KINDS[type(question)](question, interview)
    except Dismissed:
        if isinstance(question, Approval) and interview.exhausted:
            return Answer(choice="no", text="they gave no valid answer. Do not try it again unless they ask.")
        return Answer(choice="no", by="nobody")


async def _approve(approval: Approval, interview: Interview) -> Answer:
    dialogue = interview.dialogue
    menu = Menu(
        _present(approval, dialogue),
        tuple(key for key in _APPROVAL_KEYS if key.choice != "always" or approval.rules),
        enter="y",
        cancels=True,
    )
    while True:
        answer = await interview.choose(menu)
        if answer.choice == "modify":
            label = "Arguments, as JSON" if arguments.command_of(approval) is None else "Command"
            if (text := await dialogue.read(label, arguments.as_text(approval))) is not None:
                try:
                    return replace(answer, data=arguments.from_text(approval, text))
                except ValueError as error:
                    interview.complain(str(error))
        elif answer.choice == "no" and dialogue.one_key:
            if (text := await dialogue.read("Tell the model why, or what to do instead (optional)")) is not None:
                return replace(answer, text=text.strip())
        else:
            return answer


def _present(approval: Approval, dialogue: Dialogue) -> str:
    """Show all that is to be approved, and return its title."""
    shown, command = approval.display, arguments.command_of(approval)
    title = f"{shown.verb} {shown.subject if command is None else 'a command'}".strip() + "?"
    risk = "safe" if approval.risk == "safe" else f"{approval.risk} risk"
    dialogue.tell(revealed(f"{title} ({', '.join(filter(None, (risk, shown.note)))})"), heading=True)
    if approval.reason:
        dialogue.tell(revealed(approval.reason))
    if command is None and shown.body:
        dialogue.preview(shown)
    else:
        dialogue.preview(replace(shown, body=arguments.as_text(approval), kind="command" if command else "text"))
    if approval.rules:
        dialogue.tell(revealed(f"Always (a) allows {', '.join(approval.rules)} for this session."))
    return title


async def _confirm(confirm: Confirm, interview: Interview) -> Answer:
    dialogue = interview.dialogue
    dialogue.tell(revealed(confirm.title), heading=True)
    if confirm.text:
        dialogue.tell(revealed(confirm.text))
    for shown in confirm.displays:
        dialogue.tell(revealed(f"{shown.verb} {shown.subject}  {shown.note}".strip()))
        if shown.body:
            dialogue.preview(shown)
    # Trust is not given by a habitual Enter, nor by a `y` that a script meant for something else.
    enter = "" if confirm.personal else "y"
    return await interview.choose(Menu(confirm.title, _CONFIRM_KEYS, enter, unforeseen=confirm.topic == "trust"))


async def _pick(choice: Choice, interview: Interview) -> Answer:
    return Answer(choice="yes", text=await interview.dialogue.pick(choice.title, choice.options, choice.current))


KINDS: dict[type, Callable[[Any, Interview], Awaitable[Answer]]] = {
    Approval: _approve,
    Confirm: _confirm,
    Choice: _pick,
    Form: fill_in,
    PlanReview: review_plan,
}
