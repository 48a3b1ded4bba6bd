"""Puts Jace's questions to the editor. All but a form go as requests for permission, which every editor can show."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import acp
from acp import schema

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.display import Display
from jace.agent_core.events.forms import Field
from jace.agent_core.events.plan_text import plan_text
from jace.agent_core.events.questions import TAKE_ALL, Answer, Approval, Choice, Confirm, Form, PlanReview
from jace.agent_core.text import one_line, revealed
from jace.agent_core.text.language import tr
from jace.app.acp.calls import Calls, Content, displayed, shown
from jace.app.acp.updates import aside

YES, NO, NOBODY = Answer(choice="yes"), Answer(choice="no"), Answer(choice="no", by="nobody")
LATER = Answer(choice="skip")
_MOST_BUTTONS = 12
_BOUNDS = {"string": ("minLength", "maxLength"), "array": ("minItems", "maxItems")}


@dataclass(frozen=True)
class Button:
    id: str
    label: str
    kind: Literal["allow_once", "allow_always", "reject_once"]
    answer: Answer


@dataclass(frozen=True)
class Questions:
    editor: acp.Client
    session_id: str
    root: Path
    calls: Calls
    has_forms: bool

    async def ask(self, asked: QuestionAsked) -> Answer | None:
        """Ask the editor. `None` means that the user has cancelled the turn."""
        match question := asked.question:
            case Approval():
                call = await self.calls.asked(asked.agent_id, question)
                call["content"] += [part for later in question.following for part in self._later(later)]
                return await self._press(call, _approving(question))
            case Confirm():
                content, buttons = self._content(question.text, question.displays), _yes_or_no(tr("Yes"), tr("No"))
                if extra := question.extra:
                    content += self._content(f"{extra.title}\n{extra.text}", extra.displays)
                    buttons.insert(1, Button("take_all", tr("Take all"), "allow_once", TAKE_ALL))
                return await self._card(asked.id, question.title, content, buttons)
            case PlanReview():
                content = shown(question.reason) + shown(question.remarks)
                content += shown(plan_text(question.tasks, question.finished, expanded=True))
                return await self._card(
                    asked.id, tr("Plan: {goal}", goal=question.goal), content, _yes_or_no(tr("Run it"), tr("Decline"))
                )
            case Choice(typed=True):
                return await self._pick_or_write(asked.id, question)
            case Choice() if len(question.options) <= _MOST_BUTTONS:
                content = shown(question.text)
                for one in question.options if question.compares else ():
                    content += self._content(f"{one.label}  {one.note}\n{one.preview}", one.displays)
                return await self._card(asked.id, question.title, content, _picking(question))
            case Choice():
                values = "\n".join(f"{one.value}  {one.note}".rstrip() for one in question.options[:200])
                return await self._decline(
                    tr("{title}: give one of these with the command.\n{values}", title=question.title, values=values)
                )
            case Form() if self.has_forms:
                return await self._fill(question)
        return await self._decline(
            tr("{title}: this editor cannot show a form, so it was declined.", title=question.title)
        )

    async def _pick_or_write(self, name: str, choice: Choice) -> Answer | None:
        """Buttons take no text, so the user's own answer is their next message. A text to edit needs a form."""
        if choice.options:
            buttons = [
                *_picking(choice)[:-1],
                Button("reject_once", tr("Answer in my own words"), "reject_once", LATER),
            ]
            return await self._card(name, choice.text, shown(choice.text), buttons)
        if not choice.current:
            return LATER
        if self.has_forms:
            field = Field(name="text", label=choice.title, default=choice.current)
            filled = await self._fill(Form(title=choice.title, text=choice.text, fields=(field,)))
            return Answer(choice=filled.choice, text=str((filled.data or {}).get("text", choice.current)))
        accept = Button("allow_once", tr("Accept"), "allow_once", Answer(choice="yes", text=choice.current))
        buttons = [accept, Button("reject_once", tr("Cancel"), "reject_once", NO)]
        return await self._card(name, choice.title, shown(choice.text) + shown(choice.current), buttons)

    def _content(self, text: str, displays: tuple[Display, ...]) -> list[Content]:
        return shown(text) + [part for one in displays for part in displayed(one, self.root)]

    def _later(self, call: Approval) -> list[Content]:
        """A later call of the reply, as text, so that the editor does not take its diff for the first call's."""
        display = call.display
        title = tr("Next, a call with a high risk:") if call.risk == "high" else tr("Next:")
        lines = (f"{tr(display.verb)} {display.subject}  {display.note}".strip(), display.body)
        return shown(title) + shown(revealed("\n".join(filter(None, lines))), "diff") + shown(call.reason)

    async def _press(self, call: dict[str, Any], buttons: list[Button]) -> Answer | None:
        options = [schema.PermissionOption(option_id=one.id, name=one.label, kind=one.kind) for one in buttons]
        reply = await self.editor.request_permission(
            session_id=self.session_id, tool_call=schema.ToolCallUpdate(**call), options=options
        )
        if not isinstance(reply.outcome, schema.AllowedOutcome):
            return None
        return next((one.answer for one in buttons if one.id == reply.outcome.option_id), NOBODY)

    async def _card(self, name: str, title: str, content: list[Content], buttons: list[Button]) -> Answer | None:
        """Show a question as a tool call, since a request for permission must be about one."""
        call: dict[str, Any] = {"tool_call_id": name, "title": one_line(title), "kind": "other", "content": content}
        await self.editor.session_update(self.session_id, schema.ToolCallStart(**call, status="pending"))
        answer = None
        try:
            return (answer := await self._press(call, buttons))
        finally:
            agreed = answer is not None and answer.choice == "yes"
            ended = schema.ToolCallProgress(tool_call_id=name, status="completed" if agreed else "failed")
            await self.editor.session_update(self.session_id, ended)

    async def _fill(self, form: Form) -> Answer:
        wanted = schema.ElicitationSchema.model_validate(
            {
                "properties": {field.name: _property(field) for field in form.fields},
                "required": [field.name for field in form.fields if field.required],
            }
        )
        mode = schema.ElicitationFormSessionMode(session_id=self.session_id, requested_schema=wanted)
        reply = await self.editor.create_elicitation(message=f"{form.title}\n{form.text}".strip(), mode=mode)
        accepted = isinstance(reply, schema.AcceptElicitationResponse)
        return Answer(choice="yes", data=dict(reply.content or {})) if accepted else NO

    async def _decline(self, why: str) -> Answer:
        await self.editor.session_update(self.session_id, aside(why))
        return NOBODY


