import asyncio
import gc

from textual.app import App
from textual.screen import Screen
from textual.strip import Strip
from textual.widgets import Static

from jace.widgets.textual_fixes import FixedTextArea, after, forget_removed_widgets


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


async def test_the_lines_of_a_removed_widget_are_let_go():
    def is_kept():
        gc.collect()
        return any(isinstance(each, Strip) and "long gone" in each.text for each in gc.get_objects())

    async with App().run_test() as pilot:
        await pilot.app.push_screen(Screen())
        await pilot.app.screen.mount(Static("long gone"))
        await pilot.pause()
        await pilot.app.pop_screen()
        await pilot.pause()
        assert is_kept()
        forget_removed_widgets()
        assert not is_kept()
