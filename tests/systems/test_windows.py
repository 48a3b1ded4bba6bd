"""What only Windows does. scripts/test-windows runs these under Wine."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from jace.agent_core.policy.policy import Policy
from jace.agent_core.settings import atomic
from jace.agent_core.workspace.dependencies import lend_dependencies
from jace.agent_core.workspace.programs import find_program
from jace.agent_core.workspace.shell import find_bash, shell_command
from jace.agent_core.workspace.walk import remove_folder
from support.commands import execute
from support.gate import in_bash, read, shell
from support.hosts import eventually, hosted, live, runs
from support.model_server import Say, call
from support.runs import BIN, jace, results, said

pytestmark = [pytest.mark.skipif(os.name != "nt", reason="needs Windows"), pytest.mark.only_builtins]


@pytest.fixture
def git_bash():
    if not find_bash(os.environ):
        pytest.skip("needs Git Bash")


@pytest.fixture
def only_cmd(monkeypatch):
    monkeypatch.delenv("PROGRAMFILES")
    monkeypatch.setenv("PATH", os.pathsep.join(entry for entry in os.get_exec_path() if _has_no_shell(entry)))


def _has_no_shell(folder):
    return not any(find_program(name, {"PATH": folder}) for name in ("git", "pwsh", "powershell"))


def test_git_bash_gets_a_line_as_it_was_judged(git_bash):
    words = [r"a\\b", r"c\"d", "e\\", "中文", "*", "%PATH%", "two\nlines", "x" * 7_800]
    line = shell_command("printf '<%s>' " + " ".join(f"'{word}'" for word in words), os.environ)
    printed = subprocess.run(line, capture_output=True, stdin=subprocess.DEVNULL, check=True).stdout
    assert printed.decode() == "".join(f"<{word}>" for word in words)


def test_rules_and_read_only_commands_hold_for_git_bashs_spelling_of_paths(git_bash, make_config, project, home):
    for name in ("a.txt", "private.txt"):
        (project / name).touch()
    policy = Policy(
        make_config(
            {"permissions.deny": ["read_file(private.txt)"], "permissions.allow": ["execute_command(npm test)"]}
        )
    )
    here, in_temp = in_bash(project), f"/tmp/{project.relative_to(Path(tempfile.gettempdir()).resolve()).as_posix()}"
    expected = {
        "allow": ["ls", "cat a.txt 2>/dev/null", f"cd {here} && npm test", f"cat '{project}\\a.txt'", f"cat {here}/a*"],
        "ask": ["npm publish", f"ls {in_bash(home)}", f"cat {project.as_posix()[2:]}/a.txt", "cd /usr && cat a.txt"],
        "deny": [
            *(f"cat {here}/private.txt", f"cat {in_temp}/PRIVATE.txt", f"cd {here} && cat priv*"),
            *("rm -rf /", "rm -rf /c/*", "rm -rf /usr", "rm -rf ~", f"rm -rf {in_bash(home)}", "rm -rf C:/"),
        ],
    }
    judged = {line: policy.judge(shell(line)).outcome for lines in expected.values() for line in lines}
    assert judged == {line: outcome for outcome, lines in expected.items() for line in lines}
    assert policy.judge(read(f"{here}/a.txt")).outcome == "allow"
    assert "on the network or a device" in str(policy.judge(read(r"\\.\NUL\x")).reason)
    (project / "ls.exe").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(project), prepend=os.pathsep)
        assert Policy(make_config()).judge(shell("ls")).outcome == "ask"


def test_without_git_bash_no_line_is_taken_as_understood(only_cmd, make_config):
    assert Policy(make_config()).judge(shell("echo hello")).outcome == "ask"


def test_a_headless_turn_runs_a_command_and_a_hook_in_git_bash(git_bash, server, project, home):
    hook = {"type": "command", "command": 'echo "hook in bash ${BASH_VERSION:+yes}"'}
    (home / ".jace").mkdir()
    (home / ".jace/hooks.json").write_text(json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}))
    server.script(execute("echo '中文' && pwd"), "好了。")
    done = jace(project, "-p", "看看")
    assert (done.returncode, done.stdout.strip()) == (0, "好了。")
    assert "Run Git Bash in" in json.dumps(server.requests[0]["tools"])
    assert "hook in bash yes" in said(server.requests[0])
    assert "中文\n/" in results(server.requests[1])[0]


def test_a_projects_own_git_and_rg_are_never_run(server, project):
    for name in ("git.bat", "rg.bat", "pwsh.bat"):
        (project / name).write_text("@echo needle > ran.txt\r\n")
    server.script(Say(calls=[call("grep_code", pattern="needle")]), "Found.")
    assert jace(project, "-p", "Search").returncode == 0
    assert "rg.bat" in results(server.requests[1])[0] and not (project / "ran.txt").exists()


def test_a_file_is_replaced_once_its_reader_lets_go(project):
    (path := project / "a.txt").write_text("old")
    reader = path.open("rb")
    threading.Timer(0.2, reader.close).start()
    atomic.replace(path, b"new")
    assert path.read_text() == "new"


def test_read_only_files_such_as_gits_objects_are_replaced_and_deleted(project):
    (folder := project / "objects").mkdir()
    for name in "abc":
        atomic.replace(folder / name, b"old", mode=0o444)
    atomic.replace(folder / "a", b"new")
    atomic.remove_file(folder / "b")
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"a": "new", "c": "old"}
    remove_folder(folder)
    assert not folder.exists()


async def test_an_orphan_of_a_command_cannot_join_and_ends_with_its_host(only_cmd, server, project):
    import psutil

    session = await hosted(project, "--yes")
    await session.start()
    [host] = await eventually(live)
    (project / "orphan.py").write_text(
        f"""import os, pathlib, time
