"""The welcome, the sidebar, the palette and the switches, on the real core."""

import threading

from jace.agent_core.commands.dispatch import all_commands, run_command
from jace.agent_core.events import ContextMeasured, Spent
from jace.agent_core.events.changes import FileChange, FilesChanged, Version
from jace.agent_core.events.messages import Usage
from jace.agent_core.events.search import IndexProgress
from support.model_server import Say, call
from support.screen import QUICK, using
from support.sessions import WiredSession

BEGUN = ContextMeasured(used=2000, window=200_000, estimated=False)
WIDE = (140, 30)


async def test_the_welcome_gives_way_to_the_conversation_and_is_not_shown_on_resume(server, make_agent):
    server.script("Hello there")
    agent = await make_agent(QUICK)
    async with using(agent) as user:
        await user.sees("Jace 0.", "scripted", f"{len(list(agent.tools))} tools · 3 skills", "shift+tab")
        await user.submit("hi")
        await user.sees("Hello there")
        await user.sees_no("3 skills")
    await agent.close()
    async with using(await make_agent(QUICK, resume="latest")) as user:
        await user.sees("Hello there")
        assert "3 skills" not in user.text


async def test_a_panel_shows_once_it_has_data_and_opens_its_details_by_click_or_key(server, make_agent):
    agent = await make_agent(QUICK)
    async with using(agent, WIDE) as user:
        await user.sees("3 skills")
        assert "Context" not in user.text
        agent.emit(BEGUN)
        await user.sees("Context")
        assert "Cost" not in user.text and "Changes" not in user.text
        agent.emit(Spent(model="m", platform="p", usage=Usage(input=1000, cached=900), cost={"CNY": 0.21}))
        await user.sees("Cost  ¥0.21", "cache 90%")
        agent.emit(ContextMeasured(used=180_000, window=200_000, estimated=False, warn_at=150_000))
        path = "很长的文件夹/" * 9 + "[b]cart.py"
        agent.emit(FilesChanged(files=(FileChange(path=path, added=4, removed=1, after=Version(mode=0o100644)),)))
        await user.sees("180K/200K!", "90%", "Changes  1 file +4 −1", "[b]cart.py")
        for opening in (lambda: user.click("Cost  "), lambda: user.pilot.press("f3")):
            await opening()
            await user.sees("Cost by turn")
            user.press("escape")
            await user.sees_no("Cost by turn")


async def test_the_sidebar_folds_away_when_narrow_and_can_still_be_called_up(make_agent, make_config):
    async with using(await make_agent(QUICK), WIDE) as user:
        user.agent.emit(BEGUN)
        await user.sees("Context")
        await user.pilot.resize_terminal(80, 24)
        await user.sees_no("Context")
        user.press("ctrl+b")
        await user.sees("Context")
        await user.submit("/sidebar")
        await user.sees_no("Context")
        await user.pilot.resize_terminal(*WIDE)
        await user.sees("Context")
    assert make_config().settings.ui.sidebar


async def test_a_hidden_sidebar_and_status_bar_stay_hidden_on_the_next_run(make_agent, make_config):
    async with using(await make_agent(QUICK), WIDE) as user:
        user.agent.emit(BEGUN)
        await user.sees("Context", "ctrl+p palette")
        user.press("shift+tab", "ctrl+b")
        await user.submit("/statusbar off")
        await user.sees_no("Context", "ctrl+p palette")
        await user.until(lambda: not make_config().settings.ui.status_bar)
        assert user.agent.policy.mode == "edits"
    async with using(await make_agent(QUICK), WIDE) as user:
        user.agent.emit(BEGUN)
        await user.sees("3 skills", "scripted")
        assert "Context" not in user.text and "ctrl+p palette" not in user.text


async def test_a_switch_that_cannot_be_saved_holds_for_the_run_and_says_so(make_agent):
    agent = await make_agent(QUICK)
    agent.config.home.mkdir(exist_ok=True)
    agent.config.file.write_text("broken = ,\n")
    assert "this run only" in (await WiredSession(agent).command("/mouse off")).report.text
    assert not agent.config.settings.ui.mouse
    assert (await run_command(agent, "/mouse perhaps")).failed


