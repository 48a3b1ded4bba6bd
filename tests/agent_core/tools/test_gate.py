import asyncio
import shutil

import pytest

from jace.agent_core.events import QuestionAnswered, QuestionAsked
from jace.agent_core.events.questions import Answer
from jace.agent_core.settings.atomic import locked
from jace.agent_core.tools.executor import Executor
from support.gate import Pretend, turn
from support.model_server import Say, call
from support.runs import until

YES, NO = Answer(choice="yes"), Answer(choice="no")


def run(line):
    return call("execute_command", command=line)


def pretend(line):
    return call("pretend", command=line)


@pytest.mark.parametrize("rest", ["&& touch m", "; touch m", "\ntouch m", "$(touch m)", "> m"])
async def test_with_nobody_to_ask_the_rest_of_an_allowed_line_does_not_run(make_agent, server, project, rest):
    agent = await make_agent({"permissions.allow": ["execute_command(git *)"]})
    _, (result,) = await turn(agent, server, run(f"git init -q {rest}"))
    assert result.status == "denied"
    assert list(project.iterdir()) == []


async def test_always_saves_the_rule_that_was_shown_and_the_line_does_not_ask_again(make_agent, server, project):
    (project / "sub").mkdir()
    tool, line = Pretend(), "cd sub && pytest 2>&1 | tail"
    agent = await make_agent(answers="ask", tools=[tool])
    always = Answer(choice="always", scope="project")
    (question,), _ = await turn(agent, server, pretend(line), pretend(line), answers=[always])
    assert (question.rules, question.risk, tool.ran) == (("execute_command(pytest *)",), "medium", [line, line])
    assert [rule.text for rule in (await make_agent()).policy.rules()] == ["execute_command(pytest *)"]


async def test_the_loop_runs_while_always_waits_for_the_file_of_rules(make_agent, server):
    tool = Pretend()
    agent = await make_agent(answers="ask", tools=[tool])
    server.script(Say(calls=[pretend("pytest")]), "Done.")
    with agent.events() as events, locked(agent.config.folder("state") / "permissions.json"):
        running = asyncio.create_task(agent.send("Go"))
        agent.answer((await until(events, QuestionAsked)).id, Answer(choice="always", scope="project"))
        await until(events, QuestionAnswered)
        await asyncio.sleep(0.05)
        assert tool.ran == []
    await running
    assert [rule.text for rule in agent.policy.rules()] == ["execute_command(pytest *)"]


async def test_a_rule_for_the_session_comes_back_with_it_and_with_no_other(make_agent, server):
    first = await make_agent(answers="ask", tools=[Pretend()])
    await turn(first, server, pretend("pytest"), answers=[Answer(choice="always")])
    await first.close()
    assert (await make_agent()).policy.rules() == []
    questions, (result,) = await turn(
        await make_agent(resume="latest", tools=[Pretend()]), server, pretend("pytest -q")
    )
    assert (questions, result.status) == ([], "ok")


@pytest.mark.parametrize(("answers", "mode"), [("ask", "ask"), ("ask", "auto"), ("yes", "ask")])
async def test_the_guard_refuses_before_any_question(make_agent, server, answers, mode):
    tool = Pretend()
    agent = await make_agent({"permissions.mode": mode}, answers=answers, tools=[tool])
    questions, (result,) = await turn(agent, server, pretend("sudo ls"))
    assert (questions, result.status, tool.ran) == ([], "denied", [])
    assert "command guard" in server.requests[-1]["messages"][-1]["content"]


async def test_modified_arguments_pass_the_guards_and_the_rules_again(make_agent, server, tmp_path):
    tool = Pretend()
    agent = await make_agent({"permissions.deny": ["execute_command(git push *)"]}, answers="ask", tools=[tool])
    changes = [
        {"command": "sudo make"},
        {"command": "git push"},
        {"path": "../x", "content": ""},
        {"command": "make b"},
    ]
    calls = [pretend("make 1"), pretend("make 2"), call("write_file", path="x", content=""), pretend("make a")]
    _, results = await turn(agent, server, *calls, answers=[Answer(choice="modify", data=data) for data in changes])
    assert [result.status for result in results] == ["denied", "denied", "denied", "ok"]
    assert tool.ran == ["make b"]
    assert not (tmp_path / "x").exists()


async def test_a_secret_reaches_the_model_only_after_a_yes(make_agent, server, project):
    (project / ".env").write_text("DB=hunter2")
    agent = await make_agent({"permissions.mode": "auto"}, answers="ask")
    calls = call("read_file", path=".env"), run("cat .env"), call("grep_code", pattern="DB")
    calls += (call("edit_file", path=".env", old_string="DB=x", new_string="DB=y"),)
    await turn(agent, server, *calls, answers=[NO] * 4)
    assert b"hunter2" not in server.raw[-1]
    _, (result,) = await turn(agent, server, call("read_file", path=".env"), answers=[YES])
    assert "hunter2" in result.text


async def test_a_rule_that_cannot_be_saved_is_reported_and_the_call_still_runs(make_agent, server, home):
    agent = await make_agent(answers="ask", tools=[Pretend()])
    shutil.rmtree(home / ".jace/state")
    (home / ".jace/state").write_text("in the way")
    _, (result,) = await turn(agent, server, pretend("make"), answers=[Answer(choice="always", scope="user")])
    assert result.status == "ok"
    assert any("rule was not saved" in getattr(event, "text", "") for event in agent.stored())


async def test_always_lets_the_waiting_calls_that_its_rule_covers_run_and_no_other(make_agent):
    tool = Pretend()
    agent = await make_agent(answers="ask", tools=[tool])
    with agent.events() as events:
        executor, calls, asked = Executor(agent.tools, agent.context()), [], []
        for line in ("pytest a", "pytest b", "make"):
            calls.append(asyncio.create_task(executor.call("test", "pretend", {"command": line})))
            asked.append((await until(events, QuestionAsked)).id)
    agent.answer(asked[0], Answer(choice="always"))
    (first, _), (second, _) = await asyncio.gather(*calls[:2])
    assert (first.decision.by, second.decision.by) == ("user", "rule")
    assert agent.answer(asked[2], NO)
    await calls[2]
    assert sorted(tool.ran) == ["pytest a", "pytest b"]


async def test_a_refused_call_is_shown_by_its_verb_and_a_missing_server_is_named(make_agent, server):
    _, (refused, missing) = await turn(await make_agent(), server, run("sudo ls"), call("mcp__gone__search"))
    assert (refused.display.verb, refused.display.subject) == ("Run", "sudo ls")
    assert "no MCP server 'gone' offers tools now" in missing.text
