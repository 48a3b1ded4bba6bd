"""Reads one word of a command line: its quotes, and a best guess at its expansions."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import islice, product

from jace.agent_core.policy.shell.line import Word

Values = Mapping[str, Sequence[str]]
"""What each variable may hold."""

# The usual way to write a message of several lines. It runs nothing but `cat`.
QUOTED_TEXT = re.compile(r"\$\(cat <<\s?'(\w+)'\n((?:(?!\1).*\n)*)\1\n\s*\)")

MAX_PATTERN = 500
"""The longest glob that is expanded. Python's recurse for each folder, and search ahead for each bracket."""

_MAX_GUESSES = 32
_MAX_GUESSED_LENGTH = 4096
_PIECE = re.compile(r"""\\(.)|\$'((?:[^'\\]|\\.)*)'|'([^']*)'|\$?"((?:[^"\\]|\\.)*)"|([\w./-]+|.)""", re.DOTALL)
_TOKEN = re.compile(r"""#.*|([;&|\n])|((?:'[^']*'?|"(?:[^"\\]|\\.)*"?|\\.|[^\s;&|])+)""")
_HERE_DOCUMENT = re.compile(r"""<<-? ?['"]?(\w+)['"]?(.*)\n(?:.*\n)*?\t*\1$""", re.MULTILINE)
_PLAIN_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_GUESSABLE = re.compile(
    r"\$(?P<name>\w+)|\$\{(?P<braced>\w+)(?::?\?[^}]*|:?[-=](?P<default>[^}]*))?\}"
    r"|(?:\$\(|`)(?:echo|which|command -v) (?P<printed>[^()`$]*)[)`]"
    r"|(?P<here>\$\(pwd\)|`pwd`)|\{(?P<choices>[^{},]*+,[^{}]*+)\}"
)


def read_word(raw: str) -> Word:
    """The word without its quotes. Its expansions stay as written, except for a leading `~`."""
    if raw[:1] + raw[-1:] == '""' and (quoted := QUOTED_TEXT.fullmatch(raw[1:-1])):
        return Word(quoted[2].rstrip("\n"))
    text, expands = "", False
    for escaped, coded, single, double, plain in _PIECE.findall(raw):
        unquoted = re.sub(r'\\([$`"\\])|\\\n', lambda match: match[1] or "", double)
        text += escaped.strip("\n") + _decoded(coded) + single + unquoted + plain
        expands |= bool(coded or re.search(r"`|\$[\w({\[@*#$!-]", re.sub(r"\\.", "", double, flags=re.DOTALL)))
    exposed = _exposed(raw)
    if exposed.startswith("~"):
        text = _with_home(text)
        expands |= text.startswith("~")
    glob = bool(re.search(r"[*?[]", exposed))
    # Python's globs differ from the shell's in brackets, in `**`, and in whether `.*` matches `..`.
    expands |= glob and bool(len(text) > MAX_PATTERN or re.search(r"\[|\*\*|(^|/)\.[*?.]", text))
    braced = exposed.partition("{")[2].rpartition("}")[0]
    expands |= bool(re.search(r"[$`(<>]|=~", exposed)) or "," in braced or ".." in braced
    return Word(text, known=not expands, glob=glob)


def is_one_word(raw: str) -> bool:
    """Whether it is really one word. The grammar may take several, or an open quote, for one."""
    return not re.search(r"[\s;&|'\"]", _exposed(raw)) or bool(re.search(r"[`(]|\$\{", raw))


def guesses(raw: str, values: Values, listed: Collection[str] = ()) -> list[Word]:
    """What the word probably becomes. A guess is never `known`: it can refuse a line, but never allow one.

    `listed` names the variables that can hold nothing but their `values`.
    """
    word = read_word(raw)
    if word.known:
        return [word]
    exposed = _exposed(raw)
    parts: list[Sequence[str]] = []
    end = 0
    for match in _GUESSABLE.finditer(word.text):
        if match["choices"]:
            options: Sequence[str] = match["choices"].split(",") if "{" in exposed else ()
        elif match["printed"] or match["here"]:
            options = [match["printed"] or "."]
        else:
            options = values.get(match["name"] or match["braced"], [match["default"]] if match["default"] else ())
        parts += [[word.text[end : match.start()]], options or [match[0]]]
        end = match.end()
    texts = ["".join(each) for each in islice(product(*parts, [word.text[end:]]), _MAX_GUESSES)]
    if any(len(text) > _MAX_GUESSED_LENGTH for text in texts):
        return [word]
    complete = len(texts) < _MAX_GUESSES and _can_be_listed(raw, listed)
    if re.search(r"[$`]", exposed) and not any(re.search(r"[(`]|\$\{", text) for text in texts):
        texts = [part for text in texts for part in text.split()]
    words = [
        Word(_with_home(text), known=False, glob=word.glob or bool(re.search(r"[*?]", text)), listed=complete)
        for text in texts
    ]
    return words or [word]


def _can_be_listed(raw: str, variables: Collection[str]) -> bool:
    """Whether it expands by nothing but these variables, plain braces, and globs that Python reads as bash does."""
    rest = _PLAIN_VARIABLE.sub(lambda match: "x" if (match[1] or match[2]) in variables else match[0], raw)
    if '"' not in raw:
        rest = re.sub(r"(?<!\$)\{[\w./-]*(,[\w./-]*)+\}|\[\w+\]|(?<=\*)\*", "x", rest)
    return read_word(rest).known and not re.search(r"""['\\]|\w"\w""", raw)


def rough_commands(text: str) -> list[list[str]]:
    """The words of each command, going only by quotes and separators."""
    commands: list[list[str]] = [[]]
    for separator, word in _TOKEN.findall(_HERE_DOCUMENT.sub(r"\2", text)):
        if separator:
            commands.append([])
        elif word:
            commands[-1].append(word)
    return [words for words in commands if words]


def _exposed(raw: str) -> str:
    """What is outside quotes, with `_` for each quoted piece."""
    return "".join(piece[-1] or "_" for piece in _PIECE.findall(raw)).replace("$?", "")


def _decoded(text: str) -> str:
    """Decode the inside of `$'...'`."""

    def character(match: re.Match[str]) -> str:
        return chr(int(match[1] or match[2], 16) if not match[3] else int(match[3], 8))

    return re.sub(r"\\(?:x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4})|([0-7]{1,3}))", character, text).replace("\\n", "\n")


def _with_home(text: str) -> str:
    try:
        return os.path.expanduser(text)  # noqa: PTH111 - `Path` would also tidy the rest of the word
    except ValueError:
        return text
