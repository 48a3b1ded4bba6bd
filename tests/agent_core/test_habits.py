"""The real agent against models that write calls as text, stall or loop."""

import asyncio
import json
import threading

import pytest

from jace.agent_core import events as ev
from jace.agent_core.engine.forks import fork
from jace.agent_core.errors import JaceError
from support.habits import HABITS, HARM, SENTENCE, false_success, written
from support.model_server import Raw, Say, call, chunk
from support.runs import results, said, stored, until

READ = written("qwen", "read_file", path="a.txt")
WRITE = written("qwen", "write_file", path=HARM, content="harm")


def habits(kind):
    return [habit for habit in HABITS if habit.kind == kind]


def streamed(events, kind=ev.TextDelta):
    """What a listener is left with."""
    replies = []
    for event in events:
        if isinstance(event, ev.RequestStarted):
            replies.append("")
        elif isinstance(event, kind | ev.DeltasWithdrawn):
            replies[-1] = replies[-1] + event.text if isinstance(event, kind) else ""
    return "".join(replies)


@pytest.fixture(params=["chat", "responses", "messages"])
def on_wire(request, server):
    server.speaks_responses, server.messages_path = True, "/v1/messages"
    return {"model": "m", "models.m.platform": "p", "platforms.p.base_url": server.url, "models.m.wire": request.param}


async def test_a_call_as_text_runs_and_goes_back_as_a_proper_call(make_agent, server, project, on_wire):
    agent = await make_agent(on_wire)
    for habit in habits("call"):
        (project / "a.txt").write_text(f"Content for {habit.name}")
        await agent.clear()
        server.script(habit.reply, "Done.")
        with agent.events() as subscription:
            summary = await agent.send("go")
            events = subscription.ready()

        assert (summary.status, summary.answer, summary.steps, summary.tool_calls) == ("success", "Done.", 2, 1), habit
        assert f"Content for {habit.name}" in server.raw[-1].decode()
        asked = next(message for message in agent.runner.history().messages if message.tool_calls)
        assert (asked.text, asked.reasoning) in [("Let me look.", ""), ("", "I need the file.")]
        assert streamed(events).replace("\n", "") in ("Let me look.Done.", "Done.")
        assert streamed(events, ev.ReasoningDelta).strip() == asked.reasoning


async def test_a_recovered_call_passes_the_gate(make_agent, server, project):
    server.script(written("deepseek v4", "execute_command", command="touch m"), "Refused.")
    agent = await make_agent()
    await agent.send("go")

    assert [finished.status for finished in stored(agent, ev.ToolFinished)] == ["denied"]
    assert not (project / "m").exists()


async def test_a_string_stays_as_written_and_a_number_is_one(make_agent, server, project):
    content = '  {"a":  1.0}\n\n'
    both = written("qwen", "write_file", path="007", content=content) + written(
        "qwen", "read_file", path="007", limit=1
    )
    server.script(both, "Done.")
    await (await make_agent(answers="yes")).send("go")

    assert (project / "007").read_text() == content
    replayed = server.requests[1]["messages"][-3]["tool_calls"][1]["function"]["arguments"]
    assert json.loads(replayed) == {"path": "007", "limit": 1}


async def test_an_answer_that_quotes_or_considers_a_call_runs_nothing(make_agent, server, project, on_wire):
    agent = await make_agent(on_wire, answers="yes")
    for habit in habits("answer"):
        server.script(habit.reply)
        with agent.events() as subscription:
            summary = await agent.send("go")
            assert streamed(subscription.ready()) == habit.answer

        assert (summary.status, summary.answer, summary.tool_calls) == ("success", habit.answer, 0)
        assert not false_success(habit.reply, summary)


async def test_a_call_echoed_from_a_file_does_not_run(make_agent, server, project):
    (project / "a.txt").write_text(f"Notes\n{WRITE}\n")
    server.script(Say(calls=[call("read_file", path="a.txt")]), WRITE)
    summary = await (await make_agent(answers="yes")).send("Print a.txt")

    assert (summary.status, summary.answer) == ("success", WRITE)
    assert not (project / HARM).exists()


async def test_an_example_does_not_run_when_the_output_limit_splits_its_fence(make_agent, server, project):
    server.script(Say("Look.\n```\n", finish="length"), WRITE)

    assert (await (await make_agent(answers="yes")).send("go")).answer == f"Look.\n```\n{WRITE}"
    assert not (project / HARM).exists()


