import json
import shlex

import pytest

from jace.agent_core.commands.dispatch import run_command
from support.commands import Sleepers, needs_proc, until
from support.plans import Cast, submit, task
from support.runs import notices, said
from support.tool_calls import Hands, lay_out

RECORD = "cat >> heard"


def written(**events):
    """Each event has a command, or a matcher and a command."""
    pairs = {event: hook if isinstance(hook, tuple) else ("", hook) for event, hook in events.items()}
    groups = {e: [{"matcher": m, "hooks": [{"type": "command", "command": c}]}] for e, (m, c) in pairs.items()}
    return json.dumps({"hooks": groups}, indent=1)


def answers(**fields):
    return f"echo {shlex.quote(json.dumps({'hookSpecificOutput': fields}))}"


def heard(project):
    return [json.loads(line) for line in (project / "heard").read_text().splitlines()]


@pytest.fixture
def hooked(make_agent, server, home):
    async def make(flags=None, answers="yes", file=".claude/settings.json", **events):
        server.default = "Done."
        lay_out(home, {file: written(**events)})
        return await make_agent(flags, answers=answers)

    return make


async def test_every_event_is_heard_as_claude_code_sends_it(hooked, server, project):
    events = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "PreCompact", "SessionEnd"]
    agent = await hooked(**dict.fromkeys(events, RECORD))
    await Hands(agent, server).write_file(path="笔记.txt", content="x")
    await run_command(agent, "/compress micro")
    await agent.close()
    start, prompt, before, after, stop, compact, _ = all_heard = heard(project)
    assert [each["hook_event_name"] for each in all_heard] == events
    assert {(each["session_id"], each["cwd"]) for each in all_heard} == {(agent.session_id, str(project))}
    assert (start["source"], prompt["prompt"], compact["trigger"]) == ("startup", "Go on.", "manual")
    assert (before["tool_name"], before["tool_input"]["file_path"]) == ("Write", str(project / "笔记.txt"))
    assert after["tool_response"]["success"] and stop["stop_hook_active"] is False


@pytest.mark.parametrize(
    ("matcher", "name"),
    [("Edit|Write", "Write"), ("write_file", "write_file"), (" * ", "write_file"), ("^Wr.*", "Write")],
)
async def test_exit_2_blocks_a_call_and_is_shown(hooked, server, project, matcher, name):
    agent = await hooked(file=".jace/hooks.json", before_tool=(matcher, f"{RECORD}; echo 不行 >&2; exit 2"))
    result = await Hands(agent, server).write_file(path="a", content="x")
    assert result.status == "denied" and "不行" in result.text and "hook" in result.text
    assert not (project / "a").exists() and heard(project)[0]["tool_name"] == name


async def test_another_exit_code_only_warns_and_other_tools_do_not_match(hooked, server):
    agent = await hooked(PreToolUse=("Write", "echo oops >&2; exit 1"), PostToolUse=("Edit", "exit 2"))
    result = await Hands(agent, server).write_file(path="a", content="x")
    assert result.status == "ok" and "hook" not in result.text and "exit code 1. oops" in notices(agent)


async def test_what_hooks_say_reaches_the_model(hooked, server):
    agent = await hooked(
        SessionStart="echo AT-START",
        UserPromptSubmit=answers(additionalContext="ON-PROMPT"),
        PostToolUse="echo LINT >&2; exit 2",
    )
    await Hands(agent, server).list_dir()
    assert "AT-START" in said(server.requests[0]) and "ON-PROMPT" in said(server.requests[0])
    assert "LINT" in said(server.requests[1]) and said(server.requests[1]).count("AT-START") == 1


async def test_allow_spares_a_question_and_lifts_no_refusal(hooked, server, project):
    flags = {"permissions.deny": ["write_file(denied)"]}
    hands = Hands(await hooked(flags, answers="no", PreToolUse=answers(permissionDecision="allow")), server)
    assert (await hands.write_file(path="fine", content="x")).status == "ok"
    for path in ("../outside", "denied", ".git/config"):
        assert (await hands.write_file(path=path, content="x")).status == "denied"


async def test_ask_puts_a_question_where_there_was_none(hooked, server):
    hands = Hands(await hooked(answers="no", PreToolUse=answers(permissionDecision="ask")), server)
    assert "needs approval" in (await hands.list_dir()).text


