"""Deep folders, long files, many changes and slow commands."""

import signal
import subprocess
import tracemalloc

import pytest

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events import QuestionAsked, ToolFinished
from jace.agent_core.events.display import Display
from jace.agent_core.workspace.diffs import unified
from jace.widgets.pager import Pager
from support.changes import edit, git, says, shell, turn, write
from support.commands import when_exists
from support.every_feature import CALLS, Model, filled
from support.model_server import Say, call
from support.plans import held
from support.runs import notices, stored
from support.screen import using
from support.serving import KEY, named, serving
from support.terminal import Terminal, installed

DEEP = "/".join(["d"] * 1100)
SLOW_LINE = f"!{when_exists('go')}"


@pytest.fixture
def deep(project, tmp_path):
    """Python's own `makedirs` and `rmtree` cannot go this deep."""
    subprocess.run(["mkdir", "-p", DEEP], cwd=project, check=True)
    (project / DEEP / "prices.py").write_text("def round_price(value):\n    return value\n")
    (project / "cart.py").write_text("total = 1\n")
    git(project, "init", "-q")
    git(project, "add", ".")
    git(project, "commit", "-qm", "First")
    yield f"{DEEP}/prices.py"
    subprocess.run(["rm", "-rf", *tmp_path.iterdir()], check=True)


async def test_every_tool_has_a_call_for_the_benchmark(make_agent):
    assert {tool.name for tool in (await make_agent()).tools} <= {name for name, _ in CALLS}


async def test_tools_work_in_folders_1100_deep(make_agent, server, project, deep):
    agent = await make_agent({"checks.commands": ["true"]}, answers="yes")
    server.default = model = Model()
    calls = [(name, given) for name, given in CALLS if name.split("_")[0] in ("glob", "grep", "code", "search")]
    calls += [("read_file", {"path": deep}), ("git_status", {}), ("execute_command", {"command": "grep -rc price d"})]
    for name, given in calls:
        model.next_call = name, filled(given, symbol="round_price")
        assert (await agent.send("Go")).status == "success"
    assert [(each.tool, each.text[:99]) for each in stored(agent, ToolFinished) if each.status != "ok"] == []
    assert not notices(agent)


async def test_what_cannot_be_done_1100_folders_deep_names_the_limit(make_agent, server, project, deep):
    agent = await make_agent({"permissions.mode": "auto"}, answers="no")
    await turn(agent, server, write(f"e/{DEEP}/new.py", "new = 1"), edit(deep, "return", "yield"), shell("rm -r d"))
    texts = [each.text for each in stored(agent, ToolFinished)]
    assert ["over 100 folders deep" in text for text in texts[:2]] == [True, True]
    assert "over 100 folders deep" in str(stored(agent, QuestionAsked)[-1].question)
    assert (project / deep).exists() and not (project / "e").exists()


async def test_commands_work_in_folders_1100_deep(make_agent, server, project, deep):
    agent = await make_agent({"checks.commands": ["grep -q 1 cart.py"]}, answers="yes")
    server.default = "Done."
    server.script(Say(calls=[edit("cart.py", "1", "2")]))
    assert (await agent.send("Look at @d/")).checks[0].status == "failed"
    lines = ["/diff", "/undo", "/verify", "/graph round_price", "/init", "/worktree new a", "/worktree remove a"]
    for line in lines:
        assert not (outcome := await run_command(agent, line)).failed, (line, outcome.report.text[-300:])
    assert "RecursionError" not in str(agent.stored())


def test_a_diff_takes_memory_for_the_change_and_not_for_the_file():
    head, tail = "".join(f"{n}\n" for n in range(200_000)), "y\n" * 200_000
    before, after = f"{head}old\n{tail}", f"{head}new\n{tail}"
    tracemalloc.start()
    diff = unified(before, after)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert diff.body == "@@ -199998,7 +199998,7 @@\n 199997\n 199998\n 199999\n-old\n+new\n y\n y\n y"
    assert diff.lines == (200_001,) and peak < len(before) * 2


async def test_the_pager_numbers_a_long_diff_rightly_to_its_end(make_agent):
    body = unified("", "".join(f"value = {n}\n" for n in range(1, 5001))).body
    async with using(await make_agent()) as user:
        await user.app.push_screen(Pager(Display(verb="Write", kind="diff", body=body, path="a.py"), user.app.palette))
        await user.sees("1 + value = 1")
        await user.presses_until("G", "5000 + value = 5000")


async def test_a_diff_of_many_files_leaves_their_callers_to_a_diff_of_one(make_agent, server, project):
    for n in range(21):
        (project / f"m{n}.py").write_text(f"from m{n + 1} import f{n + 1}\ndef f{n}():\n    return f{n + 1}()\n")
    agent = await make_agent(answers="yes")
    await turn(agent, server, shell("sed -i 's/return/yield/' *.py"))
    whole = await says(agent, "/diff")
    assert whole.count("+    yield") == 21 and "/diff PATH" in whole and "m0.f0" not in whole
    assert "m0.py" in (await says(agent, "/diff m1.py")).partition("Callers and tests for m1.py")[2]


async def test_the_screen_shows_a_slow_command_until_esc_stops_it(make_agent):
    async with using(await make_agent()) as user:
        await user.submit(SLOW_LINE)
        await user.sees("Running !until", "esc stop")
        user.press("escape")
        await user.sees_no("Running !until", "esc stop")


async def test_http_tells_of_a_slow_command_and_cancels_it(server, make_config):
    async with serving(make_config(JACE_SERVER_KEY=KEY)) as api:
        thread = await api.thread(SLOW_LINE)
        (began,) = named(await api.read(thread, until="command_running"), "command_running")
        assert (began["line"], began["active"]) == (SLOW_LINE, True)
        assert (await api.data("POST", f"{thread}/cancel"))["cancelled"]
        assert (await api.data("GET", thread))["status"] == "idle"


def test_a_headless_run_tells_a_terminal_of_a_slow_command_and_ctrl_c_stops_it(server, project):
    with Terminal([installed("jace"), "-p", SLOW_LINE], project) as terminal:
        terminal.wait_for("Running !until")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.wait_for_exit() == 130


def test_a_headless_run_tells_a_terminal_of_a_slow_call(server, project):
    server.script(Say(calls=[call("sub_agent", task="Look around.")]), reply := held("Nothing."), "Done.")
    with Terminal([installed("jace"), "-p", "Go", "--yes"], project) as terminal:
        terminal.wait_for("Look around. ...")
        reply.hold.set()
        assert terminal.wait_for_exit() == 0
