import pytest

from jace.agent_core.workspace.totals import Totals

OUTPUTS = {
    "2 failed, 116 passed, 3 skipped, 1 xfailed, 4 warnings in 0.52s": "2 failed, 116 passed, 3 skipped",
    "===== 1 error in 0.10s =====": "1 error",
    "Ran 9 tests in 0.001s\n\nFAILED (failures=1, errors=2, skipped=1, expected failures=4)": (
        "1 failed, 2 errors, 5 passed, 1 skipped"
    ),
    "Ran 1 test in 0.001s\n\nOK": "1 passed",
    "Test Suites: 1 failed, 3 passed, 4 total\nTests:   2 failed, 1200 passed, 1202 total": "2 failed, 1,200 passed",
    " Test Files  1 failed | 7 passed (8)\n      Tests  31 passed (31)": "31 passed",
    "  12 passing (20ms)\n  3 failing": "3 failed, 12 passed",
    "# tests 5\n# suites 1\n# pass 4\n# fail 1\n# cancelled 0\n# skipped 0": "1 failed, 4 passed",
    "test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured\ntest result: FAILED. 2 passed; 1 failed; 0 ignored": (
        "1 failed, 5 passed, 1 skipped"
    ),
    "[INFO] Tests run: 2, Failures: 0, Errors: 0, Skipped: 0, Time elapsed: 0.1 s\n"
    "[ERROR] Tests run: 7, Failures: 1, Errors: 0, Skipped: 2": "1 failed, 4 passed, 2 skipped",
    "5 tests completed, 1 failed": "1 failed, 4 passed",
    "ok  \tshop/cart\t0.01s\nok  \tshop/tax\t(cached)\n?   \tshop\t[no test files]": "2 packages",
    "--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/b (0.00s)\nFAIL\nFAIL\tshop\t0.01s\nok  \tshop/tax\t0.1s": "1 failed",
    "Found 3 errors in 2 files (checked 40 source files)": "3 errors",
    "✖ 4 problems (1 error, 3 warnings)": "1 error, 3 warnings",
    "3 个测试通过，1 个失败": "1 failed, 3 passed",
    "All checks passed!": "",
}


@pytest.mark.parametrize("output", OUTPUTS)
def test_the_totals_of_every_runner_read_alike(output):
    assert Totals(output).text == OUTPUTS[output]
