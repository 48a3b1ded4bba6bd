"""Finds the tool calls in a model's text or reasoning, and tells those that it makes from those that it quotes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from msgspec import Struct

from jace.agent_core.events.messages import Message, ToolCall
from jace.agent_core.llm.call_formats import CHANNELS, THINK_ENDS
from jace.agent_core.llm.call_parser import CallBlock, CallStarts, SchemaOf, end_of_broken, is_mention, read_block
from jace.agent_core.llm.prose import Preamble, Prose, asks_for_markup, explains
from jace.agent_core.text.regex import regex

LOST_CALL = (
    "Your tool call was cut off or could not be read, so nothing ran. Make it again as a proper tool call, not as "
    "text, and send a long file in parts. If you only meant to show an example, put it in a code fence."
)
_PLACES = regex(r"[<\[\]{]|a(?=ssistantcommentary)|(?:^|\n)[ \t]*\S")
"""Finds the places where markup may start: at the last character of each match."""
_SENTENCE_GOES_ON = regex(r"""[ \t]*[,.;)"'`”，。]|[ \t]+[a-z]""")
_WORD_START = "assistantcommentary"
_MENTION_LOOKAHEAD = 64
_SHORTEST_CUT_TAG = 3
_LINE_PREFIX = 200
"""How far apart two lines of a file may be in a tool's result, which puts numbers or paths before them."""


class ReplyContext(Struct, frozen=True):
    """What is known about a reply before it arrives."""

    starts: CallStarts
    schema_of: SchemaOf
    messages: tuple[Message, ...]


class ReadText(NamedTuple):
    text: str
    """The text without the markup of calls that were made or lost."""
    calls: tuple[ToolCall, ...] = ()
    lost: bool = False
    """Whether it holds a call that is cut off or cannot be read, or that may only be an example."""


class TextHolder:
    """Passes a stream on up to the first place that may be a call. The rest waits for the end of the reply."""

    def __init__(self, starts: CallStarts, before: str = "", splits: bool = False) -> None:
        self.shown: list[str] = []
        self.closed = False
        self.answer: str | None = None
        """When `splits`: what followed a lone `</think>`, which makes all that was shown reasoning."""
        self.held = ""
        self._starts = starts
        self._prose = Prose(before)
        self._splits = splits
        self._met_markup = False

    def found_plain(self, text: str) -> bool:
        """Whether this is the text that it passed on, with no markup in it. A long one is slow to scan again."""
        # The one start that is no punctuation may have come in two pieces.
        return not (self._met_markup or self.held or _WORD_START in text) and "".join(self.shown) == text

    def add(self, piece: str) -> str:
        """Take a piece, and return what can be shown."""
        text, self.held = self.held, ""
        text += piece  # With no other reference to it, Python extends a long text in place.
        if self.closed:
            self.held = text
            return ""
        fed, cut = 0, len(text)
        for at in _places(text):
            self._prose.add(text[fed:at])
            fed = at
            if self._stops_at(text, at):
                cut = at
                break
        self._prose.add(text[fed:cut])
        self.shown.append(text[:cut])
        self.held = text[cut:]
        return self.shown[-1]

    def _stops_at(self, text: str, at: int) -> bool:
        if (found := _starts_at(self._starts, self._prose, text, at)) != "yes":
            return found == "perhaps"
        self._met_markup = True
        if self._splits and (tag := self._prose.ends_reasoning(text, at)):
            self.answer = text[at + len(tag) :]
            return True
        if _is_think_end(text, at) or self._prose.lead() == "quotes" or is_mention(text, at):
            return False
        self.closed = len(text) - at > _MENTION_LOOKAHEAD
        return True


def split_reasoning(text: str, setting: ReplyContext, before: str, *, unopened: bool) -> tuple[str, str]:
    """The reasoning that a server left in the text, and the rest. `unopened` allows for a lone `</think>`."""
    if opens_channel(text) and not Prose(before).fenced:
        return _channels(text)
    if not any(tag in text for tag in THINK_ENDS):
        return "", text
    for at, block, _, prose in _scan(text, setting, "", before):
        if block is None and (tag := prose.ends_reasoning(text, at)) and (unopened or not text[:at].strip()):
            return text[:at].strip(), text[at + len(tag) :].lstrip()
    return "", text


def opens_channel(text: str) -> bool:
    return text.lstrip().startswith(tuple(opening for opening, _, _ in CHANNELS))


def read_text(text: str, setting: ReplyContext, model: str, before: str = "") -> ReadText:
    """Find the calls in an answer. Markup is a call only if the text ends with it, as a model stops there."""
    found = _candidates(text, setting, model, before)
    if not found:
        return ReadText(text)
    *earlier, (last, last_lead) = found
    blocks = [block for block, _ in found]
    if rest := text[last.end :].strip():
        is_prose = not rest.startswith(tuple("<[]{}")) and explains(_without(text, blocks))
        if is_prose and all(lead != "announces" for _, lead in found):
            return ReadText(text)
    elif (
        last_lead != "unsure"
        and not _was_asked_to_show(setting.messages)
        and all(lead == "announces" for _, lead in earlier)
        and not any(block.broken for block in blocks)
    ):
        return ReadText(_without(text, blocks), tuple(call for block in blocks for call in block.calls))
    # What follows a call that never ran is made up, such as its result.
    return ReadText(text[: found[0][0].start].rstrip(), lost=True)


