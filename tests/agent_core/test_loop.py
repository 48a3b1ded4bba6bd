import asyncio
import json
import threading
from itertools import groupby

import pytest

from jace.agent_core import events as ev
from jace.agent_core.engine.feature import Feature
from support.model_server import Fail, Say, call
from support.runs import results, said, stored, tool, until


async def test_a_turn_streams_runs_calls_and_ends_when_there_are_no_more(make_agent, server, project):
    (project / "a.txt").write_text("alpha\n")
    server.script(Say(reasoning="Let me look.", calls=[call("read_file", path="a.txt")]), "It says alpha.")
    agent = await make_agent()
    with agent.events() as subscription:
        summary = await agent.send("What is in a.txt?")
        events = subscription.ready()

    assert (summary.status, summary.answer, summary.steps, summary.tool_calls) == ("success", "It says alpha.", 2, 1)
    assert "".join(e.text for e in events if isinstance(e, ev.ReasoningDelta)) == "Let me look."
    assert "".join(e.text for e in events if isinstance(e, ev.TextDelta)) == "It says alpha."
    assert "alpha" in results(server.requests[1])[0]


async def test_each_request_extends_the_last_also_across_turns_and_a_resume(make_agent, server, project):
    (project / "big.txt").write_text("一行 line\n" * 1500)
    server.needs_reasoning = True
    server.script(Say(reasoning="Hm.", calls=[call("read_file", path="big.txt")]), Say("One.", "So."), "Two.", "Three.")
    agent = await make_agent()
    await agent.send("first")
    await agent.send("second")
    await agent.close()
    await (await make_agent(resume="latest")).send("third")

    assert len(server.raw) == 4
    for before, after in zip(server.raw, server.raw[1:], strict=False):
        assert after.startswith(before.removesuffix(b"]}"))


async def test_a_repeated_call_is_warned_and_then_stopped(make_agent, server):
    server.default = Say(calls=[call("list_dir")])
    summary = await (await make_agent()).send("go")

    assert (summary.status, summary.steps) == ("failed", 4)
    assert "same list_dir call" in summary.reason
    assert ["Warning" in said(request) for request in server.requests] == [False, False, False, True]


async def test_a_cycle_of_calls_is_warned_once(make_agent, server):
    server.default = lambda body: Say(calls=[call("glob_files", pattern=f"*.{len(results(body)) % 3}")])
    agent = await make_agent()

    assert (await agent.send("go")).status == "failed"
    assert len(stored(agent, ev.Notice)) == 1


async def test_waiting_and_changing_results_are_no_loop(make_agent, server):
    numbers = iter(range(99))

    async def same(_):
        return "still running"

    async def different(_):
        return str(next(numbers))

    server.script(*[Say(calls=[call("wait")])] * 6, *[Say(calls=[call("count")])] * 6, "Done.")
    agent = await make_agent(tools=[tool("wait", same, repeatable=True), tool("count", different)])

    assert (await agent.send("go")).status == "success"


@pytest.mark.parametrize(
    "bad", [call("read_file", raw='{"a":1, b":2}'), call("read_flie", path="x"), call("read_file")]
)
async def test_malformed_calls_are_explained_and_then_stopped(make_agent, server, bad):
    server.default = Say(calls=[bad])
    summary = await (await make_agent()).send("go")

    assert (summary.status, summary.steps) == ("failed", 3)
    assert "malformed" in summary.reason
    assert results(server.requests[1])[0].startswith("Error: ")


async def test_invalid_arguments_are_replayed_as_json_and_quoted_in_the_result(make_agent, server):
    server.script(Say(calls=[call("read_file", raw='{"a":1, b":2}')]), "Sorry.")
    await (await make_agent()).send("go")

    *_, asked, answered = server.requests[1]["messages"]
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == {}
    assert '{"a":1, b":2}' in answered["content"]


@pytest.mark.parametrize("finish", ["length", "stop", "tool_calls"])
async def test_a_call_that_was_cut_off_is_never_run(make_agent, server, project, finish):
    server.script(Say(calls=[call("write_file", raw='{"path": "a.py", "content": "def f(')], finish=finish), "Oh.")
    await (await make_agent(answers="yes")).send("go")

    assert not (project / "a.py").exists()
    assert "in parts" in results(server.requests[1])[0]


