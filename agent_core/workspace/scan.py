"""The search without ripgrep: `scan.py PATTERN BEFORE AFTER MOST WIDTH ENCODING FILE...` prints what ripgrep would.

It is a program of its own, because a regex that backtracks for ever can be stopped only by ending its process.
"""

import codecs
import io
import os
import re
import sys
import warnings
from collections import deque
from collections.abc import Iterator

_CLASSES = {
    "alpha": "a-zA-Z",
    "digit": "0-9",
    "alnum": "a-zA-Z0-9",
    "upper": "A-Z",
    "lower": "a-z",
    "space": r"\s",
    "blank": r" \t",
    "word": "a-zA-Z0-9_",
    "xdigit": "0-9a-fA-F",
    "punct": r"!-/:-@\[-`{-~",
}


def _rows(
    path: str, encoding: str, pattern: re.Pattern[str], leading: int, trailing: int, most: int
) -> Iterator[tuple[int, str, str]]:
    with open(0 if path == "-" else path, "rb") as file:  # noqa: PTH123 (importing pathlib would double the start-up time)
        if not encoding:
            encoding = "utf-16" if file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
        errors = "surrogateescape" if encoding == "utf-8-sig" else "replace"
        before: deque[tuple[int, str, str]] = deque(maxlen=leading)
        owed = 0
        for number, raw in enumerate(io.TextIOWrapper(file, encoding, errors, newline="\n"), 1):
            line = raw.removesuffix("\n").removesuffix("\r")
            if pattern.search(line):
                yield from before
                before.clear()
                yield number, ":", line
                owed, most = trailing, most - 1
                if not most:
                    return
            elif owed:
                yield number, "-", line
                owed -= 1
            elif leading:
                before.append((number, "-", line))


def main(source: str, before: str, after: str, most: str, width: str, encoding: str, *paths: str) -> int:
    warnings.simplefilter("ignore")
    try:
        pattern = re.compile(re.sub(r"\[:(\w+):\]", lambda match: _CLASSES.get(match[1], match[0]), source))
    except (re.error, OverflowError, RecursionError) as error:
        print(f"regex parse error: {error}")
        return 2
    for path in paths:
        try:
            for number, mark, line in _rows(path, encoding, pattern, int(before), int(after), int(most)):
                row = f"\0{number}{mark}{line[: int(width)]}\n".encode(errors="surrogateescape")
                sys.stdout.buffer.write(os.fsencode(path) + row)
        except (OSError, UnicodeError):
            continue
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
