"""Reads how many tests passed and failed, or how many errors were found, from what a check printed."""

import re
from collections import Counter

from jace.agent_core.text.language import Message
from jace.agent_core.workspace.output_lines import read_lines

_TAIL = 200_000
_WORDS = {
    "failed": r"fail(?:ed|ing|ures?)?|失败",
    "errors": r"errors?|错误",
    "passed": r"pass(?:ed|ing)?|通过",
    "skipped": r"skipped|ignored|pending",
    "warnings": r"warnings?",
    "all": r"tests run|tests? completed|tests?(?= in |$)|examples?",
}
_KIND = "|".join(f"(?P<{kind}>{words})" for kind, words in _WORDS.items())
_NUMBER_FIRST = re.compile(rf"(?i)(?P<number>\d+) ?(?:[个项条]?(?:测试|用例)?|tests? )(?:{_KIND})(?![a-z])")
_NUMBER_LAST = re.compile(rf"(?i)(?<!expected )(?<![a-z])(?:{_KIND}|tests(?= \d))(?:[:=：] ?| )(?P<number>\d+)")
_OF_FILES = re.compile(r"\W*Test (?:Suites|Files)|.*Tests run: .* Time elapsed")
_GO = {"failed": r"^--- FAIL: ", "passed": r"^--- PASS: ", "packages": r"^ok\s+\S+\s+(?:[\d.]+s|\(cached\))"}


class Totals:
    def __init__(self, output: str) -> None:
        counts: Counter[str] = Counter()
        lines = read_lines(output[-_TAIL:])
        for text in (line.text for line in lines if line.kind == "totals" and not _OF_FILES.match(line.text)):
            pattern = _NUMBER_LAST if re.search(r"^[#ℹ] |Tests run:|\w=\d|[:：] ?\d+$", text) else _NUMBER_FIRST
            # Cargo gives totals for each program, and Maven for each module. Other runners end with their sum.
            is_part = text.startswith("test result:") or "Tests run:" in text
            for found in pattern.finditer(text):
                kind = next((kind for kind in _WORDS if found[kind]), "all")
                counts[kind] = int(found["number"]) + (counts[kind] if is_part else 0)
        if not counts:
            counts.update({kind: len(re.findall(pattern, output, re.MULTILINE)) for kind, pattern in _GO.items()})
        if "passed" not in counts:
            counts["passed"] = counts["all"] - counts["failed"] - counts["errors"] - counts["skipped"]
        self._counts = +counts

    @property
    def failures(self) -> int:
        return self._counts["failed"] + self._counts["errors"]

    @property
    def failed(self) -> int:
        """The tests that failed, without the errors."""
        return self._counts["failed"]

    @property
    def ran(self) -> int:
        """The tests that passed or failed."""
        return self._counts["passed"] + self._counts["failed"]

    @property
    def passed(self) -> int:
        return self._counts["passed"] or self._counts["packages"]

    @property
    def skipped(self) -> int:
        return self._counts["skipped"]

    @property
    def text(self) -> str:
        return str(self.message)

    @property
    def message(self) -> Message:
        """Such as `2 failed, 116 passed`."""
        counts, kinds = self._counts, ["failed", "errors", "passed", "skipped"]
        if not counts["passed"]:
            kinds += ["warnings"] if self.failures else ["warnings", "packages"]
        parts = {
            "failed": Message("{n} failed", n=f"{counts['failed']:,}"),
            "errors": Message.plural("{n} error", "{n} errors", counts["errors"]),
            "passed": Message("{n} passed", n=f"{counts['passed']:,}"),
            "skipped": Message("{n} skipped", n=f"{counts['skipped']:,}"),
            "warnings": Message.plural("{n} warning", "{n} warnings", counts["warnings"]),
            "packages": Message.plural("{n} package", "{n} packages", counts["packages"]),
        }
        listed = Message.joined(", ", (parts[kind] for kind in kinds if counts[kind]))
        return Message.both(str(listed), listed.translation.replace(", ", "，"))
