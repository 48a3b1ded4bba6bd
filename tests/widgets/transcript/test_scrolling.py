from jace.agent_core import events as ev
from jace.agent_core.events.messages import Reply
from jace.themes.palette import PALETTES
from support.transcript import Host, answer, finished, started


def commands(number, **fields):
    return [finished("1", "Run", f"job{n}", f"output of {n}", **fields) for n in range(number)]


async def test_it_follows_only_at_the_bottom_and_marks_new_output_otherwise():
    async with (app := Host()).run_test() as pilot:
        await app.feed(ev.TextDelta(text="".join(f"line {n}\n" for n in range(500))), see="line 499")
        app.transcript.scroll_relative(y=-30)
        await app.until(lambda: "line 469" in app.rows[-1])
        before = app.rows
        await app.feed(ev.TextDelta(text="the end"), see="new output")
        assert app.rows[:-1] == before[:-1]
        await pilot.click(offset=(70, 23))
        await app.until(lambda: "the end" in app.text)
        await app.feed(ev.TextDelta(text="\nand more"), see="and more")
        assert "new output" not in app.text


async def test_the_reader_keeps_their_place_through_resize_theme_and_opening_everything():
    async with (app := Host()).run_test() as pilot:
        await app.feed(*commands(30), answer(" ".join(f"w{n}" for n in range(2000))), see="w1999")
        app.transcript.scroll_relative(y=-40)
        await app.until(lambda: "w1999" not in app.text)
        before = app.rows
        await pilot.resize_terminal(50, 24)
        await app.until(lambda: app.rows != before and before[0].split()[0] in app.rows[0].split())
        await pilot.resize_terminal(80, 24)
        app.transcript.set_palette(PALETTES["light"])
        app.transcript.toggle_all()
        await pilot.pause()
        assert app.rows == before
        assert app.screen.get_style_at(0, 0).bgcolor.name == PALETTES["light"].background


async def test_the_keyboard_moves_between_blocks_opens_them_and_scrolls():
    async with (app := Host()).run_test() as pilot:
        await app.feed(*commands(60), see="job59")
        app.transcript.browse()
        await pilot.press("up", "enter")
        await app.until(lambda: "output of 58" in app.text)
        await pilot.press("space", "home")
        await app.until(lambda: "job0" in app.rows[0])
        await pilot.press("pagedown")
        await app.until(lambda: "job24" in app.rows[0])
        await pilot.press("end")
        await app.until(lambda: "job59" in app.rows[-1])
        assert "output of" not in app.text
        await pilot.press("right")
        await app.sees("output of 59", "esc close")


async def test_typing_or_escape_gives_the_keyboard_back_and_loses_no_key():
    async with (app := Host()).run_test() as pilot:
        await app.feed(*commands(3), see="job2")
        app.transcript.browse()
        await app.sees("▎")
        app.type("ok go 中文")
        await app.until(lambda: app.prompt.value == "ok go 中文" and "▎" not in app.text)
        app.transcript.browse()
        await pilot.press("escape")
        assert app.focused is app.prompt


async def test_a_queued_message_does_not_pull_the_reader_down():
    async with (app := Host()).run_test():
        await app.feed(*commands(60), see="job59")
        app.transcript.scroll_home(animate=False)
        await app.sees("job0")
        await app.feed(ev.UserMessage(text="queued long ago"), see="new output")
        assert "job0" in app.rows[0]


async def test_a_long_fence_gets_its_exact_colours_after_it_has_streamed():
    text = '```python\n"""\n' + "import this\n" * 200
    async with (app := Host()).run_test():
        await app.feed(ev.TextDelta(text=text), see="import")
        await app.feed(ev.TextDelta(text='import last\n"""'), see="last")
        app.transcript.apply([answer(text + 'import last\n"""')])
        await app.until(lambda: app.screen.get_style_at(5, app.row_of("last")).color.name == PALETTES["dark"].string)


async def test_one_call_opens_every_block_and_the_next_folds_them():
    async with (app := Host()).run_test():
        await app.feed(*commands(3), see="job2")
        app.transcript.toggle_all()
        await app.until(lambda: app.text.count("output of") == 3)
        app.transcript.toggle_all()
        await app.until(lambda: "output of" not in app.text)
        assert "job2" in app.text


async def test_only_what_is_in_view_is_drawn_however_long_the_session():
    async with (app := Host({"out": "failure"})).run_test():
        await app.feed(*commands(10_000, status="error", blob="out"), see="job9999")
        app.transcript.scroll_home()
        await app.until(lambda: "job0" in app.rows[0])
        assert len(app.blobs_read) < 40
        assert not app.transcript.children


async def test_a_spinner_and_streaming_lay_nothing_out_and_no_timer_outlives_them():
    async with (app := Host()).run_test() as pilot:
        await app.feed(*commands(40), started("2", "Run", "slow"), see="slow")
        await pilot.pause()
        layouts = []
        app.screen.screen_layout_refresh_signal.subscribe(app, layouts.append, immediate=True)
        before = app.text
        await app.until(lambda: app.text != before)
        await app.feed(ev.ToolOutput(call_id="2", text="a\nb\ngrown"), see="grown")
        await app.feed(finished("2", "Run", "slow"), see="✓ Run slow")
        await app.feed(ev.TextDelta(text="A paragraph.\n\n" * 30 + "The end"), see="The end")
        await app.feed(ev.AssistantMessage(reply=Reply(text="A paragraph.\n\n" * 30 + "The end.")), see="The end.")
        await app.until(lambda: all(timer._task.done() for timer in app.transcript._timers))
        assert layouts == []
