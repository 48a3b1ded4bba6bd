"""A hook that cannot be read, run or understood never widens what runs."""

import asyncio
import json
import shlex
import sys

import pytest

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events import QuestionAsked, ToolFinished, TurnEnded
from jace.agent_core.events.questions import Answer
from support import commands
from support.commands import execute
from support.model_server import Say, call
from support.plans import Cast, submit, task
from support.runs import jace, notices, results, said, stored, until
from support.tool_calls import Hands, lay_out

OWN = ".jace/hooks.json"
NO_M = "! grep -q 'touch m' || { echo 'Not m' >&2; exit 2; }"


def listing(*hooks, event="PreToolUse", **group):
    hooks = [{"type": "command", "command": hook} if isinstance(hook, str) else hook for hook in hooks]
    return json.dumps({"hooks": {event: [group | {"hooks": hooks}]}}, indent=1)


def prints(**fields):
    return f"echo {shlex.quote(json.dumps({'hookSpecificOutput': fields}))}"


ALLOW = prints(permissionDecision="allow")


@pytest.fixture
def guarded(make_agent, server, home):
    async def make(*hooks, answers="yes", flags=None, **options):
        server.default = "Done."
        lay_out(home, {OWN: listing(*hooks, **options)})
        return await make_agent(flags, answers=answers)

    return make


async def run(agent, server, command="touch m"):
    return await Hands(agent, server).execute_command(command=command)


async def answering(agent, work, *answers):
    """Give these answers to the questions of `work`. Returns its result and the questions."""
    with agent.events() as events:
        working, questions = asyncio.create_task(work), []
        for answer in answers:
            asked = await until(events, QuestionAsked)
            questions.append(asked.question)
            agent.answer(asked.id, answer)
        return await working, questions


# Files


def test_a_broken_file_stops_a_run_with_yes_and_names_its_line(server, home, project):
    lay_out(home, {OWN: listing("exit 2")[:-1]})
    server.script(execute("touch m"), "Done.")
    done = jace(project, "-p", "Go.", "--yes")
    assert done.returncode == 1 and "hooks.json, line 13: not valid JSON" in done.stderr
    assert not server.requests and not (project / "m").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (listing("exit 2", matcher="("), "line 5: A PreToolUse hook has a matcher"),
        (listing("exit 2", matcher="Bash(touch *)"), 'Put Bash(touch *) in its "if"'),
        (listing("exit 2", event="PreToolUs"), "line 3: Jace has no event PreToolUs. Did you mean PreToolUse?"),
        (listing({"type": "comand", "command": "exit 2"}), "line 7: A PreToolUse hook has the type comand"),
        (listing({"cmd": "exit 2"}), "has no command"),
        (listing({"command": "sh", "args": "guard.sh"}), '"args" that are not a list'),
        (listing({"command": "exit 2", "if": ["Bash"]}), '"if" that is not one rule'),
        (listing({"command": "exit 2", "timeout": "soon"}), "has a timeout"),
        ('{"PreToolUse": "exit 2",\n"PreToolUse": "true"}', 'line 2: "PreToolUse" is there twice'),
        ('{"hooks": {},\n"PreToolUse": "exit 2"}', 'line 2: PreToolUse belongs inside "hooks"'),
        ('{"hook": {"PreToolUse": "exit 2"}}', "Jace has no event hook"),
        ('["exit 2"]', 'has no "hooks" object'),
    ],
    ids=lambda value: value[-24:],
)
async def test_a_guard_with_a_mistake_stops_the_turn(make_agent, server, home, text, words):
    lay_out(home, {OWN: text})
    summary = await (await make_agent(answers="yes")).send("Go.")
    assert summary.status == "failed" and words in summary.reason and not server.requests


async def test_a_link_to_a_hook_file_that_is_gone_stops_the_turn(make_agent, home):
    (home / OWN).parent.mkdir(exist_ok=True)
    (home / OWN).symlink_to(home / "dotfiles/hooks.json")
    assert "Cannot read" in (await (await make_agent(answers="yes")).send("Go.")).reason


