import os
import re
import tracemalloc

import pytest

from support.tool_calls import lay_out


async def test_following_the_footers_gives_the_whole_file(hands, project):
    lines = [f"line {n} " + "长" * (70_000 if n == 900 else n % 50) for n in range(1, 2001)]
    lay_out(project, {"f": "\r\n".join(lines)})
    found, place = {}, {}
    while True:
        text = (await hands.agent.call("read_file", {"path": "f", **place})).text
        assert len(text) <= 30_000
        rows = [row.rpartition("│") for row in text.split("\n") if not row.startswith("[")]
        for number, (gutter, _, piece) in enumerate(rows, first := int(place.get("offset", 1))):
            assert gutter == (str(number) if number == first or number % 10 == 0 else "")
            found[number] = found.get(number, "") + piece
        if not (place := dict(re.findall(r"(offset|column)=(\d+)", text))):
            break
    assert list(found.values()) == lines


@pytest.mark.parametrize(
    ("unit", "place", "start"),
    [(b"123456789\n", {"offset": 3_999_999}, "3999999│123456789\n"), (b"0123456789", {"column": 39_999_998}, "1│789")],
)
async def test_a_huge_file_or_line_is_never_held_whole(hands, project, unit, place, start):
    lay_out(project, {"f": unit * 4_000_000})
    tracemalloc.start()
    try:
        result = await hands.agent.call("read_file", {"path": "f", **place})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.text.startswith(start)
    assert peak < 20_000_000


async def test_what_is_not_text_is_described(hands, project):
    lay_out(project, {"program": b"\x7fELF\2\1\1\0" + bytes(2000), "zeros": bytes(64), "empty": "", "main.py": "a\n"})
    os.mkfifo(project / "pipe")
    expected = {
        "program": "binary file of 2.0 KB",
        "zeros": "binary file",
        "pipe": "named pipe",
        ".": "list_dir",
        "empty": "empty",
        "mian.py": "Did you mean main.py?",
    }
    for path, said in expected.items():
        assert said in (await hands.read_file(path=path)).text
    hands.agent.policy.add_dir("/dev")
    assert "a device" in (await hands.read_file(path="/dev/zero")).text


async def test_offset_and_limit_choose_lines_and_bad_ones_are_explained(hands, project):
    lay_out(project, {"f": "a\n\tb\x0cc\n\nd\n"})
    assert (await hands.read_file(path="f", offset=2, limit=2)).text.startswith("2│\tb\x0cc\n\n[Shown: lines 2-3 of 4")
    lay_out(project, {"old mac": "a\rb\r"})
    assert (await hands.read_file(path="old mac")).text == "1│a\nb"
    assert "has 4 lines" in (await hands.read_file(path="f", offset=5)).text
    assert "negative" in (await hands.read_file(path="f", offset=-1)).text


async def test_a_small_window_gets_small_pages(make_agent, project):
    lay_out(project, {"f": "some words\n" * 5000})
    agent = await make_agent({"context_window": 8000})
    assert 3000 < len((await agent.call("read_file", {"path": "f"})).text) <= 4000


async def test_a_line_that_looks_numbered_gets_its_own_number(hands, project):
    lay_out(project, {"f": "id│name\n70│Ann\nend\n"})
    assert (await hands.read_file(path="f")).text == "1│id│name\n2│70│Ann\nend"


async def test_a_number_that_is_copied_from_a_read_is_never_written(hands, project):
    lay_out(project, {"f.py": "a = 1\n" * 9 + "\nb = 2\n"})
    shown = (await hands.read_file(path="f.py")).text.removeprefix("1│")
    assert "line number" in (await hands.write_file(path="f.py", content=f"import os\nimport re\n{shown}")).text
    await hands.edit_file(path="f.py", old_string="a = 1\n10│\nb = 2", new_string="a = 3\n10│\nb = 4")
    assert (project / "f.py").read_text() == "a = 1\n" * 8 + "a = 3\n\nb = 4\n"


SOURCES = {
    "a.py": ("class Shop{0}:\n    async def pay(self):\n", "        call(x)\n"),
    "a.ts": ("export class Shop{0} {{\n\tasync pay<T>(a: T): Promise<T> {{\n", "\t\tif (x) {{ y(); }}\n"),
    "a.java": ("public final class Shop{0} {{\n  static List<T> pay(int a) throws E {{\n", "    return f(x);\n"),
    "a.rs": ("impl<T> Shop{0} {{\n    pub(crate) fn pay(&self) {{\n", "        let x = f(y);\n"),
}


@pytest.mark.parametrize("name", SOURCES)
async def test_source_too_long_for_one_read_gives_its_start_and_an_outline(hands, project, name):
    start, line = SOURCES[name]
    lay_out(project, {name: "".join(start.format(n) + line.format() * 98 for n in range(40))})
    text = (await hands.read_file(path=name)).text
    assert len(text) < 5000
    assert text.endswith("\nShop38 3801: pay 3802\nShop39 3901: pay 3902")
    assert "only a part" in (await hands.write_file(path=name, content="x")).text
    assert len((await hands.agent.call("read_file", {"path": name, "offset": 1})).text) > 29_000
