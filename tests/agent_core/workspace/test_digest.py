import random

import pytest

from jace.agent_core.workspace.digest import digest
from jace.agent_core.workspace.output import WHOLE_BYTES, sample

SHAPES = {
    "banners": "____ {name} ____\n\n    def f():\n>       assert g()\nE       {said}\n\n{place}: AssertionError\n",
    "marks": "  ● cart › {name}\n\n    {said}\n\n      at sum (/p/{place}:3)\n      at /p/node_modules/i.js:{n}\n",
    "tap": "not ok {n} - {name}\n  ---\n  duration_ms: {n}\n  error: {said}\n  stack: |-\n    f (/p/{place}:3)\n  ...",
    "numbers": "  {n}) cart\n       {name}:\n     {said}\n      at sum ({place}:3)\n",
    "threads": "---- {name} stdout ----\nthread '{name}' ({n}) panicked at {place}:3:\n{said}\n",
    "compiler": "{place}:3: error: {said}\n   {n} | total();\n      | ^~~~~\n",
    "arrows": "X100 {said}\n --> {place}:3\n  |\n{n} | total()\n  | ^^^^^\n",
    "chinese": "[失败] {name}\n  原因：{said}\n  at {place}\n",
    "unknown": "!! broke at {place} :: {said}\n",
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_each_distinct_failure_is_kept_and_those_of_one_cause_are_folded(shape):
    cases = [(f"same_{n}", "no rate for vat", "src/rate.x:7") for n in range(40)]
    cases[20:20] = [(f"own_{n}", f"wanted {n}1, got {n}2", f"src/cart.x:{n}") for n in range(1, 13)]
    passes = "".join(f"ok {n} - handles an error\n" for n in range(500))
    report = "\n".join(
        shape.format(n=n, name=name, said=said, place=place) for n, (name, said, place) in enumerate(cases, 1)
    )
    made = digest(f"{passes}{report}\n52 failed, 500 passed\n", 30_000, root="/p")
    assert len(made.text) < 2600
    assert made.text.count("no rate for vat") == 1
    assert "Same in 39 more" in made.text
    assert made.text.endswith("52 failed, 500 passed")
    assert "node_modules" not in made.text
    assert [failure.times for failure in made.failures] == [40, *[1] * 12]
    for n, failure in enumerate(made.failures[1:], 1):
        assert failure.places == (f"src/cart.x:{n}",)
        assert f"wanted {n}1, got {n}2" in failure.message
        assert f"wanted {n}1, got {n}2" in made.text
        assert f"src/cart.x:{n}" in made.text


def test_details_under_a_bare_name_belong_to_the_test_that_was_marked():
    listed = "".join(f"  ✘ sum {n}\n" for n in range(30))
    details = "".join(f"\n  sum {n}\n\n  cart.js:{n + 1}\n\n  - {n}\n  + {n}0\n" for n in range(30))
    made = digest(listed + details, 30_000)
    assert [(each.names, each.message) for each in made.failures] == [
        ((f"sum {n}",), f"- {n}\n+ {n}0") for n in range(30)
    ]


def test_the_same_message_from_another_place_shows_that_place_and_its_source():
    report = "".join(
        f'FAIL: test_{n}\n  File "t.py", line {n}, in test_{n}\n    assert is_{n}()\nAssertionError\n' for n in (1, 2)
    )
    assert "test_2 t.py:2 `assert is_2()`" in digest(report, 1000).text


def test_a_long_diff_keeps_its_changes():
    rows = [f"E       {'-' if n in (70, 140) else ' '} item {n}" for n in range(200)]
    text = digest("\n".join(["___ test_a ___", "E       AssertionError", *rows, "t.py:1: AssertionError"]), 9000).text
    assert "- item 70" in text
    assert "- item 140" in text
    assert "item 100" not in text


def test_errors_get_room_before_warnings_and_what_does_not_fit_is_counted():
    warnings = "".join(f"a.c:{n}:1: warning: unused thing_{n}\n" for n in range(1, 500))
    made = digest(f"{warnings}b.c:9:1: error: no such member\n1 error generated.", 2000)
    assert "b.c:9:1: error: no such member" in made.text
    assert "1 error generated." in made.text
    assert "more distinct errors or warnings did not fit" in made.text
    assert len(made.failures) == 500


def test_a_passing_run_keeps_its_totals_and_warnings_and_other_output_is_left_alone():
    passes = "".join(f"test_{n} ... ok\n" for n in range(300))
    text = digest(f"{passes}a.py:3: DeprecationWarning: old\nRan 300 tests\nOK", 9000, failed=False).text
    assert text == "[300 lines of passed tests or progress]\na.py:3: DeprecationWarning: old\nRan 300 tests\nOK"
    assert digest("3 errors are allowed\n\n1 | a\n" * 300, 9000, failed=False) is None
    assert digest("row with an error rate of 3\n" * 300, 9000, failed=False) is None


def test_a_failure_of_no_known_kind_loses_only_repeats():
    rows = "".join(f"{n} | value\n" for n in range(50))
    assert digest(rows + "retrying\n" * 900 + "gave up", 9000).text == f"{rows}retrying [900 times]\ngave up"


def test_any_mix_of_lines_fits_its_room():
    rng = random.Random(1)
    rows = [row for shape in SHAPES.values() for row in shape.split("\n")] + [
        "3 failed",
        "a.js",
        "  1:2 error x",
        "ok 1",
    ]
    for _ in range(150):
        text = "\n".join(
            row.format(n=rng.randrange(99), name=rng.randrange(99), said="错" * rng.randrange(900), place="a.py:1")
            for row in rng.choices(rows, k=rng.randrange(40))
        )
        made = digest(text, room := rng.choice([300, 1000, 9000]), rng.random() < 0.8)
        assert made is None or len(made.text) <= room


def test_failures_deep_in_a_huge_log_are_found(tmp_path):
    filler = "".join(f"worker {n}: error rate is nominal\n" for n in range(60_000))
    log = tmp_path / "log"
    log.write_text(f"{filler}a.c:5:1: error: lost member\n{filler}the end\n")
    text = sample(log, 0, log.stat().st_size)
    assert len(text) < WHOLE_BYTES
    assert "\na.c:5:1: error: lost member\n" in text
    assert text.endswith("the end\n")


@pytest.mark.parametrize("before", ["", "lint: error in x\n"])
@pytest.mark.parametrize(
    "failure", ["MISMATCH wanted 3", "[ 50%] test_x crashed: signal 5", "Downloading x failed: 404"]
)
def test_a_failure_amid_routine_lines_is_kept(before, failure):
    routine = "".join(f"step {n} makes {'x' * (n % 7)}\n" for n in range(300))
    assert failure in digest(f"{before}{routine}{failure}\n{routine}error: gave up", 9000).text


def test_the_rows_of_a_table_after_an_error_are_kept_and_source_is_not():
    table = "ERROR: the totals differ\nid | name | price\n1 | apple | 3\n2 | pear | 4\n"
    source = "a.c:8:1: error: no such name\n  7 | int far;\n  8 | total();\n    | ^~~~~\n"
    text = digest(table + source, 30_000).text
    assert "1 | apple | 3\n2 | pear | 4" in text
    assert "total();" in text and "int far" not in text


def test_dots_and_a_wide_table_are_left_out_of_a_pass_and_a_narrow_table_stays():
    wide = [f"test_{n}" + "        1,261.9623 (1.0)" * 9 for n in range(15)]
    coverage = [f"src/file_{n}.py     10      2    80%" for n in range(6)]
    rows = [*["." * 72 + " [ 50%]"] * 2, f"{'-' * 90} benchmark: 15 tests {'-' * 90}", *wide, *coverage]
    made = digest("\n".join([*rows, "144 passed in 1.0s"]), 30_000, failed=False)
    assert made.text.split("\n") == [
        *("[2 lines of passed tests or progress]", "__ benchmark: 15 tests", "[… a table of 15 rows]"),
        *(*coverage, "144 passed in 1.0s"),
    ]


async def test_a_run_that_is_still_going_is_digested_and_keeps_its_failures(hands, project):
    passes = "".join(f"ok {n} - adds\n  ---\n  duration_ms: 0.1\n  ...\n  1..{n + 1}\n" for n in range(300))
    (project / "tap").write_text(f"{passes}not ok 300 - rounds\n{passes}")
    (project / "run.sh").write_text("cat tap; sleep 60")
    text = (await hands.execute_command(command="sh run.sh", timeout=2)).text
    assert len(text) < 600
    assert all(words in text for words in ("600 lines of passed tests", "not ok 300 - rounds", "background job 1"))
