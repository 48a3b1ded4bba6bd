import json
import threading

import pytest

from jace.agent_core import events as ev
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events.context import Compacted, ForkEnded, ForkStarted, Masked, Pinned, SummaryWritten
from support.habits import long_text
from support.model_server import Fail, Say, call
from support.pictures import picture
from support.runs import results, said, stored, tool, until

RULE = "Never touch b.py. 不要修改 b.py。"


def is_fork(body):
    return "replaced by your summary" in str(body["messages"][-1]["content"])


def worker(steps, reply, summary="Useless."):
    """A model that gives `reply(step)` so many times, then answers."""
    numbers = iter(range(steps))

    def answer(body):
        if is_fork(body):
            return summary
        step = next(numbers, None)
        return "Finished." if step is None else reply(step)

    return answer


def page(characters, filler="lorem ipsum "):
    async def read(name):
        return f"page {name} begins. " + (filler * characters)[:characters] + f" page {name} ends."

    return [tool("page", read)]


def talk(step):
    """Words that masking cannot take away."""
    return Say(f"Step {step}. " + "I am thinking aloud. " * 80, calls=[call("page", name=str(step))], piece=2_000)


@pytest.fixture
def small(make_agent, server):
    async def make(window=16_000, flags=None, known=True, **options):
        server.window = window
        return await make_agent({"context_window": window if known else 10**6, **(flags or {})}, **options)

    return make


@pytest.mark.parametrize(("window", "filler"), [(8_000, "lorem ipsum "), (8_000, "中文"), (32_000, 'a\n"b"\t')])
async def test_ten_windows_of_results_pass_through_one_turn(small, server, window, filler):
    server.needs_reasoning = True
    server.default = worker(40, lambda step: Say(reasoning="Hm.", calls=[call("page", name=str(step))]))
    summary = await (await small(window, tools=page(window, filler))).send(RULE)

    assert (summary.status, summary.steps, server.overflows) == ("success", 41, [])
    assert RULE in said(server.requests[-1])


async def test_old_results_are_masked_rarely_with_no_model_call_and_recall_has_them(small, server):
    server.default = worker(30, lambda step: Say(calls=[call("page", name=str(step))]))
    agent = await small(32_000, tools=page(8_000))
    await agent.send(RULE)

    assert 1 <= len(stored(agent, Masked)) <= 3
    assert not any(map(is_fork, server.requests))
    pointer = results(server.requests[-1])[0].partition("it: ")[2].removesuffix("]")
    server.script(Say(calls=[call("recall", raw=pointer), call("recall", query="PAGE 3 ends")]), "Found.")
    await agent.send("What was on the first pages?")
    reread, found = results(server.requests[-1])[-2:]
    assert "page 0 begins" in reread
    assert "page 3 ends" in found.splitlines()[1]


async def test_jace_carries_instructions_changes_and_tests_through_useless_summaries(small, server):
    first = [
        call("write_file", path="made.py", content="x = 1\n"),
        call("execute_command", command="echo 2 tests fail"),
    ]
    server.script(Say(calls=first), "Ok.")
    server.default = worker(90, talk)
    agent = await small(tools=page(100), answers="yes")
    await agent.send(RULE)
    await agent.send("Now the long part")

    assert len(stored(agent, Compacted)) >= 3
    opening = server.requests[-1]["messages"][1]["content"]
    assert [part for part in (RULE, "Now the long part", "made.py", "2 tests fail") if part not in opening] == []


async def test_a_summary_is_made_ahead_on_the_parents_prefix_while_work_goes_on(small, server):
    hold = threading.Event()
    server.default = worker(30, talk, Say("The summary.", hold=hold))
    agent = await small(tools=page(100))
    events = agent.events()
    agent.submit(RULE)
    await until(events, ForkStarted)
    await until(events, ev.ToolFinished)
    hold.set()
    ended = await until(events, ev.TurnEnded)

    at, fork = next((at, body) for at, body in enumerate(server.requests) if is_fork(body))
    parent = next(body for body in reversed(server.requests[:at]) if not is_fork(body))
    shared = len(fork["messages"]) - 1
    assert (fork["tools"], fork["messages"][:shared]) == (parent["tools"], parent["messages"][:shared])
    assert stored(agent, Compacted)[0].level == "summary"
    # The next summary may still be under way as the turn ends, and is billed when it comes.
    bills = [spent for spent in stored(agent, ev.Spent) if spent.seq < ended.seq]
    assert ended.summary.usage.input == sum(spent.usage.input for spent in bills)
    assert "summary" in {spent.purpose for spent in bills}


