import os
import re
import threading
from pathlib import Path

import pytest

from jace.agent_core.agent import Agent
from jace.agent_core.engine.feature import Feature
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from jace.app.tui.app import JaceApp
from jace.app.tui.completion_popup import CompletionPopup
from jace.app.tui.first_frame import recall, remember
from support.screen import User, link_to
from support.terminal import ENTER, Terminal, installed

HEAVY = {"openai", "httpx2", "mcp", "git", "fastapi"}
HEAVY |= {"lancedb", "networkx", "libcst", "jedi", "PIL", "numpy"}


def imported_before_the_first_frame(project):
    # Python then names each import on the terminal, in order with what the screen draws.
    with Terminal([installed("jace-tui")], project, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}) as terminal:
        terminal.wait_until(lambda: b"scripted" in terminal.output and recall(origin(project)))
    before = terminal.output.partition(b"scripted")[0].decode(errors="replace")
    return set(re.findall(r"import time:[ \d]+\|[ \d]+\| +(\w+)", before))


def origin(project, **variables):
    return Origin(project, {**os.environ, **variables})


def settings(home, text):
    (home / ".jace").mkdir(exist_ok=True)
    (home / ".jace/config.toml").write_text(text)


def test_nothing_heavy_is_imported_before_the_first_frame_and_the_next_time_not_even_the_settings(server, project):
    first, second = imported_before_the_first_frame(project), imported_before_the_first_frame(project)
    assert {"textual", "pydantic"} <= first
    assert first & HEAVY == set()
    assert "textual" in second
    assert second & {*HEAVY, "pydantic"} == set()


def test_keys_that_come_before_the_agent_does_all_count_and_keep_their_order(server, project):
    remember(load(origin(project)), [])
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
    remember(load(origin(project)), [])
    agent, app = await make_agent(), JaceApp(recall(origin(project)))
    async with app.run_test() as pilot:
        user = User(app, pilot)
        user.type("ab\bcd")
        user.press("ctrl+c")
        user.type("ef")
        app.call_later(app.connect, await link_to(agent))
        await user.until(lambda: app.prompt.text.endswith("ef"))
        assert app.prompt.text == "ef"


async def test_completing_before_the_features_exist_makes_them_on_the_screens_thread(server, project):
    threads = []

    class Watcher(Feature):
        def tools(self):
            threads.append(threading.current_thread())
            return []

    remember(load(origin(project)), [])
    agent, app = Agent(project, features=[Watcher()]), JaceApp(recall(origin(project)))
    async with app.run_test():
        app.prompt.type("@")
        await CompletionPopup((await link_to(agent)).session, app.prompt, app.composer.popup).update()
    await agent.close()
    assert threads == [threading.current_thread()]


def test_an_agent_that_cannot_be_made_behind_the_first_frame_ends_it_with_the_cause(server, project, home):
    (home / "gone").mkdir()
    settings(home, '[permissions]\nadd_dirs = ["~/gone"]')
    remember(load(origin(project)), [])
    (home / "gone").rmdir()
    with Terminal([installed("jace-tui")], project) as terminal:
        assert terminal.wait_for_exit() == 2
        assert terminal.restored
    screen, _, after = terminal.output.rpartition(b"\x1b[?1049l")
    assert screen
    assert b"gone" in after
    assert b"Traceback" not in after


@pytest.mark.parametrize(
    "name", [".jace/config.toml", ".env", ".jace/themes/dark.toml", "../project/.jace/config.toml", "../project/.env"]
)
def test_an_opening_is_passed_over_once_a_file_of_settings_changes(project, home, name):
    remember(load(origin(project)), [])
    assert recall(origin(project))
    (home / name).parent.mkdir(exist_ok=True)
    (home / name).write_text("\n")
    assert recall(origin(project)) is None


def test_an_opening_is_passed_over_with_other_flags_or_variables_that_count(project, home):
    settings(home, '[ui]\ntheme = "${SHADE:-light}"')
    remember(load(origin(project)), [])
    assert recall(origin(project, TMUX_PANE="%3")).look.palette.name == "light"
    for name in ("SHADE", "JACE_MODEL", "GLM_API_KEY"):
        assert recall(origin(project, **{name: "dark"})) is None
    assert recall(Origin(project, dict(os.environ), {"ui.front_end": "inline"})) is None


@pytest.mark.parametrize("damage", [b"", b"{}", b"\xff\xfe", b"[" * 100_000], ids=range(4))
def test_a_damaged_opening_is_passed_over(project, home, damage):
    remember(load(origin(project)), [])
    (path,) = Path(home, ".jace/state/openings").iterdir()
    path.write_bytes(damage)
    assert recall(origin(project)) is None


def test_no_opening_is_kept_of_settings_that_have_changed_since_they_were_loaded(project, home):
    config = load(origin(project))
    settings(home, '[ui]\ntheme = "light"')
    remember(config, [], loaded=0)
    assert recall(origin(project)) is None


def test_no_opening_is_kept_outside_a_state_folder_that_was_moved(project, home):
    settings(home, '[folders]\nstate = "~/elsewhere"')
    remember(load(origin(project)), [])
    assert not (home / ".jace/state").exists()
