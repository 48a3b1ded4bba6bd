"""A form, asked a field at a time."""

from typing import Any

from jace.agent_core.events.forms import Field
from jace.agent_core.events.questions import Answer, Form
from jace.agent_core.text import one_line, revealed
from jace.app.console.dialogue import Dismissed, Key, Menu
from jace.app.console.interview import Interview

_KEYS = (Key("y", "yes", "fill in"), Key("n", "no", "decline"))


async def fill_in(form: Form, interview: Interview) -> Answer:
    interview.dialogue.tell(revealed(form.title), heading=True)
    interview.dialogue.tell(revealed(form.text))
    answer = await interview.choose(Menu(form.title, _KEYS, enter="y"))
    if answer.choice != "yes":
        return answer
    return Answer(choice="yes", data={field.name: await _value(field, interview) for field in form.fields})


async def _value(field: Field, interview: Interview) -> Any:
    need = f"empty for {field.initial}" if field.initial else "required" if field.required else "optional"
    if field.description:
        interview.dialogue.tell(revealed(field.description))
    label = one_line(f"{field.label} ({'; '.join(filter(None, (field.hint, need)))})", 1000)
    while (text := await interview.dialogue.read(label)) is not None:
        try:
            return field.read(text)
        except ValueError as error:
            interview.complain(revealed(str(error)))
    raise Dismissed
