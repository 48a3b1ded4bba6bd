import asyncio
import codecs
import os
import stat

import pytest

from support.gate import turn
from support.model_server import call
from support.tool_calls import lay_out

CHINESE = "# 这是一个用来计算订单总价的函数，其中包括税费和运费。\n"
EDITS = {
    "crlf": (b"a\r\nb\r\n", "a\nb", "a\nc", b"a\r\nc\r\n"),
    "mixed ends": (b"a\r\nb\nc\r\nd", "a\nb\nc", "a\nB\nc", b"a\r\nB\nc\r\nd"),
    "line added to crlf": (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
    "crlf sent for lf": (b"a\nb\n", "a\r\nb", "a\r\nc", b"a\nc\n"),
    "lone cr": (b"a\rb\r", "a\nb", "a\nb\nc", b"a\rb\rc\r"),
    "lone cr as sent": (b"a\rb\r", "a\rb", "a\rc", b"a\rc\r"),
    "bom": (codecs.BOM_UTF8 + b"hello\n", "hello", "你好", codecs.BOM_UTF8 + "你好\n".encode()),
    "gbk": (b"x=1\n# \xd6\xd0\xce\xc4", "1", "2", b"x=2\n# \xd6\xd0\xce\xc4"),
    "gbk text": (b"x=1\n# \xd6\xd0\xce\xc4", "中文", "汉字", "x=1\n# 汉字".encode("gbk")),
    "gbk prose": (CHINESE.encode("gbk"), "运费", "折扣", CHINESE.replace("运费", "折扣").encode("gbk")),
    "latin-1": (b"x=1\n# \xe9", "1", "2", b"x=2\n# \xe9"),
    "gbk and latin-1": (b"x=1\n# \xd6\xd0\xce\xc4\xe9", "1", "2", b"x=2\n# \xd6\xd0\xce\xc4\xe9"),
    "stray byte": ("中文 ".encode() + b"\xff = 1", "\ufffd = 1", "\ufffd = 2", "中文 ".encode() + b"\xff = 2"),
    "unmarked utf-16": ("x = 1\r\n".encode("utf-16-le"), "1", "2", "x = 2\r\n".encode("utf-16-le")),
    "tabs": (b"\t\tgo()\n", "        go()", "        go()\n            on()", b"\t\tgo()\n\t\t\ton()\n"),
    "curly": ("s = 'd’hôte'; n = 1".encode(), "'d'hôte'; n = 1", "'d'hôte'; n = 2", "s = 'd’hôte'; n = 2".encode()),
    "straight": (b"say('a', 1)", "say(‘a’, 1)", "say(‘a’, 2)", b"say('a', 2)"),
    "regex signs": (b"a\n", "a", r"\1 $& \g<0>", b"\\1 $& \\g<0>\n"),
}


@pytest.mark.parametrize(("before", "old", "new", "after"), EDITS.values(), ids=EDITS)
async def test_an_edit_changes_only_what_it_names(hands, project, before, old, new, after):
    lay_out(project, {"f": before})
    done = await hands.edit_file(path="f", old_string=old, new_string=new)
    assert (project / "f").read_bytes() == after, done.text


async def test_a_loose_match_is_reported(hands, project):
    lay_out(project, {"f": "\t\tgo(’)\n"})
    assert "indentation" in (await hands.edit_file(path="f", old_string="        go(", new_string="        do(")).text
    assert "quote style" in (await hands.edit_file(path="f", old_string="do(')", new_string="go(')")).text


REFUSALS = {
    "inner spaces": (b"a   b\na\tb\n", "a b", "c", "lines 1, 2"),
    "twice": (b"x\ny\nx\n", "x", "z", "lines 1, 3"),
    "overlapping": (b"aaa\n", "aa", "b", "more than once"),
    "loosely twice": (b"\tx\ny\n\t\tx\n", "    x", "    z", "lines 1, 3"),
    "nested otherwise": (b"if a:\n\tb\nc\n", "if a:\n  b\n  c", "if a:\n  b\n  d", "3│c"),
    "near": (b"one\ntotal = price * 2\n", "total = price * 3", "x", "2│total = price * 2"),
    "near a part": (b"a\nreturn compute(total, tax) or default_price(item)\n", "compute(totl,", "x", "2│return"),
    "gutter": (b"total\n", "  1│total", "x", "line numbers"),
    "empty": (b"a", "", "b", "empty"),
    "chinese in latin-1": (b"# coding: latin-1\nx=2 # \xe9\n", "2", "中", "cannot hold"),
    "emoji in gbk": (b"x=1 # \xd6\xd0\xce\xc4\n", "1", "😀", "cannot hold"),
    "yen sign as a backslash": (b"# coding: shift_jis\nx=1\n", "1", "'¥'", "cannot hold"),
    "binary": (b"a\0\1\2", "a", "b", "binary"),
}


@pytest.mark.parametrize(("content", "old", "new", "said"), REFUSALS.values(), ids=REFUSALS)
async def test_a_doubtful_edit_is_refused_with_what_the_next_try_needs(hands, project, content, old, new, said):
    lay_out(project, {"f": content})
    done = await hands.edit_file(path="f", old_string=old, new_string=new)
    assert (done.status, (project / "f").read_bytes()) == ("error", content)
    assert said in done.text


async def test_a_blind_or_stale_overwrite_is_refused(hands, project):
    lay_out(project, {"f": "one\n"})
    assert "have not read" in (await hands.write_file(path="f", content="new\n")).text
    await hands.read_file(path="f")
    lay_out(project, {"f": "one\nby hand\n"})
    assert "+by hand" in (await hands.write_file(path="f", content="one\n")).text
    await hands.edit_file(path="f", old_string="one", new_string="two")
    assert (await hands.write_file(path="f", content="two\n")).status == "error"
    assert (project / "f").read_text() == "two\nby hand\n"
    await hands.read_file(path="f")
    assert (await hands.write_file(path="f", content="new\n")).status == "ok"
    lay_out(project, {"f": ""})
    assert "-new" in (await hands.write_file(path="f", content="newer\n")).text


async def test_a_file_is_overwritten_only_once_every_page_of_it_was_read(hands, project):
    lay_out(project, {"f": "1\n2\n3\n" + "x" * 40_000 + "\n"})
    steps = [({"limit": 1}, "offset=2,"), ({"offset": 3, "limit": 1}, "offset=2,"), ({"offset": 2}, "offset=4,")]
    for page, rest in [*steps, ({"offset": 4}, "offset=4, column=")]:
        await hands.read_file(path="f", **page)
        refusal = (await hands.write_file(path="f", content="new")).text
        assert f"only a part of f, so it was not overwritten. Read on from {rest}" in refusal
    await hands.read_file(path="f", offset=4, column=int(refusal.partition("column=")[2].partition(",")[0]))
    await hands.read_file(path="f", limit=1)
    assert (await hands.write_file(path="f", content="new")).status == "ok"


@pytest.mark.parametrize(("offsets", "status"), [((1, 3, 5), "ok"), ((5, 1, 3), "ok"), ((5, 1), "error")])
async def test_the_pages_of_one_reply_add_up_in_any_order(make_agent, server, project, offsets, status):
    lay_out(project, {"f": ("x" * 6000 + "\n") * 6})
    agent = await make_agent({"permissions.mode": "auto", "snapshots.enabled": False})
    pages = [call("read_file", path="f", offset=offset, limit=2) for offset in offsets]
    _, results = await turn(agent, server, pages, call("write_file", path="f", content="new"))
    assert (results[-1].status, "offset=3," in results[-1].text) == (status, status == "error")


async def test_an_overwrite_keeps_the_bom_the_encoding_and_the_line_ends(hands, project):
    lay_out(project, {"f": "a\r\nb\r\n".encode("utf-16")})
    assert (await hands.read_file(path="f")).text == "1│a\nb"
    await hands.write_file(path="f", content="中\nb\nc\n")
    assert (project / "f").read_bytes() == "中\r\nb\r\nc\r\n".encode("utf-16")


async def test_edits_of_one_reply_and_of_parallel_workers_all_land(hands, project):
    lay_out(project, {"f": "".join(f"<{n}>\n" for n in range(100))})
    (project / "link").symlink_to("f")
    await hands.together(*(call("edit_file", path="f", old_string=f"<{n}>", new_string="x") for n in (50, 75)))
    edits = [{"path": ("f", "link")[n % 2], "old_string": f"<{n}>", "new_string": "x"} for n in range(10)]
    await asyncio.gather(*(hands.agent.call("edit_file", edit) for edit in edits))
    assert (project / "f").read_text().count("x") == 12


async def test_modes_and_symlinks_survive(hands, project):
    lay_out(project, {"run": "a", "target": "a", "twin": "a"})
    (project / "run").chmod(0o755)
    (project / "soft").symlink_to("target")
    (project / "hard").hardlink_to(project / "twin")
    umask = os.umask(0o022)
    try:
        await hands.together(
            call("write_file", path="deep/er/new", content="a"),
            *(call("edit_file", path=name, old_string="a", new_string="b") for name in ("run", "soft", "hard")),
        )
    finally:
        os.umask(umask)
    assert [stat.S_IMODE((project / name).stat().st_mode) for name in ("run", "deep/er/new")] == [0o755, 0o644]
    assert [(project / name).read_text() for name in ("run", "target", "hard", "twin")] == ["b", "b", "b", "a"]
    assert (project / "soft").is_symlink()
    assert not list(project.rglob(".jace*"))


async def test_what_cannot_be_written_says_why(hands, project):
    lay_out(project, {"locked": "a", "folder/f": "a"})
    (project / "locked").chmod(0o444)
    os.mkfifo(project / "pipe")
    assert "read-only" in (await hands.edit_file(path="locked", old_string="a", new_string="b")).text
    for path, said in {
        "pipe": "named pipe",
        "folder": "a folder",
        "locked/f": "not a folder",
        "new/": "folder",
    }.items():
        assert said in (await hands.write_file(path=path, content="b")).text
    assert "5,000,000 at most" in (await hands.agent.call("write_file", {"path": "f", "content": "中" * 1666667})).text