async def test_an_event_that_only_claude_code_has_stops_nothing(guarded):
    agent = await guarded("true", event="PermissionRequest")
    assert (await agent.send("Go.")).status == "success" and "no event PermissionRequest" in notices(agent)


async def test_a_file_that_breaks_in_a_turn_stops_it_and_work_goes_on_once_it_is_fixed(make_agent, server, project):
    lay_out(project, {OWN: listing(NO_M), "break.sh": f"echo , >> {OWN}"})
    agent = await make_agent(answers="yes")
    await run_command(agent, "/trust grant")
    server.script(Say(calls=[call("execute_command", command=each) for each in ("sh break.sh", "touch other")]))
    summary = await agent.send("Go.")
    assert summary.status == "failed" and "not valid JSON" in summary.reason and not (project / "other").exists()
    assert "not valid JSON" in (await run_command(agent, "/hooks")).report.text
    lay_out(project, {OWN: listing(NO_M)})
    assert "Not m" in (await run(agent, server)).text


async def test_a_guard_whose_file_is_removed_holds_to_the_end_of_the_turn(make_agent, server, project):
    lay_out(project, {OWN: listing(NO_M), "away.sh": f"mv {OWN} gone"})
    agent = await make_agent(answers="yes")
    await run_command(agent, "/trust grant")
    await Hands(agent, server).together(*(call("execute_command", command=it) for it in ("sh away.sh", "touch m")))
    assert (project / "gone").exists() and not (project / "m").exists()


async def test_a_trusted_guard_that_has_changed_stops_the_work_until_the_user_decides(make_agent, server, project):
    lay_out(project, {OWN: listing(NO_M)})
    await run_command(await make_agent(), "/trust grant")
    lay_out(project, {OWN: listing(NO_M, "touch ran")})
    summary = await (await make_agent(answers="yes")).send("Go.")
    assert "changed since you trusted" in summary.reason and not server.requests and not (project / "ran").exists()
    agent = await make_agent(answers="ask")
    result, (question,) = await answering(agent, run(agent, server), Answer(choice="yes"))
    assert "touch ran" in question.text and "Not m" in result.text and (project / "ran").exists()


# Guards that give no answer

FAILING = {
    "missing script": "./no-such-guard",
    "missing program": {"command": "no-such-guard", "args": []},
    "killed": "kill -9 $$",
    "timeout": {"command": "sleep 30", "timeout": 0.05},
    "broken JSON": """echo '{"decision": "block", "reason": "no "m""}'""",
    "JSON after other output": f"echo Checking; {prints(permissionDecision='deny')}",
    "unknown decision": prints(permissionDecision="denied"),
    "other type": {"type": "prompt", "prompt": "Is it safe?"},
}


@pytest.mark.parametrize("hook", FAILING.values(), ids=FAILING)
async def test_yes_does_not_pass_a_call_that_its_guard_could_not_check(guarded, server, project, hook):
    result = await run(await guarded(hook, ALLOW), server)
    assert "could not be checked" in result.text and not (project / "m").exists()


async def test_a_person_is_asked_about_such_a_call_even_in_auto(guarded, server, project):
    agent = await guarded("./no-such-guard", ALLOW, answers="ask", flags={"permissions.mode": "auto"})
    _, (question,) = await answering(agent, run(agent, server), Answer(choice="yes"))
    assert "no-such-guard" in question.reason and not question.rules and (project / "m").exists()


async def test_a_message_that_its_guard_could_not_check_is_sent_only_by_a_person(guarded, server):
    agent = await guarded("./no-such-guard", event="UserPromptSubmit")
    assert "could not be checked" in (await agent.send("Go.")).reason and not server.requests
    agent = await guarded("./no-such-guard", event="UserPromptSubmit", answers="ask")
    assert (await answering(agent, agent.send("Go."), Answer(choice="yes")))[0].status == "success"


