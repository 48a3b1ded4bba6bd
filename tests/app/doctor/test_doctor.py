"""`jace doctor`, run as a user runs it."""

import os
import subprocess
import threading

import pytest

from support.mcp_setup import scripted, write_servers
from support.model_server import Say, call
from support.terminal import Terminal, installed

PING = Say(calls=[call("ping", word="ready")])


@pytest.fixture
def doctor(project):
    def run(*words, **variables):
        command = [installed("jace"), "doctor", *words]
        ran = subprocess.run(command, cwd=project, env=os.environ | variables, text=True, capture_output=True)
        assert ran.stderr == ""
        return ran.returncode, " ".join(ran.stdout.split())

    return run


@pytest.mark.installed
def test_a_sound_setup_passes_and_an_untrusted_server_is_not_started(doctor, server, project, home):
    server.script(PING)
    write_servers(mine=scripted())
    write_servers(project / ".jace" / "mcp.json", theirs={"command": "touch", "args": [str(home / "ran")]})
    code, said = doctor()
    assert code == 0
    for line in ("ok API keys", "scripted made a tool call", "ok MCP mine:", "ok git", "ok ripgrep", "warn trust"):
        assert line in said
    assert len(server.requests) == 1
    assert not (home / "ran").exists()
    assert not (home / ".jace" / "sessions").exists()


def test_a_model_that_writes_its_call_as_text_passes(doctor, server):
    server.script('<tool_call>{"name": "ping", "arguments": {"word": "ready"}}</tool_call>')
    code, said = doctor()
    assert code == 0 and "It came as text" in said


def test_a_refused_key_is_named_and_never_printed(doctor, server):
    server.key = "another"
    code, said = doctor()
    assert code == 1
    assert "did not accept the key" in said and "JACE_API_KEY" in said
    assert os.environ["JACE_API_KEY"] not in said


def test_each_failure_is_told_with_its_fix(doctor, server, home):
    server.script("I would rather talk.")
    write_servers(gone={"command": "no-such-program"})
    code, said = doctor(PATH=str(home))
    assert code == 1
    assert "called no tool" in said and "Fix: Pick a model with tool calling" in said
    assert "FAIL MCP gone:" in said and "mcp.json" in said
    assert "Fix: Install git" in said
    assert "3 checks failed" in said


def test_a_silent_model_is_given_up(doctor, server):
    server.script(Say("late", hold=threading.Event()))
    code, said = doctor("--timeout", "0.2")
    assert code == 1
    assert "no answer in 0.2 s" in said


def test_broken_settings_are_a_finding_and_the_other_checks_still_run(doctor, home):
    (home / ".jace").mkdir()
    (home / ".jace" / "config.toml").write_text("[limits]\nmax_stepz = 3\n")
    code, said = doctor()
    assert code == 1
    assert "FAIL settings" in said and "max_stepz" in said and "skip model" in said and "ok git" in said


def test_no_model_a_state_folder_that_is_a_file_and_a_small_terminal(project, home):
    (home / ".jace").mkdir()
    (home / "file").touch()
    (home / "settings.toml").touch()
    command = [installed("jace"), "doctor", "--config", str(home / "settings.toml")]
    with Terminal(command, project, size=(70, 60), env=os.environ | {"JACE_HOME": str(home / "file")}) as terminal:
        assert terminal.wait_for_exit() == 1
        said = " ".join(terminal.text.split())
    assert "FAIL state" in said and "No model is set" in said and "warn terminal It is 70x60" in said


@pytest.mark.parametrize("words", [("jace", "doctr"), ("jace-tui", "doctor")])
def test_a_subcommand_that_is_taken_for_a_folder_is_pointed_out(project, words):
    ran = subprocess.run([installed(words[0]), words[1]], cwd=project, text=True, capture_output=True)
    assert ran.returncode == 2
    assert "Did you mean: jace doctor" in ran.stderr
