"""Test runners: which files they collect, and the commands that run only some of those, or go on after a failure."""

import glob
import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from jace.agent_core.workspace.check_commands import compiles, tool_of
from jace.agent_core.workspace.project_scripts import ProjectScripts, Step, simple_commands

_SCRIPT = r"\.[cm]?[jt]sx?$"
_TEST_FILE = re.compile(
    r"(?:^|/)(?:(?:test_[^/]*|[^/]*_test|tests)\.py|(?:Test[A-Z]\w*|\w*Tests?)\.(?:java|kt))$|_test\.go$"
    rf"|(?:^|/)tests/[^/]+\.rs$|(?:[._-](?:test|spec)|(?:^|/)(?:test(?:-[^/]*)?|(?:test|__tests__)/.*)){_SCRIPT}"
)
_SUPPORT = re.compile(
    r"(?:^|/)(?:_*(?:fixtures?|mocks?|snapshots?)_*|testdata|node_modules|vendor)/|\.d\.ts$"
    rf"|(?:^|/)(?:test|__tests__)/(?:.*/)?(?:(?:support|helpers?)/[^.]*|(?:setup|helpers?|common)){_SCRIPT}"
)
_TAKES_PATH = re.compile(
    r"-[rcpRu]|--(?:require|import|loader|experimental-loader|config|file|ignore|exclude|reporter|test-reporter|root"
    r"|rootDir|dir|project|env-file|grep|testPathIgnorePatterns|setupFiles\w*|coverprofile)"
)
_ODD = re.compile(r"^-|[^\w ./@()\[\]+-]")
"""A path that a runner or a shell might take for something else."""
_PYTEST_SETTINGS = ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_LONGEST = 6000
"""The characters of a command. Windows takes about 8,000."""
_RUNNERS = {
    "pytest": "pytest",
    "unittest": "unittest|python",
    "jest": "jest",
    "vitest": "vitest",
    "mocha": "_?mocha",
    "node": "node|tsx",
    "go": "go ",
    "cargo": "cargo test",
    "maven": "mvn",
    "gradle": "gradle",
}
_GOING_ON = {
    "pytest": ("--continue-on-collection-errors", "--maxfail=0"),
    "jest": ("--bail=0",),
    "vitest": ("--bail=0",),
    "mocha": ("--no-bail",),
    "cargo": ("--no-fail-fast",),
    "maven": ("-Dmaven.test.failure.ignore=true",),
    "gradle": ("--continue",),
}
_BAIL = re.compile(r" (?:--bail(?:[ =](?:\d+|true))?|--?failfast)(?= |$)")


def runner_of(step: Step) -> str:
    """Which of the runners that Jace knows well a step starts, or nothing."""
    if not (tool := tool_of(step)) or tool[1] != "test":
        return ""
    return next((name for name, start in _RUNNERS.items() if re.match(start, step.line)), "")


def bails(step: Step) -> bool:
    """Whether a step has an option that ends it at a failure. pytest says so in its output."""
    return bool(_BAIL.search(step.line)) or _short_bail(step) in step.arguments


def _short_bail(step: Step) -> str | None:
    return {"mocha": "-b", "jest": "-b", "unittest": "-f"}.get(runner_of(step))


def going_on(command: str, project: ProjectScripts) -> list[str]:
    """Commands that together do what a check does, but go on after a failure. Empty if there are none."""
    steps = project.steps(command)
    tools = list(filter(tool_of, steps))
    if any(name.startswith("file:") for step in steps for name in step.within):
        passes_on = len(tools) == 1 and "$@" in tools[0].words and len(tools[0].within) == 1
        options = _GOING_ON.get(runner_of(tools[0]), ()) if passes_on and len(simple_commands(command)) == 1 else ()
        return [" ".join([command, *options])] if options else []
    commands = []
    for step in (step for step in steps if step.program != "echo"):
        if step not in tools or compiles(step, project) or not (words := _by_itself(step, step.written, project)):
            return []
        line = _BAIL.sub("", " ".join(word for word in words if word != _short_bail(step)))
        own, dashes, rest = line.partition(" -- ")
        commands.append(" ".join([own, *_GOING_ON.get(runner_of(step), ())]) + dashes + rest)
    return [] if commands == [command] else commands


def _by_itself(step: Step, words: Sequence[str], project: ProjectScripts) -> list[str] | None:
    """These words of a step as a command that needs no script around it, if they can be one."""
    if step.folder or re.search(r"[$<>`]", "".join(step.words)):
        return None
    first = next(at for at, word in enumerate(words) if not re.match(r"\w+=", word))
    if not any(name.startswith("npm:") for name in step.within) or words[first] in ("node", "npx"):
        return list(words)
    return [*words[:first], "npx", *words[first:]] if project.has(f"node_modules/.bin/{words[first]}") else None


def is_test_file(path: str) -> bool:
    """Whether a runner would collect a file, going by its relative path. Fixtures and helpers are not collected."""
    is_source = path.endswith((".py", ".go", ".rs", ".java", ".kt", "js", "ts", "sx"))
    return bool(
        is_source and ("est" in path or "spec" in path) and _TEST_FILE.search(path) and not _SUPPORT.search(path)
    )


