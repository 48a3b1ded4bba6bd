"""Finds the commands that test, lint and type-check a project, from its files alone. Nothing is run."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

from jace.agent_core.text import one_line
from jace.agent_core.text.regex import regex
from jace.agent_core.workspace.programs import find_program
from jace.agent_core.workspace.project_scripts import ProjectScripts, Step, simple_commands

Kind = Literal["lint", "types", "test"]
_KINDS: tuple[Kind, ...] = ("lint", "types", "test")
"""The quickest first."""
_TOOLS: dict[tuple[str, Kind], str] = {
    ("python", "lint"): "ruff check|flake8|pylint",
    ("python", "types"): "mypy|(?:based)?pyright|(?:ty|pyrefly) check",
    ("python", "test"): r"pytest|unittest|python[\d.]* (?:\./)?manage\.py test",
    ("node", "lint"): "eslint|oxlint|xo|(?:neo)?standard|biome (?:lint|check|ci)|(?:next|ng) lint",
    ("node", "types"): "tsc|tsgo|vue-tsc|tsd|tstyche|svelte-check",
    ("node", "test"): r"jest|vitest|_?mocha|ava|tape?|borp|jasmine|uvu|(?:node|tsx)(?: \S+)* --test"
    "|(?:bun|deno|ng|react-scripts) test",
    ("go", "lint"): "go vet|golangci-lint run|staticcheck",
    ("go", "test"): "go test|gotestsum",
    ("rust", "lint"): "cargo clippy",
    ("rust", "types"): "cargo check",
    ("rust", "test"): "cargo (?:test|nextest run)",
    ("jvm", "lint"): r"(?:mvn|gradle)w?(?: \S+)* (?:(?:spotless|checkstyle):check|(?:spotless|ktlint)Check|detekt)",
    ("jvm", "test"): r"(?:mvn|gradle)w?(?: \S+)* (?:test|check|verify|allTests)",
}
_NAMES: dict[Kind, tuple[str, ...]] = {
    "test": ("test", "tests", "test:ci", "test:run", "test:unit", "unit"),
    "lint": ("lint", "lint:check", "check:lint", "test:lint"),
    "types": ("typecheck", "type-check", "check-types", "check:types", "check:type", "test:types", "types", "mypy"),
}
"""What projects call the scripts of each kind. One called `check` may be of any."""
_UNFIT = regex(
    r"(?!echo |printf ).* --?(?:fix|fix-only|write|apply|in-place|update|updateSnapshot|snapshot-update|watch|watchAll"
    r"|looponfail|ui|inspect-brk|pdb)(?:=true)?(?: |$)|(?:jest|vitest|ava) (?:.* )?-u\b|vitest (?:watch|dev|bench)\b"
    r"|(?:tsc|_?mocha|vitest|gofmt|goimports|gofumpt|prettier) (?:.* )?-w\b|sed (?:.* )?-i"
    r"|(?:black|isort|ruff format|cargo fmt)\b(?!.* --(?:check|diff))|go (?:fmt|get|generate|mod tidy)\b"
    r"|(?:ng test|karma start)\b(?!.*(?:--watch[= ]false|--no-watch|--single-run))"
    r"|(?:pre-commit|prek|lint-staged|nodemon|ptw|watchexec|sudo|docker|docker-compose|kubectl|terraform|twine|ssh)\b"
    r"|git (?:push|commit|checkout|reset|clean|stash)\b"
    r"|(?:npm|pnpm|yarn|cargo|uv|poetry|mvnw?|gradlew?|wrangler|vercel)"
    r" (?:.* )?(?:publish|deploy|release|spotless:apply|spotlessApply)\b"
)
"""Commands that rewrite files, never end, or reach beyond the project."""
_PARTIAL = regex(
    r" (?:-[kt]|-run|--(?:grep|lf|last-failed|co|collect-only|help|version|test|tests|package|cov\S*))\b"
    r"| -Dtest=|::|path/|\w\.(?:py|[jt]sx?|go|rs)\b(?<!manage\.py)|^go \w+ (?!(?:.* )?\./\.\.\.)|^cargo test (?:-p|\w)"
)
"""A command in a project's instructions that runs only some tests, or is an example."""
_FORBIDDING = regex(r"(?i)\b(?:never|not|don't|avoid|forbidden|instead of|rather than)\b|不要|禁止|请勿")
_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_PYTHON_LOCKS = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm"}
_PYTHON_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "pytest.ini", "conftest.py", "tests/conftest.py")
_ENVIRONMENTS = (".venv/bin/python", "venv/bin/python", ".venv/Scripts/python.exe", "venv/Scripts/python.exe")


