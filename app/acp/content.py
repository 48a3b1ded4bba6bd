"""Text and diffs in the protocol's shapes. Editors render text as Markdown, so what is not Markdown goes in a fence."""

import re
from pathlib import Path

from acp import schema

from jace.agent_core.events.display import Display
from jace.agent_core.text import backticks, printable, revealed

Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)
_SHOWN_CHARACTERS = 50_000
_HUNK = re.compile(r"^@@ -(\d+,\d+) .*\n", re.MULTILINE)


def fenced(text: str, language: str = "") -> str:
    fence = backticks(text)
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


def shown(text: str, language: str = "") -> list[Content]:
    return [schema.ContentToolCallContent(content=block(fenced(text, language)))] if text.strip() else []


def excerpt(text: str) -> list[Content]:
    rest = len(text) - _SHOWN_CHARACTERS
    return shown(f"{text[:_SHOWN_CHARACTERS]}\n… {rest:,} more characters" if rest > 0 else text)


def displayed(display: Display, root: Path) -> list[Content]:
    """A display as content. The log keeps only the hunks of a change, so each is given as its old and new lines."""
    if display.files:
        return [part for file in display.by_file() for part in displayed(file, root)]
    _, *parts = _HUNK.split(display.body)
    if not (display.kind == "diff" and display.path and parts):
        # A title is cut to one line, so the whole subject is here.
        heading = shown(revealed(f"{display.verb} {display.subject}  {display.note}"))
        return heading + shown(revealed(display.body), "diff" if display.kind == "diff" else "")
    return [
        schema.FileEditToolCallContent(
            path=str(root / display.path),
            old_text=None if span == "0,0" else _side(hunk, "-"),
            new_text=_side(hunk, "+"),
        )
        for span, hunk in zip(parts[::2], parts[1::2], strict=True)
    ]


def _side(hunk: str, sign: str) -> str:
    lines = hunk.split("\n")
    return "".join(
        line[1:] if following.startswith("\\ No newline") else f"{line[1:]}\n"
        for line, following in zip(lines, [*lines[1:], ""], strict=True)
        if line[:1] in (" ", sign)
    )