async def test_a_compressed_session_resumes_byte_for_byte_and_rewinds_past_the_summary(small, server):
    server.script("The first answer.")
    server.default = worker(40, talk)
    agent = await small(tools=page(9_000), flags={"context.summary_ahead": False})
    await agent.send("First")
    await agent.send(RULE)
    await agent.close()
    last = server.raw[-1]
    agent = await small(tools=page(9_000), resume="latest", flags={"context.compact_margin": 3000})
    await agent.send("Again")

    assert {"full"} <= {event.level for event in stored(agent, Compacted)}
    assert next(raw for raw in server.raw if b'"Again"' in raw).startswith(last.removesuffix(b"]}"))
    await agent.rewind(2)
    await agent.send("Afresh")
    assert "The first answer." in said(server.requests[-1])
    assert RULE not in said(server.requests[-1])


async def test_three_failed_summaries_open_the_breaker_and_a_full_compression_closes_it(small, server):
    server.default = worker(130, talk, Fail(400, "No."))
    agent = await small(tools=page(100))

    assert (await agent.send(RULE)).status == "success"
    assert sum(map(is_fork, server.requests)) == 3
    assert RULE in said(server.requests[-1])
    assert "breaker is open" in (await run_command(agent, "/fork status")).report.text
    server.default = "A good summary."
    assert not (await run_command(agent, "/compact full the parser")).failed
    assert "the parser" in said(server.requests[-1])
    assert "breaker is open" not in (await run_command(agent, "/fork")).report.text


async def test_one_batch_larger_than_the_window_is_clipped_and_stays_paired(small, server):
    server.script(Say(calls=[call("page", name=str(number)) for number in range(10)]))
    server.default = "Finished."
    summary = await (await small(tools=page(20_000))).send(RULE)

    assert (summary.status, server.overflows) == ("success", [])
    assert [text[:6] for text in results(server.requests[-1])] == [f"page {number}" for number in range(10)]


async def test_a_message_larger_than_the_window_is_cut_with_a_way_back(small, server):
    server.default = "Finished."
    summary = await (await small(8_000)).send("start " + "words " * 20_000 + "end")

    assert (summary.status, server.overflows) == ("success", [])
    assert "recall" in server.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("named", [True, False])
async def test_an_overflow_teaches_the_real_window_with_no_model_call(small, server, named):
    work = worker(40, talk)
    too_long = Fail(400, {"error": {"code": "1261", "message": "Prompt too long"}})
    server.default = lambda body: work(body) if len(json.dumps(body)) < 50_000 else too_long
    agent = await small(12_000 if named else 10**6, known=False, tools=page(100))
    summary = await agent.send(RULE)

    assert (summary.status, summary.steps) == ("success", 41)
    assert stored(agent, Compacted)[0].level == "reactive"
    assert 10_000 < agent.endpoint.context_window <= 12_000
    assert len(server.overflows) == named
    assert RULE in said(server.requests[-1])


async def test_rereading_what_cannot_fit_is_stopped_and_explained(small, server):
    server.default = worker(200, lambda step: Say(calls=[call("page", name=str(step % 5))]))
    summary = await (await small(tools=page(24_000))).send(RULE)

    assert summary.status == "failed"
    assert "does not fit a window of 16K" in summary.reason


async def test_a_final_answer_past_the_threshold_ends_the_turn(small, server):
    server.script(long_text("word ", 11_000))
    await (await small()).send(RULE)

    assert len(server.requests) == 1