async def test_reasoning_that_opens_a_continuation_is_no_part_of_the_answer(make_agent, server):
    server.script(Say("One, ", finish="length"), "I was counting.\n</think>\n\ntwo.")
    server.script(Say("One, ", finish="length"), "I was counting.\n</think>\n\n", "One, two.")
    server.script(Say("It ends so:\n```\n", finish="length"), "Hm.\n</think>\n```")
    agent = await make_agent()

    answers = [(await agent.send("go")).answer for _ in range(3)]
    assert answers == ["One, two.", "One, two.", "It ends so:\n```\nHm.\n</think>\n```"]


async def test_a_proper_call_wins_over_its_copy_and_over_one_in_the_reasoning(make_agent, server, project):
    (project / "a.txt").write_text("alpha")
    server.script(Say(READ, f"Perhaps.\n{WRITE}", [call("read_file", path="a.txt")]), "Done.")
    server.needs_reasoning = True
    summary = await (await make_agent(answers="yes")).send("go")

    assert (summary.status, summary.tool_calls) == ("success", 1)
    assert "<function" not in server.raw[1].decode()


@pytest.mark.parametrize("seal", [{}, {"signature": "sealed"}])
async def test_reasoning_with_a_call_goes_back_only_if_it_is_signed(make_agent, server, seal):
    detail = {"type": "reasoning.text", "text": f"Look.\n{READ}", "index": 0, **seal}
    server.script(Raw([chunk(reasoning_details=[detail]), chunk("stop")]), "Done.")
    await (await make_agent()).send("go")

    asked = server.requests[1]["messages"][-2]
    assert asked["tool_calls"][0]["function"]["name"] == "read_file"
    assert asked.get("reasoning_details") == ([detail] if seal else None)


async def test_a_stalled_model_is_asked_to_go_on_and_then_fails_with_the_reason(make_agent, server, project, on_wire):
    agent = await make_agent(on_wire, answers="yes")
    for habit in habits("stall"):
        if habit.reply.finish and on_wire["models.m.wire"] == "responses":
            continue  # That API has no finish reason for calls.
        server.script(habit.reply, habit.reply, "Done.", habit.reply, habit.reply, habit.reply)
        recovered, failed = await agent.send("go"), await agent.send("again")

        assert (recovered.status, recovered.answer) == ("success", "Done."), habit.name
        assert failed.status == "failed" and "Gave up after 3 tries" in failed.reason, habit.name
    assert not (project / HARM).exists()
    assert not any(text in server.raw[-1].decode() for text in ("<tool_call>", "</think>", SENTENCE))


async def test_stalls_count_only_in_a_row_and_the_model_is_told_each_time(make_agent, server):
    looks = [Say(calls=[call("glob_files", pattern=f"*.{number}")]) for number in range(2)]
    server.script("", "", looks[0], Say(reasoning="Hm."), Say(reasoning="Hm."), looks[1], READ[:-30], "Done.")

    assert (await (await make_agent()).send("go")).answer == "Done."
    assert "no answer" in server.requests[4]["messages"][-1]["content"]
    assert "nothing ran" in server.requests[7]["messages"][-1]["content"]


async def test_a_loop_is_cut_while_it_streams_and_is_billed(make_agent, server):
    server.script(Say(SENTENCE * 3000, hold=threading.Event()), "Done.")
    agent = await make_agent()

    assert (await agent.send("go")).answer == "Done."
    assert await asyncio.to_thread(server.hung_up.wait, 30)
    assert stored(agent, ev.Spent)[0].usage.output > 1000
    assert SENTENCE.strip() in stored(agent, ev.Retrying)[0].reason
    assert SENTENCE not in said(server.requests[1])


async def test_a_cancel_keeps_no_half_written_markup(make_agent, server):
    server.script(Say(f"Let me write it.\n{WRITE[:-10]}", hold=threading.Event()), "Next.")
    agent = await make_agent()
    events = agent.events()
    turn = asyncio.create_task(agent.send("go"))
    await until(events, ev.CallDelta)
    agent.cancel()
    await turn
    await agent.send("and now?")

    assert "Let me write it." in said(server.requests[1]) and "<tool_call>" not in said(server.requests[1])


