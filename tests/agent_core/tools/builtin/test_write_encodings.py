"""A declared encoding wins, and a guessed one is confirmed before non-ASCII text is written in it."""

import asyncio
import codecs
import json
import os

import pytest

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.questions import Answer
from support.changes import edit, says, turn
from support.tool_calls import Hands, lay_out

DECLARED = {
    "python": ("a.py", "#!/usr/bin/python\n# coding: iso-8859-2\n", "iso8859-2", {}),
    "ruby": ("a.rb", "# encoding: Windows-1250\n", "cp1250", {}),
    "emacs": ("a.c", "/* -*- mode: c; coding: latin-2-unix -*- */\n", "iso8859-2", {}),
    "vim": ("a.sh", "# vim: set ts=4 fenc=cp852 :\n", "cp852", {}),
    "xml": ("a.xml", '<?xml encoding="ISO-8859-2"?>\n', "iso8859-2", {}),
    "html": ("a.html", '<!-- <meta charset="gbk"> -->\n<meta charset=windows-1250>\n', "cp1250", {}),
    "css": ("a.css", '@charset "iso-8859-2";\n', "iso8859-2", {}),
    "editorconfig": ("d/a.c", "", "iso8859-2", {".editorconfig": "[*]\ncharset=utf-8\n[*.c]\ncharset = ISO-8859-2\n"}),
    "git": ("d/a.c", "", "cp1250", {".gitattributes": "*.c text working-tree-encoding=CP1250\n"}),
    "the file over its folder": ("a.py", "# coding: cp1250\n", "cp1250", {".editorconfig": "[*]\ncharset=utf-8\n"}),
    "no codec for text": ("a.py", "# coding: unicode_escape\n", "utf-8", {}),
    "only a mention": ("a.md", 'Write <meta charset="gbk">\n# the encoding: latin-1 is old\n', "utf-8", {}),
}


@pytest.mark.parametrize(("path", "start", "name", "others"), DECLARED.values(), ids=DECLARED)
async def test_a_declared_encoding_is_used_to_create_edit_and_read(hands, project, path, start, name, others):
    lay_out(project, others)
    await hands.write_file(path=path, content=f"{start}#ś\n")
    assert (project / path).read_bytes() == f"{start}#ś\n".encode(name)
    lay_out(project, {path: f"{start}#OLD\n"})
    await hands.edit_file(path=path, old_string="OLD", new_string="śą")
    assert (project / path).read_bytes() == f"{start}#śą\n".encode(name)
    assert (await hands.read_file(path=path)).text.endswith(("│#śą", "\n#śą"))


async def test_a_declared_byte_order_mark_is_for_new_files(hands, project):
    lay_out(project, {".editorconfig": "[*.cs]\ncharset=utf-8-bom\n[*.rc]\ncharset=utf-16le\n", "old.rc": "ab"})
    for path in ("a.cs", "a.rc"):
        await hands.write_file(path=path, content="é")
    await hands.edit_file(path="old.rc", old_string="b", new_string="c")
    found = [(project / path).read_bytes() for path in ("a.cs", "a.rc", "old.rc")]
    assert found == [codecs.BOM_UTF8 + "é".encode(), codecs.BOM_UTF16_LE + b"\xe9\0", b"ac"]


XML = '<?xml version="1.0" encoding="{}"?><a>é</a>'
CHANGES = {
    "to utf-8": ("a.py", b"# coding: cp1252\n#\xe9", "cp1252", "utf-8", "# coding: utf-8\n#é".encode()),
    "from utf-8": ("a.py", "# coding: utf-8\n#é".encode(), "utf-8", "cp850", b"# coding: cp850\n#\x82"),
    "removed": ("a.py", b"# coding: cp1252\n#\xe9", "# coding: cp1252\n", "", "#é".encode()),
    "modeline removed": ("a.c", b"// vim: fenc=cp1252\n\xe9", "// vim: fenc=cp1252\n", "", b"\xe9"),
    "wrong label": ("a.py", "# coding: cp1252\n#é".encode(), "cp1252", "utf-8", "# coding: utf-8\n#é".encode()),
    "added": ("a.py", b"x=1\n#\xc4\xd6\xdc\xdf", "x", "# coding: l1\nx", b"# coding: l1\nx=1\n#\xc4\xd6\xdc\xdf"),
    "from utf-16": ("a.xml", XML.format("UTF-16").encode("utf-16"), "16", "8", XML.format("UTF-8").encode()),
}


@pytest.mark.parametrize(("path", "before", "old", "new", "after"), CHANGES.values(), ids=CHANGES)
async def test_the_bytes_agree_with_a_changed_declaration(hands, project, path, before, old, new, after):
    lay_out(project, {path: before})
    done = await hands.edit_file(path=path, old_string=old, new_string=new)
    assert (project / path).read_bytes() == after, done.text


async def test_a_declaration_that_the_bytes_contradict_does_not_mix_encodings(hands, project):
    lay_out(project, {".editorconfig": "[*]\ncharset=utf-8\n", "f": "x # 中文\n".encode("gbk")})
    assert "[Read as gbk, which is a guess" in (await hands.read_file(path="f")).text
    await hands.edit_file(path="f", old_string="x", new_string="汉")
    assert (project / "f").read_bytes() == "汉 # 中文\n".encode("gbk")


@pytest.mark.parametrize("broken", [b"[*]\ncharset=latin1\noops\n", b"# \xd6\xd0\n[*]\ncharset=latin1\n", None])
async def test_an_unreadable_editorconfig_stops_only_non_ascii_text(hands, project, broken):
    lay_out(project, {".editorconfig": broken}) if broken else os.mkfifo(project / ".editorconfig")
    assert (await hands.write_file(path="f", content="a")).status == "ok"
    assert ".editorconfig" in (await hands.edit_file(path="f", old_string="a", new_string="é")).text
    assert (project / "f").read_bytes() == b"a"