class Check(Struct, frozen=True):
    command: str
    script: str = ""
    """What it runs in turn, where the project spells that out."""
    kind: Kind = "test"

    @property
    def name(self) -> str:
        """A short name for a line or a panel, such as `pytest` or `npm test`."""
        launcher = r"^(?:\w+ run )?\S*python[\d.]*(?:\.exe)? -m |^\S*bin/|^(?:uv|poetry|pdm) run (?:--\S+ )*|^npx "
        words = re.sub(launcher, "", self.command).split()
        return one_line(" ".join(word for word in words if word not in ("-q", "-B", ".", "./...", "--no-fix")), 40)


def named_check(command: str) -> Check:
    """A check that the user has named. One of no known kind is taken for a test."""
    steps = [Step(words) for words in simple_commands(command)]
    kinds = [tool[1] if (tool := tool_of(step)) else _kind_by_name(step) for step in steps]
    return Check(command, kind=max(filter(None, kinds), key=_KINDS.index, default="test"))


def find_checks(root: Path, may_read: Callable[[Path], bool], environ: Mapping[str, str] | None = None) -> list[Check]:
    """A check of each kind for each language, the quickest first. With `environ`, only those installed there."""
    return _Finder(ProjectScripts(root, may_read), environ).find()


def tool_of(step: Step) -> tuple[str, Kind] | None:
    """The language and kind of a well-known tool."""
    return next((key for key, pattern in _TOOLS.items() if re.match(rf"(?:{pattern})(?: |$)", step.line)), None)


def is_plain_check(step: Step) -> bool:
    """Whether it runs a well-known tool, with no option that rewrites files."""
    return bool(tool_of(step)) and not _UNFIT.match(step.line)


def compiles(step: Step, project: ProjectScripts) -> bool:
    """Whether it is a run of TypeScript's compiler that writes JavaScript."""
    if step.program not in ("tsc", "tsgo", "vue-tsc") or "--noEmit" in step.arguments:
        return False
    named = re.search(r" (?:-p|--project|-b|--build) ([^-\s]\S*)", step.line)
    path = posixpath.join(step.folder, named[1] if named else "")
    path = path if path.endswith(".json") else posixpath.join(path, "tsconfig.json")
    for _ in range(4):
        if quiet := re.search(r'(?m)^[^/\n]*"(?:noEmit|emitDeclarationOnly)":\s*(\w+)', text := project.read(path)):
            return quiet[1] != "true"
        if base := re.search(r'"(?:extends|path)":\s*"(\.[^"]*?)(?:\.json)?"', text):
            path = posixpath.join(posixpath.dirname(path), f"{base[1]}.json")
    return True


def _kind_by_name(step: Step) -> Kind | None:
    name = posixpath.basename(step.words[-1]).removesuffix(".sh")
    return next((kind for kind, names in _NAMES.items() if name in names), None)


