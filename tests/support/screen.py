"""The real App on a real agent under Pilot, driven by keys and read as text."""

import asyncio
import contextlib
import time

from rich.cells import cell_len
from textual import events
from textual._context import visible_screen_stack
from textual.keys import _character_to_key

from jace.app.tui.app import JaceApp
from jace.app.tui.look import look_of
from support.sessions import WiredSession

QUICK = {"ui.typing_pause": 0, "ui.answer_delay": 0}
"""Flags under which questions can be answered at once."""


class User:
    def __init__(self, app, pilot, agent=None):
        self.app, self.pilot, self.agent = app, pilot, agent

    @property
    def text(self):
        screen = self.app.screen
        # Between frames the layout may still hold a widget that has been removed, and that one cannot be drawn.
        if not all(widget.is_attached for widget in screen._compositor.visible_widgets):
            screen._refresh_layout()
        visible_screen_stack.set(self.app._background_screens)
        return "\n".join(strip.text.rstrip() for strip in screen._compositor.render_strips())

    def type(self, text):
        """All in one burst, which is far quicker than Pilot's key by key."""
        for character in text:
            key = {"\r": "enter", "\n": "ctrl+j", "\t": "tab", "\b": "backspace"}.get(character)
            self.app.post_message(events.Key(key or _character_to_key(character), character))

    def press(self, *keys):
        for key in keys:
            self.app.post_message(events.Key(key, None))

    def paste(self, text):
        self.app.post_message(events.Paste(text))

    async def submit(self, line):
        self.type(line)
        await self.until(lambda: self.app.prompt.text.endswith(line))
        self.press("enter")
        await self.until(lambda: not self.app.prompt.text or len(self.app.screen_stack) > 1)

    async def click(self, text):
        """On the last place where the screen shows `text`, once no pending layout moves it."""
        before = place = None
        while place is None or place != before:
            await self.pilot.pause(0.01)
            await self.sees(text)
            y, line = [(y, line) for y, line in enumerate(self.text.split("\n")) if text in line][-1]
            before, place = place, (cell_len(line[: line.rindex(text)]), y)
        await self.pilot.click(offset=place)

    async def presses_until(self, key, *texts):
        await self.until(lambda: all(text in self.text for text in texts) or self.press(key))

    async def sees_no(self, *texts):
        await self.until(lambda: not any(text in self.text for text in texts))

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.text for text in texts))

    async def is_asked(self, *texts):
        """All at one moment, or the question before could be the one that is armed."""

        def is_armed():
            questions = self.app.questions
            return questions.armed and questions.modal.has_focus_within

        await self.until(lambda: is_armed() and all(text in self.text for text in texts))

    async def until(self, condition, timeout=30, pause=0.02):
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, f"Waited in vain. The screen:\n{self.text}"
            await asyncio.sleep(pause)


def app_for(agent, opening=None):
    async def opened():
        return WiredSession(agent)

    return JaceApp(look_of(agent.config), opening or opened)


@contextlib.asynccontextmanager
async def running(app, size=(80, 24), agent=None):
    """The App survives an error in a widget, but a test does not."""
    async with app.run_test(size=size, notifications=True) as pilot:
        user = User(app, pilot, agent)
        await user.until(lambda: app.view.connected, pause=0.002)
        yield user
    for fault in app.faults.values():
        raise fault


def using(agent, size=(80, 24)):
    return running(app_for(agent), size, agent)
