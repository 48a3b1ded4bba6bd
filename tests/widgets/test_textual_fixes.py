import asyncio

from textual.app import App

from jace.widgets.textual_fixes import FixedTextArea, after


async def test_a_timer_that_is_overdue_as_it_starts_still_fires():
    fired = asyncio.Event()
    async with (app := App()).run_test():
        after(app, 1e-9, fired.set)
        await asyncio.wait_for(fired.wait(), 30)
    assert fired.is_set()


async def test_an_undo_that_takes_the_scrollbar_away_does_not_fail():
    async with App().run_test(size=(20, 5)) as pilot:
        await pilot.app.mount(box := FixedTextArea())
        box.insert("line\n" * 30)
        await pilot.pause()
        box.undo()
        await pilot.pause()
        assert (box.text, box.cursor_location) == ("", (0, 0))
