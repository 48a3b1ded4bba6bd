import asyncio

from textual.app import App

from jace.widgets.timers import after


async def test_a_timer_that_is_overdue_as_it_starts_still_fires():
    fired = asyncio.Event()
    async with (app := App()).run_test():
        after(app, 1e-9, fired.set)
        await asyncio.wait_for(fired.wait(), 30)
    assert fired.is_set()
