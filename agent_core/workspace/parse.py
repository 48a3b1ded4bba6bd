"""Finds syntax errors: for each `[language, after, before]` in a JSON list, prints both texts' `[line, message]` pairs.

A third list has the new errors that an old one hides.
It is a program of its own, because a native parser can overflow its stack or run for minutes on odd input.
"""

import ast
import importlib
import json
import math
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher

Errors = list[tuple[int, str]]

_GRAMMAR_FUNCTIONS = {"typescript": "language_typescript", "tsx": "language_tsx"}
_MOST = 1000
_MOST_SET_ASIDE = 5
# The usual `extern "C"` guard opens a brace in one #if and closes it in another, which no grammar follows.
_LINKAGE = re.compile(r'# *if.*__cplusplus.*\n\s*(?:extern\s*"C"\s*\{|\}).*\n\s*# *endif')


def _python(text: str) -> Errors:
    """Python's errors by `ast`, confirmed by libcst, which knows syntax newer than this interpreter's."""
    try:
        ast.parse(text)
        return []
    except (SyntaxError, ValueError) as error:
        line, message = getattr(error, "lineno", None) or 1, getattr(error, "msg", str(error))
    import libcst

    try:
        libcst.parse_module(text)
    except libcst.ParserSyntaxError as error:
        # Where libcst gets well past the line that `ast` stopped at, that line was only too new.
        if "\n".join(text.split("\n")[line : error.raw_line - 1]).strip() and _may_be_new(message):
            return [(error.raw_line, "invalid syntax, on this line or just before it")]
    except (libcst.CSTValidationError, libcst.CSTLogicError, SyntaxError):
        pass
    else:
        return []
    return [(line, message)]


def _may_be_new(message: str) -> bool:
    return message in ("invalid syntax", "expected '('") or message.startswith(("f-string", "multiple exception"))


def _json(text: str) -> Errors:
    def refuse(name: str) -> None:
        place = re.search(rf"(?:^|[:,\[])\s*({name})", text)
        raise json.JSONDecodeError(f"{name} is not JSON", text, place.start(1) if place else 0)

    try:
        json.loads(text, parse_constant=refuse, parse_int=str)
    except json.JSONDecodeError as error:
        return [(error.lineno, f"{error.msg.removesuffix(' at')} at column {error.colno}")]
    return []


def _toml(text: str) -> Errors:
    import tomllib

    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        message, _, place = str(error).rpartition(" (at ")
        line = re.match(r"line (\d+)", place)
        return [(int(line[1]) if line else text.count("\n") + 1, message)]
    return []


def _yaml(text: str) -> Errors:
    import yaml

    try:
        # Composing builds no objects, so an application's own tags pass.
        list(yaml.compose_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        return [(mark.line + 1 if mark else 1, ", ".join(filter(None, [error.context, error.problem])))]
    except yaml.YAMLError as error:
        return [(1, str(error).split("\n")[0])]
    return []


def _tree(grammar: str, text: str) -> Iterator[tuple[int, str]]:
    from tree_sitter import Language, Parser

    module = importlib.import_module(f"tree_sitter_{'typescript' if grammar == 'tsx' else grammar}")
    language = Language(getattr(module, _GRAMMAR_FUNCTIONS.get(grammar, "language"))())
    # Some grammars need the last line to be ended.
    root = Parser(language).parse(text.encode() + b"\n").root_node
    waiting = [root] if root.has_error else []
    while waiting:
        node = waiting.pop()
        inner = [child for child in node.children if child.has_error]
        waiting += reversed(inner)
        if node.is_missing:
            yield node.start_point[0] + 1, f"missing {node.type}"
        elif not inner:
            first, last = node.start_point[0] + 1, node.end_point[0] + 1
            yield first, "invalid syntax" + (f", somewhere from here to line {last}" if last > first else "")


_PARSERS: dict[str, Callable[[str], Errors]] = {"python": _python, "json": _json, "toml": _toml, "yaml": _yaml}


def _errors(language: str, text: str) -> Errors:
    if language in _PARSERS:
        return _PARSERS[language](text)
    if language in ("c", "cpp", "header"):
        text = _LINKAGE.sub(lambda match: "\n" * match[0].count("\n"), text)
    # A header may be C or C++, and gets the benefit of the doubt.
    grammars = ("c", "cpp") if language == "header" else (language,)
    return min((list(dict.fromkeys(_tree(grammar, text))) for grammar in grammars), key=len)[:_MOST]


def _behind_old_errors(language: str, after: str, before: str) -> Errors | None:
    """The errors of `after` once the lines that broke `before` are set aside. `None` if no such lines are found."""
    old, new, parse = before.split("\n"), after.split("\n"), _PARSERS[language]
    blocks = SequenceMatcher(None, old, new).get_matching_blocks()
    kept = {start + step: there + step for start, there, size in blocks for step in range(size)}

    def first_error(lines: list[str]) -> float:
        return next((line for line, _ in parse("\n".join(lines))), math.inf)

    stop = first_error(old)
    for _ in range(_MOST_SET_ASIDE):
        # The fault is on that line or the one before. An earlier error may come to light once it is gone.
        last, trials = min(int(stop), len(old)), []
        for at, line in [(n, text) for n in (last - 1, last - 2) if n >= 0 for text in _stand_ins(old[n])]:
            if (reached := first_error([*old[:at], line, *old[at + 1 :]])) not in (stop, at + 1):
                trials.append((reached, at, line))
            if reached == math.inf:
                break
        stop, at, line = max(trials, key=lambda trial: trial[0], default=(stop, -1, ""))
        if at not in kept:
            break
        old[at] = new[kept[at]] = line
        if stop == math.inf:
            return parse("\n".join(new))
    return None


def _stand_ins(line: str) -> Iterable[str]:
    indent, line = line[: len(line) - len(line.lstrip())], line.rstrip()
    return dict.fromkeys([line.removesuffix(","), f"{line},", f"{indent}pass", f"{indent}if 1:", ""])


def _hidden(language: str, found: Errors, earlier: Errors, after: str, before: str) -> Errors | None:
    """The new errors below an old one, for the parsers that stop at their first. `None` if they cannot be known."""
    if language not in _PARSERS or not earlier:
        return []
    below_now, below_before = after.split("\n")[found[0][0] - 1 :], before.split("\n")[earlier[0][0] - 1 :]
    may_hide = below_now[:1] == below_before[:1] and below_now != below_before
    return _behind_old_errors(language, after, before) if may_hide else []


def main() -> None:
    warnings.simplefilter("ignore")
    for language, after, before in json.load(sys.stdin):
        found = _errors(language, after)
        earlier = _errors(language, before) if found and before.strip() else []
        print(json.dumps([found, earlier, _hidden(language, found, earlier, after, before)]), flush=True)


if __name__ == "__main__":
    main()
