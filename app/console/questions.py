"""Each kind of question as a short dialogue: a function in `KINDS`, for both the inline and the plain front end."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from jace.agent_core.events.display import Display
from jace.agent_core.events.forms import Field
from jace.agent_core.events.questions import TAKE_ALL, Answer, Approval, Choice, Confirm, Form, PlanReview, Question
from jace.agent_core.text import one_line, revealed
from jace.agent_core.text.language import local, marked, tr
from jace.app.console.dialogue import Dialogue, Dismissed, Interview, Key, Menu
from jace.app.console.plan_review import review_plan
from jace.widgets.questions import arguments, wording

_TAKE_ALL = Key("t", "all", marked("take all"))
_APPROVAL_KEYS = (
    Key("y", "yes", marked("approve")),
    _TAKE_ALL,
    Key("a", "always", marked("always")),
    Key("b", "sandbox", marked("sandbox")),
    Key("n", "no", marked("reject"), takes=marked("reason")),
    Key("s", "skip", marked("skip")),
    Key("m", "modify", marked("modify")),
)
_CONFIRM_KEYS = (Key("y", "yes", marked("yes")), _TAKE_ALL, Key("n", "no", marked("no")))
_FORM_KEYS = (Key("y", "yes", marked("fill in")), Key("n", "no", marked("decline")))


async def put(question: Question, dialogue: Dialogue, most_invalid: int) -> Answer:
    interview = Interview(dialogue, most_invalid)
    try:
        return await KINDS[type(question)](question, interview)
    except Dismissed:
        if isinstance(question, Approval) and interview.exhausted:
            return Answer(choice="no", text="they gave no valid answer. Do not try it again unless they ask.")
        return Answer(choice="no", by="nobody")


async def _approve(approval: Approval, interview: Interview) -> Answer:
    dialogue = interview.dialogue
    if dialogue.piped:
        approval = replace(approval, following=())  # A script has a line for each call.
    title = _present(approval, dialogue)
    offered = {
        "always": wording.rules_of(approval.calls),
        "all": approval.display.take_all,
        "sandbox": approval.offers_sandbox,
    }
    keys = tuple(key for key in _APPROVAL_KEYS if offered.get(key.choice, True))
    numbered = {str(number): call for number, call in enumerate(approval.calls, 1) if approval.following}
    keys += tuple(Key(number, number, "") for number in numbered)
    menu = Menu(title, keys, enter="" if approval.leaves_sandbox else "y", cancels=True)
    refused: set[str] = set()
    while True:
        answer = await interview.choose(menu)
        if answer.choice in numbered:
            refused ^= {numbered[answer.choice].call_id}
            left_out = ", ".join(f"#{number}" for number, call in numbered.items() if call.call_id in refused)
            dialogue.tell(tr("To be rejected: {calls}.", calls=left_out) if refused else tr("None is to be rejected."))
        elif answer.choice == "all":
            return Answer(choice="modify", data=approval.display.take_all)
        elif answer.choice == "modify":
            if (data := await _edited(approval, interview)) is not None:
                return approval.modified(data, refused)
        elif answer.choice == "no" and dialogue.one_key:
            if (text := await dialogue.read(tr("Tell the model why, or what to do instead (optional)"))) is not None:
                return approval.for_all(replace(answer, text=text.strip()))
        else:
            return approval.for_all(answer, refused)


async def _edited(approval: Approval, interview: Interview) -> dict[str, Any] | None:
    """The edited arguments, or `None` to go back. After a mistake it stays open, or Enter would drop it."""
    editable = arguments.Editable(approval, multiline=interview.dialogue.one_key)
    text = editable.text
    while (typed := await interview.dialogue.read(editable.label, text)) is not None:
        try:
            return editable.read(text := typed)
        except ValueError as error:
            interview.complain(local(error))
    return None


def _present(approval: Approval, dialogue: Dialogue) -> str:
    """Show all that is to be approved, and return its title."""
    for number, call in enumerate(approval.calls, 1):
        shown, command = call.display, arguments.command_of(call)
        title = wording.title_of(shown.verb, shown.subject if command is None else None)
        title = f"{number}. {title}" if approval.following else title
        title = tr(wording.LEAVES_SANDBOX) if call.leaves_sandbox else title
        facts = ", ".join(filter(None, (tr(wording.RISKS[call.risk]), shown.note)))
        dialogue.tell(revealed(tr("{what} ({note})", what=title, note=facts)), heading=True)
        if call.reason:
            dialogue.tell(revealed(call.reason))
        if command is not None:
            dialogue.preview(replace(shown, body=revealed(command), kind="command"))
        else:
            dialogue.preview(shown if shown.body else replace(shown, body=arguments.as_json(call), kind="text"))
    if rules := wording.rules_of(approval.calls):
        dialogue.tell(revealed(tr("Always (a) allows {rules} for this session.", rules=", ".join(rules))))
    if approval.offers_sandbox:
        dialogue.tell(tr("Sandbox (b) stops the questions in this project, and runs commands in a sandbox."))
    if approval.following:
        dialogue.tell(
            tr("An answer is for all of them. Give a call's number first to reject it alone; m modifies call 1.")
        )
    return wording.title_of_several(approval) if approval.following else title


async def _confirm(confirm: Confirm, interview: Interview) -> Answer:
    dialogue = interview.dialogue
    dialogue.tell(revealed(confirm.title), heading=True)
    _list(confirm.text, confirm.displays, dialogue)
    if extra := confirm.extra:
        _list(f"{extra.title}\n{extra.text}".strip(), extra.displays, dialogue)
    # Trust is not given by a habitual Enter, nor by a `y` that a script meant for something else.
    enter = "" if confirm.personal else "y"
    keys = tuple(key for key in _CONFIRM_KEYS if extra or key is not _TAKE_ALL)
    answer = await interview.choose(Menu(confirm.title, keys, enter, unforeseen=confirm.topic in ("trust", "hook")))
    return TAKE_ALL if answer.choice == "all" else answer


def _list(text: str, displays: tuple[Display, ...], dialogue: Dialogue) -> None:
    if text:
        dialogue.tell(revealed(text))
    for shown in displays:
        dialogue.tell(revealed(f"{tr(shown.verb)} {shown.subject}  {shown.note}".strip()))
        if shown.body:
            dialogue.preview(shown)


async def _pick_or_write(choice: Choice, interview: Interview) -> Answer:
    dialogue = interview.dialogue
    dialogue.tell(revealed(choice.title), heading=True)
    dialogue.tell(revealed(choice.text))
    for number, option in enumerate(choice.options, 1):
        dialogue.tell(revealed(f"{number}. {option.label}"))
    if choice.options and dialogue.one_key:
        keys = [Key(str(at), str(at), one_line(each.label, 16)) for at, each in enumerate(choice.options, 1)]
        menu = Menu(choice.title, (*keys, Key("w", "write", marked("write your own"))))
        while (picked := (await interview.choose(menu)).choice) == "write":
            if text := (await dialogue.read(tr("Your answer")) or "").strip():
                return Answer(choice="yes", text=text)
        return Answer(choice="yes", text=choice.value_of(picked))
    label = (
        tr("A number, or your own answer") if choice.options else choice.title if choice.current else tr("Your answer")
    )
    if not (text := choice.value_of(await dialogue.read(label, choice.current) or "")):
        raise Dismissed
    return Answer(choice="yes", text=text)


async def _pick(choice: Choice, interview: Interview) -> Answer:
    if choice.typed:
        return await _pick_or_write(choice, interview)
    dialogue = interview.dialogue
    for option in choice.options if choice.compares else ():
        dialogue.tell(revealed(f"{option.label}  {option.note}"), heading=True)
        _list(option.preview, option.displays, dialogue)
    _list(choice.text, (), dialogue)
    return Answer(choice="yes", text=await dialogue.pick(choice.title, choice.options, choice.current))


async def _fill_in(form: Form, interview: Interview) -> Answer:
    interview.dialogue.tell(revealed(form.title), heading=True)
    interview.dialogue.tell(revealed(form.text))
    answer = await interview.choose(Menu(form.title, _FORM_KEYS, enter="y"))
    if answer.choice != "yes":
        return answer
    return Answer(choice="yes", data={field.name: await _field_value(field, interview) for field in form.fields})


async def _field_value(field: Field, interview: Interview) -> Any:
    need = (
        tr("empty for {initial}", initial=field.initial)
        if field.initial
        else tr("required")
        if field.required
        else tr("optional")
    )
    if field.description:
        interview.dialogue.tell(revealed(field.description))
    label = one_line(f"{field.label} ({'; '.join(filter(None, (field.hint, need)))})", 1000)
    while (text := await interview.dialogue.read(label)) is not None:
        try:
            return field.read(text)
        except ValueError as error:
            interview.complain(revealed(local(error)))
    raise Dismissed


KINDS: dict[type, Callable[[Any, Interview], Awaitable[Answer]]] = {
    Approval: _approve,
    Confirm: _confirm,
    Choice: _pick,
    Form: _fill_in,
    PlanReview: review_plan,
}
