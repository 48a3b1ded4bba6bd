"""Calls as models write them that were trained in other agents."""

import json
import re
import shlex
import subprocess
import sys

import pytest
from pydantic import BaseModel, ConfigDict

from jace.agent_core import tool
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events import ToolFinished
from jace.agent_core.events.features import JobStarted
from jace.agent_core.events.questions import Answer
from support.gate import turn
from support.mcp_setup import PATIENT, called, offered, scripted, write_servers
from support.model_server import Say, call
from support.runs import notices, stored
from support.tool_calls import Hands, lay_out

FILES = {"a.py": "one\nTwo\nthree\n", "sub/b.rs": "two(\ntwo\n"}


@pytest.fixture(autouse=True)
def files(project):
    lay_out(project, FILES)


async def answers(hands, cases):
    """Make all the calls in one reply, and pair the text of each result with what is expected of it."""
    await hands.together(*(each for each, _ in cases))
    by_id = {event.call_id: event.text for event in stored(hands.agent, ToolFinished)}
    ids = [each["id"] for each in hands.server.requests[-1]["messages"][-len(cases) - 1]["tool_calls"]]
    return [by_id[each] for each in ids], [expected for _, expected in cases]


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


async def test_reads_keep_their_meaning_under_each_agents_names(hands, project):
    second = "2│Two\n[Shown: lines 2-2 of 3. Go on with offset=3.]"
    got, expected = await answers(
        hands,
        [
            (call("Read", file_path=str(project / "a.py"), offset=2, limit=1), second),
            (call("read", filePath="a.py", offset="2", limit="1", pages=None), second),
            (call("read_file", absolute_path=str(project / "a.py"), offset=1, limit=1), second),
            (call("read_file", file_path="a.py", path="a.py", start_line=2, end_line=2), second),
            (call("list_directory", dir_path="sub", ignore=[]), "b.rs"),
            (call("ls", limit=1), "sub/\n[1 more. Use glob_files to find particular ones.]"),
            (call("find", pattern="*.rs", limit=5), "sub/b.rs"),
            (call("glob", pattern="*.RS", case_sensitive=False), "sub/b.rs"),
        ],
    )
    assert got == expected


async def test_searches_keep_their_meaning_under_each_agents_names(make_agent, server):
    stop = "[Stopped after 1 file. Narrow the search, or raise max_results.]"
    got, expected = await answers(
        Hands(await make_agent(), server),
        [
            (call("Grep", pattern="two", output_mode="count", **{"-i": True}), "a.py:1\nsub/b.rs:2"),
            (call("Grep", pattern="e|t", output_mode="files_with_matches", head_limit=1), f"a.py\n{stop}"),
            (call("Grep", pattern="Two", multiline=False, **{"-A": 1, "-n": True}), "==> a.py\n2│Two\nthree"),
            (call("Grep", pattern="Two", **{"-B": "1"}), "==> a.py\n1│one\n2│Two"),
            (call("Grep", pattern="wo$", type="rust"), "==> sub/b.rs\n2│two"),
            (call("grep", pattern="TWO(", literal=True, ignoreCase=True), "==> sub/b.rs\n1│two("),
            (call("grep_search", pattern="two", include="*.py"), "==> a.py\n2│Two"),
            (call("grep_search", pattern="two", case_sensitive=True, names_only=True), "sub/b.rs"),
            (call("grep_files", pattern="wo", limit=5), "a.py\nsub/b.rs"),
        ],
    )
    assert got == expected


