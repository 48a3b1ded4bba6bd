"""Each built-in tool's entry, unfolded, in a project that has no English: any English there is Jace's own."""

import json
import re
from dataclasses import replace

import pytest
from PIL import Image
from pypdf import PdfWriter

from jace.agent_core.events import ToolFinished
from jace.agent_core.text.language import speaking
from jace.agent_core.text.stored_english import retranslated
from jace.themes.palette import PALETTES
from jace.widgets.render.lines import text_of
from jace.widgets.transcript.calls import Call
from jace.widgets.transcript.entry import DrawStyle
from jace.widgets.transcript.text_store import TextStore
from support.changes import repository
from support.model_server import Say, call
from support.tool_calls import Hands, edit, lay_out

PROSE = re.compile(r"(?<![\w$/.=-])[A-Za-z]{2,}[,.:]? [A-Za-z]{2,}\b(?![_./(])")
NOT_JACES = re.compile(
    r"^ *\d+ [-+] .*|.*(?:files changed|create mode).*|\b[0-9a-f]{6,}\b|可用参数：[\w, ]+|\b(?:def|return) "
)
"""The lines of a diff, the output of git, ids that happen to have no digit, the names of arguments, and code."""
CELL = {"cell_type": "code", "metadata": {}, "source": ["1"], "execution_count": 1}
CELL["outputs"] = [{"output_type": "stream", "name": "stdout", "text": ["行\n"] * 200}]
FILES = {
    "src/a.py": "def 总价():\n    x = 1\n"
    + "    x += 2\n" * 200
    + "    return 单价(x)\n\n\ndef 单价(x):\n    return x\n",
    "src/b.py": "".join(f"def 函数{n}():\n    return '{'字' * 60}'\n" for n in range(900)),
    "empty.txt": "",
    "wide.txt": "字" * 200_000,
    "gbk.txt": ("这是一段用国标编码保存的中文文字。\n" * 20).encode("gbk"),
    "data.bin": b"\0\1\2",
    "a.ipynb": json.dumps({"cells": [CELL], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}),
    "broken.ipynb": "{",
    "一.txt": "甲\n",
    "二.txt": "甲",
    **{f"many/{n}.txt": "丙\n" for n in range(12)},
}
CALLS = {
    "reading": [
        *(call("read_file", path=path) for path in (*list(FILES)[:8], "a.png", "a.pdf", "src", "无.txt")),
        call("read_file", path="src/b.py", offset=3, limit=2),
        call("read_file", path="a.pdf", pages="9"),
        call("list_dir", path="many", limit=2),
        call("list_dir", path="nothing"),
        call("list_dir", path="一.txt"),
        call("glob_files", pattern="*.txt", limit=2),
        call("glob_files", pattern="*.无"),
        call("glob_files", pattern="[z-a]{"),
    ],
    "searching": [
        *(
            call("grep_code", pattern=each)
            for each in ("单价", "总价", "字字", "丙", "无", "(", "[甲", "*", "[z-a]", "")
        ),
        call("grep_code", pattern="无", type="py"),
        call("grep_code", pattern="丙", glob="[z-a]{"),
        call("grep_code", pattern="丙", max_results=2),
        call("grep_code", pattern="丙", max_results=2, output_mode="count"),
        call("code_graph", symbol="单价"),
        call("code_graph", symbol="无"),
        call("code_outline", path="src", tokens=60),
        call("code_outline", path="many"),
        call("search_code", query="总价"),
        call("find_tools", query="job"),
        call("find_tools", query="乌"),
    ],
    "changing": [
        call("git_status"),
        call("git_diff"),
        call("write_file", path="新.txt", content=""),
        call("write_file", path="一.txt", content="甲\n"),
        edit("一.txt", "无", "有"),
        call(
            "edit_file", edits=[{"path": path, "old_string": "甲", "new_string": "乙"} for path in ("一.txt", "二.txt")]
        ),
        call("rename_symbol", path="src/a.py", symbol="无", new_name="有"),
        call("git_diff"),
        call("git_diff", staged=True),
        call("revert_turn"),
        call("create_project", name="店", type="python"),
        call("create_project", name="店", type="python"),
        call("git_commit", message="改", paths=["店"]),
        call("git_commit", message="改", paths=["无"]),
    ],
    "running": [
        call("execute_command", command="seq 100000"),
        call("execute_command", command="exit 3"),
        call("execute_command", command="cat", background=True),
        call("job"),
        call("use_tool", name="job", arguments={"id": 1, "action": "stop"}),
        call("use_tool", name="job", arguments={"id": 9}),
    ],
    "the rest": [
        call("load_skill", name="code-review"),
        call("load_skill", name="无"),
        call("todo", items=[]),
        call("todo", items=[{"title": "甲", "status": "pending"}]),
        call("todo", items=[{"title": "甲", "status": "completed"}]),
        call("ask_user", question="好吗？"),
        call("save_memory", fact="价格以分为单位"),
        call("take_note", text="甲"),
        call("recall", query="开始"),
        call("recall", query="乌"),
        call("recall"),
        call("use_tool", name="recall", arguments={"id": 9999}),
        call("web_fetch", url="无"),
        call("sub_agent", task="甲"),
        call("send_message", to="无", text="甲"),
        call("无"),
        call("read_file"),
        call("read_file", path="一.txt", offset="甲"),
        call("read_file", path="一.txt", 甲=1),
        call("edit_file", path="一.txt"),
        call("job", action="甲"),
        call("code_graph", symbol="甲", depth=0),
    ],
}


