"""Everything that Jace can ask its user, and the one shape of an answer."""

import unicodedata
from collections.abc import Collection
from typing import Any, Literal

from msgspec.structs import replace

from jace.agent_core.events.data import Data
from jace.agent_core.events.display import Display, Risk
from jace.agent_core.events.forms import Field
from jace.agent_core.events.tasks import Task


class Approval(Data, frozen=True, kw_only=True, tag_field="kind", tag="approval"):
    """Asks whether a tool call may run. The choices are `yes`, `always`, `sandbox`, `no`, `skip` and `modify`."""

    call_id: str
    tool: str
    arguments: dict[str, Any]
    risk: Risk
    display: Display
    reason: str = ""
    """Why it needs approval."""
    rules: tuple[str, ...] = ()
    """The rules that `always` would add. When empty, `always` is not on offer."""
    offers_sandbox: bool = False
    """Whether `sandbox` is on offer: yes, and from now on the project is in the sandboxed mode."""
    leaves_sandbox: bool = False
    """Whether it is a command that would run outside the sandbox. Only a person may agree, and `--yes` may not."""
    following: tuple["Approval", ...] = ()
    """Later calls of the same reply that need approval. Those that the answer's `also` leaves out are asked in turn."""

    @property
    def calls(self) -> tuple["Approval", ...]:
        return (self, *self.following)

    def for_all(self, answer: "Answer", refused: Collection[str] = ()) -> "Answer":
        """The same answer for each of the calls, but no for those whose ids are in `refused`."""
        first, *others = ("no" if each.call_id in refused else answer.choice for each in self.calls)
        also = {each.call_id: choice for each, choice in zip(self.following, others, strict=True)}
        return replace(answer, choice=first, also=also)

    def modified(self, arguments: dict[str, Any], refused: Collection[str] = ()) -> "Answer":
        """Run the first call with these arguments. The others are asked about again, unless they are `refused`."""
        also = {each.call_id: "no" for each in self.following if each.call_id in refused}
        return Answer(choice="modify", data=arguments, also=also)


class Extra(Data, frozen=True, kw_only=True):
    """Changes that a question lists apart. A plain `yes` leaves them, and `yes` with the text `all` takes them too."""

    title: str
    text: str = ""
    displays: tuple[Display, ...] = ()


class Confirm(Data, frozen=True, kw_only=True, tag_field="kind", tag="confirm"):
    """A question with the choices `yes` and `no`."""

    topic: str
    """What it is about, for programs: `trust`, `undo`, `spending`."""
    title: str
    text: str = ""
    displays: tuple[Display, ...] = ()
    personal: bool = False
    """Whether only a person may agree, and `--yes` may not."""
    extra: Extra | None = None


class Option(Data, frozen=True, kw_only=True):
    value: str
    label: str
    note: str = ""
    """A few words beside the label."""
    group: str = ""
    preview: str = ""
    """Longer text, shown while the option is highlighted."""
    displays: tuple[Display, ...] = ()
    """The changes that picking it would make, a file each, to compare with those of the others."""


class Choice(Data, frozen=True, kw_only=True, tag_field="kind", tag="choice"):
    """Asks to pick an option: `yes` with its value as the answer's text, or `no`. `--yes` picks nothing."""

    topic: str
    title: str
    options: tuple[Option, ...]
    current: str = ""
    """The value to start on. Where there are no options, it is the text to edit."""
    text: str = ""
    typed: bool = False
    """Whether the user may write an answer of their own. It then has nine options at most, and a digit picks one.

    `skip` says that they will answer in their next message.
    """

    def value_of(self, reply: str) -> str:
        """What a typed reply stands for: the option with that number, or else itself."""
        numbered = {str(number): option.value for number, option in enumerate(self.options, 1)}
        return numbered.get(unicodedata.normalize("NFKC", reply).strip(), reply.strip())

    @property
    def compares(self) -> bool:
        return any(option.displays for option in self.options)


class PlanReview(Data, frozen=True, kw_only=True, tag_field="kind", tag="plan"):
    """Asks whether a plan may run: `yes`, `no`, or `revise` with instructions as the answer's text.

    With `yes` and `revise`, the answer's data may be `{"tasks": [...]}`: the plan as the user edited it.
    """

    goal: str
    tasks: tuple[Task, ...]
    finished: tuple[str, ...] = ()
    """In a replan, the tasks that are done, and cannot be edited."""
    reason: str = ""
    """Why it is asked again: what failed, or what is wrong with an edit."""
    remarks: str = ""
    """What the planner wrote beside the plan, such as a warning."""


class Form(Data, frozen=True, kw_only=True, tag_field="kind", tag="form"):
    """Asks to fill in fields: `yes` with the values by name as the answer's data, or `no`. `--yes` fills in none."""

    title: str
    text: str = ""
    fields: tuple[Field, ...] = ()


Question = Approval | Confirm | Choice | PlanReview | Form
Scope = Literal["session", "project", "user"]


class Answer(Data, frozen=True, kw_only=True):
    choice: str
    text: str = ""
    """With `no`, the reason, which the model is told."""
    data: dict[str, Any] | None = None
    """With `modify`, the new arguments."""
    scope: Scope = "session"
    """With `always`, how far the rules reach."""
    by: Literal["user", "flag", "nobody"] = "user"
    """Who answered. `flag` is `--yes`; `nobody` means that there was no one to ask, or the question was withdrawn."""
    also: dict[str, str] = {}  # noqa: RUF012  (msgspec copies it)
    """By call id, the choice for each of an approval's `following` calls: any but `modify`."""


TAKE_ALL = Answer(choice="yes", text="all")
"""Yes to a `Confirm` and to its `extra`."""
