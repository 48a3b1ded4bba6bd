"""Which keys answer a question, and which were meant for the prompt."""

import asyncio

import pytest
from prompt_toolkit.buffer import Buffer

from jace.agent_core.settings.core_tables import Ui
from jace.app.console.dialogue import Key, Menu
from jace.app.console.inline.keys import Keypress

MENU = Menu("Run?", (Key("y", "yes", "approve"), Key("a", "always", "always")), enter="y")


@pytest.mark.parametrize(("invalid", "keys", "draft"), [("", "also", "also"), ("w", "as", "was"), ("", "a\bI", "I")])
async def test_a_word_goes_to_the_prompt_whole(invalid, keys, draft):
    prompt = Buffer()
    keypress = Keypress(prompt, Ui(typing_pause=600))
    keypress.menu = MENU
    if invalid:
        keypress.press(invalid)
        keypress.press("\n")
        assert await keypress.reply(MENU) == invalid
    for key in keys:
        keypress.press(key)
    reply = asyncio.create_task(keypress.reply(MENU))
    while not (prompt.text or reply.done()):
        await asyncio.sleep(0)
    assert (prompt.text, reply.done(), keypress.armed) == (draft, False, False)
    reply.cancel()
