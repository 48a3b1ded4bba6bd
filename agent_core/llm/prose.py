"""Follows a model's text as it arrives, to tell code and examples from what it means to do, and to notice a loop."""

import re
from typing import Literal

from jace.agent_core.llm.call_formats import THINK_ENDS
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex

Preamble = Literal["quotes", "unsure", "neutral", "announces"]
"""Whether the text before some markup announces a call or an example."""

_REMEMBERED = 2000
_FENCE = regex(r"[\s>]*(?:(?:[-*+]|\d+[.)])\s+)?(`{3,}|~{3,})(.*)")
# A fence settles the matter. These words only sort bare markup, and where they conflict the model is asked.
_INTENT = (
    r"(?i)\b(?:let me|let['’]s|(?:i|we)(?:['’]ll| will| need to| should| must"
    r"| would like to|['’]d like to| want to| am going to|['’]m going to))\b"
    r"|让我|我来|我先|我将|我需要|接下来"
)
_UNDER_WAY = r"(?i)(?:now|next|first|then|\w+ing)\b|现在|正在|先"
_EXAMPLE = (
    r"(?i)\b(?:for (?:example|instance)|an example|example (?:of|call)|e\.g\.|illustrat|demonstrat"
    r"|show (?:you|how|the (?:format|syntax))|(?:not|never|n['’]t) (?:run|execute|call))|例如|比如|举例|示例"
)
_SHOWS = (
    r"(?i)\b(?:examples?|sample|like|such as|as follows|would|could|might|format|syntax|markup|template"
    r"|writes?|wrote|emits?|sends?|sent|contains?|holds?|says?|said|reads)\b|格式|如下|像这样|写成"
)
_ABOUT_CALLS = (
    r"(?i)\b(?:calls?|tags?|blocks?|formats?|markup|xml|json|syntax|examples?|models?|servers?|pars\w+|output|how|uses|above)\b"
    r"|调用|格式|标签|模型|例"
)
_A_CALL = r"(?i)(?:tool|function)[ _-]?(?:call|use)|\bmarkup\b|工具调用|函数调用|调用格式"
_TO_SEE = r"(?i)\b(?:example|sample|show|print|format|syntax|looks? like|would)|示例|例子|举例|格式|展示|什么样"
_MID_SENTENCE = regex(r"""[^\s.!?。]\s+$|["'“‘(（「/、，\u4e00-\u9fff]$|(?:^|[\s\u4e00-\u9fff])[*_]+$""")
"""How a line ends whose sentence goes on. Chinese puts no space before the next word."""
PROSE_CHARACTERS = 5_000
DATA_CHARACTERS = 100_000
"""How long a repetition of tables, data or code must be to count as a loop. They repeat for good reasons."""
_REPEATS = 5
_STRIDE = 500
_KEPT = 2 * DATA_CHARACTERS


def asks_for_markup(text: str) -> bool:
    """Whether a user's message asks to be shown a call, so that one with no words around it may be the answer."""
    return bool(re.search(_A_CALL, text) and re.search(_TO_SEE, text))


def explains(text: str) -> bool:
    """Whether the words around some markup are about it."""
    return bool(re.search(_ABOUT_CALLS, text) or re.search(_SHOWS, text) or re.search(r"(?m)^(?:That|This)\b", text))


