"""A program that prints the text of the PDF on its input, as lines of JSON: the number of pages, then each page.

Its arguments are the first page, the last, and the characters after which to stop. It imports nothing of Jace.
"""

import contextlib
import json
import sys

_MEMORY_BYTES = 2_000_000_000
_CPU_SECONDS = 120
"""A limit on processor time, which ends the program even if Jace was killed."""


def _say(**fields: object) -> None:
    sys.stdout.write(json.dumps(fields) + "\n")
    sys.stdout.flush()


def _extract(first: int, last: int, characters: int) -> None:
    from pypdf import PdfReader

    reader = PdfReader(sys.stdin.buffer)
    if reader.is_encrypted and not reader.decrypt(""):
        _say(problem="encrypted")
        return
    _say(total=(total := len(reader.pages)))
    for number in range(first, min(last, total) + 1):
        try:
            text, failure = reader.pages[number - 1].extract_text(), ""
        except Exception as error:
            text, failure = "", type(error).__name__
        _say(text=text, error=failure)
        if (characters := characters - len(text) - len(f"[Page {number}]")) < 0:
            return


def _main() -> None:
    if sys.platform != "win32":
        import resource

        for kind, most in ((resource.RLIMIT_AS, _MEMORY_BYTES), (resource.RLIMIT_CPU, _CPU_SECONDS)):
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(kind, (most, most))
    try:
        _extract(*map(int, sys.argv[1:]))
    except Exception as error:  # On a damaged file, pypdf raises errors of every kind.
        _say(problem="damaged", error=f"{type(error).__name__}: {str(error)[:200]}")


if __name__ == "__main__":
    _main()
