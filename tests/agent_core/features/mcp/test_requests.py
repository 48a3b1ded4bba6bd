"""What a server asks of Jace."""

import asyncio
import json

import pytest

from jace.agent_core.events import QuestionAnswered, QuestionAsked, Spent
from jace.agent_core.events.questions import Answer
from support.mcp_setup import called, scripted, write_servers
from support.model_server import Say, call
from support.runs import jace, results, said, stored, until

FIELDS = {"name": {"type": "string"}, "age": {"type": "integer", "default": 30}, "note": {"type": "string"}}
ELICIT = {
    "method": "elicitation/create",
    "params": {"message": "Who?", "requestedSchema": {"type": "object", "properties": FIELDS, "required": ["name"]}},
}
SAMPLE = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": {"type": "text", "text": "A poem"}}], "maxTokens": 9},
}


def response(text):
    return json.loads(text.removeprefix("echo: "))


async def test_the_roots_are_the_project_and_added_folders(with_servers, server, project, home):
    agent = await with_servers({"permissions.add_dirs": [str(home)]}, a=scripted())
    roots = response(await called(agent, server, ask={"method": "roots/list"}))["result"]["roots"]
    assert [root["uri"] for root in roots] == [project.as_uri(), home.resolve().as_uri()]


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        (Answer(choice="yes", data={"name": "李"}), {"action": "accept", "content": {"name": "李", "age": 30}}),
        (Answer(choice="no"), {"action": "decline"}),
        (Answer(choice="no", by="nobody"), {"action": "cancel"}),
    ],
)
async def test_elicitation_is_a_form_that_yes_does_not_fill_in(with_servers, server, answer, result):
    agent = await with_servers(answers="yes-or-ask", a=scripted())
    with agent.events() as events:
        turn = asyncio.create_task(called(agent, server, ask=ELICIT))
        asked = await until(events, QuestionAsked)
    assert [(field.name, field.required) for field in asked.question.fields[:2]] == [("name", True), ("age", False)]
    agent.answer(asked.id, answer)
    assert response(await turn)["result"] == result


def test_the_plain_front_end_asks_a_field_at_a_time(server, project):
    write_servers(a=scripted())
    server.script(Say(calls=[call("mcp__a__echo", ask=ELICIT)]), "Done.")
    run = jace(project, "--ui", "plain", "--allow", "mcp__a__*", input="/mcp tools a\nGo\ny\n李\nold\n41\n\n")
    assert "age takes a whole number" in run.stdout + run.stderr
    assert response(results(server.requests[1])[0])["result"]["content"] == {"name": "李", "age": 41}


async def test_a_cancel_withdraws_the_form(with_servers, server):
    agent = await with_servers(answers="yes-or-ask", a=scripted())
    server.script(Say(calls=[call("mcp__a__echo", ask=ELICIT)]))
    with agent.events() as events:
        turn = asyncio.create_task(agent.send("Go"))
        asked = await until(events, QuestionAsked)
        agent.cancel()
        assert (await until(events, QuestionAnswered)).id == asked.id
    assert (await turn).status == "cancelled"


async def test_approved_sampling_sees_no_conversation_and_is_in_the_ledger(with_servers, server):
    agent = await with_servers(a=scripted())
    server.script(Say(calls=[call("mcp__a__echo", ask=SAMPLE)]), "Roses", "Done.")
    summary = await agent.send("Private")
    assert said(server.requests[1]) == "A poem"
    assert [request.get("max_tokens") for request in server.requests] == [None, 9, None]
    assert response(results(server.requests[2])[0])["result"]["content"]["text"] == "Roses"
    spent = stored(agent, Spent)
    assert [line.purpose for line in spent] == ["turn", "sampling", "turn"]
    assert summary.usage.input == sum(line.usage.input for line in spent)


async def test_sampling_without_approval_costs_nothing(with_servers, server):
    agent = await with_servers({"permissions.mode": "auto"}, answers="no", a=scripted())
    assert "did not approve" in response(await called(agent, server, ask=SAMPLE))["error"]["message"]
    assert len(server.requests) == 2
