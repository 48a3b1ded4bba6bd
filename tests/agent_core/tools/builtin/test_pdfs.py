"""A PDF is read as text, by page."""

import pytest
from pypdf import PdfWriter

from jace.agent_core.errors import ToolError
from jace.agent_core.workspace.pdfs import read_pages
from support.pdfs import pdf
from support.tool_calls import lay_out


async def test_following_the_footers_gives_every_page(make_agent, project):
    lay_out(project, {"paper": pdf("中文说明", "", "长" * 1200 + "end", "last")})
    agent = await make_agent({"context_window": 8000})

    async def read(**place):
        return (await agent.call("read_file", {"path": "paper", **place})).text

    assert await read() == "[Page 1]\n中文说明\n[Page 2]\n[No text.]\n[Shown: pages 1-2 of 4. Go on with offset=3.]"
    start, _, column = (await read(offset=3)).removesuffix(".]").partition("Go on with offset=3, column=")
    rest = await read(offset=3, column=int(column))
    assert (start + rest).count("长") == 1200
    assert rest.endswith("end\n[Page 4]\nlast")


async def test_pages_are_chosen_in_a_call_and_in_a_mention(hands, server, project):
    lay_out(project, {"a.pdf": pdf("one", "two ghp_" + "a1B2c3D4e5" * 4, "three")})
    text = (await hands.Read(file_path="a.pdf", pages="2-3")).text
    assert text == "[Page 2]\ntwo [redacted]\n[Page 3]\nthree"
    assert "one range" in (await hands.read_file(path="a.pdf", pages="3-2")).text
    server.script("Seen.")
    await hands.agent.send("See @a.pdf:2-3")
    assert text in server.requests[-1]["messages"][-1]["content"]


async def test_one_that_cannot_be_read_is_explained(hands, project):
    lay_out(project, {"scan.pdf": pdf(""), "cut.pdf": pdf("a")[:90]})
    locked = PdfWriter(clone_from=project / "scan.pdf")
    locked.encrypt("secret", algorithm="AES-128")
    locked.write(project / "locked.pdf")
    for path, said in {"scan.pdf": "needs OCR", "cut.pdf": "damaged", "locked.pdf": "encrypted"}.items():
        assert said in (await hands.read_file(path=path)).text


async def test_one_that_takes_too_long_is_given_up(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf("a", before=b"q Q " * 3_000_000))
    with (tmp_path / "a.pdf").open("rb") as file, pytest.raises(ToolError, match="too much time"):
        await read_pages(file, "a.pdf", str, lambda _: 1000, seconds=0.3)


async def test_an_edit_says_that_a_pdfs_text_cannot_be_edited(hands, project):
    (project / "a.pdf").write_bytes(pdf("中文"))
    assert "is a PDF" in (await hands.edit_file(path="a.pdf", old_string="中文", new_string="x")).text