async def test_a_cut_off_reply_is_continued_twice_at_most(make_agent, server):
    server.script(Say("One ", finish="length"), Say("two ", finish="length"), "three.")
    server.default = Say("More", finish="length")
    agent = await make_agent()

    assert (await agent.send("count")).answer == "One two three."
    endless = await agent.send("again")
    assert (endless.status, endless.steps) == ("failed", 3)
    assert "output limit" in endless.reason


PRICED = {"model": "m", "models.m.platform": "p", "models.m.input_price": 1e4, "models.m.output_price": 1e4}


@pytest.mark.parametrize(
    ("flags", "steps", "reason"),
    [
        ({"limits.max_steps": 2}, 2, "limit of 2 steps"),
        ({"limits.max_tokens": 10}, 1, "budget is 10"),
        ({"limits.max_cost": 0.5, **PRICED}, 1, "0.5"),
    ],
)
async def test_a_budget_stops_the_turn_and_says_so(make_agent, server, flags, steps, reason):
    server.default = lambda body: Say(calls=[call("glob_files", pattern=f"*.{len(results(body))}")])
    summary = await (await make_agent({"platforms.p.base_url": server.url, **flags})).send("go")

    assert (summary.status, summary.steps) == ("failed", steps)
    assert reason in summary.reason


async def test_cancel_hangs_up_on_the_stream_and_keeps_what_came(make_agent, server):
    server.script(Say("So far", hold=threading.Event()), "Next.")
    agent = await make_agent()
    events = agent.events()
    turn = asyncio.create_task(agent.send("go"))
    await until(events, ev.TextDelta)
    agent.cancel()

    assert (await turn).status == "cancelled"
    assert await asyncio.to_thread(server.hung_up.wait, 30)
    assert (await agent.send("and now?")).status == "success"
    assert "So far" in said(server.requests[1])


async def test_a_turn_that_failed_does_not_spoil_the_next(make_agent, server):
    server.script(Fail(401, "Bad key"), *[Say("")] * 3, "Hello.")
    agent = await make_agent()

    assert [(await agent.send("hi")).status for _ in range(3)] == ["failed", "failed", "success"]


async def test_steering_arrives_at_the_next_step_and_a_queued_message_after_the_turn(make_agent, server):
    hold = threading.Event()
    server.script(Say("Looking", calls=[call("list_dir")], hold=hold), "First.", "Second.")
    agent = await make_agent()
    events = agent.events()
    agent.submit("start")
    await until(events, ev.TextDelta)
    agent.submit("steer")
    agent.submit("regret")
    agent.submit("later", "turn")
    assert agent.take_back(agent.waiting[1].id) == "regret"
    hold.set()
    await until(events, ev.TurnEnded, lambda event: event.turn == 2)

    assert [request["messages"][-1]["content"] for request in server.requests] == ["start", "steer", "later"]
    assert "regret" not in said(server.requests[-1])


async def test_a_hook_can_make_the_run_go_on(make_agent, server):
    class Insist(Feature):
        async def at_stop(self, run):
            return run.steps == 1 and bool(run.context.emit(ev.Reminder(topic="test", text="Check your work.")))

    server.script("Done.", "Checked.")

    assert (await (await make_agent(features=[Insist()])).send("go")).answer == "Checked."


async def test_clear_and_rewind_take_messages_out_of_the_request_also_after_a_resume(make_agent, server):
    server.default = "Ok."
    agent = await make_agent()
    for text in ("cleared", "kept", "rewound"):
        await agent.send(text)
        if text == "cleared":
            await agent.clear()
    await agent.rewind(3)
    await agent.send("again")
    await agent.close()
    await (await make_agent(resume="latest")).send("resumed")

    typed = [m["content"] for m in server.requests[-1]["messages"] if m["role"] == "user" and "<" not in m["content"]]
    assert typed == ["kept", "again", "resumed"]


async def test_the_deltas_of_a_fast_reply_are_joined_in_order(make_agent, server):
    thought, answer = (" ".join(f"{word}{number}" for number in range(1000)) for word in ("hm", "so"))
    server.script(Say(answer, thought, piece=4))
    agent = await make_agent()
    with agent.events() as subscription:
        await agent.send("go")
        deltas = [e for e in subscription.ready() if isinstance(e, ev.ReasoningDelta | ev.TextDelta)]

    runs = [(kind, "".join(e.text for e in run)) for kind, run in groupby(deltas, type)]
    assert runs == [(ev.ReasoningDelta, thought), (ev.TextDelta, answer)]
    assert max(len(e.text) for e in deltas) > 4
