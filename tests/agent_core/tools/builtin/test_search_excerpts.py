import re

import pytest

from support.tool_calls import lay_out

FUNCTIONS = {
    "a.py": '@cached\ndef total(\n    items,\n) -> int:\n    text = """\nflush left\n"""\n\n    return needle',
    "a.ts": "export const total = async (\n\titems: Item[],\n): Promise<number> => {\n\treturn `\n}` + needle;\n};",
    "b.ts": "\tasync #total<T extends () => void>(each: T) {\n\t\trun(each, () => {\n\t\t\tneedle();\n\t\t});\n\t}",
    "a.go": "// Adds them up.\nfunc (c *Cart) total() int {\nLoop:\n\tfor {\n\t\tneedle()\n\t}\n}",
    "a.rs": "#[inline]\npub fn total<'a, T>(x: &'a T) -> u8\nwhere\n    T: Sum,\n{\n    needle(x)\n}",
    "A.java": "  public List<Item> total(int a,\n      int b) throws Bad {\n    if (a) {\n      needle();\n    }\n  }",
    "a.c": "static int *total(void)\n{\n#ifdef X\n    needle();\n#endif\n}",
    "a.rb": "def total\n  needle\nrescue Bad\n  0\nend",
}
AFTER = {"a.py": "try:\n    after()"}


def function(name, lines, at=0):
    body = "".join(f"    step_{n} = {'needle' if n == at else n}\n" for n in range(1, lines + 1))
    return f"def {name}():\n{body}"


@pytest.fixture
async def grep(make_agent):
    agent = await make_agent()

    async def search(pattern, **arguments):
        return (await agent.call("grep_code", {"pattern": pattern, **arguments})).text

    return search


async def test_a_definition_or_a_rare_match_brings_exactly_its_function(grep, project):
    for name, code in FUNCTIONS.items():
        lay_out(project, {name: f"before;\n\n{code}\n\n{AFTER.get(name, 'after;')}\n".replace("\n", "\r\n")})
        for pattern in ("total", "needle"):
            found = await grep(pattern, path=name)
            assert re.sub(r"(?m)^\d+│", "", found) == f"==> {name}\n{code}"
            assert found.startswith(f"==> {name}\n3│")


async def test_the_definition_comes_first_and_uses_are_lines_under_their_functions(grep, project):
    uses = "def one():\n    a = 1\n    total()\n\n\ndef two():\n    total()\n"
    tests = "def test_it():\n    total()\n"
    files = {"CHANGELOG.md": "total\n", "a_test.py": tests, "b.py": uses, "c.py": "def total():\n    return 1\n"}
    lay_out(project, files)
    assert (await grep("total")).split("\n") == [
        *("==> c.py", "1│def total():", "    return 1"),
        *("==> b.py", "[in one]", "3│    total()", "[in two]", "7│    total()"),
        *("==> a_test.py", "2│    total()"),
        *("==> CHANGELOG.md", "1│total"),
    ]
    assert await grep("def total", context=0) == "==> c.py\n1│def total():"
    assert await grep("def total", output_mode="content") == "==> c.py\n1│def total():"


async def test_a_long_function_or_class_is_shown_in_part_and_says_so(grep, project):
    methods = "".join("    " + function(name, 40).replace("\n ", "\n     ") for name in ("one", "two"))
    lay_out(project, {"a.py": function("long", 300, at=150), "b.py": f"class Cart:\n{methods}"})
    found = await grep("needle")
    assert found.startswith("==> a.py\n1│def long():\n…\n145│    step_144 = 144\n")
    assert found.endswith("step_156 = 156\n[Part of long, which is lines 1-301.]")
    outline = "==> b.py\n1│class Cart:\n    def one():\n43│    def two():\n[Part of Cart, which is lines 1-83.]"
    assert await grep("class Cart") == outline


async def test_too_many_matches_are_counted_by_file(grep, project):
    lay_out(project, {"src/a.py": "few\n" + "many\n" * 150, "src/z.py": "many\ndef many():\n    pass\n"})
    lay_out(project, {"tests/a.py": "few\n" * 40, "tests/b.py": "few\n" * 50})
    found = await grep("few")
    assert found.startswith("==> src/a.py\n1│few\n[90 more matches") and found.endswith("\ntests/: b.py:50 a.py:40")
    assert (await grep("few", max_results=91)).count("│few") == 91
    found = await grep("many")
    assert "2│def many():\n    pass\n" in found and found.endswith("\nsrc/a.py:137")


async def test_context_that_does_not_fit_is_said_to_be_cut(grep, project):
    lay_out(project, {"a.py": function("long", 5000, at=1)})
    assert "\n[Stopped here." in await grep("needle", context=5000)


async def test_a_long_line_is_cut_around_the_match(grep, project):
    lay_out(project, {"a.md": f"{'x' * 400} needle {'y' * 400}"})
    assert re.fullmatch(r"==> a.md\n1│…x{99} needle y{93}…", await grep("needle"))


async def test_an_excerpt_that_starts_inside_a_private_key_shows_none_of_it(grep, project):
    body = "".join(f"MIIEvQIBADANBgkqhkiG9w0BAQEFAASC{n:02}BKcwggSjAgEAAoIBAQC7VJTUt9Us8c\n" for n in range(130))
    key = body.join(f"-----{edge} PRIVATE KEY-----\n" for edge in ("BEGIN", "END"))
    lay_out(project, {"a.py": f'def key():\n    a = """{key}"""\n    needle\n'})
    found = await grep("needle")
    assert "135│    needle" in found and "BgkqhkiG" not in found


async def test_a_search_for_definitions_takes_the_place_of_reads(grep, project):
    lay_out(project, {"a.py": function("visit_long", 200) + "".join(function(f"visit_{n}", 3) for n in "abcdefgh")})
    text = await grep("visit_(long|a|b|c|d|e|f|g|h)")
    assert "step_200 = 200" in text and text.count("step_3 = 3") == 9


async def test_a_test_that_is_sought_beside_source_comes_whole_and_a_stand_in_does_not(grep, project):
    tests = "func TestTotal(t *T) {\n\tcheck()\n}\n\nfunc total() {\n\tpretend()\n}\n"
    lay_out(project, {"a.go": "func total() {\n\tadd()\n}\n", "a_test.go": tests})
    found = await grep("func (TestTotal|total)")
    assert "add()" in found and "check()" in found and "pretend()" not in found
