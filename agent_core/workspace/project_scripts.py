"""What a command runs in turn, through package.json, a Makefile and shell scripts. It is read, never run.

This is a rough reading, for finding checks. What may run is decided by `policy/shell`.
"""

import json
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct

from jace.agent_core.text.regex import regex

_MOST_BYTES, _MOST_STEPS, _MOST_PACKAGES = 200_000, 500, 50
_TOKEN = regex(r"""#[^\n]*|\d?>&?\d?|&&|\|\||[;|&\n]|(?:"[^"\n]*"|'[^'\n]*'|\\.|[^\s;|&>])+""")
_KEYWORDS = ("if", "then", "else", "elif", "do", "exec", "time", "!", "{", "(")
_LAUNCHER = regex(
    r"(?:\w+=\S* |(?:env|cross-env|xvfb-run|c8|nyc)(?: --\S+)* |(?:uv|poetry|pdm|pipenv) run(?: --(?:group|extra|python"
    r"|with) \S+| -\S+)* |(?:npx|bunx|uvx|(?:npm|pnpm|yarn) exec)(?: -\S+)* |\S*python[\d.]*(?:\.exe)?(?: -[^m\s]\S*)*"
    r" -m |\S*coverage run(?: -[^m\s]\S*)* -m |(?:ba)?sh (?=\w*[./]))*"
)
_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_EVERY_PACKAGE = {"--workspaces", "-ws", "-r", "--recursive", "workspaces", "--filter", "-F", "--workspace"}
_SEVERAL = ("run-s", "run-p", "npm-run-all", "concurrently")
_MAKEFILES = {"make": ("GNUmakefile", "Makefile", "makefile"), "just": ("justfile", "Justfile", ".justfile")}


class Step(Struct, frozen=True, dict=True):
    """One simple command."""

    written: tuple[str, ...]
    """Its words, with their quotes."""
    folder: str = ""
    within: tuple[str, ...] = ()
    """The scripts that lead to it, outermost first, such as `npm:test`, `make:lint` or `file:scripts/test`."""

    @cached_property
    def words(self) -> list[str]:
        return [re.sub(r"""["']""", "", word) for word in self.written]

    @cached_property
    def start(self) -> int:
        """Which word is the program, after variables and launchers such as `uv run` or `python -m`."""
        launchers = _LAUNCHER.match(" ".join(word.replace(" ", "_") for word in self.words))
        return launchers[0].count(" ") if launchers else 0

    @cached_property
    def program(self) -> str:
        return re.sub(r"^.*[/\\}]|\.(?:exe|cmd|bat)$", "", self.words[self.start])

    @property
    def arguments(self) -> list[str]:
        return self.words[self.start + 1 :]

    @cached_property
    def line(self) -> str:
        """The program's name and its arguments."""
        return " ".join([self.program, *self.arguments])


def simple_commands(text: str) -> list[tuple[str, ...]]:
    commands: list[list[str]] = [[]]
    for token in _TOKEN.findall(text.replace("\\\n", " ")):
        if token in ("&&", "||", ";", "|", "&", "\n"):
            commands.append([])
        elif token[0] != "#" and (commands[-1] or token not in _KEYWORDS):
            commands[-1].append(token)
    return [tuple(words) for words in commands if words]


