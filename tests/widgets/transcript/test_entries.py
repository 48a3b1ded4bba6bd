import subprocess
import sys
import tracemalloc

from jace.agent_core import events as ev
from jace.agent_core.events.display import Report
from jace.agent_core.events.messages import Reply, Usage
from support.transcript import Host, answer, finished, started

DIFF = "@@ -1 +1 @@\n-old\n+new\n"


async def test_thinking_streams_then_folds_and_the_message_replaces_its_deltas():
    async with (app := Host()).run_test():
        await app.feed(ev.ReasoningDelta(text="pondering"), see="pondering")
        await app.feed(ev.TextDelta(text="Half an"), ev.CallDelta(name="write_file", characters=3200), see="Half an")
        assert "writing write_file, 3.2K" in app.text
        whole = ev.AssistantMessage(reply=Reply(text="Half an answer", reasoning="pondering"), thinking_seconds=4.2)
        await app.feed(whole, see="answer")
        assert app.text.rstrip() == " ▸ Thought for 4 s\n   Half an answer"


async def test_a_retry_voids_the_partial_reply_and_says_why_and_when():
    async with (app := Host()).run_test():
        await app.feed(ev.ReasoningDelta(text="hm"), ev.TextDelta(text="doomed"), see="doomed")
        retry = ev.Retrying(reason="Overloaded", attempt=2, attempts=5, delay=12)
        await app.feed(retry, ev.TextDelta(text="fresh"), see="fresh")
        assert app.text.rstrip() == " ↻ Overloaded\n   Retrying in 12 s (attempt 2 of 5)\n\n   fresh"


async def test_endings_say_what_happened():
    good = ev.Summary(
        status="success",
        steps=2,
        usage=Usage(input=8200, cached=4000, output=50),
        cost={"USD": 0.2},
        seconds=12,
        context=25,
        window=100,
    )
    async with (app := Host()).run_test():
        await app.feed(
            answer("a", finish="length"),
            answer("b", finish="interrupted"),
            ev.TurnEnded(summary=good),
            started("1", "Run", "sleep"),
            ev.TurnEnded(summary=ev.Summary(status="failed", reason="The key was refused.")),
            see="✗ The key was refused.",
        )
        assert "2 steps · 8.2K in (4.0K cached) · 50 out · context 25% · cost $0.20 · 12 s" in app.text
        for text in ("Cut off", "Interrupted", "⊘ Run sleep  interrupted"):
            assert text in app.text


async def test_a_command_shows_its_newest_output_and_folds_when_it_ends_well():
    async with (app := Host()).run_test():
        output = "".join(f"line {number}\n" for number in range(100))
        await app.feed(started("1", "Run", "make", kind="command"), ev.ToolOutput(call_id="1", text=output), see="99")
        assert "line 80" not in app.text
        await app.feed(finished("1", "Run", "make", output, seconds=1.5, kind="command"), see="✓")
        assert app.text.rstrip() == " ▸ ✓ Run make  1.5 s"


async def test_failures_and_short_diffs_stay_open_and_statuses_need_no_colour():
    async with (app := Host()).run_test():
        await app.feed(
            finished("1", "Edit", "short", kind="diff", body=DIFF),
            finished("1", "Edit", "long", kind="diff", body=DIFF + "+more\n" * 30),
            finished("1", "Edit", "refused", "Not that file", status="denied", kind="diff", body=DIFF),
            finished("1", "Run", "false", "boom", status="error"),
            finished("1", "Run", "later", "x", status="skipped"),
            see="later",
        )
        assert app.text.rstrip().split("\n") == [
            " ▾ ✓ Edit short",
            "      1 - old",
            "      1 + new",
            " ▸ ✓ Edit long",
            " ▾ ⊘ Edit refused  denied",
            "     Not that file",
            " ▾ ✗ Run false",
            "     boom",
            " ▸ ⊘ Run later  skipped",
        ]


async def test_reads_fold_into_one_line_that_opens_and_a_failed_read_stays_in_sight():
    async with (app := Host()).run_test() as pilot:
        reads = [finished(name, "Read", name, f"inside {name}", effect="read") for name in "abcdef"]
        await app.feed(*reads, finished("g", "Read", "g", "No such file", effect="read", status="error"), see="No such")
        assert app.rows[:2] == [" ▸ ✓ Read a, b, c, d, 2 more", " ▾ ✗ Read g"]
        await pilot.click(offset=(8, 0))
        await pilot.click(offset=(8, app.row_of("Read e")))
        await app.until(lambda: "inside e" in app.text)
        assert "inside d" not in app.text


