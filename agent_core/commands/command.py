"""What a slash command is and returns, and what commands share: arguments, subcommands and pickers.

The screen imports it for its own commands, so it must not import the agent or the settings.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Attachment
from jace.agent_core.events.display import Report
from jace.agent_core.events.questions import Choice, Option
from jace.agent_core.text.language import marked, tr

if TYPE_CHECKING:
    from jace.agent_core.agent import Agent


class Outcome(Struct, frozen=True):
    """What a command has to show, and what is to happen next."""

    report: Report | None = None
    action: str = ""
    """A view that only a front end can open: `exit`, `setup`, or the name of a panel.

    A front end that lacks it shows the report instead.
    """
    data: Any = None
    """The data for the action. It must be plain, since it may pass through a socket."""
    prompt: str = ""
    """A message that the session then sends to the agent."""
    mode: str = ""
    """For the turn that `prompt` starts; empty for the agent's own."""
    attachments: tuple[Attachment, ...] = ()
    """What goes with `prompt`."""

    @property
    def failed(self) -> bool:
        return self.report is not None and self.report.failed


class Command(Struct, frozen=True):
    """A slash command. `run` gets the text after the name, and raises `JaceError` for bad input."""

    name: str
    summary: str
    run: Callable[["Agent", str], Awaitable[Outcome]]
    usage: str = ""
    """Its arguments. A command without any refuses them."""
    aliases: tuple[str, ...] = ()
    choices: Callable[["Agent"], Sequence[str]] = lambda _: ()
    """Values of its first argument, for completion."""
    topic: str = marked("Skills and more")
    """Its group in `/help`."""
    replaceable: bool = False
    """Whether a command file or skill of the same name takes its place."""
    subcommands: tuple["Command", ...] = ()
    """What its first argument picks, for the manual."""


def said(text: str) -> Outcome:
    """An outcome that only shows this text."""
    return Outcome(Report(text=text))


def with_subcommands(name: str, summary: str, table: Sequence[Command], topic: str) -> Command:
    """Make one command whose first argument picks a row of `table`. With no argument, the first row runs.

    The words of a row's usage that have no brackets are required.
    """
    rows = {row.name: row for row in table}

    def usage(row: Command) -> str:
        return f"/{name} {row.name} {row.usage}".rstrip()

    async def run(agent: "Agent", text: str) -> Outcome:
        word, arguments = first_word(text)
        if not (row := rows.get(word.lower() or table[0].name)):
            known = "\n".join(f"  {usage(row)}: {tr(row.summary)}" for row in table)
            raise JaceError(
                "/{name} has no subcommand {word!r}. It has:\n{known}", name=name, word=word[:40], known=known
            )
        required = [part for part in row.usage.split() if not part.startswith("[")]
        if len(arguments.split()) < len(required) or (arguments and not row.usage):
            raise JaceError("Use: {usage}", usage=usage(row))
        return await row.run(agent, arguments)

    names = tuple(rows)
    return Command(
        name, summary, run, f"[{'|'.join(names)}]", choices=lambda _: names, topic=topic, subcommands=tuple(table)
    )


def first_word(text: str) -> tuple[str, str]:
    """The first word, and the rest as it was typed."""
    first, rest, *_ = [*text.split(maxsplit=1), "", ""]
    return first, rest


def unquoted(text: str, quotes: str = "\"'") -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in quotes else text


def on_or_off(command: str, word: str) -> bool | None:
    """Read `on` or `off`. Returns `None` where nothing was typed."""
    if word.lower() not in ("", "on", "off"):
        raise JaceError("/{command} takes on or off, not {word!r}.", command=command, word=word)
    return word.lower() == "on" if word else None


async def picked(agent: "Agent", topic: str, title: str, options: Iterable[Option], current: str = "") -> str:
    """Have the user pick an option. Returns its value, which is empty if they picked none."""
    answer = await agent.ask(Choice(topic=topic, title=title, options=tuple(options), current=current))
    return answer.text if answer.choice == "yes" else ""
