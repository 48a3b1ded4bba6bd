"""An error in a widget is shown and logged, and the session goes on."""

import pytest
from textual.widget import Widget
from textual.widgets import Static

from support.screen import QUICK, using


class Faulty(Widget):
    def __init__(self, place):
        super().__init__()
        self.place, self.clicks = place, 0
        self.styles.height = "auto" if place == "layout" else 1

    def fail(self, *places):
        if self.place in places:
            raise ValueError(f"[/x] in {self.place}")

    def on_mount(self):
        self.run_worker(self.work())
        self.set_timer(0.01, lambda: self.fail("timer"))
        self.fail("mount")

    async def work(self):
        self.fail("worker")

    def render(self):
        self.fail("render", "layout")
        return "faulty"

    def on_click(self):
        self.clicks += 1
        self.fail("handler")


@pytest.mark.parametrize("place", ["mount", "handler", "render", "layout", "worker", "timer"])
async def test_the_session_outlives_an_error(place, server, make_agent, caplog):
    server.script("Still here")
    async with using(await make_agent(QUICK)) as user:
        await user.sees("scripted")
        widget = Faulty(place)
        await user.app.screen.mount(widget)
        await user.pilot.pause()
        clicks = 0 if place in ("render", "layout") else 2
        for _ in range(clicks):
            await user.pilot.click(widget)
        await user.sees(f"ValueError: [/x] in {place}")
        await user.submit("hello")
        await user.sees("Still here")
        await user.app.screen.mount(Static("Laid out"))
        await user.sees("Laid out", "ValueError")
        assert widget.clicks == clicks
        assert user.text.count("ValueError") == 1
        await widget.remove()
        user.app.faults.clear()
    assert [str(record.exc_info[1]) for record in caplog.records if record.exc_info] == [f"[/x] in {place}"]