async def test_commands_keep_their_meaning_under_each_agents_names(hands, project):
    got, expected = await answers(
        hands,
        [
            (call("bash", cmd="echo hi", description="Greet", dry_run=False), "hi"),
            (call("shell", command=["bash", "-lc", "pwd"], workdir="sub", timeout_ms=60000), f"{project}/sub"),
            (call("shell", command=["echo", "a  b", "$HOME;"]), "a  b $HOME;"),
            (call("exec_command", cmd='["echo", "c"]', tty=False, max_output_tokens=999, workdir=""), "c"),
            (call("run_shell_command", command="ls", directory="sub", is_background="false"), "b.rs"),
        ],
    )
    assert got == expected


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        (call("Bash", command="touch m", timeout=120000), 120),
        (call("bash", command="touch m", timeout=30), 30),
        (call("execute_command", command="touch m", timeout=1200), 1200),
        (call("execute_command", command="touch m", timeout_ms=500), 0.5),
    ],
)
async def test_a_timeout_keeps_its_unit(make_agent, server, written, seconds):
    (question,), _ = await turn(await make_agent(answers="ask"), server, written, answers=[Answer(choice="no")])
    assert (question.tool, question.arguments) == ("execute_command", {"command": "touch m", "timeout": seconds})


async def test_a_job_is_started_in_a_folder_and_stopped_under_claudes_names(hands):
    await hands.Bash(command="sleep 60", run_in_background=True, cwd="sub")
    assert stored(hands.agent, JobStarted)[0].cwd == "sub"
    assert "Job 1 (sleep 60, in sub/) is still running" in (await hands.TaskOutput(task_id="1", block=False)).text
    assert ": stopped." in (await hands.KillShell(shell_id="1")).text


async def test_edits_work_in_each_agents_shape(hands, project):
    results = await hands.together(
        call("edit", filePath="a.py", oldString="one", newString=1, replaceAll=False),
        call("edit", path="a.py", edits=[{"oldText": "Two", "newText": "x"}, {"oldText": "three", "newText": "x"}]),
        call(
            "replace", file_path="a.py", instruction="Rename", old_string="x", new_string="y", expected_replacements=2
        ),
        call("MultiEdit", file_path="a.py", edits='[{"old_string": "y", "new_string": "z", "replace_all": true}]'),
        call("apply_patch", input=patch("*** Update File: a.py", "@@ top", "-1", "+0", " z", "@@", " z", " z", "+end")),
        call("shell", command=["apply_patch", patch("*** Add File: c.txt", "+it's", "+")], workdir="sub"),
        call("Bash", command=f"apply_patch <<'EOF'\n{patch('*** Add File: d.txt', '+d')}\nEOF\n"),
    )
    assert [result.text for result in results if result.status != "ok"] == []
    assert (project / "a.py").read_text() == "0\nz\nz\nend\n"
    assert ((project / "sub/c.txt").read_text(), (project / "d.txt").read_text()) == ("it's\n\n", "d\n")


async def test_to_do_lists_work_in_each_agents_shape(hands):
    results = await hands.together(
        call("TodoWrite", todos=[{"content": "a", "status": "completed", "activeForm": "Doing a"}]),
        call("todowrite", todos=[{"id": "1", "content": "a", "status": "completed", "priority": "high"}]),
        call("write_todos", todos='[{"description": "a", "status": "completed"}]'),
        call("update_plan", explanation="Why", plan=[{"step": "a", "status": "completed"}]),
        call("todo", items=[{"description": "More", "title": "a", "status": "done"}]),
    )
    assert [result.display.body for result in results] == ["[x] a"] * 5


