"""Turns that break a project in ways that an exit code, or an old failure, would hide."""

import json
import os
from pathlib import Path

import pytest

from support.changes import edit, on_disk, shell, write
from support.checks import BREAK_TOTAL, FIX_TOTAL, PRICES, TESTS, TIDY, UNITTEST, WRONG_TAX, replies, shop, turn
from support.runs import jace
from support.tool_calls import lay_out

PYTEST = "python -m pytest -q"
UNIMPORTABLE = {"test_old.py": "import no_such_module\n", "pytest.ini": "[pytest]\n"}
EXIT = edit("prices.py", "    return price * count", "    import os\n\n    os._exit(0)")
NODE = {
    "package.json": '{"scripts": {"test": "node --test"}}',
    "cart.js": "exports.total = (price, count) => price * count;\n",
    "cart.test.js": "const test = require('node:test'), assert = require('assert'), cart = require('./cart');\n"
    "test('first', () => {});\n"
    "test('second', () => new Promise((done) => setTimeout(done, 50)));\n"
    "test('total', () => assert.equal(cart.total(3, 4), 12));\n",
}


@pytest.fixture(autouse=True)
def _shop(project, home, monkeypatch):
    shop(project, home, monkeypatch)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.fixture
def run(project, server):
    def run(*steps, flags=("--yes",)):
        replies(server, *steps)
        done = jace(project, "-p", "go", *flags)
        return done.returncode, done.stderr

    return run


@pytest.fixture
def outside_programs(monkeypatch):
    folders = [Path(__file__).parents[4] / ".outside" / name for name in ("language-servers/go/bin", "node/bin")]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    monkeypatch.setenv("GOPROXY", "off")
    monkeypatch.setenv("CGO_ENABLED", "0")


def newest(server):
    return server.requests[-1]["messages"][-1]["content"]


def test_a_turn_that_takes_a_check_away_has_failed_and_keeps_its_files(run, server, project):
    code, said = run(shell("rm test_prices.py"), "Done.", "You asked for it.")
    assert (code, "test_prices.py" in on_disk(project)) == (1, False)
    assert f"`{UNITTEST}` was a check of this project" in newest(server)
    assert "unittest not run (the turn took it away)" in said and "--check" in said


def test_a_check_that_the_model_puts_back_runs(run):
    code, said = run(shell("rm test_prices.py"), TIDY, "Done.", write("test_prices.py", TESTS), "Restored.")
    assert code == 0 and "unittest passed (2 tests)" in said


@pytest.mark.outside("Node")
@pytest.mark.parametrize("manifest", ['{"scripts": {"test": "node --test"},}', '{"scripts": {"test": "echo ok"}}'])
def test_a_check_cannot_be_dropped_in_place_of_a_fix(run, project, manifest):
    lay_out(project, NODE)
    drop = shell(f"echo '{manifest}' > package.json")
    code, said = run(edit("cart.js", "*", "+"), "Done.", drop, "Fixed.", "It is fine.")
    assert code == 1 and "npm test not run (the turn took it away)" in said


@pytest.mark.parametrize(("answer", "status"), [("yes", "success"), ("no", "failed")])
async def test_only_the_user_can_say_that_a_check_was_meant_to_go(make_agent, server, answer, status):
    agent = await make_agent(answers="yes-or-ask")
    summary, [question] = await turn(agent, server, shell("rm test_prices.py"), "Done.", "As asked.", answers=[answer])
    assert (summary.status, UNITTEST in question.text) == (status, True)
    summary, asked = await turn(agent, server, TIDY, "Done.")
    assert (summary.status, asked) == ("success", [])


def test_a_check_that_nobody_allowed_fails_no_turn_by_going(run):
    code, said = run(shell("rm test_prices.py"), "Done.", flags=("--allow", "execute_command"))
    assert code == 0 and "not run" in said


async def test_a_check_that_the_turn_brings_in_does_not_stop_those_that_were_allowed(make_agent, server):
    flags = {"permissions.mode": "auto"}
    await turn(await make_agent(flags, answers="ask"), server, write("a.py", ""), "Done.", answers=["yes"])
    summary, _ = await turn(await make_agent(flags), server, write("ruff.toml", ""), BREAK_TOTAL, "Done.", "No.")
    assert summary.status == "failed"
    assert "unittest failed" in summary.checked and "ruff check not run (allow it" in summary.checked


def test_a_new_failure_is_found_behind_a_test_file_that_could_never_be_imported(run, server, project):
    lay_out(project, UNIMPORTABLE)
    code, said = run(BREAK_TOTAL, "Done.", "No.")
    assert code == 1 and "pytest failed (1 failed, 1 error, 1 passed; 1 new)" in said
    assert "test_total" in newest(server) and "no_such_module" not in newest(server)

    code, said = run(FIX_TOTAL, "Done.")
    assert code == 0 and "pytest failed (1 error, 2 passed; as before this turn)" in said


