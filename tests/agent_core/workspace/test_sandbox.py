import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from jace.agent_core.errors import SettingsError
from support.changes import git, on_disk
from support.commands import Sleepers, execute, result_of, until
from support.terminal import installed

SANDBOX = {"commands.sandbox": True}


@pytest.fixture
async def agent(bubblewrap, make_agent):
    return await make_agent(SANDBOX, answers="yes")


async def shell(agent, script):
    """Past the gate, so that only the sandbox stands in the way."""
    return await agent.workspace.run(["sh", "-c", script], dict(os.environ))


async def test_commands_write_in_the_project_and_nowhere_else(agent, server, project, home, outside):
    (project / "link").symlink_to(outside)
    (project / "try.sh").write_text(f"touch made {outside}/a link/b {home}/c")
    text = await result_of(agent, server, execute("sh try.sh"))
    assert text.count("Read-only file system") == 3
    assert (project / "made").exists()
    assert not [*outside.iterdir(), *home.glob("c")]
    assert "Commands run in a sandbox" in json.dumps(server.requests[0])


async def test_git_commits_but_its_hooks_and_config_cannot_be_changed(agent, project):
    git(project, "init", "-q")
    config = (project / ".git/config").read_text()
    await shell(agent, "touch .git/hooks/new; git config user.name Other; mv .git/hooks .git/old; mv .git old")
    assert (project / ".git/config").read_text() == config
    assert {".git/hooks/new", ".git/old", "old"}.isdisjoint(on_disk(project))
    await shell(agent, "touch a; git add a; git -c user.name=U -c user.email=u@example.com commit -m Inside")
    assert git(project, "log", "--format=%s") == "Inside\n"


async def test_a_folder_added_later_is_writable(agent, server, outside):
    agent.policy.add_dir(str(outside))
    await result_of(agent, server, execute(f"touch {outside}/made"))
    assert (outside / "made").exists()


async def test_searching_still_works(bubblewrap, make_agent, project):
    (project / "a.txt").write_text("needle\n")
    agent = await make_agent(SANDBOX)
    assert "a.txt" in (await agent.call("grep_code", {"pattern": "needle"})).text


async def test_tmp_is_private_and_lasts_between_commands(agent, outside):
    path = Path("/tmp", outside.name)
    await shell(agent, f"echo kept > {path}")
    assert (await shell(agent, f"cat {path}")).output == b"kept\n"
    assert not path.exists()


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"], ids=["loopback", "unix socket"])
async def test_a_server_outside_cannot_be_reached(agent, make_agent, outside, family):
    with socket.socket(family := socket.AddressFamily[family]) as listener:
        listener.bind(("127.0.0.1", 0) if family == socket.AF_INET else str(outside / "socket"))
        listener.listen()
        argv = [sys.executable, "-Sc", f"import socket; socket.socket({family:d}).connect({listener.getsockname()!r})"]
        assert (await (await make_agent()).workspace.run(argv, dict(os.environ))).code == 0
        assert b"ConnectionRefusedError" in (await agent.workspace.run(argv, dict(os.environ))).errors


@pytest.mark.parametrize("inside_project", [False, True])
async def test_jaces_keys_are_hidden(bubblewrap, make_agent, monkeypatch, project, home, outside, inside_project):
    jace_home = (project if inside_project else outside) / "jace-home"
    jace_home.mkdir()
    monkeypatch.setenv("JACE_HOME", str(jace_home))
    for path in (jace_home / "config.toml", home / ".env"):
        path.write_text("# private\n")
    (home / "notes").write_text("# public\n")
    done = await shell(await make_agent(SANDBOX), f"cat {jace_home}/config.toml ~/.env ~/notes")
    assert done.output == b"# public\n"


async def test_what_a_command_leaves_running_is_a_job_that_ends_with_jace(agent, server):
    sleepers = Sleepers()
    assert "background job 1" in await result_of(agent, server, execute(f"setsid {sleepers} & echo up"))
    await until(lambda: sleepers)
    await agent.close()
    await until(lambda: not sleepers)


async def test_without_bubblewrap_the_agent_does_not_start(make_agent, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SettingsError, match="bubblewrap"):
        await make_agent(SANDBOX)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tries bubblewrap")
def test_where_bubblewrap_fails_jace_says_why_and_does_not_start(server, project, tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    argv = [installed("jace"), "--sandbox", "-p", "Hello"]
    done = subprocess.run(argv, cwd=project, input="", capture_output=True, text=True, check=False)
    assert (done.returncode, server.requests) == (2, [])
    assert "setting up uid map" in done.stderr
    assert "Traceback" not in done.stderr
