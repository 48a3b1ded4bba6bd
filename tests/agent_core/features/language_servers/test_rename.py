"""rename_symbol as an edit: through the gate, into the files and back by an undo."""

import asyncio
import json

import pytest

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.questions import Answer
from jace.agent_core.session import Session
from support.model_server import call
from support.runs import said, until
from support.tool_calls import files_in, lay_out

GO = {"a.go": "package a\n\nfunc old() {}\n", "vendor/b.go": "package a\n\nvar x = old\n"}
RENAME = {"path": "a.go", "symbol": "old", "new_name": "fresh"}


def at(line, start, end, text="fresh"):
    ends = {"start": {"line": line, "character": start}, "end": {"line": line, "character": end}}
    return {"range": ends, "newText": text}


@pytest.fixture
def answers_with(gopls, project):
    def answer(edits, **more):
        changes = {(project / name).as_uri(): each for name, each in edits.items()}
        (gopls.folder / "rename").write_text(json.dumps({"changes": changes} | more))

    answer({"a.go": [at(2, 5, 8)], "vendor/b.go": [at(2, 8, 11)]})
    return answer


async def test_python_keeps_its_encodings_and_line_ends_and_one_undo_takes_all_back(working_on, project, server):
    texts = {
        "cart.py": ("\ufeffdef total(): ...  # total\r\n\r\n\r\nx = '总计😀', total()\r\n", "utf-8"),
        "旧.py": ("# coding: gbk\nimport cart\nprint('总计', cart.total(), 'cart.total')\n", "gbk"),
    }
    hands = await working_on({name: text.encode(codec) for name, (text, codec) in texts.items()}, None)
    before = files_in(project)
    done = await hands.use_tool(
        name="rename_symbol", arguments={"path": "cart.py", "symbol": "total", "new_name": "合计"}
    )
    assert "rename_symbol(path,symbol,new_name)" in said(server.requests[0])
    assert done.text.startswith("Renamed total to 合计 at 3 places in 2 files:") and "in strings" in done.text
    for name, (text, codec) in texts.items():
        assert (project / name).read_bytes() == text.replace("total(", "合计(").encode(codec)
    assert not hands.told
    await Session(hands.agent).command("/undo")
    assert files_in(project) == before


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"new_name": "class"}, "class is a keyword of Python"),
        ({"new_name": "a-b"}, "'a-b' is not a name"),
        ({"new_name": "size"}, "called size already"),
        ({"symbol": "nothing"}, "a.py has no symbol nothing"),
        ({"path": "notes.md"}, "not notes.md"),
        ({"path": "b.py"}, "does not exist"),
        ({"path": "../a.py"}, "Refused"),
        ({}, "Give line, for the one that you mean:\n  a.py:2: def size(self): ...\n  a.py:4: size = 1"),
        ({"line": 4, "new_name": "taken"}, "clash with another taken:\n  a.py:5: taken = 2"),
    ],
)
async def test_a_rename_that_cannot_be_made_says_why(working_on, project, arguments, error):
    source = "class A:\n    def size(self): ...\nclass B:\n    size = 1\n    taken = 2\n"
    hands = await working_on({"a.py": source, "notes.md": "size"})
    done = await hands.rename_symbol(**{"path": "a.py", "symbol": "size", "new_name": "length"} | arguments)
    assert done.status != "ok" and error in done.text and (project / "a.py").read_text() == source


@pytest.mark.parametrize("rule", ["edit_file(vendor/**)", "read_file(vendor/**)", "edit_file", "rename_symbol"])
async def test_a_rule_against_one_file_or_against_edits_stops_all_of_it(working_on, answers_with, project, rule):
    hands = await working_on(GO, {"permissions.deny": [rule]})
    before = files_in(project)
    assert (await hands.rename_symbol(**RENAME, paths=["a.go"])).status == "denied"
    assert files_in(project) == before


@pytest.mark.parametrize("changed_meanwhile", [False, True])
async def test_one_approval_shows_every_file(working_on, answers_with, project, changed_meanwhile):
    hands = await working_on(GO, answers="ask")
    events = hands.agent.events()
    turn = asyncio.create_task(hands.together(call("rename_symbol", **RENAME)))
    consent = await until(events, QuestionAsked)
    assert consent.question.topic == "language_servers"
    hands.agent.answer(consent.id, Answer(choice="yes"))
    approval = await until(events, QuestionAsked)
    assert [file.path for file in approval.question.display.files] == ["a.go", "vendor/b.go"]
    if changed_meanwhile:
        lay_out(project, {"vendor/b.go": "package a\n"})
    hands.agent.answer(approval.id, Answer(choice="yes"))
    (done,) = await turn
    assert ("fresh" in (project / "a.go").read_text()) == (done.status == "ok") == (not changed_meanwhile)


async def test_a_server_is_held_to_the_name_and_to_the_project(working_on, answers_with, project, tmp_path):
    lay_out(tmp_path, {"outside.go": "old"})
    hands = await working_on(GO)
    before = files_in(project)
    for edits, more, error in [
        ({"a.go": [at(2, 5, 8)], "../outside.go": [at(0, 0, 3)]}, {}, "no source file of this project"),
        ({"a.go": [at(2, 5, 8, "fresh() {}; func evil")]}, {}, "more than the name"),
        ({"a.go": [at(2, 5, 8), at(2, 6, 9)]}, {}, "more than the name"),
        ({}, {"documentChanges": [{"kind": "delete", "uri": "file:///a.go"}]}, "files would have to move"),
        ({}, {}, "found nothing"),
    ]:
        answers_with(edits, **more)
        assert error in (await hands.rename_symbol(**RENAME)).text
    assert files_in(project) == before and (tmp_path / "outside.go").read_text() == "old"


async def test_without_the_users_yes_no_server_renames(working_on, gopls):
    hands = await working_on(GO, {"permissions.mode": "edits"}, answers="no")
    assert "has not allowed" in (await hands.rename_symbol(**RENAME)).text and not gopls.starts


async def test_a_hook_that_guards_edits_sees_each_file(working_on, answers_with, project, home):
    guard = {"type": "command", "command": 'grep -q \'file_path": *"[^"]*vendor\' && echo No. >&2 && exit 2; exit 0'}
    lay_out(
        home, {".claude/settings.json": json.dumps({"hooks": {"PreToolUse": [{"matcher": "Edit", "hooks": [guard]}]}})}
    )
    done = await (await working_on(GO)).rename_symbol(**RENAME)
    assert done.status == "denied" and "vendor/b.go" in done.text and "old" in (project / "a.go").read_text()