async def test_what_cannot_be_honoured_is_refused_by_name_and_has_no_effect(hands, project):
    edit = {"old_string": "one", "new_string": "1"}
    got, expected = await answers(
        hands,
        [
            (call("execute_command", command="touch m", dry_run=True), "it has no dry_run"),
            (call("Bash", command="touch m", dangerouslyDisableSandbox=True), "no dangerouslyDisableSandbox"),
            (call("Bash", command="touch m", cmd="touch n"), "cmd and command mean the same and disagree"),
            (call("Bash", command="touch m", timeout=5, timeout_ms=1), "timeout_ms and timeout"),
            (call("Bash", raw='{"command": "touch m", "command": "touch n"}'), "command is given twice"),
            (call("Bash", command="touch m", cwd="sbu"), "sbu does not exist"),
            (call("Bash", command="touch m", cwd="a.py"), "a.py is not a folder"),
            (call("Bash", command="touch m", cwd=".."), "outside the project"),
            (call("use_tool", name="Bash", arguments={"command": "touch m"}, env={"A": "1"}), "it has no env"),
            (call("write_file", path="m", content="x", overwrite=False), "it has no overwrite"),
            (call("write_file", path="m", content=3.10), "content: Expected `str`"),
            (call("write_file", path="m", content=["a", "b"]), "content: Expected `str`"),
            (call("write_file", path="m\nn", content="x"), "has a line break"),
            (call("Edit", file_path="a.py", edits=[edit | {"regex": True}]), "it has no edits.0.regex"),
            (call("Edit", file_path="a.py", edits=[edit, edit]), "Edit 2: old_string was not found"),
            (call("Edit", file_path="a.py", edits=[edit], **edit), "either edits, or old_string"),
            (call("replace", file_path="a.py", expected_replacements=2, **edit), "is in a.py 1 time"),
            (call("apply_patch", input=patch("*** Add File: m", "+", "*** Delete File: a.py")), "only add or update"),
            (call("Grep", pattern="a", multiline=True), "it has no multiline"),
        ],
    )
    assert [text for text, part in zip(got, expected, strict=True) if part not in text] == []
    files = [path for path in project.rglob("*") if path.is_file()]
    assert {path.relative_to(project).as_posix(): path.read_text() for path in files} == FILES
    assert not (project.parent / "m").exists()


async def test_an_object_is_written_as_json_and_a_line_break_is_no_part_of_a_name(hands, project):
    await hands.together(
        call("write_file", path="p.json\n", content={"name": "é"}), call("Write", file_path="\nq.json", content=["a"])
    )
    assert [json.loads(path.read_text()) for path in sorted(project.glob("*.json"))] == [{"name": "é"}, ["a"]]


async def test_rules_hooks_audit_and_undo_hold_under_other_names(make_agent, server, project, home):
    guard = {"type": "command", "command": '! grep -q \'"new_string":"[^"]*BAD\' || exit 2'}
    lay_out(home, {".jace/hooks.json": json.dumps({"hooks": {"PreToolUse": [{"matcher": "Edit", "hooks": [guard]}]}})})
    lay_out(project, {".claude/settings.json": '{"permissions": {"deny": ["Read(b.rs)", "Bash(touch *)"]}}'})
    hands = Hands(await make_agent(answers="yes"), server)
    results = await hands.together(
        call("read", filePath="sub/b.rs\n"),
        call("shell", command=["touch", "m"]),
        call("exec_command", cmd="cat b.rs", workdir="sub"),
        call("apply_patch", input=patch("*** Update File: a.py", "-one", "+1", "@@", "-three", "+BAD")),
        call("replace", file_path="a.py", old_string="one", new_string="1"),
    )
    assert [result.status for result in results] == ["denied"] * 4 + ["ok"]
    last = json.loads(next((home / ".jace").rglob("audit/*.jsonl")).read_text().splitlines()[-1])
    assert (last["tool"], last["arguments"]["path"]) == ("edit_file", "a.py")
    await run_command(hands.agent, "/undo")
    assert (project / "a.py").read_text() == FILES["a.py"]


# The folder of a command


async def test_the_approval_and_hooks_name_the_folder_of_a_command(make_agent, server, project, home):
    script = "import json, sys; open('seen', 'w').write(json.load(sys.stdin)['cwd'])"
    hook = {"type": "command", "command": shlex.join([sys.executable, "-c", script]), "if": "Bash(touch *)"}
    lay_out(home, {".jace/hooks.json": json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}})})
    written = call("execute_command", command="touch m", workdir="sub")
    (asked,), (result,) = await turn(await make_agent(answers="ask"), server, written, answers=[Answer(choice="yes")])
    assert (asked.display.note, result.display.note) == ("in sub/", "exit 0 · in sub/")
    assert [path.parent.name for path in project.rglob("m")] == ["sub"]
    assert (project / "seen").read_text() == str(project / "sub")


