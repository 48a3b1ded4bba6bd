import asyncio
import os
import re
import sys
import threading
from pathlib import Path

import psutil
import pytest

from jace.agent_core.agent import Agent
from jace.agent_core.engine.feature import Feature
from jace.app.tui.app import JaceApp
from jace.app.tui.completion_popup import CompletionPopup
from jace.app.tui.look import look_of
from jace.themes.palette import PALETTES
from support.hosts import live
from support.screen import User, app_for
from support.sessions import WiredSession
from support.terminal import CTRL_D, ENTER, Terminal, installed

HEAVY = {"openai", "httpx2", "mcp", "git", "fastapi"}
HEAVY |= {"lancedb", "networkx", "libcst", "jedi", "PIL", "numpy"}


def settings(home, text):
    (home / ".jace").mkdir(exist_ok=True)
    (home / ".jace/config.toml").write_text(text)


def test_the_screen_has_the_users_theme_but_imports_neither_the_engine_nor_the_settings(server, project, home):
    settings(home, '[ui]\ntheme = "light"')
    server.script("Hello to you.")
    # Python then names each import on the terminal.
    environ = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1", "COLORTERM": "truecolor"}
    with Terminal([installed("jace-tui")], project, env=environ) as terminal:
        terminal.wait_until(lambda: b"scripted" in terminal.output)
        terminal.send(f"hi{ENTER}")
        terminal.wait_until(lambda: b"to you." in terminal.output)
        terminal.send(CTRL_D)
        assert terminal.wait_for_exit() == 0
    imported = set(re.findall(r"import time:[ \d]+\|[ \d]+\| +([\w.]+)", terminal.output.decode(errors="replace")))
    assert "textual" in imported
    unwanted = {*HEAVY, "pydantic", "jace.agent_core.agent", "jace.agent_core.settings.load"}
    assert imported & unwanted == set()
    dark, light = (";".join(map(str, bytes.fromhex(PALETTES[name].background[1:]))) for name in ("dark", "light"))
    assert f"48;2;{light}".encode() in terminal.output
    assert f"48;2;{dark}".encode() not in terminal.output
    assert live() == []


@pytest.mark.parametrize(
    ("chosen", "answer", "theme"),
    [("", "ffff/ffff/f0f0\a", "light"), ("", "18/18/18\x1b\\", "dark"), ('theme = "dark"', "ff/ff/ff\a", "dark")],
)
def test_a_light_terminal_gets_the_light_theme_unless_one_is_chosen(server, project, home, chosen, answer, theme):
    settings(home, f"[ui]\n{chosen}")
    with Terminal([installed("jace-tui")], project, env=os.environ | {"COLORTERM": "truecolor"}) as terminal:
        terminal.wait_for("scripted")
        assert (b"\x1b]11;?" in terminal.output) == (not chosen)
        terminal.send(f"a\x1b]11;rgb:{answer}b")
        terminal.wait_for_session()
        terminal.wait_for("│ ab ")
        terminal.wait_until(lambda: f"#{terminal.screen.buffer[2][0].bg}" == PALETTES[theme].background)


def test_keys_that_come_before_the_agent_does_all_count_and_keep_their_order(server, project):
    server.script("Hello to you.")
    with Terminal([installed("jace-tui")], project) as terminal:
        terminal.send(f"你好 therex\x7f?{ENTER}")
        terminal.wait_for("Hello to you.")
    assert "你好 there?" in str(server.requests[0]["messages"][-1]["content"])


def test_an_enter_that_was_typed_ahead_sends_and_what_follows_is_the_next_draft(server, project):
    server.script("Hello to you.")
    with Terminal([installed("jace-tui")], project) as terminal:
        terminal.send(f"hi{ENTER}and more")
        terminal.wait_for("Hello to you.", "│ and more")
    assert server.requests[0]["messages"][-1]["content"] == "hi"


async def test_a_key_of_the_app_does_not_overtake_those_that_waited_with_it(server, project, make_agent):
    agent, session = await make_agent(), asyncio.Future()
    app = app_for(agent, lambda: session)
    async with app.run_test() as pilot:
        user = User(app, pilot)
        user.type("ab\bcd")
        user.press("ctrl+c")
        user.type("ef")
        app.call_later(session.set_result, WiredSession(agent))
        await user.until(lambda: app.prompt.text.endswith("ef"))
        assert app.prompt.text == "ef"


async def test_the_first_frame_names_the_model_and_takes_typing_before_there_is_a_session(server, make_agent):
    app = JaceApp(look_of((await make_agent()).config, new_session=True), asyncio.Future)
    async with app.run_test() as pilot:
        user = User(app, pilot)
        user.type("early")
        await user.until(lambda: "early" in user.text)
        assert "scripted" in user.text.splitlines()[-1]
        assert not {"transcript", "agents", "questions", "sidebar", "activity"} & vars(app.view).keys()


async def test_completing_before_the_features_exist_makes_them_on_the_screens_thread(server, project):
    threads = []

    class Watcher(Feature):
        def tools(self):
            threads.append(threading.current_thread())
            return []

    agent = Agent(project, features=[Watcher()])
    app = app_for(agent, asyncio.Future)
    async with app.run_test():
        app.prompt.type("@")
        await CompletionPopup(WiredSession(agent), app.prompt, app.composer.popup).update()
    await agent.close()
    assert threads == [threading.current_thread()]


def test_an_agent_that_cannot_be_made_behind_the_first_frame_ends_it_with_the_cause(server, project, home):
    settings(home, '[permissions]\nadd_dirs = ["~/gone"]')
    with Terminal([installed("jace-tui")], project) as terminal:
        assert terminal.wait_for_exit() == 2
        assert terminal.restored
    screen, _, after = terminal.output.rpartition(b"\x1b[?1049l")
    assert screen
    assert b"gone" in after
    assert b"Traceback" not in after


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_first_host_keeps_neither_the_screens_terminal_nor_its_pipes(server, project):
    inherited = project.parent / "inherited"
    with Terminal(["sh", "-c", 'exec "$0" 9>"$1"', installed("jace-tui"), str(inherited)], project) as terminal:
        terminal.wait_for_session()
        host = psutil.Process(live()[0].pid)
        assert (host.parent().name(), host.terminal()) == ("jace-tui", None)
        held = {str(link.resolve()) for link in Path(f"/proc/{host.pid}/fd").iterdir()}
        assert not held & {str(inherited), host.parent().terminal()}
        terminal.send(CTRL_D)
        assert terminal.wait_for_exit() == 0