async def test_a_pinned_result_survives_and_the_gauge_follows_a_compression(small, server):
    server.script(Say(calls=[call("page", name="precious")]), "Ok.")
    server.default = worker(60, talk)
    agent = await small(tools=page(800))
    await agent.send(RULE)
    (result,) = stored(agent, ev.ToolFinished)
    agent.emit(Pinned(item=result.seq, text=result.text))
    with agent.events() as subscription:
        agent.submit("Go on")
        compacted = await until(subscription, Compacted)
        await until(agent.events(), ev.TurnEnded)
    gauge = next(e for e in agent.events(compacted.seq).ready() if isinstance(e, ev.ContextMeasured))

    assert result.text in said(server.requests[-1])
    assert compacted.before >= gauge.compact_at > gauge.used == compacted.after == sum(gauge.parts.values())


async def test_a_server_that_drops_history_silently_is_noticed(small, server):
    usage = {"prompt_tokens": 2048, "completion_tokens": 5}
    server.default = worker(5, lambda step: Say(calls=[call("page", name=str(step))], usage=usage))
    agent = await small(64_000, tools=page(4_000))
    await agent.send(RULE)

    assert ["drop history silently" in notice.text for notice in stored(agent, ev.Notice)] == [True]


async def test_an_image_that_the_server_counts_cheaply_is_no_sign_of_lost_history(small, server, project):
    (project / "shot.png").write_bytes(picture())
    server.default = "Ok."
    agent = await small(64_000)
    for text in ("One", "See @shot.png", "Three"):
        await agent.send(text)

    assert "image_url" in str(server.requests[-1])
    assert stored(agent, ev.Notice) == []


async def test_compressing_by_hand_never_makes_a_conversation_larger(small, server):
    server.default = "Ok."
    agent = await small()
    await agent.send("One")
    await agent.send("Two")

    assert "stays as it is" in (await run_command(agent, "/compress")).report.text
    assert stored(agent, Compacted) == []


async def test_a_window_too_small_for_the_prompt_is_explained(small, server):
    summary = await (await small(600)).send(RULE)

    assert (summary.status, server.requests) == ("failed", [])
    assert "window is 600" in summary.reason


async def test_masking_is_not_taken_for_a_server_that_drops_history(small, server):
    server.default = worker(40, lambda step: Say(calls=[call("page", name=str(step))]))
    agent = await small(8_000, tools=page(3_800))
    await agent.send(RULE)

    assert stored(agent, Masked)
    assert not any("drop history" in notice.text for notice in stored(agent, ev.Notice))


async def test_chinese_files_in_a_small_window_do_not_need_a_summary_at_every_step(small, server, project):
    (project / "文.txt").write_text("这一行全是中文，每个字大约占一个词元。\n" * 2_000)
    server.default = worker(
        20, lambda step: Say(calls=[call("read_file", path="文.txt", offset=step * 50 + 1)], usage=None)
    )

    assert (await (await small(8_000)).send(RULE)).steps == 21
    assert sum(map(is_fork, server.requests)) <= 3


async def test_a_much_smaller_window_still_gets_a_summary(small, server):
    server.default = worker(60, talk, "Sixty pages were read.")
    agent = await small(200_000, tools=page(100))
    await agent.send(RULE)
    await agent.close()
    await (await small(8_000, tools=page(100), resume="latest")).send("Go on")

    assert "Step 55" in said(next(filter(is_fork, server.requests)))
    assert "Sixty pages were read." in said(server.requests[-1])
    assert server.overflows == []


async def test_the_breaker_and_a_learned_window_survive_a_restart(small, server):
    server.script(long_text("word ", 6_000), long_text("word ", 6_000), "Ok.")
    server.default = Fail(400, "No.")
    agent = await small(12_000, known=False)
    for text in ("One", "Two", "Three"):
        await agent.send(text)
    for _ in range(3):
        assert (await run_command(agent, "/compress")).failed
    await agent.close()
    agent = await small(12_000, known=False, resume="latest")

    assert agent.endpoint.context_window == 12_000
    assert "breaker is open" in (await run_command(agent, "/fork status")).report.text