async def test_shift_tab_cycles_the_permission_modes(make_agent):
    agent = await make_agent(QUICK)
    async with using(agent) as user:
        for mode in ("edits", "auto", "read-only", "ask"):
            user.press("shift+tab")
            await user.sees(f" {mode} ─")
            assert agent.policy.mode == mode


async def test_the_palette_runs_commands_and_actions_and_keeps_the_draft(make_agent):
    async with using(await make_agent(QUICK)) as user:
        user.type("my draft")
        for words, result in (("cancel", "Nothing is running"), ("next permission", " edits ─")):
            user.press("ctrl+p")
            await user.sees("Commands and actions")
            user.type(words + "\r")
            await user.sees(result)
            await user.sees_no("Commands and actions")
        assert user.app.prompt.text == "my draft"


async def test_no_timer_runs_once_a_turn_is_over(server, make_agent):
    release = threading.Event()
    server.script(Say("Working", hold=release))
    async with using(await make_agent(QUICK), WIDE) as user:

        def ticking():
            timers = (
                timer for node in (user.app, *user.app.screen.walk_children(with_self=True)) for timer in node._timers
            )
            return [timer for timer in timers if timer._task and not timer._task.done() and timer._active.is_set()]

        await user.submit("go")
        await user.sees("Answering")
        assert ticking()
        release.set()
        await user.until(lambda: not ticking())


async def test_every_screen_opens_in_a_tiny_terminal(make_agent):
    async with using(await make_agent(QUICK), (20, 5)) as user:
        for line in ("/keys", "/theme", "/model setup"):
            await user.submit(line)
            await user.until(lambda: len(user.app.screen_stack) == 2 and user.app.focused and user.text)
            user.press("escape")
            await user.until(lambda: len(user.app.screen_stack) == 1)


async def test_help_ends_with_every_name_in_view_at_80x24(make_agent):
    agent = await make_agent(QUICK)
    async with using(agent) as user:
        await user.submit("/help")
        await user.sees("Basics", *(f"/{command.name}" for command in all_commands(agent)))
        await user.presses_until("pageup", "Commands", "Stop the running turn")


async def test_the_sidebar_lists_edits_when_snapshots_are_off(server, make_agent):
    server.script(Say(calls=[call("write_file", path="new.py", content="a\nb\n")]), "Done.")
    async with using(await make_agent({**QUICK, "snapshots.enabled": False}, answers="yes"), WIDE) as user:
        await user.submit("write")
        await user.sees("Changes  1 file +2")


async def test_the_status_bar_shows_how_far_the_index_is(make_agent):
    agent = await make_agent(QUICK)
    async with using(agent) as user:
        progress = IndexProgress(doing="Parsing", done=3, total=1200)
        await user.until(lambda: agent.emit(progress) and "Parsing 3/1,200 · esc stops" in user.text)
        agent.emit(IndexProgress(doing=""))
        await user.sees_no("Parsing")


async def test_a_tiny_window_says_so_until_it_grows_and_a_narrow_one_shows_every_answer(server, make_agent, project):
    server.script(Say(calls=[call("write_file", path="new.py", content="a")]), "Done.")
    async with using(await make_agent(QUICK, answers="ask"), (20, 5)) as user:
        await user.submit("write")
        await user.is_asked("Too small", "Write new.py?", "y Approve", "n Reject")
        await user.pilot.resize_terminal(30, 8)
        await user.sees("medium risk", "y Approve", "n Reject")
        user.press("a")
        await user.until(lambda: any("see the rules" in note.message for note in user.app._notifications))
        await user.pilot.resize_terminal(40, 20)
        await user.sees("y Approve", "a Always", "n Reject", "s Skip", "m Modify")
        await user.sees_no("Too small")
        await user.click("y Approve")
        await user.until((project / "new.py").exists)