class _Finder:
    """Takes the first fit command for each language and kind: what the project says comes before what is usual."""

    def __init__(self, project: ProjectScripts, environ: Mapping[str, str] | None) -> None:
        self._project, self._root, self._read, self._environ = project, project.root, project.read, environ
        self._has = project.has
        self._on_path = cache(lambda name: bool(find_program(name, os.environ if environ is None else environ)))
        self._environment = next((name for name in _ENVIRONMENTS if self._has(name)), "")
        self._ruff = self._read("ruff.toml") + self._read(".ruff.toml") + self._read("pyproject.toml")

    def find(self) -> list[Check]:
        told, forbidden = self._instructed()
        commands = [*told, *self._node(), *self._script_files(), *self._python(), *self._compiled(), *self._targets()]
        allowed = [command for command in dict.fromkeys(commands) if command not in forbidden]
        found = [each for command in allowed if (each := self._judged(command))]
        chosen: list[Check] = []
        covered: set[tuple[str, Kind]] = set()
        taken: set[Kind] = set()
        # Tests choose first, since a project's test script may run its linter too.
        for check, covers in sorted(found, key=lambda each: each[0].kind != "test"):
            kinds = {kind for _, kind in covers}
            vague = any(("", kind) in covered or (("", kind) in covers and kind in taken) for kind in kinds)
            if not (covers & covered or vague):
                taken |= kinds
                chosen.append(check)
                covered |= covers
        return sorted(chosen, key=lambda check: _KINDS.index(check.kind))

    def _judged(self, command: str) -> tuple[Check, set[tuple[str, Kind]]] | None:
        """The check, with the languages and kinds that it covers. A language that is not known is empty."""
        outer, steps = Step(simple_commands(command)[0]), self._project.steps(command)
        if any(map(self._is_unfit, steps)) or not all(map(self._is_installed, [outer, *filter(tool_of, steps)])):
            return None
        covers = {tool for step in steps if (tool := tool_of(step)) and not compiles(step, self._project)}
        is_script = any(step.within for step in steps)
        named = _kind_by_name(outer) or ("test" if command == "make check" and not covers else None)
        if named and is_script and named not in {kind for _, kind in covers}:
            builds = named != "test" and any(compiles(step, self._project) for step in steps)
            if builds or all(step.program in ("echo", "exit", "true") for step in steps):
                return None
            covers.add(("node" if steps[0].within[0].startswith("npm:") else "", named))
        if not covers:
            return None
        kinds = [kind for kind in _KINDS if kind in {each for _, each in covers}]
        kind = named if named and "test" not in kinds else kinds[-1]
        is_spelled = is_script and not any(name.startswith("file:") for step in steps for name in step.within)
        script = one_line(" && ".join(dict.fromkeys(" ".join(step.written) for step in steps)), 120)
        return Check(command, script if is_spelled else "", kind), covers

    def _is_unfit(self, step: Step) -> bool:
        fixes = step.line.startswith("ruff check") and "--no-fix" not in step.arguments and self._ruff_fixes()
        watches = step.line.startswith("react-scripts test") and not re.search(
            "CI=|watchAll=false", " ".join(step.words)
        )
        every_python = step.program in ("tox", "nox") or any(
            word.startswith("--python=") or word == "--python" for word in step.words
        )
        return fixes or watches or every_python or bool(_UNFIT.match(step.line))

    def _ruff_fixes(self) -> bool:
        return bool(re.search(r"(?m)^fix(?:-only)? *= *true", self._ruff))

    def _is_installed(self, step: Step) -> bool:
        if self._environ is None:
            return True
        first = next((word for word in step.words if "=" not in word), "")
        if first in _PYTHON_LOCKS.values():
            return self._on_path(first)
        if first.endswith(("mvnw", "gradlew")):
            return self._has(first) and (self._on_path("java") or "JAVA_HOME" in self._environ)
        if step.line.startswith(("cargo clippy", "cargo nextest")):
            return self._on_path(f"cargo-{step.arguments[0]}")
        program = step.program
        if first == "npx" or any(name.startswith("npm:") for name in step.within):
            folders = [self._root / step.folder, self._root, *self._root.parents]
            local = any(os.path.lexists(folder / "node_modules/.bin" / program) for folder in folders)
            needs = any(self._project.package("").get(key) for key in ("dependencies", "devDependencies"))
            fetched = not needs or any(os.path.lexists(folder / "node_modules") for folder in folders)
            return local or self._has(".pnp.cjs") or (fetched and self._on_path(program))
        beside = posixpath.dirname(self._environment if "$" in first else first)
        is_beside = any(self._has(f"{beside}/{program}{ending}") for ending in ("", ".exe"))
        if "$" in first:  # Such as `${PREFIX}ruff`.
            return is_beside or self._on_path(program)
        starts = os.access(self._root / first, os.X_OK) if "/" in first else self._on_path(first)
        if program == "unittest" or step.words[step.start] == first or "/" in step.words[step.start]:
            return starts
        return starts and (is_beside if "/" in first else self._on_path(program))

    def _instructed(self) -> tuple[list[str], set[str]]:
        """The whole commands that AGENTS.md and CLAUDE.md give, and those that they say not to run."""
        told, forbidden, fenced = [], set(), False
        for line in f"{self._read('AGENTS.md')}\n{self._read('CLAUDE.md')}".splitlines():
            if line.lstrip().startswith("```"):
                fenced = not fenced
                continue
            for found in re.finditer(r"^\s*(?:\$ )?([^#]+)" if fenced else "`([^`]+)`", line):
                command = re.sub(r" \[[^]]*\]", "", found[1]).strip()
                if not re.fullmatch(r"[\w./][\w ./:=,-]*", command, re.ASCII) or not re.search("[ /]", command):
                    continue
                sentence = re.split(r"[.;。；] ", line[: found.start()])[-1]
                if _FORBIDDING.search(re.sub("`[^`]*`", "", sentence)):
                    forbidden.add(command)
                elif self._is_whole(command):
                    told.append(command)
        return told, forbidden

    def _is_whole(self, command: str) -> bool:
        if not (commands := simple_commands(command)):
            return False
        step = Step(commands[0])
        if tool_of(step):
            places = [word for word in step.arguments if "/" in word.rstrip("/") and word != "./..."]
            return not places and not _PARTIAL.search(step.line)
        launched = len(step.words) - step.start
        known = _kind_by_name(step) or step.words[-1] == "check"
        return bool(known) and (launched <= 2 or (launched == 3 and step.arguments[0] == "run"))

    def _node(self) -> Iterator[str]:
        scripts = self._project.scripts()
        manager = next((manager for lock, manager in _NODE_LOCKS.items() if self._has(lock)), "npm")
        # npm runs the scripts of any project whose packages are installed.
        manager = manager if self._on_path(manager) else "npm"
        for name in (*(name for names in _NAMES.values() for name in names), "check"):
            if name in scripts:
                yield f"{manager} test" if name == "test" and manager != "bun" else f"{manager} run {name}"
        config = self._read("tsconfig.json")
        if config and '"references"' not in config and self._has("node_modules/.bin/tsc"):
            yield f"npx {'vue-tsc' if self._has('node_modules/.bin/vue-tsc') else 'tsc'} --noEmit"

    def _script_files(self) -> Iterator[str]:
        names = (
            f"{folder}/{name}" for name in ("test", "lint", "typecheck", "check") for folder in ("scripts", "script")
        )
        return (path for name in names for path in (name, f"{name}.sh") if self._has(path))

    def _python(self) -> Iterator[str]:
        root, read = self._root, self._read
        names = [*_PYTHON_FILES, *(path.name for path in root.glob("*requirements*.txt"))]
        settings = "\n".join(map(read, names))
        runner = next((f"{name} run python" for lock, name in _PYTHON_LOCKS.items() if self._has(lock)), "")
        runner = runner if self._on_path(runner.partition(" ")[0]) else ""
        python = self._environment or runner or ("python" if self._on_path("python") else "python3")

        def tool(line: str) -> Iterator[str]:
            """The ways to start it: in the project's environment, or else from the PATH."""
            declared = re.search(rf"""(?m)["']{line.split()[0]}["'<>=~\[ ]|^{line.split()[0]} *=""", settings)
            yield from [f"{python} -m {line}"] if self._environment or (runner and declared) else []
            yield from [line] if line.startswith("ruff") or not (self._environment or runner) else []

        folder = next((name for name in ("tests", "test", ".") if any((root / name).glob("test*.py"))), None)
        sample = read(str(min((root / folder).glob("test*.py")).relative_to(root))) if folder else ""
        beside = self._environment and any((root / self._environment).parent.glob("pytest*"))
        if "pytest" in settings or (folder and beside) or self._has("conftest.py") or self._has("pytest.ini"):
            yield f"{python} -m pytest -q"
        if self._has("manage.py"):
            yield f"{python} manage.py test"
        elif folder and "TestCase" in sample and "pytest" not in sample:
            is_package = folder == "." or self._has(f"{folder}/__init__.py")
            yield f"{python} -m {'unittest' if is_package else f'unittest discover -s {folder}'}"
        elif folder:
            yield f"{python} -m pytest -q"
        if "[tool.ruff" in settings or self._has("ruff.toml") or self._has(".ruff.toml"):
            yield from tool(f"ruff check {'--no-fix ' if self._ruff_fixes() else ''}.")
        if "[flake8]" in settings or self._has(".flake8"):
            yield from tool("flake8 --extend-exclude=.venv,venv" if self._environment else "flake8")
        if mypy := re.search(r"(?m)^\[(?:tool\.)?mypy\]\n((?:(?!\[).*\n?)*)", f"{read('mypy.ini')}\n{settings}"):
            named = re.search(r"""(?m)^name *= *["']([\w.-]+)""", settings)
            places = ("src", named[1].replace("-", "_").lower() if named else ".", ".")
            lists_files = re.search(r"(?m)^(?:files|packages|modules) *=", mypy[1])
            yield from tool("mypy" if lists_files else f"mypy {next(filter(self._has, places))}")
        if "[tool.pyright]" in settings or self._has("pyrightconfig.json"):
            yield from tool("pyright")
        if re.search(r"\[tool\.ty[].]", settings) or self._has("ty.toml"):
            yield from tool("ty check")

    def _compiled(self) -> Iterator[str]:
        read = self._read
        if self._has("go.mod"):
            config = "".join(read(f".golangci.{ending}") for ending in ("yml", "yaml", "toml", "json"))
            yield from ["golangci-lint run"] if config and not re.search(r"fix\W+true", config) else []
            yield from ("go vet ./...", "go test ./...")
        if self._has("Cargo.toml"):
            manifest = read("Cargo.toml")
            whole = " --workspace" if "[workspace]" in manifest and "[package]" in manifest else ""
            if "lints.clippy" in manifest or self._has("clippy.toml") or self._has(".clippy.toml"):
                yield f"cargo clippy{whole}"
            yield f"cargo test{whole}"
        if self._has("pom.xml"):
            maven = "./mvnw" if self._has("mvnw") else "mvn"
            yield f"{maven} -B test"
            plugins = {"spotless-maven-plugin": "spotless", "maven-checkstyle-plugin": "checkstyle"}
            yield from (f"{maven} -q {goal}:check" for plugin, goal in plugins.items() if plugin in read("pom.xml"))
        if (build := read("build.gradle") + read("build.gradle.kts")) or self._has("gradlew"):
            gradle = "./gradlew" if self._has("gradlew") else "gradle"
            yield f"{gradle} {'allTests' if 'multiplatform' in build.lower() else 'test'}"
            plugins = {"spotless": "spotlessCheck", "gradle.ktlint": "ktlintCheck", "detekt": "detekt"}
            yield from (f"{gradle} {task}" for plugin, task in plugins.items() if plugin in build)

    def _targets(self) -> Iterator[str]:
        names = (*(name for names in _NAMES.values() for name in names), "check")
        return (
            f"{program} {name}"
            for program in ("make", "just")
            for name in names
            if name in self._project.targets(program)
        )