class ProjectScripts:
    def __init__(self, root: Path, may_read: Callable[[Path], bool]) -> None:
        self.root, self._may_read = root, may_read
        self.read = cache(self._read)
        self.package = cache(self._package)
        self.targets = cache(self._targets)

    def steps(self, command: str) -> list[Step]:
        """The commands that it comes to, in order. One that names a script stands for that script's commands."""
        return list(islice(self._follow(command, "", (), set()), _MOST_STEPS))

    def has(self, name: str) -> bool:
        return os.path.exists(self.root / name)  # noqa: PTH110 - Path raises for a name that is too long

    def scripts(self, folder: str = "") -> dict[str, str]:
        """The scripts of a folder's package.json."""
        scripts = self.package(folder).get("scripts")
        found = scripts.items() if isinstance(scripts, dict) else ()
        return {name: text for name, text in found if isinstance(text, str)}

    def _follow(self, text: str, folder: str, within: tuple[str, ...], seen: set[object]) -> Iterator[Step]:
        for written in simple_commands(text):
            step = Step(written, folder, within)
            if step.program == "cd":
                place = "".join(step.arguments[:1])
                folder = folder if "$" in place else posixpath.normpath(posixpath.join(folder, place))
                folder = "" if folder == "." else folder
            elif (inner := list(self._named(step))) and len(within) < 8:
                for place, name, script in inner:
                    if (place, script) not in seen:
                        seen.add((place, script))
                        yield from self._follow(script, place, (*within, name), seen)
            else:
                yield step

    def _named(self, step: Step) -> Iterator[tuple[str, str, str]]:
        """The scripts that a command names: the folder, name and text of each."""
        names = [word for word in step.arguments if word[:1] != "-" and word not in ("run", "run-script")]
        folder, program = step.folder, step.program
        if program in ("turbo", "lerna", "nx") or (program in _MANAGERS and _EVERY_PACKAGE & set(step.arguments)):
            yield from (each for place in self._packages() for each in self._node_scripts(place, names, step))
        elif program in _SEVERAL:
            yield from self._node_scripts(folder, [re.sub(r"^npm(?::| run )", "", name) for name in names], step)
        elif program in _MANAGERS and step.line.split()[:2] != ["bun", "test"]:
            if found := list(self._node_scripts(folder, names[:1], step)):
                yield from found
            elif names[:1] and self.has(f"node_modules/.bin/{names[0]}"):
                yield folder, "npm:", " ".join(step.written[step.words.index(names[0]) :])
        elif program in _MAKEFILES and not folder and not {"-C", "-f"} & set(step.arguments):
            targets = self.targets(program)
            yield from (("", f"{program}:{name}", targets[name]) for name in names if name in targets)
        elif re.fullmatch(r"[\w./-]+", path := step.words[step.start]) and ("/" in path or path.endswith(".sh")):
            path = posixpath.normpath(posixpath.join(folder, path))
            installed = re.search(r"^\.*/|(?:venv|node_modules)/|(?:mvn|gradle)w$", path)
            if not installed and re.match(r"#!.*\b(?:ba|z|da)?sh\b", text := self.read(path)):
                yield folder, f"file:{path}", text

    def _node_scripts(self, folder: str, names: list[str], step: Step) -> Iterator[tuple[str, str, str]]:
        scripts = self.scripts(folder)
        # npm passes on what follows `--`. The others pass on all that follows the name.
        marks = [at for at, word in enumerate(step.words) if word == "--" or (word in names and step.program != "npm")]
        passed = step.written[marks[-1] + 1 :] if marks and step.program in _MANAGERS else ()
        for name in (name for pattern in names for name in scripts if fnmatchcase(name, pattern)):
            for each in (f"pre{name}", name, f"post{name}"):
                if each in scripts:
                    yield folder, f"npm:{each}", " ".join([scripts[each], *(passed if each == name else ())])

    def _packages(self) -> list[str]:
        listed = self.package("").get("workspaces") or re.findall(
            r"- ['\"]?([\w./*-]+)", self.read("pnpm-workspace.yaml")
        )
        listed = listed.get("packages") if isinstance(listed, dict) else listed
        patterns = [re.sub(r"\*+", "*", str(each)).strip("/") for each in listed] if isinstance(listed, list) else []
        files = (
            file
            for each in patterns
            if re.fullmatch(r"(?:\./)?[\w@*/-]{1,100}", each, re.ASCII)
            for file in self.root.glob(f"{each}/package.json")
        )
        return sorted(file.parent.relative_to(self.root).as_posix() for file in files)[:_MOST_PACKAGES]

    def _package(self, folder: str) -> dict[str, Any]:
        try:
            package = json.loads(self.read(posixpath.join(folder, "package.json")))
        except (ValueError, RecursionError):
            return {}
        return package if isinstance(package, dict) else {}

    def _targets(self, program: str) -> dict[str, str]:
        """The commands of each target of the Makefile or justfile, after those of the targets that it needs."""
        text = next(filter(None, map(self.read, _MAKEFILES[program])), "").replace("\\\n", " ")
        values = {"MAKE": "make"} | dict(re.findall(r"(?m)^(?:export )?(\w+) *[:?]?= *([^$\n#]*)$", text))
        text = re.sub(r"\$[({](\w+)[)}]", lambda found: values.get(found[1], found[0]), text)
        rules = re.findall(r"(?m)^([\w.-]+)(?: [^:=\n]*)?:(?!:?=)([^\n#;]*)[;]?(.*(?:\n(?:[ \t#].*|(?=\n)))*)", text)
        known, targets = {name for name, _, _ in rules}, dict[str, str]()
        for name, needs, recipe in rules:
            first = [f"{program} {each}" for each in needs.split() if each in known]
            targets[name] = "\n".join([targets.get(name, ""), *first, re.sub(r"(?m)^[ \t]+[@+-]*", "", recipe)])
        return targets

    def _read(self, name: str) -> str:
        path = self.root / name
        try:
            if path.is_file() and self._may_read(path):
                with path.open(encoding="utf-8-sig", errors="replace") as file:
                    return file.read(_MOST_BYTES)
        except (OSError, ValueError):
            pass
        return ""