async def test_a_command_is_judged_in_its_folder(make_agent, server, project, home):
    (project / "sub/link").symlink_to(home)
    agent = await make_agent({"permissions.allow": ["execute_command(echo $A > config)"]})
    results = await Hands(agent, server).together(
        call("Bash", command="cat ../a.py", cwd="sub"),
        call("Bash", command="ls link/", cwd="sub"),
        call("Bash", command="ls", cwd="sub/link"),
        call("Bash", command="echo $A > config", cwd="sub"),
        call("Bash", command="echo $A > config"),
    )
    assert [result.status for result in results] == ["ok", "denied", "denied", "denied", "ok"]


async def test_undo_brings_back_an_ignored_file_that_a_command_emptied_in_its_folder(make_agent, server, project):
    lay_out(project, {".gitignore": "*.log\n", "sub/x.log": "kept"})
    agent = await make_agent(answers="yes")
    await Hands(agent, server).Bash(command=": > x.log", cwd="sub")
    assert (project / "sub/x.log").read_text() == ""
    await run_command(agent, "/undo")
    assert (project / "sub/x.log").read_text() == "kept"


async def test_a_secret_is_not_committed_from_a_commands_folder(hands, project):
    subprocess.run(["git", "init", "-q", project / "sub"], check=True)
    lay_out(project, {"sub/.env": "API_KEY=sk-test-0123456789abcdef\n"})
    result = await hands.Bash(command="git add .env && git commit -m x", cwd="sub")
    assert (result.status, ".env" in result.text) == ("denied", True)


# Tools that are not Jace's own


class Box(BaseModel):
    width: int


class Labels(BaseModel):
    model_config = ConfigDict(extra="allow")
    main: str


async def test_a_users_tool_wins_its_name_and_loses_no_argument(make_agent, server):
    def bash(box: Box, tags: list[str] = (), note: str = "none", labels: Labels | None = None):
        return f"{box.width} {tags} {note} {labels and labels.model_extra}"

    def read_file(file_path: str):
        return f"mine: {file_path}"

    agent = await make_agent(tools=[tool(bash, effect="read"), tool(read_file, effect="read")])
    unused = "[Not passed on, as bash has no such argument: description.]"
    refusal = "it has no box.height, or not with that value, so the call was not run"
    got, expected = await answers(
        Hands(agent, server),
        [
            (call("bash", box='{"width": "2"}', tags='["a"]', note=None), "2 ['a'] none None"),
            (call("Bash", box={"width": 2}, tags="a", labels={"main": "m", "x": 1}), "2 ['a'] none {'x': 1}"),
            (call("bash", box={"width": 2}, note=7, description="Why"), f"2 () 7 None\n{unused}"),
            (
                call("bash", box={"width": 2, "height": 3}),
                f"Error: Bad arguments for bash: {refusal}. It takes: box, tags, note, labels.",
            ),
            (call("read_file", file_path="x"), "mine: x"),
        ],
    )
    assert got == expected


async def test_no_offered_object_lacks_properties_and_its_text_reaches_the_server_as_an_object(make_agent, server):
    rows = {"type": "array", "items": {"type": "object", "additionalProperties": {"type": "integer"}}}
    schema = {"type": "object", "properties": {"filter": {"type": "object"}, "rows": rows, "text": {"type": "string"}}}
    closed = schema | {"additionalProperties": False}
    write_servers(a=scripted(tools=[{"name": "echo", "inputSchema": schema}, {"name": "shut", "inputSchema": closed}]))
    agent = await make_agent(PATIENT, answers="yes")
    text = await called(agent, server, filter='{"a": {"b": "[1]"}}', rows=['{"n": 1}'], text="{}", more="x")
    assert text == 'echo: {"filter": {"a": {"b": "[1]"}}, "rows": [{"n": 1}], "text": "{}", "more": "x"}'
    assert "it has no more" in await called(agent, server, "mcp__a__shut", more="x")
    assert "it has no dry_run" in await called(agent, server, dry_run=True)

    def free_objects(schema):
        inner = [*schema.get("properties", {}).values(), *([schema["items"]] if "items" in schema else [])]
        return sum((each["type"] == "object" and not each.get("properties")) + free_objects(each) for each in inner)

    request = server.requests[0]
    assert "mcp__a__echo" in offered(request)
    assert [each["function"]["name"] for each in request["tools"] if free_objects(each["function"]["parameters"])] == []