class Prose:
    def __init__(self, before: str = "") -> None:
        self._fence = ""
        self._line = ""
        self._previous = ""
        """The last finished line that is not blank."""
        self._thinks = False
        self.add(before)

    def add(self, text: str) -> None:
        if "\n" not in text:
            self._line += text
            return
        *finished, self._line = (self._line + text).split("\n")
        for line in filter(str.strip, finished):
            self._previous = line
            self._thinks |= "<think>" in line
            if fence := _FENCE.match(line):
                marks, rest = fence.groups()
                if not self._fence and "`" not in rest:
                    self._fence = marks
                elif self._fence and marks.startswith(self._fence) and not rest.strip():
                    self._fence = ""

    @property
    def fenced(self) -> bool:
        return bool(self._fence)

    @property
    def at_line_start(self) -> bool:
        return not self._line or self._line.isspace()

    def lead(self) -> Preamble:
        if self._quoting():
            return "quotes"
        line = self._line[-_REMEMBERED:]
        if not (said := line.strip() or self._previous[-_REMEMBERED:].strip()):
            return "announces"
        sentence = re.split(r"(?<!e\.g\.)(?<=[.!?])\s+|(?<=[。！？])(?=.)", said)[-1].rstrip("*_")
        unfinished = not sentence.endswith(tuple(".!?。！？")) or sentence.endswith("e.g.")
        intends, example = re.search(_INTENT, sentence), re.search(_EXAMPLE, sentence)
        under_way = re.match(_UNDER_WAY, sentence)
        if unfinished and not intends:
            if example:
                return "quotes"
            if shows := list(re.finditer(_SHOWS, sentence)):
                # "It looks like this:" shows what follows. "It looks like the bug is in a.py:" does not.
                points = len(sentence[shows[-1].end() :].split()) <= 2 or re.search(_ABOUT_CALLS, sentence)
                return "quotes" if points and not under_way else "unsure"
            if " " in sentence and not under_way and re.search(_ABOUT_CALLS, sentence):
                return "unsure"
        # Claude may write one stray word before a call.
        inside_sentence = unfinished and re.search(r"""\S\s+\S*[^\s:：]\s$|["'“‘(]$|^\s*[-*#|]+\s$""", line[-80:])
        if example or (inside_sentence and not intends):
            return "unsure"
        return "announces" if re.search(_INTENT, said) or under_way else "neutral"

    def ends_reasoning(self, text: str, at: int) -> str:
        """The tag at this place, if it closes reasoning that had no opening tag, and is not merely named."""
        tag = next((tag for tag in THINK_ENDS if text.startswith(tag, at)), "")
        if not tag or self._fence or self._in_code() or self._thinks or "<think>" in self._line:
            return ""
        said = self._line if self._line.strip() else self._previous
        named = _MID_SENTENCE.search(self._line[-80:]) or re.search(r"(?i)(?:\btags?\b|标签).*[:：]\s*$", said[-80:])
        return "" if named else tag

    def _quoting(self) -> bool:
        indented = self._previous and self.at_line_start and self._line.startswith(("    ", "\t"))
        return bool(self._fence or indented or self._line.lstrip().startswith(">") or self._in_code())

    def _in_code(self) -> bool:
        opened = ""
        for marks in re.findall("`+", self._line[-_REMEMBERED:]):
            opened = "" if marks == opened else opened or marks
        return bool(opened) or self._line.rfind("<code>") > self._line.rfind("</code>")


class Looping(Exception):
    """Raised into the stream's reader, which closes the connection, when a reply repeats itself."""

    def __init__(self, passage: str) -> None:
        said = Message(
            "The model kept repeating itself ({passage!r}), so its reply was cut off.", passage=one_line(passage, 60)
        )
        super().__init__(str(said))
        self.local = said.local


class Repetition:
    def __init__(self, before: str = "", reasoning: bool = False) -> None:
        self._prose = Prose(before)
        self._reasoning = reasoning
        self._text = ""
        self._new = ""

    def add(self, piece: str, in_call: bool) -> None:
        """Take a piece of text, and raise `Looping` if it repeats. The size of the pieces makes no difference."""
        self._new += piece
        if len(self._new) < _STRIDE:
            return
        new, whole = self._new, len(self._new) // _STRIDE * _STRIDE
        self._new = new[whole:]
        for start in range(0, whole, _STRIDE):
            stride = new[start : start + _STRIDE]
            self._prose.add(stride)
            self._text = self._text[-_KEPT:] + stride
            self._check(in_call)

    def _check(self, in_call: bool) -> None:
        text = self._text
        if (earlier := text.rfind(text[-_STRIDE:], -_KEPT // 10, -1)) < 0:
            return
        passage = text[earlier + _STRIDE :]
        is_data = self._prose.fenced or in_call or not self._is_prose(passage)
        # One call after another is no data, though a call's value may be.
        if in_call and re.search("tool.call|<function|invoke", passage, re.IGNORECASE):
            is_data = False
        length = max(DATA_CHARACTERS if is_data else PROSE_CHARACTERS, _REPEATS * len(passage))
        if len(text) >= length and text.endswith(text[-length : -len(passage)]):
            raise Looping(_from_its_start(passage))

    def _is_prose(self, passage: str) -> bool:
        words = " ".join(passage.split())
        if len(words) <= 2 and not any(map(str.isdigit, words)):
            return True  # A model that is stuck on one character, or on white space.
        if not any(map(str.isalpha, words)) or re.search(r"\||\t|\w,\w", passage):
            return False
        ordinary = sum(character.isalpha() or character in " .,!?:'’-`。，！？：、" for character in words)
        return ordinary >= len(words) * (0.6 if self._reasoning else 0.85)


def _from_its_start(passage: str) -> str:
    """The passage from its real start, since it may have been found from the middle of a word."""
    found = re.search(r"[.!?]\s|[\n。]", passage + passage[:1])
    return passage[found.end() :] + passage[: found.end()] if found else passage
