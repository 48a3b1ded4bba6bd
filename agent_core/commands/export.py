"""The session as text: for `/export`, which writes a Markdown file, and for `/copy`."""

import asyncio
import os
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said, unquoted
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import local_diff, with_local_notes
from jace.agent_core.events.plain_text import report_text, summary_line
from jace.agent_core.events.progress import LEVELS
from jace.agent_core.events.questions import Confirm
from jace.agent_core.settings.atomic import replace
from jace.agent_core.storage.log import not_rewound
from jace.agent_core.text import backticks, one_line, printable
from jace.agent_core.text.language import Message, language, marked, tr, tr_as

_INFO = marked("info")
marked("heading|Thinking")


async def export(agent: Agent, typed: str) -> Outcome:
    content = (await asyncio.to_thread(session_markdown, agent)).encode()
    path = _target(agent, typed)
    replacing = path.exists()
    if replacing:
        if not path.is_file():
            raise JaceError("{path} is not an ordinary file. Give another path.", path=path)
        question = Confirm(
            topic="export",
            title=tr("Replace {name}?", name=path.name),
            text=tr("{path} exists.", path=path),
            personal=True,
        )
        if not agent.attended or (await agent.ask(question)).choice != "yes":
            raise JaceError("{path} exists, and was left as it is. Give another path.", path=path)
    try:
        await asyncio.to_thread(_write, path, content, replacing)
    except OSError as error:
        raise JaceError("Cannot write {path}: {why}.", path=path, why=Message.detail(error)) from error
    return said(tr("Replaced {path}" if replacing else "Wrote {path}", path=path))


def session_markdown(agent: Agent) -> str:
    """The whole log as Markdown in the reader's language, with a mark where the conversation was cleared or rewound."""
    parts = [part for event in agent.stored() for part in _parts(event, agent)]
    if not parts or not (agent.has_turns or any(isinstance(event, ev.ToolFinished) for event in agent.stored())):
        raise JaceError("This session is empty. With -p, add --continue or --resume ID to name an earlier one.")
    return printable("\n\n".join(["# " + tr("Jace session {id}", id=agent.session_id), *parts])) + "\n"


def _target(agent: Agent, typed: str) -> Path:
    typed = unquoted(typed)
    path = agent.config.root / os.path.expanduser(typed)  # noqa: PTH111 - Path raises for an unknown ~name
    if not (path.is_dir() or typed.endswith(("/", os.sep))):
        return path
    names = (f"jace-{agent.session_id}{f'-{number}' if number > 1 else ''}.md" for number in count(1))
    return next(path / name for name in names if not os.path.lexists(path / name))


def _write(path: Path, content: bytes, replacing: bool) -> None:
    if replacing:
        replace(path, content, path.stat().st_mode & 0o777)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)


def _parts(event: ev.Event, agent: Agent) -> Iterator[str]:
    who = "" if event.agent_id == ev.MAIN else f" ({_code(event.agent_id)})"
    english = language() == "en"

    def for_reader(text: str, translated: str) -> str:
        return text if english else translated or text

    match event:
        case ev.UserMessage():
            yield f"## {tr('Task' if who else 'You')}{who}"
            yield _closed(for_reader(event.text, event.typed) if who else event.text)
            attached = [for_reader(each.source, each.local_source) for each in event.attachments]
            attached += [each.source or tr("image") for each in event.images]
            if attached:
                yield tr("Attached: {sources}", sources=", ".join(map(_code, attached)))
        case ev.AssistantMessage(reply=reply) if (reply.text + reply.reasoning).strip():
            yield f"## Jace{who}"
            if reply.reasoning.strip():
                heading = tr_as("heading", "Thinking")
                yield f"<details><summary>{heading}</summary>\n\n{_fenced(reply.reasoning)}\n\n</details>"
            if reply.text.strip():
                yield _closed(for_reader(reply.text, event.local_text))
        case ev.ToolFinished():
            display, notes = (event.display.in_english(), ()) if english else (event.display, event.local_notes)
            outcome = ", ".join(filter(None, (tr(event.status), one_line(display.note))))
            yield f"### {one_line(tr(display.verb))} {_code(display.subject)}{who} ({outcome})"
            if one_line(display.subject) != display.subject:
                yield _fenced(display.subject)
            if event.status == "ok" and display.kind == "diff" and display.body:
                yield _fenced(local_diff(display.body), "diff")
            elif display.log and display.body:
                yield _fenced(with_local_notes(display.body, notes))
            else:
                text = for_reader(event.text, event.local_text) or (agent.read_blob(event.blob) if event.blob else "")
                yield _fenced(with_local_notes(text, notes))
        case ev.CommandRan():
            yield from (f"### {_code(event.line)}", _fenced(report_text(event.report)))
        case ev.Notice():
            yield f"> {tr(LEVELS.get(event.level, _INFO))}: {one_line(event.text, 2000)}"
        case ev.TurnEnded(summary=summary):
            reason = for_reader(summary.english_reason or summary.reason, summary.reason)
            checked = for_reader(summary.english_checked or summary.checked, summary.checked)
            yield f"> {summary_line(summary)} {one_line(f'{reason} {checked}', 2000)}".rstrip()
        case ev.Cleared():
            yield "---\n\n> " + tr("The conversation was cleared here.")
        case ev.Rewound():
            yield "---\n\n> " + tr("The conversation was rewound here, to before turn {turn}.", turn=event.to_turn)