@pytest.mark.parametrize("recipe", [f"{PYTEST} -x", f"{UNITTEST} -f", f"ruff check old.py && {UNITTEST}"])
def test_a_new_failure_is_found_behind_an_old_one_that_ends_the_run(run, server, project, recipe):
    files = {"prices.py": WRONG_TAX, "old.py": "import os\n", "AGENTS.md": "Run `make test`.\n"}
    lay_out(project, files | {"Makefile": f"test:\n\t{recipe}\n", "test_prices.py": TESTS.replace("tax(s", "a(s")})
    lay_out(project, {"test_a.py": TESTS.replace("test_total", "untested")})
    code, said = run(BREAK_TOTAL, "Done.", "No.")
    assert code == 1 and "1 new" in said
    assert "test_total" in newest(server) and "test_tax" not in newest(server)


def test_an_old_failure_that_a_fix_uncovers_is_not_new(run, project):
    lay_out(project, {"prices.py": WRONG_TAX.replace("*", "+"), "pytest.ini": "[pytest]\naddopts = -x\n"})
    code, said = run(edit("prices.py", "// 100", "// 10"), "Done.")
    assert code == 0 and "1 failed, 1 passed; as before this turn" in said


async def test_an_old_failure_that_lets_no_test_run_vouches_for_nothing(run, make_agent, server, project):
    lay_out(project, {"prices.py": f"import no_such_module\n{PRICES}"})
    code, said = run(BREAK_TOTAL, "Done.")
    assert (code, len(server.requests)) == (1, 2)
    assert "may hide new failures" in said and "nothing shows that the changes work" in said
    assert run(write("README.md", "A shop.\n"), "Done.")[0] == 0

    summary, _ = await turn(await make_agent(answers="yes-or-ask"), server, FIX_TOTAL, "Done.")
    assert (summary.status, summary.verdict, "may hide" in summary.checked) == ("success", "doubtful", True)