def _yes_or_no(yes: str, no: str) -> list[Button]:
    return [Button("allow_once", yes, "allow_once", YES), Button("reject_once", no, "reject_once", NO)]


def _approving(question: Approval) -> list[Button]:
    once, reject = _yes_or_no(tr("Allow once"), tr("Reject"))
    rules = revealed(", ".join(question.rules))
    always = [
        Button(
            "allow_always", tr("Allow {rules} in this session", rules=rules), "allow_always", Answer(choice="always")
        ),
        Button(
            "allow_project",
            tr("Allow {rules} in this project", rules=rules),
            "allow_always",
            Answer(choice="always", scope="project"),
        ),
    ]
    wider = Answer(choice="modify", data=question.display.take_all)
    take_all = [Button("take_all", tr("Take all"), "allow_once", wider)] if wider.data else []
    label = tr("Allow all {count} calls once", count=len(question.calls))
    together = [Button("allow_all", label, "allow_once", question.for_all(YES))] if question.following else []
    label = tr("Allow, and from now on run this project's edits and commands in a sandbox without asking")
    sandbox = [Button("sandbox", label, "allow_always", Answer(choice="sandbox"))] if question.offers_sandbox else []
    return [once, *together, *take_all, *(always if question.rules else ()), *sandbox, reject]


def _picking(question: Choice) -> list[Button]:
    buttons = [
        Button(f"pick_{at}", one_line(f"{one.label}  {one.note}"), "allow_once", Answer(choice="yes", text=one.value))
        for at, one in enumerate(question.options)
    ]
    return [*buttons, Button("reject_once", tr("None of these"), "reject_once", NO)]


def _property(field: Field) -> dict[str, Any]:
    options = [{"const": value, "title": label} for value, label in field.options.items()]
    least, most = _BOUNDS.get(field.kind, ("minimum", "maximum"))
    described = {
        "type": field.kind,
        "title": field.label,
        "description": field.description or None,
        "default": field.default,
        "format": field.format or None,
        least: field.least,
        most: field.most,
        **({"items": {"anyOf": options}} if field.kind == "array" else {"oneOf": options or None}),
    }
    return {key: value for key, value in described.items() if value is not None}
