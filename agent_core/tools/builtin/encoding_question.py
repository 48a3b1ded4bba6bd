"""Asks the user about a guessed encoding before non-ASCII text is written in it."""

import asyncio
import re

from jace.agent_core.errors import ToolError
from jace.agent_core.events.forms import Field
from jace.agent_core.events.questions import Choice, Form, Option
from jace.agent_core.text import one_line
from jace.agent_core.text.decoding import Guess, fits
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.encoding import Confirmed, is_wide, named, remember

_OTHER = "other"
_OFFERED = 6
_WORDS = re.compile(r"[A-Za-z]{0,10}(?:[^\x00-\x7f]+[A-Za-z]{0,10})+")


class UnconfirmedEncoding(ToolError):
    """Raised when a change would put `text` into a file whose encoding is only a guess."""

    def __init__(self, file: str, data: bytes, guess: Guess, text: str) -> None:
        super().__init__(
            f"{file} was not changed. It is not UTF-8, and {guess.name} is only a guess at its encoding, so "
            f"{one_line(text, 40)!r} could be written as the wrong bytes. Keep to ASCII, or tell the user: they can "
            "confirm the encoding in an interactive session, or declare it with charset in .editorconfig."
        )
        self.file, self.data, self.guess, self.text = file, data, guess, text


def needs_answer(guess: Guess, text: str, context: RunContext) -> bool:
    """Whether to ask. `--yes` accepts a guess only if all likely encodings spell `text` alike."""
    if context.asker.answers not in ("yes", "yes-or-ask"):
        return True
    return len({text.encode(name, "replace") for name in (guess.name, *guess.rivals)}) > 1


async def confirm(unconfirmed: UnconfirmedEncoding, sent: str, context: RunContext) -> None:
    """Store the user's answer for the project. Raises `ToolError` if the call, which holds `sent`, must stop."""
    guess = unconfirmed.guess
    if not context.asker.attended:
        raise unconfirmed
    chosen = await _ask(unconfirmed, context)
    await asyncio.to_thread(remember, Confirmed(unconfirmed.file, guess.name, not guess.rivals, chosen), context.config)
    misread = set(unconfirmed.data.decode(guess.name, "replace")) - set(unconfirmed.data.decode(chosen, "replace"))
    if any(not character.isascii() for character in misread.intersection(sent)):
        raise ToolError(
            f"The user says that {unconfirmed.file} is {chosen}, not {guess.name}, so you were shown wrong characters. "
            "Nothing was changed. Read it again, then repeat the change."
        )


async def _ask(unconfirmed: UnconfirmedEncoding, context: RunContext) -> str:
    guess = unconfirmed.guess
    others = (name for name in ("cp1252", "gbk", *guess.rivals) if fits(unconfirmed.data, name))
    names = list(dict.fromkeys([guess.name, *guess.rivals[:2], *others]))[:_OFFERED]
    options = [Option(value=name, label=name, note=_sample(unconfirmed.data, name)) for name in names]
    choice = Choice(
        topic="encoding",
        title=f"Which encoding reads {unconfirmed.file} right? It is kept for this project",
        options=(*options, Option(value=_OTHER, label="Another…")),
        current=guess.name,
    )
    answer = await context.asker.ask(choice, context.emit)
    label, problem = answer.text or guess.name, ""
    while answer.choice == "yes":
        if label != _OTHER:
            found = named(label)
            if found and not is_wide(found.name) and (found.name in names or fits(unconfirmed.data, found.name)):
                return found.name
            problem = f"{unconfirmed.file} is not valid {label}." if found else f"{label} is not a known encoding."
        field = Field(name="encoding", label="Encoding", description="Such as big5 or iso-8859-15", required=True)
        form = Form(title=f"The encoding of {unconfirmed.file}", text=problem, fields=(field,))
        answer = await context.asker.ask(form, context.emit)
        if not (label := str((answer.data or {}).get("encoding", ""))):
            break
    raise unconfirmed


def _sample(data: bytes, name: str) -> str:
    """A few of the file's non-ASCII words, as this encoding reads them."""
    lines = [line for line in data.split(b"\n") if not line.isascii()][:5]
    return one_line(" ".join(_WORDS.findall(b"\n".join(lines).decode(name, "replace"))), 40)
