"""Finds the commands that run a project's tests, from its files alone. Nothing is run."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from jace.agent_core.text import one_line

_MOST_BYTES = 200_000
_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun run", "bun.lockb": "bun run"}
_PYTHON_LOCKS = {"uv.lock": "uv run", "poetry.lock": "poetry run", "pdm.lock": "pdm run"}
_PYTHON_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "pytest.ini", "conftest.py", "tests/conftest.py")
_ENVIRONMENTS = (".venv/bin/python", "venv/bin/python", ".venv/Scripts/python.exe", "venv/Scripts/python.exe")
_BY_FILE = (
    {"go.mod": "go test ./..."},
    {"Cargo.toml": "cargo test"},
    {"mvnw": "./mvnw -q test", "pom.xml": "mvn -q test"},
    {"gradlew": "./gradlew test", "build.gradle": "gradle test", "build.gradle.kts": "gradle test"},
)
"""Test commands by the file that implies them. For each build tool, the first file that is there decides."""


class Check(Struct, frozen=True):
    command: str
    script: str = ""
    """What it runs in turn, where the project spells that out."""
    kind: Literal["lint", "types", "test"] = "test"

    @property
    def name(self) -> str:
        """A short name for a line or a panel, such as `pytest` or `npm test`."""
        words = re.sub(r"^(?:\w+ run )?\S*python[\d.]*(?:\.exe)? -m |^\S*bin/", "", self.command).split()
        return one_line(" ".join(word for word in words if word not in ("-q", ".", "./...")), 40)


def named_check(command: str) -> Check:
    return Check(command)


def find_checks(root: Path, may_read: Callable[[Path], bool]) -> list[Check]:
    """Find a test command for each language of the project. A Makefile counts only if nothing more exact is known."""

    def read(name: str) -> str:
        path = root / name
        try:
            if path.is_file() and may_read(path):
                with path.open(encoding="utf-8-sig", errors="replace") as file:
                    return file.read(_MOST_BYTES)
        except OSError:
            pass
        return ""

    found = [*_python(root, read), *_node(root, read)]
    for tool in _BY_FILE:
        found += [Check(command) for name, command in tool.items() if (root / name).is_file()][:1]
    if not found and (target := re.search(r"^(test|check)\s*:(?!=)", read("Makefile"), re.MULTILINE)):
        found.append(Check(f"make {target[1]}"))
    return found


def _python(root: Path, read: Callable[[str], str]) -> Iterator[Check]:
    names = [*_PYTHON_FILES, *(path.name for path in root.glob("*requirements*.txt"))]
    settings = "".join(map(read, names))
    folder = next((name for name in ("tests", "test", ".") if any((root / name).glob("test*.py"))), None)
    environment = next((name for name in _ENVIRONMENTS if (root / name).exists()), None)
    runner = next((f"{runner} python" for lock, runner in _PYTHON_LOCKS.items() if (root / lock).exists()), "python")
    python = environment or runner
    installed = environment and any((root / environment).parent.glob("pytest*"))
    if "pytest" in settings or (folder and installed) or (root / "conftest.py").exists():
        yield Check(f"{python} -m pytest -q")
    elif (root / "manage.py").is_file():
        yield Check(f"{python} manage.py test")
    elif folder:
        sample = read(str(min((root / folder).glob("test*.py")).relative_to(root)))
        is_package = folder == "." or (root / folder / "__init__.py").exists()
        unittest = "unittest" if is_package else f"unittest discover -s {folder}"
        yield Check(f"{python} -m {unittest if 'TestCase' in sample else 'pytest -q'}")


def _node(root: Path, read: Callable[[str], str]) -> Iterator[Check]:
    try:
        package: Any = json.loads(read("package.json"))
        script = package["scripts"]["test"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return
    if isinstance(script, str) and "no test specified" not in script:
        manager = next((manager for lock, manager in _NODE_LOCKS.items() if (root / lock).exists()), "npm")
        yield Check(f"{manager} test", one_line(script, 120))