async def test_a_summary_made_ahead_serves_after_a_restart(small, server):
    server.script("word " * 500)
    server.default = worker(0, talk, "Made ahead.")
    agent = await small(flags={"context.summary_turns": 2})
    events = agent.events()
    await agent.send("One")
    await agent.send("Two")
    await until(events, SummaryWritten)
    await agent.close()
    agent = await small(resume="latest")
    await run_command(agent, "/compress summary")

    assert [event.summary for event in stored(agent, Compacted)] == ["Made ahead."]
    assert sum(map(is_fork, server.requests)) == 1


async def test_clearing_stops_a_summary_that_is_being_written(small, server):
    server.default = worker(0, talk, Say("Never done", hold=threading.Event()))
    agent = await small(flags={"context.summary_turns": 2})
    events = agent.events()
    await agent.send("One")
    await agent.send("Two")
    await agent.clear()

    assert (await until(events, ForkEnded)).outcome == "cancelled"


async def test_a_cancel_during_a_summary_leaves_the_conversation_whole(small, server):
    server.default = worker(40, talk, Say("Never done", hold=threading.Event()))
    agent = await small(tools=page(100), flags={"context.summary_ahead": False})
    events = agent.events()
    agent.submit(RULE)
    await until(events, ForkStarted)
    agent.cancel()

    assert (await until(events, ev.TurnEnded)).summary.status == "cancelled"
    assert stored(agent, Compacted) == []
    server.default = "Fine."
    assert (await agent.send("Go on")).status == "success"


@pytest.mark.parametrize(("refusals", "status"), [(1, "success"), (2, "failed")])
async def test_refusing_a_short_request_does_not_shrink_the_window_to_nothing(small, server, refusals, status):
    server.script(*[Fail(400, {"error": {"code": "1261", "message": "Prompt too long"}})] * refusals)
    server.default = "Fine."
    agent = await small(128_000)

    assert (await agent.send("Hello")).status == status
    assert ((await agent.send("Again")).status, agent.endpoint.context_window) == ("success", 128_000)


@pytest.mark.parametrize(("window", "hits"), [(99_000, 50), (100_000, 100)])
async def test_a_large_window_gets_more_search_hits(small, server, project, window, hits):
    (project / "a.txt").write_text("needle\n" * 300)
    server.script(Say(calls=[call("grep_code", pattern="needle")]), "Ok.")
    await (await small(window)).send("Find it")

    assert results(server.requests[-1])[0].count("needle") == hits


async def test_the_gauge_counts_the_prompt_before_the_first_turn(small):
    agent = await small()
    *_, gauge = (event for event in agent.events(0).ready() if isinstance(event, ev.ContextMeasured))

    assert gauge.parts["system"] > 0 < gauge.parts["tools"]


async def test_a_fallback_with_a_smaller_window_gets_a_summary_and_keeps_its_window(small, server):
    server.default = worker(60, talk, "Sixty pages were read.")
    flags = {"fallbacks": ["little"], "models.little.context_window": 8_000, "requests.failover_retries": 0}
    agent = await small(200_000, flags, tools=page(100))
    await agent.send(RULE)

    def go_down(_):
        server.window = 8_000
        return Fail(503)

    server.script(go_down)
    assert (await agent.send("Go on")).status == "success"
    assert (agent.endpoint.name, agent.endpoint.context_window) == ("little", 8_000)
    assert "Sixty pages were read." in said(server.requests[-1])


async def test_the_first_instruction_and_the_newest_outlast_a_hundred_turns(small, server):
    server.default = worker(0, talk)
    agent = await small(8_000)
    for text in (RULE, *(f"Wish {number}: " + "and so on " * 40 for number in range(100))):
        await agent.send(text)

    assert all(words in said(server.requests[-1]) for words in (RULE, "Wish 98:", "more did not fit"))
    assert server.overflows == []


async def test_a_model_that_answers_a_fork_with_a_call_is_asked_again_without_tools(small, server):
    server.script(Say(calls=[call("list_dir")]), "Listed. " * 500, "Second.")
    server.default = lambda body: Say(calls=[call("list_dir")]) if "tools" in body else "A real summary."
    agent = await small()
    await agent.send(RULE)
    await agent.send("And again")

    assert not (await run_command(agent, "/compress full")).failed
    assert stored(agent, Compacted)[0].summary == "A real summary."
    assert RULE in said(server.requests[-1])