def unfolded(event, agent):
    store = TextStore(agent.runner.log.blobs.text)
    entry = Call(event, store)
    entry.finish(event, store)
    entry.chosen = True
    drawn = entry.draw(DrawStyle(200, PALETTES["dark"]), None).lines
    whole = "" if event.display.kind == "diff" else entry.in_full().body
    return "\n".join([*map(text_of, drawn), whole])


@pytest.fixture
def shop(project, home):
    (project / "nothing").mkdir()
    Image.new("RGB", (8, 8)).save(project / "a.png")
    (pdf := PdfWriter()).add_blank_page(99, 99)
    pdf.write(project / "a.pdf")
    repository(project, home, FILES)


@pytest.mark.parametrize("calls", CALLS.values(), ids=CALLS)
async def test_an_unfolded_call_has_no_english_and_the_model_gets_no_translation(make_agent, server, shop, calls):
    server.default = "好了。"
    with speaking("zh"):
        agent = await make_agent(answers="yes")
        for at, each in enumerate(calls):
            server.script(Say(calls=[replace(each, id=f"call_{at}")]), "好了。")
            await agent.send("开始")
        events = [event for event in agent.stored() if isinstance(event, ToolFinished)]
        shown = [unfolded(event, agent) for event in events]
    assert len(events) >= len(calls)
    assert not [line for text in shown for line in text.split("\n") if PROSE.search(NOT_JACES.sub("", line))]
    results = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert not re.findall(".*[：，；（].*", "\n".join(results))


async def test_the_words_of_a_note_are_not_translated_where_a_file_has_them(make_agent, server, project):
    lay_out(project, {"empty.txt": "", "a.txt": "[The file is empty.]\n"})
    with speaking("zh"):
        hands = Hands(await make_agent(), server)
        empty, full = await hands.together(call("read_file", path="empty.txt"), call("read_file", path="a.txt"))
        shown = {event.display.subject: unfolded(event, hands.agent) for event in (empty, full)}
    assert "[文件是空的。]" in shown["empty.txt"] and "[The file is empty.]" in shown["a.txt"]


@pytest.mark.parametrize(
    "note",
    [
        "Partial: the index is still being built, so only the likeliest files were searched. "
        "Search again later to cover them all.",
        "Text search only. Embeddings are off.",
        "Not followed beyond 2,000 edges, which is graph.max_edges.",
        "Not listed: 3 calls of that name that could mean many symbols.",
        "Calls of A.b, which it overrides, may reach it.",
    ],
)
def test_the_notes_that_the_index_writes_in_english_are_translated(note):
    with speaking("zh"):
        assert not re.search(r"\b[a-z]{3,}\b", retranslated(note).replace("graph.max_edges", ""))