def read_reasoning(text: str, setting: ReplyContext, model: str) -> ReadText:
    """Find the calls at the very end of some reasoning. Earlier ones were only considered."""
    found = _candidates(text, setting, model, "")
    if not found:
        return ReadText(text)
    last, lead = found[-1]
    rest = _without(text, [block for block, _ in found])
    if text[last.end :].strip():
        return ReadText(rest)
    return ReadText(rest, lost=True) if last.broken or lead == "unsure" else ReadText(rest, tuple(last.calls))


def _candidates(text: str, setting: ReplyContext, model: str, before: str) -> list[tuple[CallBlock, Preamble]]:
    found: list[tuple[CallBlock, Preamble]] = []
    for _, block, lead, _ in _scan(text, setting, model, before):
        if block and lead != "quotes":
            found.append((block, lead))
    return found


def _scan(
    text: str, setting: ReplyContext, model: str, before: str
) -> Iterator[tuple[int, CallBlock | None, Preamble, Prose]]:
    """Each block of markup outside fences, and each `</think>` outside those blocks, with the prose before it."""
    prose, fed, skipped = Prose(before), 0, 0
    for at in _places(text):
        if at < skipped:
            continue
        prose.add(text[fed:at])
        fed = at
        found = _starts_at(setting.starts, prose, text, at)
        if found == "no" or is_mention(text, at) or (found == "perhaps" and not _is_cut_tag(text[at:])):
            continue
        if _is_think_end(text, at):
            yield at, None, "quotes", prose
            continue
        lead, block = prose.lead(), read_block(text, at, setting.schema_of, model)
        if block.broken:
            if lead in ("quotes", "unsure") and not prose.at_line_start and not text.startswith("\n", block.end):
                continue
            block.end = end_of_broken(text, block)
        if _SENTENCE_GOES_ON.match(text, block.end) or _is_echo(text, block, setting.messages):
            lead = "quotes"
        yield at, block, lead, prose
        skipped = block.end
        if lead != "quotes":
            prose, fed = Prose(), block.end


def _places(text: str) -> Iterable[int]:
    return (found.end() - 1 for found in _PLACES.finditer(text))


def _starts_at(starts: CallStarts, prose: Prose, text: str, at: int) -> str:
    if prose.fenced or not (text[at] in "<[]{" or prose.at_line_start or text.startswith(_WORD_START, at)):
        return "no"
    return starts.at(text, at)


def _is_think_end(text: str, at: int) -> bool:
    return text.startswith(THINK_ENDS, at)


def _is_cut_tag(rest: str) -> bool:
    return rest.startswith(("<", "]<", "[TOOL_")) and len(rest.strip()) >= _SHORTEST_CUT_TAG


def _was_asked_to_show(messages: Sequence[Message]) -> bool:
    """Whether this is the first reply to a request for an example. A model that meant a call makes it again."""
    unanswered = list(takewhile(lambda message: message.role == "user", reversed(messages)))
    if any(LOST_CALL in message.text for message in unanswered):
        return False
    return any(asks_for_markup(message.text) for message in unanswered if not message.injected)


def _is_echo(text: str, block: CallBlock, messages: Iterable[Message]) -> bool:
    """Whether the model has read one of these calls in a file, a tool's result or the user's message."""
    sources = [text[block.start : block.end]] if block.broken else block.sources
    # A few characters of a tag that was cut off are found in many a text.
    sources = [source for source in sources if len(source) > 24 or not block.broken]
    return any(
        _holds(message.text, [line.strip() for line in source.splitlines() if line.strip()])
        for source in sources
        for message in messages
        if message.role != "assistant"
    )


def _holds(text: str, lines: list[str]) -> bool:
    start = -1
    while (start := text.find(lines[0], start + 1)) >= 0:
        at = start
        for line in lines:
            if (at := text.find(line, at, at + len(line) + _LINE_PREFIX)) < 0:
                break
            at += len(line)
        else:
            return True
    return False


def _without(text: str, blocks: list[CallBlock]) -> str:
    starts, ends = [block.start for block in blocks], [block.end for block in blocks]
    first, *others = (text[start:end] for start, end in zip([0, *ends], [*starts, len(text)], strict=True))
    return "".join([first, *(f"{other.strip()}\n\n" for other in others if other.strip())]).rstrip()


def _channels(text: str) -> tuple[str, str]:
    parts: dict[bool, list[str]] = {True: [], False: []}
    while channel := next((each for each in CHANNELS if text.lstrip().startswith(each[0])), None):
        opening, closing, is_reasoning = channel
        part, _, text = text.lstrip().removeprefix(opening).partition(closing)
        parts[is_reasoning].append(part.strip())
    return "\n\n".join(parts[True]), "\n\n".join([*parts[False], text.lstrip()]).strip()