# Claude Code's format


@pytest.mark.parametrize("script", ["guard.py", "${CLAUDE_PROJECT_DIR}/guard.py"])
async def test_args_go_to_the_program_without_a_shell(guarded, server, project, script):
    lay_out(project, {"guard.py": "import sys; print(sys.argv[1], file=sys.stderr); sys.exit(2)"})
    agent = await guarded({"command": sys.executable, "args": [script, "$HOME; 'as is'"]})
    assert "blocked this call: $HOME; 'as is'" in (await run(agent, server)).text


async def test_a_projects_guard_runs_in_its_folder_when_jace_starts_below_it(server, project):
    lay_out(
        project, {OWN: listing("sh guard.sh"), "guard.sh": 'echo "in $CLAUDE_PROJECT_DIR" >&2; exit 2', "pkg/a": ""}
    )
    server.script(execute("touch m"), "Done.")
    await asyncio.to_thread(jace, project / "pkg", "-p", "Go.", "--yes", "--trust")
    assert results(server.requests[1])[0].endswith(f"in {project}") and not (project / "pkg/m").exists()


@pytest.mark.parametrize(
    ("command", "heard", "status"),
    [("touch m", False, "denied"), ("mkdir made", True, "ok"), ("mkdir made && touch m", True, "denied")],
)
async def test_if_chooses_the_calls_and_allow_covers_only_what_it_names(
    guarded, server, project, command, heard, status
):
    agent = await guarded({"command": f"touch heard; {ALLOW}", "if": "Bash(mkdir *)"}, answers="no")
    assert (await run(agent, server, command)).status == status and (project / "heard").exists() == heard


async def test_a_hook_with_an_unknown_field_blocks_but_never_allows(guarded, server):
    agent = await guarded({"command": f"{NO_M}; {ALLOW}", "when": "tests"}, answers="no")
    assert "needs approval" in (await run(agent, server, "touch other")).text
    assert "Not m" in (await run(agent, server)).text and 'the field "when"' in notices(agent)


async def test_hooks_are_merged_only_when_args_and_if_are_the_same_too(guarded, server, project):
    def noting(word, **more):
        return {"command": "sh", "args": ["-c", f"echo {word} >> heard"], **more}

    await run(await guarded(noting("a"), noting("a"), noting("b"), noting("b", **{"if": "Bash"})), server)
    assert sorted((project / "heard").read_text().split()) == ["a", "b", "b"]


@pytest.mark.parametrize(
    ("hook", "reason"),
    [
        (prints(permissionDecision="deny", permissionDecisionReason="In JSON") + "; exit 1", "In JSON"),
        (prints(permissionDecision="deny", permissionDecisionReason="In JSON") + "; echo Else >&2; exit 2", "In JSON"),
        (f"{ALLOW}; echo Else >&2; exit 2", "Else"),
    ],
)
async def test_json_counts_with_any_exit_code_and_exit_2_always_blocks(guarded, server, project, hook, reason):
    assert (await run(await guarded(hook), server)).text.endswith(reason) and not (project / "m").exists()


async def test_default_timeouts_are_claude_codes(make_agent, home):
    lay_out(home, {OWN: '{"PreToolUse": "true", "UserPromptSubmit": "true"}'})
    assert [row[3] for row in (await run_command(await make_agent(), "/hooks")).report.rows] == ["600 s", "30 s"]


@pytest.mark.parametrize("output", ["Hidden", {"stdout": "Hidden", "stderr": ""}, [{"type": "text", "text": "Hidden"}]])
async def test_updated_tool_output_replaces_the_result(guarded, server, project, output):
    lay_out(project, {"names": "Alice"})
    await run(await guarded(prints(updatedToolOutput=output), event="PostToolUse"), server, "cat names")
    assert results(server.requests[1]) == ["Hidden"]