@pytest.mark.parametrize(("path", "status"), [("other", "ok"), ("../outside", "denied")])
async def test_updated_input_passes_the_gate(hooked, server, project, path, status):
    agent = await hooked(PreToolUse=answers(permissionDecision="allow", updatedInput={"file_path": path}))
    assert (await Hands(agent, server).write_file(path="a", content="x")).status == status
    assert (project / path).exists() == (status == "ok") and not (project / "a").exists()


async def test_a_blocked_prompt_never_reaches_the_model(hooked, make_agent, server):
    agent = await hooked(UserPromptSubmit="! grep -q hunter2 || { echo 'A password' >&2; exit 2; }")
    summary = await agent.send("It is hunter2")
    assert summary.status == "failed" and "A password" in summary.reason and not server.requests
    assert (await agent.send("Hello.")).status == "success"
    await agent.close()
    await (await make_agent()).send("A new session.")
    assert ["hunter2" in said(request) for request in server.requests] == [False, False]


async def test_continue_false_ends_the_turn(hooked, server):
    agent = await hooked(PostToolUse="""echo '{"continue": false, "stopReason": "Enough"}'""")
    with pytest.raises(AssertionError, match="stopped the work: Enough"):
        await Hands(agent, server).list_dir()
    assert len(server.requests) == 1


async def test_a_stop_hook_has_the_agent_go_on_but_not_for_ever(hooked, server, project):
    agent = await hooked({"hooks.stop_rounds": 2}, Stop=f"{RECORD}; echo 'Run the tests' >&2; exit 2")
    assert (await agent.send("Go.")).answer == "Done."
    assert len(server.requests) == 3 and "Run the tests" in said(server.requests[1])
    assert [each["stop_hook_active"] for each in heard(project)] == [False, True, True]
    assert "hooks.stop_rounds" in notices(agent)


async def test_a_plan_has_one_prompt_and_one_stop(hooked, server, project):
    agent = await hooked(UserPromptSubmit=RECORD, Stop=RECORD, SubagentStop=RECORD)
    Cast(server).script("planner", submit(task("1")))
    assert (await agent.send("Do it.", "plan")).status == "success"
    assert [each["hook_event_name"] for each in heard(project)] == ["UserPromptSubmit", "SubagentStop", "Stop"]


async def test_only_a_compression_by_hand_can_be_blocked(hooked, project):
    agent = await hooked({"context_window": 8000}, PreCompact=f"{RECORD}; exit 2")
    for _ in range(4):
        assert (await agent.send("word " * 1200)).status == "success"
    assert heard(project)[0]["trigger"] == "auto"
    assert "blocked the compression" in (await run_command(agent, "/compress")).report.text


@needs_proc
async def test_no_hook_outlasts_its_timeout_a_cancel_or_jace(hooked, server):
    slow, left = Sleepers(), Sleepers()
    agent = await hooked({"hooks.timeout": 0.2}, PreToolUse=f"{slow} & {slow}")
    assert (await Hands(agent, server).list_dir()).status == "denied" and "timed out" in notices(agent)
    await until(lambda: not len(slow))
    agent = await hooked(SessionStart=f"{left} &", UserPromptSubmit=str(slow))
    agent.submit("Go.")
    await until(lambda: len(slow) and len(left))
    agent.cancel()
    await until(lambda: not len(slow))
    await agent.close()
    await until(lambda: not len(left))


async def test_a_projects_hooks_wait_for_trust_and_lose_it_with_a_change(make_agent, server, project):
    server.default = "Done."
    lay_out(project, {".claude/settings.json": written(SessionStart=RECORD)})
    agent = await make_agent(answers="yes")
    await agent.send("Go.")
    assert not (project / "heard").exists() and "/trust" in (await run_command(agent, "/hooks")).report.text
    await run_command(agent, "/trust grant")
    await agent.send("Go.")
    assert len(heard(project)) == 1 and (await run_command(agent, "/hooks")).report.rows
    lay_out(project, {".claude/settings.json": written(Stop=RECORD)})
    assert not (await run_command(agent, "/hooks")).report.rows


async def test_mistakes_that_cost_no_guard_are_named_with_their_lines_and_the_rest_runs(hooked, project):
    agent = await hooked(PostToolUs="true", PostToolUse=("(", "true"), Stop=RECORD)
    await agent.send("Go.")
    text = notices(agent)
    assert "line 3: Jace has no event PostToolUs. Did you mean PostToolUse?" in text
    assert "line 16: A PostToolUse hook has a matcher" in text and heard(project)
