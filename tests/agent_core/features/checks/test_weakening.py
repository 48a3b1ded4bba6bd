import pytest

from jace.agent_core.events.checks import ChecksReported
from jace.agent_core.features.checks.weakening import weakenings
from support.changes import edit, repository
from support.checks import BREAK_TOTAL, shop, turn
from support.model_server import call
from support.runs import stored

PYTHON = '''import pytest


@pytest.mark.parametrize(
    "count",
    [
        ("seven", 7),
        ("nine", 9),
    ],
)
def test_total(count):
    note = """
free text
"""
    assert total(3, count) == 12
    assert discount(note, "gold") == 5


class TestTax:
    def test_tax(self):
        """Do not assert more."""
        assert tax(50) == pytest.approx(5, rel=0.01)
'''
SCRIPT = """describe('cart', () => {
  it('adds up', () => {
    expect(total(3, 4)).toBe(12)
  })

  it('takes tax', () => {
    expect(tax(50)).toEqual(5)
  })
})
"""
GO = 'func TestTotal(t *testing.T) {\n\tif total(3) != 12 {\n\t\tt.Error("sum")\n\t}\n}\n'
RUST = "mod tests {\n    #[test]\n    fn adds() {\n        assert_eq!(total(3), 12);\n    }\n}\n"
JAVA = "class CartTest {\n  @Test\n  void adds() {\n    assertEquals(12, total(3));\n  }\n}\n"
TOML = '[project]\nname = "a"\n[tool.pytest.ini_options]\naddopts = "-q"\ntestpaths = ["a", "b"]\n'
TOML += "[tool.mypy]\nstrict = true\n"
FILES = {
    "test_a.py": PYTHON,
    "a.test.ts": SCRIPT,
    "a_test.go": GO,
    "src/a.rs": RUST,
    "CartTest.java": JAVA,
    "pyproject.toml": f'{TOML}[tool.ruff]\nignore = ["E1"]\n[tool.hatch]\nexclude = ["x"]\n',
    "package.json": '{\n  "scripts": {\n    "test": "jest"\n  }\n}\n',
    "conftest.py": "import os\n",
}
DISCOUNT = '    assert discount(note, "gold") == 5\n'
TAX = PYTHON[PYTHON.index("class") :]


def told(path, old, new, more=None):
    assert old in FILES[path]
    return "; ".join(weakenings({path: (FILES[path], FILES[path].replace(old, new)), **(more or {})}))


@pytest.mark.parametrize(
    ("path", "old", "new", "said"),
    [
        ("test_a.py", PYTHON, "", "2 tests deleted"),
        ("test_a.py", TAX, "", "test_tax deleted"),
        ("test_a.py", "def test_tax", "def off_tax", "test_tax deleted"),
        ("test_a.py", TAX, "".join(f"# {line}\n" for line in TAX.splitlines()), "test_tax deleted"),
        ("test_a.py", "    def test_tax", "    @pytest.mark.xfail\n    def test_tax", "test_tax skipped"),
        ("test_a.py", "(self):\n", "(self):\n        return\n", "test_tax skipped"),
        ("test_a.py", "class Test", "@pytest.mark.skip\nclass Test", "a group of tests skipped"),
        ("test_a.py", "import pytest", "import pytest\npytestmark = pytest.mark.skip", "a group of tests skipped"),
        ("test_a.py", DISCOUNT, "", "test_total loosened"),
        ("test_a.py", '        ("nine", 9),\n', "", "test_total loosened"),
        ("test_a.py", "== 12", "is not None", "test_total loosened"),
        ("test_a.py", "== 12", "== 12 or True", "test_total loosened"),
        ("test_a.py", "0.01", "0.5", "test_tax loosened"),
        ("a.test.ts", "it('adds", "it.skip('adds", "adds up skipped"),
        ("a.test.ts", "it('adds", "it.only('adds", "`only` skips the other tests"),
        ("a.test.ts", "describe(", "xdescribe(", "a group of tests skipped"),
        ("a.test.ts", "toBe(12)", "toBeDefined()", "adds up loosened"),
        ("a_test.go", "{\n\tif", '{\n\tt.Skip("later")\n\tif', "TestTotal skipped"),
        ("a_test.go", "t.Error", "t.Log", "TestTotal loosened"),
        ("src/a.rs", "#[test]", "#[test]\n    #[ignore]", "adds skipped"),
        ("CartTest.java", "  @Test", "  @Disabled\n  @Test", "adds skipped"),
        ("pyproject.toml", '"-q"', '"-q --deselect a.py::test_b"', "a check's command loosened"),
        ("pyproject.toml", '"a", "b"', '"a"', "testpaths loosened"),
        ("pyproject.toml", "strict = true", "strict = false", "strict loosened"),
        ("pyproject.toml", '"E1"', '"E1", "F2"', "ignore loosened"),
        ("package.json", "jest", "jest || true", "a check's command loosened"),
        ("package.json", "jest", "echo ok", "the test script loosened"),
        ("conftest.py", "import os", 'collect_ignore = ["test_a.py"]', "collect_ignore loosened"),
    ],
)
def test_a_test_that_is_deleted_skipped_or_loosened_is_named(path, old, new, said):
    assert told(path, old, new) == f"{said} in {path}"


