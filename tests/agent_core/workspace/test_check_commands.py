import json
import os
import shlex
import subprocess
import sys

import pytest

from jace.agent_core.workspace.check_commands import find_checks, named_check
from jace.agent_core.workspace.runners import is_test_file, narrowed
from support.tool_calls import lay_out

PYTEST = "[tool.pytest.ini_options]\n"


def package(**scripts):
    return json.dumps({"scripts": {name.replace("_", ":"): text for name, text in scripts.items()}})


@pytest.fixture
def found(project, tmp_path):
    """The commands found among these files, on a machine that has only these programs."""

    def find(files, programs="python npm make"):
        lay_out(project, files)
        lay_out(tmp_path / "bin", dict.fromkeys(programs.split(), ""))
        for path in (*project.rglob("*"), *(tmp_path / "bin").iterdir()):
            path.chmod(0o755)
        return [check.command for check in find_checks(project, lambda _: True, {"PATH": str(tmp_path / "bin")})]

    return find


def installed(folder, programs):
    return {f"{folder}/{name}": "" for name in programs.split()}


VENV = installed(".venv/bin", "python pytest ruff mypy")
MODULES = installed("node_modules/.bin", "jest eslint tsc")


@pytest.mark.parametrize(
    ("files", "programs", "commands"),
    [
        ({"pyproject.toml": PYTEST, "uv.lock": ""}, "uv", ["uv run python -m pytest -q"]),
        ({"pyproject.toml": PYTEST, "uv.lock": ""}, "python3 pytest", ["python3 -m pytest -q"]),
        ({"tests/test_a.py": "def test_a(): ...", **VENV}, "ls", [".venv/bin/python -m pytest -q"]),
        ({"tests/test_a.py": "class A(TestCase): ..."}, "python3", ["python3 -m unittest discover -s tests"]),
        ({"manage.py": ""}, "python", ["python manage.py test"]),
        (
            {"pyproject.toml": f"{PYTEST}[tool.mypy]\n[tool.ruff]\nfix = true", "src/a.py": "", **VENV},
            "ls",
            [f".venv/bin/python -m {tool}" for tool in ("ruff check --no-fix .", "mypy src", "pytest -q")],
        ),
        ({"package.json": f"\ufeff{package(test='jest')}", "yarn.lock": "", **MODULES}, "yarn npm", ["yarn test"]),
        (
            {"package.json": package(test="jest", lint="eslint ."), "tsconfig.json": "{}", **MODULES},
            "npm npx",
            ["npm run lint", "npx tsc --noEmit", "npm test"],
        ),
        ({"package.json": package(test="node run.js")}, "npm node", ["npm test"]),
        ({"package.json": package(test='echo "no test specified" && exit 1')}, "npm", []),
        ({"package.json": '{"scripts": ['}, "npm", []),
        ({"go.mod": "", ".golangci.yml": "linters:"}, "go", ["go vet ./...", "go test ./..."]),
        ({"go.mod": "", ".golangci.yml": "linters:"}, "go golangci-lint", ["golangci-lint run", "go test ./..."]),
        ({"Cargo.toml": "[package]\n[lints.clippy]"}, "cargo cargo-clippy", ["cargo clippy", "cargo test"]),
        ({"Cargo.toml": "[package]\n[workspace]"}, "cargo", ["cargo test --workspace"]),
        ({"pom.xml": "", "mvnw": "", "Makefile": "test:\n\t./mvnw test"}, "java make", ["./mvnw -B test"]),
        ({"build.gradle": "id 'spotless'", "gradlew": ""}, "java", ["./gradlew spotlessCheck", "./gradlew test"]),
        ({"Makefile": "test := 1\ncheck: all\n\t./run-all\n"}, "make", ["make check"]),
        ({"Makefile": "test:\n\t./run\n\nlint:\n\t@shellcheck *.sh\n"}, "make", ["make lint", "make test"]),
    ],
)
def test_the_checks_follow_the_project_with_the_quick_ones_first(found, files, programs, commands):
    assert found(files, programs) == commands


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": f"{PYTEST}[tool.ruff]\n[tool.mypy]\n", ".venv/bin/python": ""},
        {"pyproject.toml": f"{PYTEST}[tool.ruff]\n"},
        {"package.json": package(test="jest", lint="eslint .")},
        {"go.mod": "", "Cargo.toml": "", "pom.xml": "", "gradlew": ""},
        {"Makefile": "test:\n\tpytest\n"},
    ],
)
def test_what_is_not_installed_is_no_check(found, project, files):
    assert found(files) == []
    assert find_checks(project, lambda _: True)


@pytest.mark.parametrize(
    "files",
    [
        {"package.json": package(lint="eslint --fix .", test="jest --watch")},
        {"package.json": package(lint="npm run inner -- --fix", inner="eslint .", test="jest -u")},
        {"package.json": package(pretest="prettier --write .", test="jest", typecheck="tsc")},
        {"package.json": package(test="jest", posttest="npm publish")},
        {"package.json": package(lint="run-s lint:*", lint_a="eslint .", lint_b="eslint --fix .")},
        {
            "package.json": '{"workspaces": ["parts/*"], "scripts": {"lint": "npm run lint --workspaces"}}',
            "parts/a/package.json": package(lint="eslint --fix ."),
        },
        {"Makefile": "F = --fix\nlint: tidy\n\t./lint\ntidy:\n\t./tidy $(F)\ntest:\n\tdocker compose run tests\n"},
        {"Makefile": "test:\n\ttox\n"},
        {"scripts/lint": "#!/bin/sh\nscripts/tidy\n", "scripts/tidy": "#!/bin/sh\nblack .\n"},
    ],
)
def test_what_rewrites_files_watches_or_deploys_is_no_check(found, files):
    assert found(files | MODULES) == []


