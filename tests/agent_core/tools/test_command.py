import asyncio
import re
import subprocess

import pytest

from jace.agent_core import events as ev
from support.commands import Sleepers, execute, needs_proc, result_of, until, when_exists
from support.model_server import Say, call
from support.runs import stored
from support.tool_calls import files_in

KEY = "sk-test-0123456789abcdef"


@pytest.fixture
async def agent(make_agent):
    return await make_agent(answers="yes")


async def run(agent, command, **arguments):
    return await agent.call("execute_command", {"command": command, **arguments})


async def test_output_errors_and_the_exit_code_reach_the_model(agent, server, project):
    text = await result_of(agent, server, execute("pwd; echo 错误 >&2; echo last; exit 3"))
    assert text == f"{project}\n错误\nlast\n[Exit 3.]"
    assert stored(agent, ev.ToolFinished)[0].status == "error"


async def test_a_silent_or_killed_command_says_how_it_ended(agent):
    assert (await run(agent, "true")).text == "[Exit 0, no output.]"
    assert "signal 9" in (await run(agent, "kill -9 $$")).text


async def test_signals_have_their_usual_effect(agent):
    assert (await run(agent, "yes | head -1")).text == "y"


async def test_output_shows_while_the_command_runs(agent, server, project):
    server.script(execute(f"echo early; {when_exists('go')}; echo late"), "Done.")
    shown = ""
    with agent.events() as events:
        agent.submit("Run it.")
        async for event in events:
            if isinstance(event, ev.ToolOutput):
                shown += event.text
                assert (project / "go").exists() or shown == "early\n"
                (project / "go").touch()
            elif isinstance(event, ev.TurnEnded):
                break
    assert shown == "early\nlate\n"


@needs_proc
@pytest.mark.parametrize(
    "shape",
    [
        "sh -c '{0} & {0}'",
        "trap '' TERM; {0} & {0}",
        "(env -i setsid {0} &); nohup {0} >/dev/null 2>&1",
        "set -m; {0} & timeout 200 {0}",
    ],
)
async def test_cancel_ends_every_process_and_keeps_the_output(agent, server, shape):
    sleepers = Sleepers()
    server.script(execute("echo partial; " + shape.format(sleepers)))
    turn = asyncio.create_task(agent.send("Run it."))
    await until(lambda: len(sleepers) == 2)
    agent.cancel()
    assert (await turn).status == "cancelled"
    await until(lambda: not sleepers)
    assert "partial" in stored(agent, ev.ToolFinished)[0].text


@needs_proc
async def test_a_cancelled_command_may_clean_up_first(agent, server, project):
    sleepers = Sleepers()
    server.script(execute(f"trap ': > cleaned' TERM; {sleepers} & wait"))
    agent.submit("Run it.")
    await until(lambda: sleepers)
    agent.cancel()
    await until((project / "cleaned").exists)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat", "Exit 0"),
        ("read x </dev/tty", "/dev/tty"),
        ("git commit --allow-empty", "empty commit message"),
        ("git -p log", "first words"),
        ("$EDITOR notes", "Exit 1"),
    ],
)
async def test_nothing_waits_for_a_person(make_agent, project, home, monkeypatch, command, expected):
    (home / ".gitconfig").write_text("[user]\nname=A\nemail=a@example.com\n[core]\neditor=sleep 99\npager=sleep 99\n")
    monkeypatch.setenv("EDITOR", "sleep 99")
    script = "git init -q && git commit -q --allow-empty -m 'first words'"
    await asyncio.to_thread(subprocess.run, script, shell=True, cwd=project, check=True)
    assert expected in (await run(await make_agent(), command, timeout=30)).text


async def test_long_output_is_cut_to_head_and_tail_and_the_log_has_the_rest(agent, server):
    text = await result_of(agent, server, execute("seq 1 200000"))
    head, left_out, first, last, tail, log = re.fullmatch(
        r"(.*\n)\[([\d,]+) bytes left out, lines (\d+)-(\d+)\]\n(.*\n)\[Whole output: read_file or grep_code (\S+)\]",
        text,
        re.DOTALL,
    ).groups()
    middle = "".join(f"{n}\n" for n in range(int(first), int(last) + 1))
    assert 25_000 < len(text) <= 30_000
    assert head + middle + tail == "".join(f"{n}\n" for n in range(1, 200_001))
    assert left_out == f"{len(middle):,}"
    page = await result_of(agent, server, Say(calls=[call("read_file", path=log, offset=100_000, limit=1)]))
    assert page.startswith("100000│100000\n")


async def test_a_small_window_gets_less(make_agent, monkeypatch):
    monkeypatch.setenv("JACE_CONTEXT_WINDOW", "8000")
    text = (await run(await make_agent(), "seq 1 20000")).text
    assert len(text) <= 4000
    assert text.startswith("1\n2\n")
    assert "\n20000\n" in text


async def test_the_log_is_capped_and_the_model_is_told(make_agent):
    agent = await make_agent({"commands.log_bytes": 1000})
    result = await run(agent, "seq 1 20000")
    assert len(agent.read_blob(result.display.log)) == 1000
    assert "First part of the output" in result.text


async def test_commands_get_no_key_and_nothing_from_env_files(make_agent, project, home, monkeypatch):
    (project / ".env").write_text("DB=real\n")
    (home / ".env").write_text("FROM_HOME=private\n")
    monkeypatch.setenv("PLAIN", "kept")
    result = await run(await make_agent(), 'echo "$DB,$FROM_HOME,${#JACE_API_KEY},$PLAIN"')
    assert result.text == ",,0,kept"


async def test_a_setting_passes_named_variables(make_agent, project):
    (project / ".env").write_text("DB=real\nOTHER=no\n")
    agent = await make_agent({"commands.pass_env": ["DB", "JACE_API_KEY", "UNSET"]})
    assert (await run(agent, 'echo "$DB,$OTHER,${#JACE_API_KEY}"')).text == f"real,,{len(KEY)}"


async def test_a_printed_key_is_stored_nowhere(agent, server, project, home):
    (project / "notes.txt").write_text(f"key={KEY}\n")
    assert await result_of(agent, server, execute("cat notes.txt")) == "key=[redacted]"
    await agent.close()
    kept = files_in(home)
    assert any(path.suffix == ".log" for path in kept)
    assert not [path for path in kept if KEY.encode() in kept[path]]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"command": "  "}, "empty"),
        ({"command": "touch made", "timeout": -1}, "positive number"),
        ({"command": "touch made #" + "x" * 140_000}, "too long"),
    ],
    ids=["empty", "negative timeout", "too long"],
)
async def test_a_bad_call_is_explained_and_not_run(agent, project, arguments, expected):
    assert expected in (await agent.call("execute_command", arguments)).text
    assert not (project / "made").exists()


async def test_a_projects_colour_tests_see_no_setting_of_jaces(hands):
    assert (await hands.execute_command(command='echo "${NO_COLOR-unset}"')).text == "unset"