async def test_a_character_with_two_spellings_keeps_its_own(hands, project):
    start = b"# coding: cp932\n#\xfa\x5c\n#"
    lay_out(project, {"f": start + "日本".encode("cp932")})
    await hands.edit_file(path="f", old_string="日本", new_string="東京")
    assert (project / "f").read_bytes() == start + "東京".encode("cp932")


@pytest.mark.parametrize("answers", ["yes", "no"])
@pytest.mark.parametrize(("name", "comment"), [("cp1252", "# ÄÖÜß"), ("euc_kr", "// 설정"), ("gbk", "# 变量")])
async def test_an_unattended_run_never_writes_bytes_of_another_encoding(
    make_agent, server, project, answers, name, comment
):
    hands = Hands(await make_agent({"permissions.mode": "edits"}, answers=answers), server)
    for word in ("café", "日本"):
        lay_out(project, {"f": f"{comment}\nOLD\n".encode(name)})
        done = await hands.edit_file(path="f", old_string="OLD", new_string=word)
        assert (project / "f").read_bytes() == f"{comment}\n{word if done.status == 'ok' else 'OLD'}\n".encode(name)
        assert done.status == "ok" or "guess" in done.text or "cannot hold" in done.text
    lay_out(project, {"f": f"{comment}\nOLD\n".encode(name)})
    await hands.edit_file(path="f", old_string="OLD", new_string="NEW")
    assert (project / "f").read_bytes() == f"{comment}\nNEW\n".encode(name)


@pytest.mark.parametrize("comment", ["测试", "配置文件", "读取用户配置，返回结果"])
async def test_yes_adds_chinese_to_a_short_file_of_everyday_chinese(hands, project, comment):
    lay_out(project, {"f": f"// {comment}\nOLD\n".encode("gbk")})
    await hands.edit_file(path="f", old_string="OLD", new_string="新增")
    assert (project / "f").read_bytes() == f"// {comment}\n新增\n".encode("gbk")


async def test_the_sessions_diff_reads_a_file_in_its_declared_encoding(make_agent, server, project):
    lay_out(project, {".editorconfig": "[*]\ncharset=latin1\n", "f": "// ÄÖÜß\nOLD\n".encode("latin-1")})
    agent = await make_agent(answers="yes")
    await turn(agent, server, edit("f", "OLD", "café"))
    assert " // ÄÖÜß\n-OLD\n+café" in await says(agent, "/diff")


@pytest.fixture
async def asked(make_agent, server):
    """`await asked(answer, ...)` gives the hands of a new session whose user answers so, and then says no."""
    tasks = []

    async def start(*answers):
        agent = await make_agent({"permissions.mode": "edits"}, answers="ask")
        events, left = agent.events(), list(answers)

        async def answer():
            async for event in events:
                if isinstance(event, QuestionAsked):
                    hands.questions.append(event.question)
                    agent.answer(event.id, left.pop(0) if left else Answer(choice="no"))

        hands = Hands(agent, server)
        hands.questions = []
        tasks.append(asyncio.create_task(answer()))
        return hands

    yield start
    for task in tasks:
        task.cancel()


async def test_a_guess_is_confirmed_once_for_the_project(asked, project, home):
    lay_out(
        project, {"a": "x # 变量\n".encode("gbk"), "b": "x # 中文\n".encode("gbk"), "c": "x # 설정\n".encode("euc_kr")}
    )
    first = await asked(Answer(choice="yes", text="gbk"))
    await first.edit_file(path="a", old_string="x # 变量", new_string="y # 变量")
    assert not first.questions
    await first.edit_file(path="a", old_string="y", new_string="汉")
    assert (first.questions[0].options[0].label, first.questions[0].options[0].note) == ("gbk", "变量")
    later = await asked()
    await later.edit_file(path="b", old_string="x", new_string="字")
    assert [(project / name).read_bytes().decode("gbk") for name in "ab"] == ["汉 # 变量\n", "字 # 中文\n"]
    assert not later.questions
    assert (await later.edit_file(path="c", old_string="x", new_string="日本")).status == "error"
    assert (len(later.questions), (project / "c").read_bytes()) == (1, "x # 설정\n".encode("euc_kr"))
    (file,) = (home / ".jace/state/encodings").glob("*.json")
    assert json.loads(file.read_text())["version"] == 1


async def test_the_user_may_name_another_encoding(asked, project):
    lay_out(project, {"f": "# ÄÖÜß\nx\n".encode("iso8859-15")})
    typed = (Answer(choice="yes", data={"encoding": name}) for name in ("nonsense", "ISO-8859-15"))
    hands = await asked(Answer(choice="yes", text="other"), *typed)
    await hands.edit_file(path="f", old_string="x", new_string="café €")
    assert "nonsense is not a known encoding" in hands.questions[-1].text
    assert (project / "f").read_bytes() == "# ÄÖÜß\ncafé €\n".encode("iso8859-15")
    assert (await hands.read_file(path="f")).text == "1│# ÄÖÜß\ncafé €"


async def test_characters_that_a_wrong_guess_showed_are_not_written_back(asked, project):
    before = "# 模型\n".encode("gbk") + "# è\n".encode("cp1252")
    lay_out(project, {"f": before})
    hands = await asked(Answer(choice="yes", text="cp850"))
    shown = (await hands.read_file(path="f")).text.split("\n")[0].removeprefix("1│")
    assert "Read it again" in (await hands.write_file(path="f", content=f"{shown}\n# é ñ\n")).text
    assert (project / "f").read_bytes() == before