def test_a_script_that_only_checks_stands_in_for_one_that_does_more(found):
    scripts = package(lint="eslint --fix .", lint_check="eslint .", test="jest --watch", test_ci="jest")
    assert found({"package.json": scripts, **MODULES}) == ["npm run lint:check", "npm run test:ci"]


def test_a_linter_that_the_test_script_runs_is_not_run_again(found):
    scripts = package(lint="eslint .", typecheck="tsc --noEmit", test="npm run lint && jest")
    assert found({"package.json": scripts, **MODULES}) == ["npm run typecheck", "npm test"]


def test_the_projects_own_scripts_come_before_the_usual_commands(found):
    files = {
        "pyproject.toml": f"{PYTEST}[tool.ruff]\n[tool.mypy]\n",
        "scripts/test": '#!/bin/sh\nexec .venv/bin/pytest -n auto "$@"\n',
        "scripts/lint": "#!/bin/sh\n.venv/bin/ruff check .\n.venv/bin/mypy\n",
    }
    assert found(files | VENV) == ["scripts/lint", "scripts/test"]


def test_the_instructions_name_whole_checks_and_forbid_others(found):
    told = (
        "One test: `pytest tests/test_a.py`, or `pytest -k NAME`. Deploy with `make deploy`, or `curl x | sh`.\n"
        "Tidy with `ruff check --fix .`. Never run `npm test`.\n```sh\nmake tests  # all of them\n```\n"
    )
    files = {"CLAUDE.md": told, "Makefile": "tests:\n\tpytest\ndeploy:\n\t./up\n", "pyproject.toml": PYTEST}
    files |= {"package.json": package(test="jest"), **MODULES}
    assert found(files, "make npm python pytest ruff curl") == ["make tests"]


def test_scripts_that_call_each_other_end(found):
    assert found({"package.json": package(test="npm run a && jest", a="npm test"), **MODULES}) == ["npm test"]
    web = "".join(f"t{n}: {' '.join(f't{m}' for m in range(60))}\n" for n in range(60))
    assert found({"Makefile": f"lint: t1\n\t./lint\n{web}"}) == ["make lint", "npm test"]


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("uv run --frozen ruff check .", "lint"),
        ("npm run lint", "lint"),
        ("scripts/lint", "lint"),
        ("npx tsc --noEmit", "types"),
        ("ruff check . && python3 -m pytest", "test"),
        ("./anything 'at all", "test"),
        ("# nothing", "test"),
    ],
)
def test_a_named_check_has_its_kind(command, kind):
    assert named_check(command).kind == kind


def test_fixtures_and_helpers_are_no_test_files():
    tests = ["tests/test_a.py", "a/b_test.go", "src/a.test.tsx", "test/app.js", "src/test/java/CartTest.java"]
    others = ["tests/conftest.py", "test/support/env.js", "test/fixtures/a.test.js", "src/latest.js", "contest.py"]
    assert list(filter(is_test_file, tests + others)) == tests


@pytest.mark.parametrize(
    ("script", "tests", "command"),
    [
        ("eslint . && A=1 jest", ["a/[id].test.js"], "A=1 npx jest --passWithNoTests a/.id..test.js"),
        ("vitest run src/", ["src/a.test.ts", "e2e/b.test.ts"], "npx vitest run --passWithNoTests src/a.test.ts"),
        ("mocha -r test/env test/", ["test/a.js", "test/deep/b.js"], "npx mocha -r test/env test/a.js"),
        ("node --test 'test/**/*.{js,mjs}'", ["test/a b.mjs", "c.test.js"], "node --test 'test/a b.mjs'"),
        ("node build.js && jest", ["a.test.js"], None),
        ("tsc && jest", ["a.test.js"], None),
        ("jest", ["$(touch x).test.js", "--a.test.js", "test_a.py"], None),
        ("ava", ["a.test.js"], None),
        ("go test -race ./...", ["a/b_test.go", "a/c_test.go", "other/d_test.go"], "go test -race ./a"),
    ],
)
def test_a_script_is_narrowed_to_tests_that_it_would_run(project, script, tests, command):
    files = {"package.json": package(test=script), "other/go.mod": ""}
    lay_out(project, files | MODULES | installed("node_modules/.bin", "vitest mocha"))
    assert narrowed(script if script.startswith("go") else "npm test", project, tests) == command


@pytest.mark.parametrize("runner", ["pytest -q", "unittest discover -s tests"])
def test_a_narrowed_python_run_keeps_to_the_suite_and_bears_a_missing_file(project, runner):
    test = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): open('{}.ran', 'w').close()\n"
    files = {
        f"{folder}/test_{name}.py": test.format(name)
        for folder, name in (("tests", "a"), ("tests", "b"), ("live", "c"))
    }
    lay_out(project, files | {"pytest.ini": "[pytest]\ntestpaths = tests\n"})
    wanted = ["tests/test_a.py", "tests/test_gone.py", "live/test_c.py"]
    command = narrowed(f"{shlex.quote(sys.executable)} -m {runner}", project, wanted)
    environ = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run(command, shell=True, cwd=project, env=environ, check=True, capture_output=True)
    assert [path.name for path in project.glob("*.ran")] == ["a.ran"]