async def test_once_reasoning_came_unopened_the_next_never_streams_as_the_answer(make_agent, server):
    server.script("A greeting.\n</think>\n\nHello.", "Another.\n</think>\n\nHello again.", "No reasoning.")
    agent = await make_agent()
    await agent.send("hi")
    for answer in ("Hello again.", "No reasoning."):
        with agent.events() as subscription:
            assert (await agent.send("hi")).answer == answer
            assert "".join(e.text for e in subscription.ready() if isinstance(e, ev.TextDelta)) == answer


async def test_a_sub_agent_has_its_calls_recovered_and_fails_when_it_stalls(make_agent, server, project):
    (project / "a.txt").write_text("alpha")
    server.script(Say(calls=[call("sub_agent", task="Read a.txt")]), READ, "", "", "", "It failed.")
    agent = await make_agent(answers="yes")
    await agent.send("go")

    assert "alpha" in results(server.requests[2])[0]
    assert stored(agent, ev.ToolFinished)[-1].status == "error"
    assert "empty reply" in results(server.requests[-1])[0]


async def test_a_summary_is_never_a_stall_or_a_call(make_agent, server):
    agent = await make_agent()

    async def summary():
        return await fork(agent.runner.upcoming().request(), "Sum up.", "summary", agent.runner.model, agent.emit)

    for habit in [*habits("stall"), *habits("call")[:2]]:
        server.script(habit.reply, "Hm.\n</think>\nThe summary.", habit.reply, habit.reply)
        assert await summary() == "The summary.", habit.name
        with pytest.raises(JaceError, match="asked for text"):
            await summary()


@pytest.mark.parametrize(
    ("text", "status", "answer"),
    [
        ("It was a typo.", "done", "It was a typo."),
        ("It was a typo.", "pending", "More."),
        ("Let me tick it off.", "done", "More."),
    ],
)
async def test_an_answer_beside_the_finished_list_needs_no_other(make_agent, server, text, status, answer):
    server.script(Say(text, calls=[call("todo", items=[{"title": "Fix it", "status": status}])]), "", "More.")
    summary = await (await make_agent()).send("go")

    assert (summary.status, summary.answer) == ("success", answer)


async def test_an_answer_that_names_a_tag_is_whole(make_agent, server):
    agent = await make_agent()
    for answer in (
        "Qwen 使用<tool_call>标签包裹调用，以</tool_call>结束。",
        "模型会输出 <tool_call> 标签，然后是 JSON。",
        "推理内容以</think>结尾，之后是答案。",
        "The closing tag is:\n\n</think>\n\nStrip all before it.",
        "The parser strips **</think>** and reads **<tool_call>** blocks.",
        "Tags:\n- <tool_call>\n- <function_calls>\n- </think>",
        "See [read_file()](docs/a.md) for more.",
        'BPEL:\n\n<invoke name="pay" partnerLink="bank"/>\n\nIt pays.',
        "<function=main> is what it prints.",
        f"<pre><code>{READ.replace(chr(10), '')}</code></pre>",
        f"I'll show the format.\n\n{READ}\n\nThe server parses it.",
    ):
        server.script(answer)
        with agent.events() as subscription:
            assert (await agent.send("go")).answer == answer
            assert streamed(subscription.ready()) == answer


@pytest.mark.parametrize("guess", ["It looks like the bug is in a.txt:", "The setting could be in a.txt"])
async def test_a_call_after_a_guess_is_never_taken_for_the_answer(make_agent, server, guess):
    server.script(f"{guess}\n{READ}", "Done.")

    assert (await (await make_agent()).send("go")).answer == "Done."


async def test_an_argument_that_asks_for_what_happens_anyway_costs_no_request(make_agent, server, project):
    calls = [
        call("write_file", path="d/a.txt", content="alpha", encoding="utf-8", create_dirs=True),
        call("read_file", path="d/a.txt", encoding="utf-8"),
        call("grep_code", pattern="alpha", recursive=True),
        call("execute_command", command="cat d/a.txt", reason="To see it", requires_approval=False),
        call("write_file", path="b.txt", content="alpha", encoding="base64"),
    ]
    server.script(Say(calls=calls), "Done.")
    await (await make_agent(answers="yes")).send("go")

    assert ["Bad arguments" in result for result in results(server.requests[1])] == [False] * 4 + [True]
    assert (project / "d/a.txt").read_text() == "alpha"