def _fenced(text: str, syntax: str = "") -> str:
    text = printable(text).strip("\n")
    fence = backticks(text, 3)
    return f"{fence}{syntax}\n{text}\n{fence}"


def _code(text: str) -> str:
    text = one_line(text)
    ticks, gap = backticks(text, 1), " " if "`" in text else ""
    return f"{ticks}{gap}{text}{gap}{ticks}" if text else ""


def _closed(markdown: str) -> str:
    """Close a code block in which a reply was cut off, or it would swallow the rest of the file."""
    fence = ""
    for marks, info in re.findall(r"^ {0,3}(`{3,}(?!.*`)|~{3,})(.*)", markdown, re.MULTILINE):
        if not fence:
            fence = marks
        elif marks.startswith(fence) and not info.strip():
            fence = ""
    return f"{markdown.rstrip()}\n{fence}".strip("\n")


async def text_to_copy(agent: Agent, what: str) -> str:
    """What `/copy` puts on the clipboard: an answer by its number from the end, `code` or `all`."""
    return await asyncio.to_thread(_text_to_copy, agent, what)


def _text_to_copy(agent: Agent, what: str) -> str:
    if what not in ("all", "code") and not (what.isdecimal() and len(what) < 9 and int(what)):
        raise JaceError("/copy takes a number (1 is the last answer, 2 the one before), `code` or `all`.")
    if what == "all":
        return session_markdown(agent)
    answers = _answers(agent)[::-1]
    if not answers:
        raise JaceError("There is no answer to copy yet.")
    if what == "code":
        if code := next((block for answer in answers for block in _code_blocks(answer)), ""):
            return code
        raise JaceError("No answer has a code block.")
    if int(what) > len(answers):
        raise JaceError("There is no answer {what}: this conversation has {n}.", what=what, n=len(answers))
    return answers[int(what) - 1]


def _answers(agent: Agent) -> list[str]:
    answers: list[str] = []
    cut_off = False
    for event in not_rewound(agent.stored):
        if isinstance(event, ev.Cleared):
            answers, cut_off = [], False
        elif isinstance(event, ev.AssistantMessage) and event.agent_id == ev.MAIN and event.reply.text.strip():
            # A reply that hit the output limit goes on in the next.
            answers.append((answers.pop() if cut_off else "") + (event.local_text or event.reply.text))
            cut_off = event.reply.finish == "length"
    return answers


def _code_blocks(answer: str) -> Iterator[str]:
    """The code blocks of an answer, the last first."""
    from markdown_it import MarkdownIt

    return (token.content.removesuffix("\n") for token in MarkdownIt().parse(answer)[::-1] if token.type == "fence")


QUERIES = (text_to_copy,)
COMMANDS = (Command("export", "Write the whole session to a Markdown file", export, "[PATH]", topic="Sessions"),)
