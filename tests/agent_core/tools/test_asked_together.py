"""The calls of one reply come as one question."""

import pytest

from jace.agent_core.errors import JaceError
from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.questions import Answer
from support.gate import Pretend, turn
from support.model_server import Say, call
from support.runs import until

YES, NO = Answer(choice="yes"), Answer(choice="no")


def pretend(line):
    return call("pretend", command=line)


def edit(old, new):
    return call("edit_file", path="a.txt", old_string=old, new_string=new)


def all_but(*numbers, answer=YES):
    return lambda question: question.for_all(answer, [question.calls[at - 1].call_id for at in numbers])


@pytest.fixture
def tool():
    return Pretend()


@pytest.fixture
async def agent(make_agent, tool, project):
    (project / "a.txt").write_text("one\ntwo\n")
    return await make_agent(answers="ask", tools=[tool])


async def test_one_question_shows_each_call_that_needs_approval(agent, server, tool, project):
    reply = [edit("one", "1"), pretend("ls"), edit("two", "2"), pretend("make")]
    (question,), _ = await turn(agent, server, reply, answers=[all_but()])
    assert ["+1" in each.display.body or "+2" in each.display.body for each in question.calls] == [True, True, False]
    assert question.calls[2].arguments == {"command": "make"}
    assert ((project / "a.txt").read_text(), tool.ran) == ("1\n2\n", ["ls", "make"])


@pytest.mark.parametrize(("refused", "ran"), [(1, ["make b", "make c"]), (2, ["make a", "make c"])])
async def test_one_is_refused_alone(agent, server, tool, refused, ran):
    reply = [pretend(f"make {name}") for name in "abc"]
    (_,), results = await turn(agent, server, reply, answers=[all_but(refused)])
    assert (tool.ran, results[refused - 1].status) == (ran, "denied")


async def test_a_refusal_holds_though_the_answer_adds_a_rule_that_covers_the_call(agent, server, tool):
    reply = [pretend("pytest a"), pretend("pytest b"), pretend("mypy")]
    await turn(agent, server, reply, answers=[all_but(2, answer=Answer(choice="always"))])
    assert tool.ran == ["pytest a", "mypy"]
    assert [rule.text for rule in agent.policy.rules()] == ["execute_command(pytest *)", "execute_command(mypy *)"]


async def test_a_client_that_knows_only_single_approvals_is_asked_about_each(agent, server, tool):
    questions, _ = await turn(agent, server, [pretend("make a"), pretend("make b")], answers=[YES, NO])
    assert ([each.arguments["command"] for each in questions], tool.ran) == (["make a", "make b"], ["make a"])


async def test_a_call_that_an_earlier_one_has_changed_is_asked_again(agent, server, project):
    everywhere = call("edit_file", path="a.txt", old_string="two", new_string="2", replace_all=True)
    (_, again), _ = await turn(agent, server, [edit("one", "two, too"), everywhere], answers=[all_but(), NO])
    assert "changed since you saw it" in again.reason
    assert (project / "a.txt").read_text() == "two, too\ntwo\n"


async def test_an_edit_that_builds_on_an_earlier_one_waits_for_its_own_question(agent, server, project):
    questions, _ = await turn(agent, server, [edit("one", "1"), edit("1", "I")], answers=[all_but(), all_but()])
    assert [len(question.calls) for question in questions] == [1, 1]
    assert (project / "a.txt").read_text() == "I\ntwo\n"


async def test_a_call_that_is_forbidden_is_not_listed(make_agent, server, tool):
    agent = await make_agent({"permissions.deny": ["execute_command(make b)"]}, answers="ask", tools=[tool])
    (question,), _ = await turn(agent, server, [pretend("make a"), pretend("make b")], answers=[all_but()])
    assert (question.following, tool.ran) == ((), ["make a"])


async def test_an_answer_for_what_was_not_shown_or_offered_is_an_error(agent, server):
    server.script(Say(calls=[pretend("make")]), "Done.")
    with agent.events() as events:
        agent.submit("Go.")
        asked = await until(events, QuestionAsked)
    for answer in (Answer(choice="yes", also={"other": "yes"}), Answer(choice="sandbox")):
        with pytest.raises(JaceError):
            agent.answer(asked.id, answer)
    assert agent.answer(asked.id, NO)