class Narrowing:
    """How to run a part of a check's tests. It never takes in a test that the whole check leaves out."""

    def __init__(self, step: Step, head: list[str], project: ProjectScripts) -> None:
        """`head` is what comes before the arguments that choose tests."""
        self._step, self._head, self._root = step, head, project.root
        self._python_files = _python_files(project) if step.program == "pytest" else re.compile(r"(?:.*/)?test\w*\.py$")
        self._runner = runner_of(step)
        self._targets = [step.words[at].removeprefix("./").rstrip("/") for at in _targets(step, project)]

    @classmethod
    def of(cls, command: str, project: ProjectScripts) -> "Narrowing | None":
        """`None` if the check is not one run of a known runner, or needs other steps first."""
        steps = project.steps(command)
        runs = [step for step in steps if (tool := tool_of(step)) and tool[1] == "test"]
        if len(runs) != 1 or runner_of(runs[0]) in ("", "cargo", "maven", "gradle"):
            return None
        step = runs[0]
        targets = _targets(step, project)
        if "-k" in step.arguments and step.program != "pytest":
            return None
        if step.folder or any(re.search(r"[<>`]|\$(?!@)", word) for word in step.words[step.start + 1 :]):
            return None
        if any(name.startswith("file:") for name in step.within):
            passes_on = "$@" in step.words and len(step.within) == len(simple_commands(command)) == 1
            return cls(step, [command], project) if passes_on and not targets else None
        earlier = steps[: steps.index(step)]
        if any(not tool_of(each) or compiles(each, project) for each in earlier):
            return None
        head = _by_itself(step, [word for at, word in enumerate(step.written) if at not in targets], project)
        return cls(step, head, project) if head else None

    def runs(self, path: str) -> bool:
        """Whether a file may be among the check's tests."""
        if self._runner in ("pytest", "unittest"):
            return bool(path.endswith(".py") and self._python_files.match(path) and not _ODD.search(path))
        if not is_test_file(path) or not re.search(r"\.go$" if self._runner == "go" else _SCRIPT, path):
            return False
        if _ODD.search(path):
            return False
        arguments, folder = self._step.arguments, posixpath.dirname(path)
        match self._runner:
            case "go":
                nested = any((self._root / each / "go.mod").exists() for each in Path(path).parents[:-1])
                return not nested and any(
                    f"{folder}/".startswith(each[:-3]) if each.endswith("...") else folder == each.strip(".")
                    for each in self._targets or ["."]
                )
            case "mocha":
                deep = "--recursive" in arguments or (any(self._root.glob(".mocharc*")) and not self._targets)
                return any(_takes(each, path, deep) for each in self._targets or ["test"])
            case "node" if not self._targets:
                return path.endswith("js") and not re.search(r"[._-]spec\.|__tests__/", path)
        return not self._targets or any(_takes(each, path, True) for each in self._targets)

    def unit(self, path: str) -> str:
        """The least that can be run with a file: in Go, its package."""
        return posixpath.dirname(path) if self._runner == "go" else path

    def command(self, tests: Iterable[str]) -> str | None:
        """The command for those of these files that the check runs. `None` if there are none, or too many."""
        if not (files := [path for path in tests if self.runs(path)]):
            return None
        match self._runner:
            case "pytest":
                # Files named as arguments would be run even where the project's settings leave them out.
                chosen = ["-o", f"python_files={shlex.join(map(glob.escape, files))}"]
            case "unittest":
                chosen = [word for path in files for word in ("-k", f"*{Path(path).stem}.*")]
            case "go":
                chosen = list(dict.fromkeys(f"./{posixpath.dirname(path)}" for path in files))
            case "jest":
                chosen = ["--passWithNoTests", *(re.sub(r"[][()+]", ".", path) for path in files)]
            case "vitest":
                chosen = ["--passWithNoTests", *files]
            case _:
                chosen = files
        command = " ".join([*self._head, shlex.join(chosen)])
        return command if len(command) <= _LONGEST else None


def narrowed(command: str, root: Path, tests: Iterable[str]) -> str | None:
    """The command that runs only these test files of a check, or `None` if there is none."""
    narrowing = Narrowing.of(command, ProjectScripts(root, lambda _: True))
    return narrowing.command(tests) if narrowing else None


def _python_files(project: ProjectScripts) -> re.Pattern[str]:
    """Matches the paths that pytest collects."""
    text = "\n".join(map(project.read, _PYTEST_SETTINGS))
    found = re.search(r"(?m)^python_files *= *(\[[^]]*\]|.*(?:\n[ \t].*)*)", text)
    patterns = re.findall(r"[\w*./-]+\.py", found[1] if found else "test_*.py *_test.py")
    return re.compile("(?:.*/)?(?:{})$".format("|".join(re.escape(each).replace(r"\*", "[^/]*") for each in patterns)))


def _targets(step: Step, project: ProjectScripts) -> list[int]:
    """Which words name the tests to run, and so must give way. Python's runners filter what they are given."""
    if re.match("pytest|unittest|python", step.program):
        return []
    return [
        at
        for at, word in enumerate(step.words)
        if at > step.start and word[:1] != "-" and not _TAKES_PATH.fullmatch(step.words[at - 1])
        if (word[:1] == "." if step.program == "go" else re.search(r"[/*]", word) or project.has(word))
    ]


def _takes(target: str, path: str, deep: bool) -> bool:
    if "*" not in target:
        inside = f"{target}/".removeprefix("./")
        return path == target or (path.startswith(inside) and (deep or "/" not in path[len(inside) :]))
    head, choices, tail = found.groups() if (found := re.fullmatch(r"(.*)\{(.*)\}(.*)", target)) else (target, "", "")
    patterns = [f"{head}{choice}{tail}" for choice in choices.split(",")]
    fits = any(fnmatchcase(path, each) or fnmatchcase(path, each.replace("**/", "")) for each in patterns)
    return fits and ("**" in target or path.count("/") == target.count("/"))