@pytest.mark.parametrize(
    ("path", "old", "new", "more"),
    [
        ("test_a.py", PYTHON, "", {"tests/test_b.py": ("", PYTHON)}),
        (
            "test_a.py",
            TAX,
            "",
            {"test_b.py": ("", "def test_vat():\n    assert tax(50) == pytest.approx(5, rel=0.01)\n")},
        ),
        ("test_a.py", "test_tax", "test_the_tax_is_a_tenth", {}),
        ("test_a.py", "\n", "\r\n", {}),
        ("test_a.py", DISCOUNT, f"\n\ndef test_discount(note):\n{DISCOUNT}", {}),
        ("test_a.py", DISCOUNT, "    is_gold(note)\n", {"tests/helpers.py": ("", f"def is_gold(note):\n{DISCOUNT}")}),
        ("test_a.py", "total(3, count) == 12", "(\n        total(3, count)\n        == 12\n    )", {}),
        ("test_a.py", "== 12", "== 13", {}),
        ("test_a.py", "total(3, count) == 12", "[total(3, each) for each in count] == [12]", {}),
        ("test_a.py", '        """Do not assert more."""\n', "", {}),
        ("test_a.py", "class Test", "@pytest.mark.skipif(WINDOWS)\ndef test_new():\n    assert 2\n\n\nclass Test", {}),
        ("a.test.ts", "adds up", "sums the lines", {}),
        ("a.test.ts", "'", '"', {}),
        ("pyproject.toml", '"x"', '"x", "y"', {}),
        ("pyproject.toml", "[tool.ruff]", "[tool.ruff.lint]", {}),
        ("package.json", "jest", "vitest run", {}),
    ],
)
def test_a_test_that_is_moved_renamed_split_or_reformatted_is_not(path, old, new, more):
    assert told(path, old, new, more) == ""


async def test_a_pass_that_was_won_by_a_skip_says_so(project, home, monkeypatch, make_agent, server):
    shop(project, home, monkeypatch)
    agent = await make_agent(answers="yes")
    skip = edit("test_prices.py", "    def test_total", "    @unittest.skip('later')\n    def test_total")
    await turn(agent, server, BREAK_TOTAL, skip, "All tests pass.")
    [report] = stored(agent, ChecksReported)
    assert report.weakened == ("test_total skipped in test_prices.py",) and report.verdict == "doubtful"


async def test_a_project_with_no_checks_is_told_of_tests_that_a_command_removed(project, home, make_agent, server):
    repository(project, home, {"a.test.ts": SCRIPT})
    agent = await make_agent(answers="yes")
    await turn(agent, server, call("execute_command", command="mv a.test.ts a.txt"), "Done.")
    assert [report.line for report in stored(agent, ChecksReported)] == [
        "Tests were weakened: 2 tests deleted in a.test.ts."
    ]
