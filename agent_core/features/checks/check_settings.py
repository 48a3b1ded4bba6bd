"""Tells whether a change to a project's settings lets its checks see less, or pass more easily."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from jace.agent_core.text.language import tr
from jace.agent_core.workspace.check_commands import tool_of
from jace.agent_core.workspace.project_scripts import Step, simple_commands

_FILES = re.compile(
    r"(?:^|/)(?:pyproject\.toml|setup\.cfg|tox\.ini|\.?(?:pytest|mypy|ruff)\.(?:ini|toml)|\.flake8|\.coveragerc|conftest\.py"
    r"|package\.json|(?:tsconfig|pyrightconfig)\.json|(?:jest|vitest|eslint)\.config\.\w+|\.(?:mocharc|eslintrc|golangci)[.\w]*"
    r"|Makefile|pom\.xml|build\.gradle(?:\.kts)?|scripts?/(?:test|lint|check)(?:\.sh)?)$"
)
_SHARED = ("pyproject.toml", "setup.cfg", "tox.ini")
"""Files of which only some sections are about checks."""
_SECTIONS = re.compile("pytest|mypy|ruff|pyright|flake8|coverage")
_ENTRY = re.compile(
    r"""(?m)^\[+(?P<section>[\w.:*-]+)\]+$|(?P<key>[\w-]+)["']?(?:[ \t]*[:=]|[ \t]*\+=|\.(?:append|extend)\()[ \t]*"""
    r"""(?P<value>\[[^]]*\]|"[^"\n]*"|(?:\n[ \t]+[^\s=:]+$)+|[^\n{]*)"""
)
_LEAVES_OUT = re.compile(
    r"(?:extend[-_])?(?:ignores?|exclude|per-file-ignores)|norecursedirs|collect_ignore(?:_glob)?|disable_error_code"
    r"|testPathIgnorePatterns|ignorePatterns"
)
_TAKES_IN = re.compile(r"testpaths|python_files|(?:extend-)?select|testMatch")
_LAX = {
    "strict": "false",
    "noImplicitAny": "false",
    "strictNullChecks": "false",
    "xfail_strict": "false",
    "disallow_untyped_defs": "false",
    "ignore_errors": "true",
    "ignoreFailures": "true",
    "noCheck": "true",
    "typeCheckingMode": "off",
}
_LEAST = re.compile(r"fail[-_]under[ =]+(\d+)")
_FLAG = re.compile(
    r"""(?<![\w-])(?:--(?:deselect|ignore|ignore-glob|testPathIgnorePatterns|testNamePattern|exclude|grep|skip)|-skip)"""
    r"""[ =]+\S+|(?<![\w-])-[km]["', ]+not \w+|--exit-zero|-DskipTests|\|\| *(?:true|exit 0|:)"""
)
_BUILD_SKIP = re.compile(r"<(?:skipTests|testFailureIgnore|maven\.test\.skip)>true")


def is_settings_file(path: str) -> bool:
    return bool(_FILES.search(path))


def narrowed_settings(path: str, old: str, new: str) -> Iterator[str]:
    """The names of the settings that were loosened."""
    name = posixpath.basename(path)
    if not new or not (old or name in ("conftest.py", "pytest.ini")):
        return
    was, now = _entries(name, old), _entries(name, new)
    for place, values in now.items():
        key, earlier = place[1], was.get(place, set())
        # A tool that had no settings before was not loosened by getting its first.
        if place[0] in old and (
            (_LEAVES_OUT.fullmatch(key) and values - earlier and len(values) > len(earlier))
            or (_TAKES_IN.fullmatch(key) and values < earlier)
            or _LAX.get(key, "") in {each.lower() for each in values - earlier}
        ):
            yield key
    least = [list(map(int, _LEAST.findall(text))) for text in (old, new)]
    if all(least) and min(least[1]) < min(least[0]):
        yield tr("the least coverage")
    (ran, flags), (runs, new_flags) = _commands(old), _commands(new)
    if len(new_flags) > len(flags) or len(_BUILD_SKIP.findall(new)) > len(_BUILD_SKIP.findall(old)):
        yield tr("a check's command")
    elif name == "package.json" and ran and re.search(r'"test": *"(?:echo|true|exit 0)[^&;"]*"', new) and runs < ran:
        yield tr("the test script")


def _entries(name: str, text: str) -> dict[tuple[str, str], set[str]]:
    """The values of each key, by tool. It reads TOML, INI, JSON and code alike, and roughly."""
    entries, section = defaultdict[tuple[str, str], set[str]](set), ""
    for found in _ENTRY.finditer(text):
        section = found["section"] or section
        tool = "".join(_SECTIONS.findall(section)[:1])
        if found["key"] and (tool or name not in _SHARED):
            key = "per-file-ignores" if section.endswith("per-file-ignores") else found["key"]
            values = re.findall(r"""[^\s,"'\[\]()]+""", re.sub(r"\s(?:#|//).*", "", found["value"]))
            entries[tool, key].update(values)
    return entries


def _commands(text: str) -> tuple[int, list[str]]:
    """How many lines run a check's tool, and the options in them and in pytest's `addopts` that leave something out."""
    lines = [re.sub(r'^\s*"[^"]*": *"|",?$|^\t[@-]*', "", line) for line in text.split("\n")]
    checks = [line for line in lines if any(tool_of(Step(words)) for words in simple_commands(line[:500]))]
    options = re.findall(r"(?m)^addopts *= *(\[[^]]*\]|.*(?:\n[ \t].*)*)", text)
    return len(checks), [flag for line in checks + options for flag in _FLAG.findall(line)]
