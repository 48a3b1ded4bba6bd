"""The `ask_user` tool: a question with a few options, which the user may also answer in their own words."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta

from jace.agent_core import events as ev
from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Run
from jace.agent_core.errors import ToolError
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import Reply
from jace.agent_core.events.questions import Answer, Choice, Option
from jace.agent_core.text import one_line
from jace.agent_core.text.language import marked, noted, tr
from jace.agent_core.tools.arguments import Arguments, Unlisted
from jace.agent_core.tools.base import RunContext, Tool, ToolResult

_MOST_OPTIONS = 9
_NOBODY = marked(
    "Nobody can answer. Choose the most sensible way yourself, go on, and say in your answer what you chose."
)
_DECLINED = marked(
    "The user did not answer. Do not ask again. Go on if a guess is safe and say what you chose; else stop."
)
_LATER = marked("The user is shown the question, with the options numbered from 1. Their next message answers it.")


class OneQuestion(Arguments, frozen=True):
    question: str
    options: Annotated[list[str], Meta(description="Short, the best first. They may also write freely")] | None = None

    @property
    def choice(self) -> Choice:
        labels = dict.fromkeys(filter(None, map(str.strip, self.options or ())))
        options = tuple(Option(value=label, label=label) for label in labels)
        return Choice(topic="question", title=tr("A question for you"), text=self.question, options=options, typed=True)


class AskArguments(OneQuestion, frozen=True):
    more: Unlisted[list[OneQuestion]] = None

    @property
    def choices(self) -> list[Choice]:
        return [each.choice for each in (self, *(self.more or ()))]


class AskUser(Tool[AskArguments]):
    name = "ask_user"
    verb = marked("Ask")
    description = "Ask the user a question, for a real choice or decision that only they can make."
    arguments = AskArguments
    effect = "read"
    takes = "question,options?"
    on_demand = main_only = waits = True

    def __init__(self) -> None:
        self.by_message = False
        """Whether the user can answer only with a message, as in a chat app."""
        self.left_open: list[Choice] = []
        """The questions with which the turn is to end."""

    async def preview(self, arguments: AskArguments, context: RunContext) -> Display:
        for choice in arguments.choices:
            if not choice.text.strip():
                raise ToolError("The question is empty. Say what you need to know.")
            if len(choice.options) > _MOST_OPTIONS:
                raise ToolError(
                    "Give {most_options} options at most. The user can always write another answer.",
                    most_options=_MOST_OPTIONS,
                )
        return Display(verb=self.verb, subject=one_line(arguments.question))

    async def run(self, arguments: AskArguments, context: RunContext) -> ToolResult:
        subject, choices = one_line(arguments.question), arguments.choices
        asker = context.asker
        # A script that gives --yes expects no question, and would wait for ever or lose its next line to one.
        if not (asker.answers == "ask" or (asker.attended and asker.in_person) or self.by_message):
            return ToolResult(noted(_NOBODY), Display(verb=self.verb, subject=subject, note=tr("nobody to ask")))
        lines, notes = [], []
        for at, choice in enumerate(choices):
            answer = Answer(choice="skip") if self.by_message else await asker.ask(choice, context.emit)
            about = f"{choice.text}\n" if choices[1:] else ""
            if answer.choice == "skip":
                self.left_open += choices[at:]
                lines.append(about + noted(_LATER))
                break
            if answer.choice != "yes" or not answer.text.strip():
                lines.append(about + noted(_DECLINED))
                notes.append(tr("not answered"))
                break
            notes.append(answer.text)
            lines.append(about + noted("The user answered: {answer}", answer=answer.text))
        return ToolResult(
            "\n".join(lines), Display(verb=self.verb, subject=subject, note=one_line("; ".join(notes), 60))
        )


class Asking(Feature):
    def __init__(self) -> None:
        self.tool = AskUser()

    def tools(self) -> Sequence[Tool[Any]]:
        return [self.tool]

    async def before_request(self, run: Run) -> None:
        self.tool.left_open.clear()

    def has_answered(self, run: Run) -> bool:
        if not self.tool.left_open or run.context.agent_id != ev.MAIN:
            return False
        run.answer = "\n\n".join(map(_as_message, self.tool.left_open))
        run.context.emit(ev.TextDelta(text=run.answer))
        run.context.emit(ev.AssistantMessage(reply=Reply(text=run.answer), composed=True))
        return True


def _as_message(choice: Choice) -> str:
    return "\n".join([choice.text, *(f"{number}. {each.label}" for number, each in enumerate(choice.options, 1))])