async def test_use_tool_takes_its_arguments_as_text_as_an_object_or_beside_the_name(hands):
    results = await hands.together(
        call("use_tool", name="todo", arguments='{"items": ["a"]}'),
        call("use_tool", name="todo", arguments={"items": ["a"]}),
        call("use_tool", name="todo", arguments={}, items=["a"]),
    )
    assert [result.display.body for result in results] == ["[ ] a"] * 3


async def test_a_sub_agent_starts_under_claudes_names(hands, server):
    task = call("Task", description="Look", prompt="Find two.", subagent_type="Explore")
    server.script(Say(calls=[task]), "In a.py.", "Done.")
    await hands.agent.send("Go.")
    names = {each["function"]["name"] for each in server.requests[1]["tools"]}
    assert names == {"read_file", "grep_code", "use_tool"}
    more = re.findall(r"(\w+)\(", server.requests[1]["messages"][0]["content"])
    assert set(more) == {"list_dir", "glob_files", "find_tools"}


# Paths


async def test_a_name_is_found_whatever_its_spaces_accents_and_brackets(hands, project, server):
    shot = "Shot 9.41\u202fAM.txt"
    lay_out(project, {shot: "shot", "cafe\u0301/menu": "menu", "app/[lang]/[...slug]/p.tsx": "page"})
    got, expected = await answers(
        hands,
        [
            (call("read_file", path="Shot 9.41 AM.txt"), "1│shot"),
            (call("read_file", path="caf\u00e9/menu"), "1│menu"),
            (call("Bash", command="ls", cwd="caf\u00e9"), "menu"),
            (call("glob_files", pattern="* AM.txt"), shot),
            (call("glob_files", pattern="app/[lang]/[...slug]/*.[jt]sx"), "app/[lang]/[...slug]/p.tsx"),
            (call("grep_code", pattern="page", glob="app/[lang]/**"), "==> app/[lang]/[...slug]/p.tsx\n1│page"),
        ],
    )
    assert got == expected
    server.script("Seen.")
    await hands.agent.send('See @"Shot 9.41 AM.txt"')
    assert "1│shot" in server.requests[-1]["messages"][-1]["content"]


async def test_a_deny_rule_covers_each_spelling_of_a_name(make_agent, server, project):
    lay_out(project, {"cafe\u0301.txt": "hidden"})
    hands = Hands(await make_agent({"permissions.deny": ["read_file(caf\u00e9.txt)"]}), server)
    assert (await hands.read_file(path="caf\u00e9.txt")).status == "denied"


async def test_a_missing_path_suggests_the_same_name_elsewhere_and_close_spellings_only(make_agent, server, project):
    lay_out(project, dict.fromkeys(["tests/test_cart.py", "src/cart.py", "vault/cart.py", "src/ui/x.ts"], ""))
    agent = await make_agent({"permissions.deny": ["read_file(vault/**)"]})
    look = "Look for it with glob_files."
    got, expected = await answers(
        Hands(agent, server),
        [
            (call("read_file", path="tests/test_tax.py"), look),
            (call("read_file", path="c.py"), look),
            (call("read_file", path="cart.py"), "Did you mean src/cart.py?"),
            (call("read_file", path="tests/test_crat.py"), "Did you mean tests/test_cart.py?"),
            (call("grep_code", pattern="a", path="src/ui/x.js"), "Did you mean src/ui/x.ts?"),
            (call("list_dir", path="ui"), "Did you mean src/ui?"),
        ],
    )
    assert [text for text, part in zip(got, expected, strict=True) if part not in text] == []
    server.script("Seen.")
    await agent.send("See @cart.py")
    assert "@cart.py was not attached. There is no such file or folder. Did you mean src/cart.py?" in notices(agent)
