import tracemalloc
from io import BytesIO

import pytest

from jace.agent_core import events as ev
from jace.agent_core.events.display import Display
from jace.themes.palette import PALETTES
from jace.widgets.pager import pages
from jace.widgets.render.lines import text_of
from jace.widgets.render.markdown import markdown_lines
from jace.widgets.transcript.entry import DrawStyle
from support.transcript import Host, answer, finished


def selected(app):
    strips = app.screen_stack[0]._compositor.render_strips()
    return "".join(part.text for strip in strips for part in strip if part.style and part.style.reverse).strip(
        " ▁▂▃▄▅▆▇"
    )


async def test_dragging_copies_the_source_of_several_entries_without_wrapping_or_decoration():
    words = "一些中文 " + "word " * 30 + "end"
    async with (app := Host()).run_test():
        diff = finished("1", "Edit", "a.py", kind="diff", body="@@ -1 +1 @@\n-\told\n+\tnew\n")
        await app.feed(ev.UserMessage(text=words), answer("- **bold** `x`"), diff, see="new")
        copied = await app.drag((7, 0), (60, app.row_of("new")))
        assert copied == f"{words[2:]}\n\n- **bold** `x`\n\nEdit a.py\n@@ -1 +1 @@\n-\told\n+\tnew"
        assert "OSC 52" in app.notices[0]
        assert await app.drag((10, 0), (7, 0)) == "中文"
        assert selected(app) == "中文"
        assert app.transcript.copy_selection()
        assert not app.transcript.copy_selection()


async def test_a_drag_over_the_end_of_a_commands_output_copies_those_very_lines():
    async with (app := Host()).run_test():
        output = "".join(f"ok test\nline {number}\n" for number in range(500))
        await app.feed(finished("1", "Run", "make", output, status="error", kind="command"), see="line 499")
        y = app.row_of("line 498")
        assert await app.drag((0, y - 1), (70, y + 1)) == "ok test\nline 498\nok test"


async def test_a_command_shows_its_output_and_not_the_digest_that_the_model_got():
    async with (app := Host()).run_test():
        event = finished("1", "Run", "make", "digest", status="error", kind="command", body="as printed", log="a.log")
        await app.feed(event, see="as printed")


async def test_a_double_click_selects_a_whole_path():
    async with (app := Host()).run_test() as pilot:
        await app.feed(answer("See src/a_b.py:12 now"), see="now")
        await pilot.double_click(offset=(10, 0))
        await app.until(lambda: app.clipboard == "src/a_b.py:12")


async def test_search_finds_chinese_deep_inside_folded_blocks_newest_first():
    deep = "filler\n" * 300 + "第一个优惠券\n" + "filler\n" * 300
    async with (app := Host({"deep": deep})).run_test() as pilot:
        reads = [finished("1", "Read", "a", effect="read", blob="deep"), finished("2", "Read", "b", effect="read")]
        await app.feed(*reads, answer("padding\n\n" * 40 + "第二个**优惠券**"), see="第二个")
        app.transcript.open_search()
        app.type("优惠券")
        # The start of the query has two matches as well.
        await app.until(lambda: app.transcript.sought and app.transcript.sought.pattern == "优惠券")
        await app.sees("1 of 2")
        await pilot.press("enter")
        await app.sees("2 of 2", "第一个优惠券")
        assert selected(app) == "优惠券"
        app.type("[/x")
        await app.sees("no matches")
        await pilot.press("escape")
        await app.until(lambda: "Find" not in app.text and app.focused is app.prompt)
        assert "第一个优惠券" in app.text


async def test_search_reaches_into_one_huge_line_and_ignores_case():
    async with (app := Host()).run_test():
        await app.feed(finished("1", "Run", "cat", "ab " * 9000 + "NeedLe" + " ab" * 9000, kind="command"), see="cat")
        app.transcript.open_search()
        app.type("needle")
        await app.until(lambda: selected(app) == "NeedLe")


async def test_the_pager_searches_a_commands_whole_log_without_loading_it(tmp_path):
    with (tmp_path / "big.log").open("w") as log:
        log.writelines(f"\x1b[31m第 {number} 行 {'.' * 60}\n" for number in range(100_000))
    async with (app := Host(blob_path=tmp_path.joinpath)).run_test() as pilot:
        await app.feed(finished("1", "Run", "make", "head and tail", kind="command", log="big.log"), see="make")
        app.transcript.browse()
        await app.sees("▎")
        tracemalloc.start()
        await pilot.press("right")
        await app.sees("第 0 行")
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < (tmp_path / "big.log").stat().st_size
        await pilot.press("G")
        await app.sees("第 99999 行")
        await pilot.press("slash")
        app.type("第 54321 行")
        await app.sees("1 of 1", "第 54320 行", "第 54322 行")
        await pilot.press("escape", "q")
        await app.sees("▸ ✓ Run make")


async def test_the_pager_loses_nothing_between_pages_and_falls_back_when_the_log_is_gone(tmp_path):
    text = "短\n" * 9000 + "长" * 20_000
    async with (app := Host(blob_path=tmp_path.joinpath)).run_test() as pilot:
        await app.feed(finished("1", "Run", "make", text, kind="command", log="gone.log"), see="make")
        app.transcript.browse()
        await pilot.press("right", "c")
        await app.until(lambda: app.clipboard)
        assert app.clipboard == text


@pytest.mark.parametrize(
    "text",
    [
        "## Part\n\nSome *words*.\n\n1. one\n\n   ```py\n   a = 1\n   ```\n\n2. two\n\n> quoted\n\n" * 200,
        "Before\n\n````md\n" + "# no heading\n\n```\n" * 900 + "````\n\nAfter\n",
        "".join(f"{number}. item\n" for number in range(1000, 2000)),
    ],
    ids=["blocks", "fence", "list"],
)
def test_long_markdown_is_paged_and_looks_as_it_does_whole(text):
    style = DrawStyle(60, PALETTES["terminal"])
    parts = [page.draw(style, None).lines for page in pages(BytesIO(text.encode()), Display(verb="", kind="markdown"))]
    assert len(parts) > 2
    whole = markdown_lines(text, style.width, style.palette)
    assert [text_of(line) for part in parts for line in part] == [*map(text_of, whole), *[""] * text.endswith("\n\n")]