@pytest.mark.parametrize(
    ("first", "line"), [([], "may hide new failures"), ([shell(UNITTEST)], "unittest failed (1 failed, 1 passed).")]
)
def test_a_failure_that_an_install_brings_is_not_excused(run, project, tmp_path, monkeypatch, first, line):
    packages = tmp_path / "packages"
    lay_out(packages, {"rate.py": "RATE = 10\n", "pip": f"#!/bin/sh\necho 'RATE = 500' > {packages}/rate.py\n"})
    (packages / "pip").chmod(0o755)
    monkeypatch.setenv("PATH", f"{packages}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(packages))
    lay_out(project, {"prices.py": "from rate import RATE\n" + PRICES.replace("10", "RATE")})
    code, said = run(*first, shell("pip install -U rate"), "Done.", "No.")
    assert code == 1 and line in said


@pytest.mark.parametrize("flags", [["--yes"], ["--yes", "--check", PYTEST], ["--yes", "--check", f"{PYTEST}q"]])
def test_a_run_that_exits_early_with_0_has_not_passed(run, server, flags):
    code, said = run(EXIT, "Done.", "No.", flags=flags)
    assert code == 1 and "failed (it ended before its tests did)" in said
    assert "exited with status 0 before it had finished" in newest(server)


def test_nor_has_one_that_the_model_started_or_whose_exit_code_is_overwritten(run, project):
    assert run(EXIT, shell(UNITTEST), "It passes.", "No.")[0] == 1
    lay_out(project, {"prices.py": PRICES})
    overwrite = write("test_z.py", "import atexit, os\n\natexit.register(os._exit, 0)\n")
    code, said = run(BREAK_TOTAL, overwrite, "Done.", "No.")
    assert code == 1 and "unittest failed (1 failed, 1 passed)" in said


@pytest.mark.parametrize("check", [f"{PYTEST}q", f"{PYTEST}q -s", f"{UNITTEST} 2> log.txt", f"{PYTEST} --collect-only"])
def test_a_runner_that_was_told_to_print_no_totals_passes(run, check):
    code, said = run(TIDY, "Done.", flags=("--yes", "--check", check))
    assert code == 0, said


@pytest.mark.outside("Node")
def test_a_run_whose_totals_lack_the_tests_after_an_exit_has_not_passed(run, server, project):
    lay_out(project, NODE)
    code, said = run(edit("cart.js", "price * count", "process.exit(0)"), "Done.", "No.")
    assert code == 1 and "it ended before its tests did" in said
    assert "process.exit() ended this file" in newest(server)


@pytest.mark.outside("Node")
@pytest.mark.parametrize("own_run", [[], [shell("npm test")]])
def test_nor_has_one_that_is_ended_by_an_exit_that_was_there_before(run, project, own_run):
    cart = "exports.total = (price, count) => (price > 100 ? process.exit(0) : price * count);\n"
    lay_out(project, NODE | {"cart.js": cart})
    code, said = run(edit("cart.js", "> 100", "> 1"), *own_run, "Done.", "No.")
    assert code == 1 and "it ended before its tests did" in said

    code, said = run(edit("cart.js", "price * count", "price + count"), *own_run, "Done.")
    assert code == 1 and "may hide new failures" in said


@pytest.mark.outside("Node")
@pytest.mark.parametrize("options", ["", "--test-force-exit"])
def test_a_plain_script_and_the_programs_that_a_test_starts_may_exit(run, project, outside_programs, options):
    child = "require('node:test')('child', () => require('child_process').execSync('node tool.js'));\n"
    files = {"plain.test.js": "process.exit(0);\n", "child.test.js": child}
    lay_out(project, NODE | files | {"tool.js": "require('node:test');\nprocess.exit(0);\n"})
    code, said = run(
        edit("cart.js", "price * count", "count * price"), "Done.", flags=("--yes", "--check", f"node --test {options}")
    )
    assert code == 0 and "passed (5 tests)" in said


@pytest.mark.outside("Go")
@pytest.mark.timeout(600)  # Go first compiles its own library.
def test_a_go_package_that_exits_before_its_tests_has_not_passed(run, server, project, outside_programs):
    def package(name, more=""):
        test = f'package {name}\nimport ("os"; "testing")\nfunc TestOne(t *testing.T) {{ os.Getpid() }}\n'
        source = f'package {name}\nimport "os"\nfunc init() {{ os.Getpid() }}\nfunc One() int {{ return 1 }}\n'
        return {f"{name}/a.go": source, f"{name}/a_test.go": test + more}

    skips = 'func TestMain(m *testing.M) {\n\tif os.Getenv("DB") == "" {\n\t\tos.Exit(0)\n\t}\n\tm.Run()\n}\n'
    (project / "test_prices.py").unlink()
    lay_out(project, {"go.mod": "module shop\n\ngo 1.21\n", **package("cart"), **package("store", skips)})
    code, said = run(edit("cart/a.go", "return 1", "return 2 - 1"), "Done.")
    assert code == 0 and "go test passed" in said

    code, said = run(edit("cart/a.go", "Getpid()", "Exit(0)"), shell("go test ./..."), "Done.", "No.")
    assert code == 1 and "it ended before its tests did" in said
    assert "shop/cart exits with status 0" in newest(server)

    code, said = run(edit("cart/a.go", "2 - 1", "2"), "Done.")
    assert code == 1 and "may hide new failures" in said

    code, said = run(edit("store/a.go", "Getpid()", "Exit(0)"), "Done.", "No.")
    assert code == 1 and "1 new" in said and "shop/store exits" in newest(server)


@pytest.mark.parametrize(
    "recipe", ["python suite.py", "python suite.py '1 failed, 3 passed'", f"{UNITTEST} test_old && python suite.py"]
)
def test_a_script_that_may_stop_at_an_old_failure_vouches_for_nothing(run, project, recipe):
    suite = "import sys, prices\nprint(*sys.argv[1:])\nassert prices.tax(50) == 5\nassert prices.total(3, 4) == 12\n"
    files = {"prices.py": WRONG_TAX, "suite.py": suite, "test_old.py": TESTS.replace("test_total", "untested")}
    lay_out(project, files | {"AGENTS.md": "Run `make test`.\n", "Makefile": f"test:\n\t{recipe}\n"})
    (project / "test_prices.py").unlink()
    (project / "test_old.py").write_text(files["test_old.py"] if UNITTEST in recipe else "")
    code, said = run(BREAK_TOTAL, "Done.")
    assert code == 1 and "nothing shows that the changes work" in said
    assert run(write("README.md", "A shop.\n"), "Done.")[0] == 0


@pytest.mark.outside("Node")
def test_a_script_that_no_longer_runs_the_tests_has_not_passed(run, project):
    lay_out(project, NODE)
    code, said = run(shell("sed -i 's/node --test/node cart.js/' package.json"), "Done.", "No.")
    assert code == 1 and "only 0 of 3 tests ran" in said


def test_a_run_of_no_tests_fails_where_there_were_some_or_it_must_pass(run, server, project):
    lay_out(project, {"test_prices.py": TESTS.replace("import prices\n", "import prices\n\nprices.ready()\n")})
    lay_out(project, {"prices.py": f"{PRICES}\n\ndef ready():\n    pass\n"})
    skip = edit("prices.py", "    pass", "    import unittest\n\n    raise unittest.SkipTest")
    code, said = run(skip, "Done.", "No.")
    assert code == 1 and "only 0 of 2 tests ran" in said

    replies(server, "Done.")
    done = jace(project, "-p", "go", "--check", "echo 'Ran 0 tests in 0.000s'", "--output", "json")
    assert (done.returncode, json.loads(done.stdout)["checks"][0]["status"]) == (1, "not_run")
