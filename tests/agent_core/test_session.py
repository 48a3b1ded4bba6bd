"""`Session`, with every call and result passed through JSON."""

import asyncio
from contextlib import aclosing

import pytest

from jace.agent_core import events as ev
from jace.agent_core.errors import JaceError, NoModel
from jace.agent_core.events.client import CommandInfo
from jace.agent_core.events.questions import Answer
from jace.agent_core.session import Session
from support.model_server import Fail, Say, call
from support.sessions import WiredSession

YES = Answer(choice="yes")


def write(path):
    return Say(calls=[call("write_file", path=path, content="text\n")])


@pytest.fixture
async def session(server, make_config):
    opened = WiredSession(await Session.open(make_config()))
    yield opened
    await opened.close()


async def question_of(session):
    async with aclosing(session.events()) as batches:
        async for batch in batches:
            if batch.state.questions:
                return batch.state.questions[0]
    raise AssertionError("The events ended with no question.")


async def read(session, *args, **options):
    return [event async for batch in session.events(*args, **options) for event in batch.events]


async def test_the_events_of_a_message_end_with_its_summary(session, server):
    server.script("Hello.")
    sent = await session.send("Hi", attachments=[ev.Attachment(source="a.txt", text="attached words")])
    ended = [event for event in await read(session, until=sent) if isinstance(event, ev.TurnEnded)]
    assert [event.summary for event in ended] == [await session.wait(sent)]
    assert ended[0].summary.answer == "Hello."
    assert "attached words" in str(server.requests[0])


async def test_a_question_waits_for_a_client_that_comes_later_and_the_first_answer_counts(session, server, project):
    server.script(write("a.txt"), "Done.")
    sent = await session.send("Write")
    asked = await question_of(session)
    assert await question_of(session) == asked
    assert [await session.answer(asked.id, YES), await session.answer(asked.id, Answer(choice="no"))] == [True, False]
    assert (await session.wait(sent)).status == "success"
    assert (project / "a.txt").exists()


async def test_who_answers_belongs_to_each_request(session, server, project):
    server.script(write("a.txt"), "One.", write("b.txt"), "Two.", write("c.txt"), "Three.")
    await session.send("First")
    asked = await question_of(session)
    unattended = [await session.send(text, attended=False) for text in ("Second", "Third")]
    assert (await session.command("/thinking", attended=False)).summary.answer
    assert (await session.state()).questions == (asked,)
    await session.answer(asked.id, YES)
    assert [(await session.wait(each)).answer for each in unattended] == ["Two.", "Three."]
    assert [path.name for path in project.glob("*.txt")] == ["a.txt"]


async def test_steering_shares_the_summary_of_the_turn_that_reads_it(session, server):
    server.script(write("a.txt"), "Done.")
    first = await session.send("Write")
    asked = await question_of(session)
    steering, dropped = await session.send("In English"), await session.send("In French")
    assert await session.cancel(dropped) == ["In French"]
    await session.answer(asked.id, YES)
    assert await session.wait(steering) == await session.wait(first)
    assert (await session.wait(dropped)).status == "cancelled"
    assert "In English" in str(server.requests[-1])


async def test_after_a_failed_turn_only_messages_marked_always_run(session, server):
    server.script(Fail(401), Fail(401))
    await session.send("First")
    await session.send("Waits", when="turn")
    runs = await session.send("Runs", when="turn", always=True)
    await session.settle()
    assert (await session.wait(runs)).status == "failed"
    assert await session.cancel() == ["Waits"]


async def test_cancel_stops_the_turn_and_returns_what_was_not_read(session, server):
    server.script(write("a.txt"))
    sent = await session.send("Write")
    await question_of(session)
    await session.send("Later", when="turn", always=True)
    assert await session.cancel() == ["Later"]
    assert (await session.wait(sent)).status == "cancelled"
    state = await session.state()
    assert state.idle and not state.questions and state.turns == 1


async def test_a_command_runs_its_prompt(session, server):
    server.script("Done.")
    result = await session.command("/react Look around")
    assert (await session.wait(result.turn)).answer == "Done."


async def test_a_report_is_published_unless_the_caller_shows_its_view(session):
    assert (await session.command("/help", views=["help"])).view == "help"
    assert "/model" in (await session.wait(await session.send("/help"))).answer
    assert sum(isinstance(event, ev.CommandRan) for event in await read(session, until="now")) == 1


async def test_a_command_goes_on_when_its_caller_goes_away(session):
    caller = asyncio.create_task(session.command("/thinking"))
    asked = await question_of(session)
    caller.cancel()
    await asyncio.wait([caller])
    assert (await session.state()).is_open(asked.id)


async def test_a_reader_of_an_earlier_session_starts_over(session, server):
    server.script("Hello.")
    await session.wait(await session.send("Hi"))
    before = await session.state()
    await session.command("/session new")
    events = await read(session, before.seq, session_id=before.session_id, until="now")
    assert events[0].session_id == (await session.state()).session_id != before.session_id


async def test_without_a_model_a_prompt_is_refused_or_given_back(make_config):
    session = WiredSession(await Session.open(make_config()))
    with pytest.raises(NoModel):
        await session.send("Hi")
    result = await session.command("/react Hi", views=["setup"])
    assert (result.view, result.unsent) == ("setup", "Hi")
    await session.close()


async def test_a_query_is_checked_and_not_logged(session):
    before = (await session.state()).seq
    assert "model" in [command.name for command in await session.query("commands", list[CommandInfo])]
    with pytest.raises(JaceError, match="no query 'nothing'"):
        await session.query("nothing", str)
    with pytest.raises(JaceError, match="arguments of the query 'settings'"):
        await session.query("settings", dict, table="platforms")
    assert (await session.state()).seq == before
