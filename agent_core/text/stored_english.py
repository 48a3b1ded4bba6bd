"""Translates English that comes with its values filled in: a line of a file, or the words of a library."""

import re
import struct
from collections.abc import Collection
from functools import cache
from pathlib import Path

from jace.agent_core.text.language import language, tr

_FIELD = re.compile(r"\{(\w+)[^{}]*\}")
_SENTENCE_END = re.compile(r"(?<=\.) (?=\S)")
_NESTED = ("reason", "why", "error", "problem", "rule", "calls")
"""The values that are texts of the catalogue themselves. Any other may be the user's own words, and stays."""
_LEAST_LETTERS = 4


def retranslated(english: str, templates: Collection[str] = ()) -> str:
    """The text in the reader's language, as far as it fits `templates`, or else any text of the catalogue."""
    if language() == "en":
        return english
    templates = templates or _catalogue()
    if all(items := [_by_template(item, templates) for item in english.split(", ")]):
        return "，".join(items)
    sentences, parts = _SENTENCE_END.split(english), []
    while sentences:
        runs = ((size, " ".join(sentences[:size])) for size in range(len(sentences), 0, -1))
        fits = ((size, text) for size, run in runs if (text := _by_template(run, templates)))
        size, text = next(fits, (1, sentences[0]))
        parts.append(text if text.endswith("。") else f"{text} ")
        del sentences[:size]
    return "".join(parts).rstrip()


def _by_template(english: str, templates: Collection[str]) -> str:
    """By the fitting template that has the most words of its own. Empty if none fits."""
    near = (each for each in templates if all(map(english.__contains__, _around_values(each))))
    for template in sorted(near, key=_letters, reverse=True):
        # A value stays within its sentence.
        found = re.fullmatch(r"((?:(?!\. ).)+?)".join(map(re.escape, _around_values(template))), english)
        if found and _letters(template) >= _LEAST_LETTERS:
            break
    else:
        return ""
    values = dict(zip(_FIELD.findall(template), found.groups(), strict=True))
    values |= {name: retranslated(values[name], templates) for name in _NESTED if name in values}
    return _FIELD.sub(lambda field: values[field[1]], tr(_catalogue().get(template, template)))


@cache
def _around_values(template: str) -> list[str]:
    return _FIELD.split(template)[::2]


def _letters(template: str) -> int:
    return sum(map(str.isalpha, _FIELD.sub("", template)))


@cache
def _catalogue() -> dict[str, str]:
    """Each English text in `zh.mo`, which gettext has no way to list, with its singular."""
    data = Path(__file__).with_name("zh.mo").read_bytes()
    count, table = struct.unpack_from("<2I", data, 8)
    places = struct.iter_unpack("<2I", data[table : table + 8 * count])
    entries = (data[start : start + size].decode().split("\0") for size, start in places)
    return {form: forms[0] for forms in entries for form in forms}
