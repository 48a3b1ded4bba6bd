"""What macOS does differently, as far as Linux can show it: a disk that ignores case, and Jace's own branches."""

import os
import subprocess
import sys

import psutil
import pytest

from jace.agent_core.errors import SettingsError
from jace.agent_core.policy.policy import Policy
from jace.agent_core.workspace.process import PosixProcessTree
from jace.agent_core.workspace.sandbox import Sandbox
from support.disks import ignoring_case
from support.gate import read, shell, turn, write
from support.hosts import runs
from support.model_server import Say, call
from support.runs import jace, results, wait_until

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
AS_MACOS = (
    "import runpy, sys; sys.platform = 'darwin'; sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
)


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    with ignoring_case(folder, tmp_path / "image"):
        yield folder


@pytest.fixture
def project(request, tmp_path):
    (folder := (request.getfixturevalue("disk") if "disk" in request.fixturenames else tmp_path) / "project").mkdir()
    return folder


@pytest.mark.outside("exfat-fuse")
def test_another_spelling_gets_past_no_guard(disk, project, make_config, monkeypatch):
    for name in ("private.txt", ".env", ".git/config", ".ssh/config", "own/config.toml", "../me/notes.txt"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("")
    monkeypatch.setenv("HOME", str(disk / "me"))
    monkeypatch.setenv("JACE_HOME", str(project / "own"))
    allowed = ["write_file", "execute_command"]
    policy = Policy(make_config({"permissions.allow": allowed, "permissions.deny": ["read_file(private.txt)"]}))
    assert policy.judge(write("NEW.txt")).outcome == policy.judge(shell("rm -rf BUILD")).outcome == "allow"
    for spell in (str, str.upper):
        actions = [
            *(read(spell(name)) for name in ("private.txt", ".env", ".ssh/config", "own/config.toml")),
            *(write(spell(name)) for name in (".git/config", "own/config.toml", "own/hooks.json")),
            shell(f"cat {spell('private.txt')}"),
            shell(f"rm -rf ../{spell('project')}"),
        ]
        assert [action for action in actions if policy.judge(action).outcome == "allow"] == []
        assert policy.judge(shell(f"rm -rf ../{spell('me')}")).outcome == "deny"


@pytest.mark.outside("exfat-fuse")
async def test_a_file_under_another_spelling_is_not_overwritten_unread_and_keeps_its_name(
    disk, project, server, make_agent
):
    (project / "README.md").write_text("old\n")
    await turn(
        await make_agent(answers="yes"),
        server,
        call("write_file", path="readme.md", content="lost\n"),
        call("read_file", path="Readme.md"),
        call("edit_file", path="Readme.md", old_string="old", new_string="new"),
    )
    assert {path.name: path.read_text() for path in project.iterdir()} == {"README.md": "new\n"}


def test_a_project_below_a_linked_folder_works_by_either_path(server, tmp_path):
    """As /tmp and /var lead into /private."""
    (real := tmp_path / "private/var/project").mkdir(parents=True)
    (tmp_path / "var").symlink_to("private/var")
    (real / "a.txt").write_text("seen")
    linked = tmp_path / "var/project"
    reads = [call("read_file", path=f"{linked}/a.txt"), call("execute_command", command=f"cat {linked}/a.txt")]
    server.script(Say(calls=reads), "One.", "Two.")
    assert jace(tmp_path, "-C", str(linked), "-p", "Read").returncode == 0
    assert all("seen" in result for result in results(server.requests[1]))
    assert jace(real, "-p", "Again", "--continue").returncode == 0
    assert len(results(server.requests[2])) == 2


def test_without_linuxs_means_a_command_still_ends_with_its_process_group(tmp_path):
    def spawn(keeper, **options):
        return subprocess.Popen([sys.executable, "-c", AS_MACOS, *keeper[-2:]], cwd=tmp_path, **options)

    tree = PosixProcessTree(["/bin/sh", "-c", "trap '' TERM; sleep 100 & echo $! > pid; exit 3"], os.environ, spawn)
    assert tree.wait() == (3, True)
    left = int((tmp_path / "pid").read_text())
    assert psutil.Process(left).ppid() != tree.child.pid
    tree.end()
    wait_until(lambda: not runs(left))
    tree.child.kill()  # In a container, nothing may collect the orphan that the keeper waits for.
    tree.wait_for_all()


def test_the_sandbox_says_that_it_needs_linux(make_config, monkeypatch):
    config = make_config()
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(SettingsError, match="it needs Linux"):
        Sandbox(config)