from jace.app.host.client import join
try:
    outcome = join(pathlib.Path({str(session.home)!r}), {host.id!r})
except Exception as error:
    outcome = error
pathlib.Path("draft").write_text(f"{{os.getpid()}} {{outcome}}")
os.rename("draft", "outcome")
time.sleep(100)
"""
    )
    (project / "start.py").write_text("import subprocess, sys; subprocess.Popen([sys.executable, 'orphan.py'])")
    server.script(execute(f'"{sys.executable}" start.py', background=True), "Started.")
    await session.wait(await session.send("Join"))
    await eventually((project / "outcome").exists)
    pid, _, outcome = (project / "outcome").read_text().partition(" ")
    assert "not from a command that an agent runs" in outcome
    assert not [each for each in psutil.Process(host.pid).net_connections() if each.status == psutil.CONN_LISTEN]
    psutil.Process(host.pid).kill()
    await eventually(lambda: not runs(int(pid)))
    await asyncio.wait_for(session.detach(), 30)


def test_a_copy_runs_with_the_projects_environment_though_it_may_make_no_links(project, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    (project / ".venv/Lib/site-packages/rates.py").write_text("print('ten')\n")
    (copy := tmp_path / "copy").mkdir()
    lend_dependencies(project, copy, os.environ)
    assert not any(path.is_symlink() for path in copy.rglob("*"))
    assert subprocess.check_output([copy / ".venv/Scripts/python.exe", "-m", "rates"], text=True) == "ten\n"


def test_a_subcommand_and_an_error_reach_a_pipe_as_utf8(server, project):
    assert jace(project, "task", "add", "扫地").returncode == 0
    assert "扫地" in jace(project, "task", "list").stdout
    assert "没有" in jace(project, "-C", "没有", "-p", "Hi.").stderr


def test_the_demo_runs_its_tests_and_leaves_the_home_folder_empty(only_cmd, home):
    tour = subprocess.run([BIN / "jace-tui", "--demo", "--yes"], input=b"go\n", capture_output=True, check=True)
    assert b"The tests pass" in tour.stdout, tour.stdout.decode()
    assert not list(home.iterdir())
