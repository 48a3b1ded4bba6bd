"""Which failures of two runs are the same."""

import os
from pathlib import Path

import pytest

from jace.agent_core.features.checks.record import described
from jace.agent_core.features.checks.running import Output
from jace.agent_core.workspace.check_commands import Check


def keys(text, root="/shop"):
    return Output(False, text.replace("ROOT/", f"{Path(root)}{os.sep}").replace("ROOT", root), Path(root)).failures()


def python(line, statement, error="AssertionError"):
    place = f'File "ROOT/check.py", line {line}, in <module>'
    return f"Traceback (most recent call last):\n  {place}\n    {statement}\n{error}\n"


def node(line, values):
    return (
        f"AssertionError [ERR_ASSERTION]: Expected values to be strictly equal:\n\n{values}\n\n"
        f"    at Object.<anonymous> (ROOT/test.js:{line}:8)\n"
    )


def tap(name, kind, depth):
    rows = [f"not ok 1 - {name}", "  ---", f"  failureType: '{kind}'", "  error: 'it failed'", "  ..."]
    return "".join(f"{'    ' * depth}{row}\n" for row in rows)


@pytest.mark.parametrize(
    ("old", "moved", "other"),
    [
        (python(3, "assert tax(50) == 5"), python(9, "assert tax(50) == 5"), python(3, "assert tax(0) == 0")),
        (python(3, "run()", "KeyError: 1"), python(9, "run()", "KeyError: 1"), python(3, "run()", "NameError: x")),
        (node(3, "0 !== 5"), node(9, "0 !== 5"), node(2, "7 !== 12")),
    ],
    ids=["assert", "exception", "node"],
)
def test_a_plain_script_that_stops_for_another_reason_has_a_new_failure(old, moved, other):
    assert keys(old) == keys(moved, "/copy/of/shop") != keys(other)


def test_npms_notice_of_an_update_is_no_new_failure():
    notice = "npm notice\nnpm notice New minor version of npm available! 11.1.0 -> 11.2.0\nnpm notice\n"
    assert keys(f"the totals differ\n{notice}") == keys("the totals differ\n")


def test_nodes_groups_around_a_failed_test_are_no_failures():
    failed = tap("adds tax", "testCodeFailure", 1)
    assert keys(failed + tap("the cart", "subtestsFailed", 0)) == keys(failed) != keys(tap("x", "testCodeFailure", 1))


def cargo(*names):
    told = [f"---- {name} stdout ----\nthread '{name}' panicked at src/lib.rs:3:5:\nwrong\n\n" for name in names]
    again = [f"error: test failed, to rerun pass `--test {name}`\n" for name in names]
    return "".join([*told, *again, f"error: {len(names)} {'targets' if names[1:] else 'target'} failed:\n"])


def maven(*names):
    rows = [f"[ERROR] Tests run: 2, Failures: {len(names)}, Time elapsed: 0.25 s <<< FAILURE! - in CartTest"]
    for name in names:
        rows += [f"[ERROR] {name}(CartTest)  Time elapsed: 0.029 s  <<< FAILURE!", "java.lang.AssertionError: wrong"]
        rows += [f"\tat CartTest.{name}(CartTest.java:4)", ""]
    rows += ["[INFO] Results:", "[ERROR] Failures: ", *(f"[ERROR]   CartTest.{name}:4 wrong" for name in names)]
    return "\n".join([*rows, "[ERROR] ", "[ERROR] -> [Help 1]"])


def gradle(*names):
    told = [f"CartTest > {name} FAILED\n    java.lang.AssertionError at CartTest.java:4\n\n" for name in names]
    return "".join([*told, f"2 tests completed, {len(names)} failed\n\n> Task :test FAILED\n"])


@pytest.mark.parametrize("printed", [cargo, maven, gradle])
def test_what_a_build_tool_says_about_its_failed_tests_is_no_further_failure(printed):
    assert keys(printed("tax", "total")) == (*keys(printed("tax")), *keys(printed("total")))
    assert len(keys(printed("tax"))) == 1


@pytest.mark.parametrize(
    ("command", "text", "stopped"),
    [
        ("mvn -B test", "[ERROR] Failed to execute goal on project shop: Could not resolve dependencies\n", True),
        ("mvn -B test", "[ERROR] Tests run: 2, Failures: 1, Errors: 0, Skipped: 0\n", False),
        ("gradle test", "FAILURE: Build failed with an exception.\n", True),
        ("gradle test", gradle("tax"), False),
        ("cargo test", "error: could not compile `shop` (lib) due to 1 previous error\n", True),
        ("go test ./...", "FAIL\tshop/cart [build failed]\nok  \tshop/tax\t0.1s\n", True),
        ("cd shop && pytest", "ImportError while loading conftest\n", True),
        ("pytest -qq", "F.  [100%]\nFAILED test_cart.py::test_tax\n", False),
        ("mypy", "Found 1 error in 1 file (errors prevented further checking)\n", True),
    ],
)
def test_a_failure_that_kept_the_rest_from_running_is_told_from_one_that_did_not(tmp_path, command, text, stopped):
    assert bool(Output(False, text, tmp_path).judged(command).extent.unreached) == stopped


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("!!!!!! Interrupted: 1 error during collection !!!!!!\n1 error in 0.10s\n", "1 error, no test ran"),
        ("\nno tests ran in 0.01s\n", "no test ran"),
        ("1 failed in 0.01s\n", "1 failed"),
    ],
)
def test_a_failure_that_kept_all_tests_from_running_says_so(text, counts):
    assert described(Check("pytest"), Output(False, text, Path("/shop")), "").counts == counts