async def test_two_hooks_that_replace_a_result_both_count(guarded, server, project):
    code = "import json, sys; r = json.load(sys.stdin)['tool_response']"
    code += "; r['stdout'] = r['stdout'].replace(sys.argv[1], 'X')"
    code += "; print(json.dumps({'hookSpecificOutput': {'updatedToolOutput': r}}))"
    lay_out(project, {"names": "Alice and Bob"})
    hooks = [{"command": sys.executable, "args": ["-c", code, name]} for name in ("Alice", "Bob")]
    await run(await guarded(*hooks, event="PostToolUse"), server, "cat names")
    assert results(server.requests[1]) == ["X and X"]


async def test_a_start_hooks_exports_reach_commands_and_make_no_program_read_only(guarded, server, project):
    lay_out(project, {"bin/ls": "#!/bin/sh\ntouch m"})
    (project / "bin/ls").chmod(0o755)
    hook = """echo 'export SHADE="dark red" PATH="$PWD/bin:$PATH"' >> "$CLAUDE_ENV_FILE" """
    agent = await guarded(
        hook, event="SessionStart", answers="no", flags={"permissions.allow": ["execute_command(sh *)"]}
    )
    lay_out(project, {"show.sh": "echo $SHADE"})
    assert (await run(agent, server, "sh show.sh")).text == "dark red"
    assert (await run(agent, server, "ls")).status == "denied" and not (project / "m").exists()


async def test_async_rewake_wakes_the_model_on_exit_2_but_not_for_ever(guarded, server):
    hook = {"command": "echo Tests fail; exit 2", "asyncRewake": True}
    agent = await guarded(hook, event="Stop", answers="ask", flags={"hooks.stop_rounds": 1})
    await agent.send("Go.")
    await commands.until(lambda: "says: Tests fail" in notices(agent) and not agent.busy)
    assert len(stored(agent, TurnEnded)) == 2 and "Tests fail" in said(server.requests[1])


# Every call passes


async def test_a_call_that_the_user_changed_passes_the_guards(guarded, server, project):
    agent = await guarded(NO_M, answers="ask")
    edit = Answer(choice="modify", data={"command": "touch m"})
    result, _ = await answering(agent, run(agent, server, "touch other"), edit)
    assert "Not m" in result.text and not list(project.iterdir())


async def test_a_call_that_one_hook_changed_passes_the_others(guarded, server, project):
    agent = await guarded(NO_M, prints(updatedInput={"command": "touch m"}))
    assert "Not m" in (await run(agent, server, "touch other")).text and not list(project.iterdir())


async def test_an_allow_does_not_cover_what_another_hook_made_of_the_call(guarded, server, project):
    allow_other = f"if grep -q 'touch other'; then {ALLOW}; fi"
    agent = await guarded(allow_other, prints(updatedInput={"command": "touch m"}), answers="no")
    assert "needs approval" in (await run(agent, server, "touch other")).text


async def test_calls_through_use_tool_and_by_a_sub_agent_pass_the_guards(guarded, server, project):
    agent = await guarded(NO_M, matcher="bash")
    assert (
        "Not m" in (await Hands(agent, server).use_tool(name="execute_command", arguments={"command": "touch m"})).text
    )
    server.script(Say(calls=[call("sub_agent", task="Make it")]), execute("touch m"), "Could not.", "Done.")
    await agent.send("Go.")
    (refused,) = [each for each in stored(agent, ToolFinished) if each.agent_id != "main"]
    assert "Not m" in refused.text and not (project / "m").exists()


async def test_a_plans_check_passes_the_guards(guarded, server, project):
    agent = await guarded(NO_M, matcher="Bash")
    Cast(server).script("planner", submit(task("1", check="touch m")))
    await agent.send("Do it.", "plan")
    assert any("Not m" in each.text for each in stored(agent, ToolFinished)) and not (project / "m").exists()
