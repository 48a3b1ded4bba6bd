"""A full disk, a read-only home, damaged stores, no git, no network and a tiny terminal."""

import os
import socket
import subprocess
from functools import partial

import pytest

from support.changes import edit, shell, write
from support.model_server import Say
from support.runs import results, said
from support.terminal import CTRL_D, ENTER, Terminal, installed


@pytest.fixture
def jace(warm, server, project, home):
    """Runs `jace -p`, which must neither show nor log a traceback."""
    (project / "a.txt").write_text("old\n")

    def run(prompt, *steps, **options):
        server.script(*(step if isinstance(step, str) else Say(calls=[step]) for step in steps))
        done = warm.run(project, "-p", prompt, "--yes", "--continue", **options)
        logged = [path.read_text() for path in home.glob(".jace/logs/debug.log")]
        assert "Traceback" not in "".join([done.stderr, *logged])
        return done

    return run


def test_a_full_disk_is_named_and_leaves_files_and_the_session_whole(jace, server, project):
    jace("First.", "Noted.")
    done = jace("Second.", edit("a.txt", "old", "x" * 50_000), file_bytes=30_000)
    assert done.returncode == 1 and "cannot be saved anywhere" in done.stderr
    assert any("a.txt" in line and "File too large" in line for line in done.stderr.splitlines())
    assert {path.name: path.read_text() for path in project.iterdir()} == {"a.txt": "old\n"}
    assert "damaged" not in jace("Third.", "Fine.").stderr
    assert all(words in said(server.requests[-1]) for words in ("First.", "Noted.", "Second."))


def test_what_a_full_disk_could_not_take_outlasts_a_restart(bubblewrap, server, project, home):
    """The only disk is a small one, and the file system in memory is a new one for each run."""
    server.default, small = "Noted.", home / ".jace"
    small.mkdir()
    run = f"TMPDIR={small} bwrap --dev-bind / / --tmpfs /dev/shm {installed('jace')} --continue -p"
    script = f"{run} First.; cat /dev/zero > {small}/fill; {run} '{'Second. ' * 2000}'; rm {small}/fill; {run} Third."
    disk = ["bwrap", "--dev-bind", "/", "/", "--size", "8000000", "--tmpfs", str(small), "sh", "-c", script]
    done = subprocess.run(disk, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert "No space left on device. It is kept" in done.stderr
    assert [said(server.requests[-1]).count(words) for words in ("First.", "Noted.", "Third.")] == [1, 2, 1]


def test_an_edit_whose_record_a_full_disk_kept_from_the_log_can_be_undone(warm, server, project, home):
    (project / "a").write_text("old\n")
    server.script(Say(calls=[edit("a", "old", "new")]), "Done.")
    warm.run(project, "-p", "Measure", "--yes")
    (log,) = home.glob(".jace/sessions/*/log.jsonl")
    room = log.read_bytes().index(b'"of_turn"')
    (project / "a").write_text("old\n")
    server.script(Say(calls=[edit("a", "old", "new")]), "Done.")
    assert "not being saved" in warm.run(project, "-p", "Measure", "--yes", file_bytes=room).stderr
    assert (project / "a").read_text() == "new\n"
    assert "Restored a" in warm.run(project, "-p", "/undo", "--continue", "--yes").stdout
    assert (project / "a").read_text() == "old\n"


def test_a_session_that_never_reached_the_disk_is_not_listed_as_damaged(jace):
    assert "not being saved" in jace("Hello. " * 999, "Hi.", file_bytes=2_000).stderr
    assert "no sessions yet" in jace("/sessions").stdout


def test_with_a_read_only_home_work_goes_on_and_what_cannot_be_saved_is_named(jace, server, project, home):
    home.chmod(0o555)
    locked_out = partial(jace, unprivileged=True)
    done = locked_out("Work.", edit("a.txt", "old", "new"), shell("cat a.txt"), "Done.")
    assert (done.returncode, results(server.requests[-1])[-1].strip()) == (0, "new")
    assert "not being saved" in done.stderr
    for command in ("/save We use tabs", "/task new Ship", "/goal set Ship", "/config set limits.max_steps 5"):
        done = locked_out(command)
        assert (done.returncode, "Permission denied" in done.stderr) == (1, True), command


@pytest.mark.parametrize("part", ["**/*", "side.git/objects/**/*", "side.git/refs/**/*"])
def test_a_damaged_snapshot_store_spoils_no_file_and_can_be_started_afresh(jace, project, home, part):
    jace("One.", shell("echo one > a.txt"), "Done.")
    damaged = [path for path in home.glob(f".jace/snapshots/*/{part}") if path.is_file()]
    assert damaged
    for path in damaged:
        path.chmod(0o600)
        path.write_bytes(b"\xff junk")
    assert jace("Two.", write("b.txt", "two\n"), shell("touch c.txt"), "Done.").returncode == 0
    jace("/restore 2")
    assert (project / "a.txt").read_text() in ("old\n", "one\n")

    assert jace("/snapshot clean").returncode == 0
    before = (project / "a.txt").read_text()
    assert "error" not in jace("Three.", shell("echo three > a.txt"), "Done.").stderr
    assert (jace("/undo").returncode, (project / "a.txt").read_text()) == (0, before)


def test_without_git_edits_are_still_undone(jace, project, home):
    bare = partial(jace, PATH=str(home))
    assert "git is not installed" in bare("Edit.", edit("a.txt", "old", "new"), "Done.").stderr
    assert (bare("/undo").returncode, (project / "a.txt").read_text()) == (0, "old\n")


def test_with_a_git_that_does_not_run_edits_are_still_undone(jace, project, home):
    (home / "git").write_text("#!/bin/sh\nexit 1\n")
    (home / "git").chmod(0o755)
    broken = partial(jace, PATH=str(home))
    assert "git does not run" in broken("Edit.", edit("a.txt", "old", "new"), "Done.").stderr
    assert (broken("/undo").returncode, (project / "a.txt").read_text()) == (0, "old\n")


def test_with_a_broken_gitconfig_a_command_is_still_undone(jace, project, home):
    (home / ".gitconfig").write_text("[broken")
    jace("Remove.", shell("find . -name '*.txt' -delete"), "Done.")
    assert not (project / "a.txt").exists()
    assert (jace("/undo").returncode, (project / "a.txt").read_text()) == (0, "old\n")


def test_without_a_network_the_address_is_named_and_the_message_is_kept(jace, server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        done = jace("A long brief.", JACE_BASE_URL=url)
    assert (done.returncode, "cannot be reached" in done.stderr, url in done.stderr) == (1, True, True)
    jace("Again.", "Fine.")
    assert "A long brief." in said(server.requests[-1])


def test_a_tiny_terminal_says_so_and_keeps_what_was_typed(server, project):
    server.script("Heard.")
    # A copy, since readline has put LINES and COLUMNS into the real environment.
    with Terminal([installed("jace-tui")], project, env=dict(os.environ)) as terminal:
        terminal.wait_for_session(timeout=60)
        terminal.send("a draft")
        terminal.wait_for("a draft")
        terminal.resize(20, 5)
        terminal.wait_until(lambda: b"Too small" in terminal.output)
        terminal.resize(80, 24)
        terminal.wait_for("a draft")
        terminal.send(ENTER)
        terminal.wait_for("Heard.")
        terminal.send(CTRL_D)
        assert terminal.wait_for_exit() == 0