async def test_a_big_result_is_read_only_when_opened_and_the_rest_goes_to_the_pager():
    text = "".join(f"row {number}\n" for number in range(1000))
    async with (app := Host({"big": text})).run_test(size=(80, 50)) as pilot:
        await app.feed(finished("1", "Fetch", "page", "stale copy", blob="big"), see="Fetch")
        assert app.blobs_read == []
        await pilot.click(offset=(8, 0))
        await app.until(lambda: "960 more lines" in app.text)
        await pilot.click(offset=(8, app.row_of("more lines")))
        await app.sees("Fetch page", "esc close")
        await pilot.press("G")
        await app.sees("row 999")


async def test_a_huge_message_shows_its_start_and_counts_the_rest():
    async with (app := Host()).run_test():
        await app.feed(ev.UserMessage(text="pasted line\n" * 100_000), see="99,960 more lines")


async def test_outside_text_is_never_markup_or_an_escape():
    visible = "[/x] [a=1,b=2] [b"
    text = f"\x1b]0;title\x07\x1b[2J{visible}\x00"
    async with (app := Host()).run_test(size=(100, 40)):
        await app.feed(
            ev.UserMessage(text=text, attachments=(ev.Attachment(source=text, text=""),)),
            answer(text),
            finished("1", text, text, text, status="error", note=text),
            ev.Notice(text=text, level="error"),
            ev.CommandRan(line=text, report=Report(title=text, text=text, columns=(text,), rows=((text,),))),
            see=visible,
        )
        assert app.text.count(visible) == 13
        assert not {"\x1b", "\x07", "\x00"} & set(app.text)


async def test_an_entry_that_cannot_be_drawn_does_not_end_the_session():
    async with (app := Host()).run_test():
        await app.feed(finished("1", "Run", "x", status="error", blob="missing"), answer("carry on"), see="carry on")
        assert "could not be shown" in app.text


async def test_clearing_empties_it_and_other_agents_are_left_out():
    async with (app := Host()).run_test():
        await app.feed(answer("before"), see="before")
        await app.feed(ev.Cleared(), ev.Notice(text="aside", agent_id="sub"), answer("after"), see="after")
        assert app.text.strip() == "after"


async def test_a_rewind_takes_back_later_turns_and_a_clearing_among_them():
    async with (app := Host()).run_test():
        one, two, three = (ev.UserMessage(text=f"message {turn}", turn=turn) for turn in (1, 2, 3))
        await app.feed(one, two, ev.Cleared(turn=2), three, see="message 3")
        await app.feed(ev.Rewound(to_turn=2, turn=3), see="message 1")
        assert app.text.strip() == "› message 1"
        app.transcript.apply([ev.SessionStarted(version=1, session_id="other", project="")])
        assert app.transcript.is_empty


async def test_the_users_own_command_outlives_a_turn_and_stays_open():
    async with (app := Host()).run_test():
        await app.feed(started("user_1", "Run", "ls"), ev.TurnEnded(summary=ev.Summary(status="success")), see="ls")
        await app.feed(finished("user_1", "Run", "ls", "a.py", kind="command"), see="a.py")
        assert app.text.count("Run ls") == 1


SUB_AGENT = (
    started("c1", "Agent", "survey"),
    answer("private words", agent_id="main/c1"),
    finished("c1", "Read", "a.py", agent_id="main/c1"),
    started("c2", "Agent", "deeper", agent_id="main/c1"),
    started("c1", "Run", "make", agent_id="main/c1/c2"),
    finished("c1", "Run", "stranger", agent_id="main/c10"),
)


async def test_a_sub_agents_steps_nest_in_its_call_and_stop_with_it():
    async with (app := Host()).run_test():
        await app.feed(*SUB_AGENT, see="make")
        await app.feed(finished("c1", "Agent", "survey", "Gave up", status="error"), see="Gave up")
        assert app.text.rstrip().split("\n") == [
            " ▾ ✗ Agent survey",
            "     ✓ Read a.py",
            "     ⊘ Agent deeper  interrupted",
            "       ⊘ Run make  interrupted",
            "     Gave up",
        ]


async def test_a_transcript_of_one_agent_shows_only_that_agent():
    async with (app := Host(agent_id="main/c1")).run_test():
        await app.feed(*SUB_AGENT, see="make")
        assert "private words" in app.text
        assert "survey" not in app.text


async def test_memory_does_not_grow_with_the_output_of_calls():
    async with (app := Host()).run_test():
        tracemalloc.start()
        for number in range(200):
            body = f"+{number}\n" * 20_000
            app.transcript.apply(
                [finished("1", "Write", "a", body, kind="diff", body=body), finished("2", "Run", "b", body)]
            )
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert held < 2_000_000
        app.transcript.toggle_all()
        await app.sees("+199")


def test_importing_it_loads_no_markdown_parser():
    code = "import sys, jace.widgets.transcript; print('markdown_it' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True).strip() == "False"
