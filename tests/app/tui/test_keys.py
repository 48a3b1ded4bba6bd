"""The key sheet and `[ui.keys]`."""

import asyncio
import threading

import pytest
from textual.screen import Screen
from textual.widgets import Input

from jace.agent_core.commands.dispatch import run_command
from jace.app.tui.keys import Keymap, catalogue
from support.model_server import Say
from support.screen import QUICK, using


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({"app.sidbar": "f5"}, "Did you mean app.sidebar?"),
        ({"app.sidebar": "ctl+b"}, "'ctl+b' is not a key"),
        ({"app.sidebar": ""}, "is not a key"),
        ({"app.sidebar": "b"}, "b is needed for typing"),
        ({"app.sidebar": "enter"}, "enter is needed for typing"),
        ({"app.sidebar": "ctrl+p"}, "ctrl+p is the key of app.palette"),
        ({"app.sidebar": "ctrl+r"}, "ctrl+r is the key of prompt.search"),
    ],
)
def test_a_bad_rebinding_is_left_out_with_its_reason(table, problem):
    keymap = Keymap({**table, "app.keys": "f7"})
    assert keymap.changes == {"app.keys": "f7"}
    assert len(keymap.problems) == 1 and problem in keymap.problems[0]


def test_keys_are_read_as_people_write_them_and_can_be_swapped():
    keymap = Keymap({"app.sidebar": "Ctrl-P", "app.palette": "control + b, Shift+Alt+F5", "app.keys": "alt+?"})
    assert not keymap.problems
    assert list(keymap.changes.values()) == ["ctrl+p", "ctrl+b,alt+shift+f5", "alt+question_mark"]


def test_every_key_has_a_description_and_the_apps_keys_take_none_from_the_prompt():
    bindings = catalogue()
    assert all(binding.description for binding in bindings.values())
    first = {key for binding in bindings.values() if binding.priority for key in binding.key.split(",")}
    assert not first & {key for name, b in bindings.items() if name.startswith("prompt.") for key in b.key.split(",")}


async def test_rebound_keys_work_and_show_in_the_hints_and_the_sheet(server, make_agent, home):
    (home / ".jace").mkdir()
    (home / ".jace" / "config.toml").write_text(
        '[ui.keys]\napp.keys = ["f7", "f10"]\n"app.cancel" = "ctrl+x"\n"app.nothing" = "f5"\n'
    )
    server.script(Say("Working", hold=threading.Event()))
    agent = await make_agent(QUICK)
    async with using(agent, (120, 40)) as user:
        await user.sees("f7 shows the keys", '"app.nothing" is ignored')
        user.press("f10")
        await user.sees("f7, f10", "New line", "Always allow")
        user.press("escape")
        await user.sees_no("Always allow")
        await user.submit("go")
        await user.sees("Answering", "ctrl+x stop")
        user.press("ctrl+x")
        await user.until(lambda: not agent.busy)
    assert ("f7, f10", "Key sheet", "app.keys") in (await run_command(agent, "/keys")).report.rows


async def test_a_question_mark_opens_the_sheet_only_on_an_empty_prompt(make_agent):
    async with using(await make_agent(QUICK)) as user:
        user.type("?")
        await user.sees("Anywhere")
        user.press("end")
        await user.sees_no("Anywhere")
        user.press("escape")
        await user.sees("3 skills")
        await user.until(lambda: len(user.app.screen_stack) == 1)
        user.type("why?")
        await user.until(lambda: user.app.prompt.text == "why?")


async def test_what_is_typed_while_a_screen_opens_reaches_its_box(make_agent):
    async with using(await make_agent(QUICK)) as user:
        app = user.app

        class Slow(Screen):
            async def on_mount(self):
                await asyncio.sleep(0.1)
                await self.mount(box := Input())
                self.set_focus(box)

        app.push_screen(Slow())
        user.type("quick words")
        await user.sees("quick words")
        assert app.screen.query_one(Input).value == "quick words"
