"""`jace --ui plain`, driven through pipes."""

import os
import re
import signal
import subprocess
import threading
from functools import partial

import pytest

from support.model_server import Fail, Say, call
from support.terminal import installed

PLAIN = [installed("jace"), "--ui", "plain"]


def jace(project, lines, *flags):
    data = lines if isinstance(lines, bytes) else lines.encode()
    done = subprocess.run([*PLAIN, *flags], cwd=project, input=data, capture_output=True, timeout=90)
    return done.returncode, (done.stdout + done.stderr).decode()


def write(name):
    return Say(calls=[call("write_file", path=name, content="x\n")])


def results(server):
    return [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]


def test_piped_lines_answer_in_order(server, project):
    run = Say(calls=[call("execute_command", command="touch wrong")])
    server.script(write("a"), write("b"), write("c"), run, write("d"), write("e"), "Done.", "Bye.")
    code, output = jace(
        project, "go\nＹ\nn use tabs\ns\nm\ntouch right\na\n!echo $((40+2))\n/nope\nthanks\n/exit\nunread\n"
    )
    assert code == 0
    assert {path.name for path in project.iterdir()} == {"a", "right", "d", "e"}
    assert "use tabs" in results(server)[1]
    assert "skipped" in results(server)[2]
    assert output.count("42\n") == 1
    assert "Unknown command /nope" in output
    assert re.search(r"> /exit\nCarry on with: .*jace'? --ui plain --continue\n$", output)


def test_only_a_valid_answer_approves(server, project):
    server.script(write("a"), write("b"), write("c"), write("d"), "Done.", write("e"), "Done.")
    four = "what\n\na bug\nyes but\n"
    code, output = jace(project, f"go\n{four}y\n{four}q\n/help\nagain")
    assert code == 0
    assert [path.name for path in project.iterdir()] == ["a"]
    assert output.count("Rejected after 5 invalid answers") == 1
    assert "/clear" in output, "a command is kept for the prompt"
    assert "(end of input)" in output


def test_outside_text_has_no_control_codes_and_a_resume_shows_recent_turns(server, project, monkeypatch):
    nasty = "a\x1b[2Jb\x1b]0;title\x07c\r\x08\x9b1m"
    server.script("Oldest.", Say(nasty, piece=1, calls=[call("execute_command", command=f"echo '{nasty}'")]), "Newest.")
    _, output = jace(project, "\ufeffone\r\n".encode() + "你好，\\\n世界\ny\n".encode("gbk"))
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", output)
    assert "\nabc\n" in output
    assert r"\x1b[2J" in output, "what is approved is spelled out"
    assert "你好，\n世界" in server.requests[1]["messages"][-1]["content"]

    monkeypatch.setenv("JACE_CONSOLE__RECENT_TURNS", "1")
    server.script(Fail(401))
    code, output = jace(project, "more\n", "--continue")
    assert code == 1
    assert "1 earlier turn not shown" in output
    assert "Newest." in output
    assert "Oldest." not in output


def test_a_line_for_the_prompt_does_not_answer_the_trust_question(server, project):
    (project / ".jace").mkdir()
    (project / ".jace/config.toml").write_text('[permissions]\nmode = "auto"\n')
    server.script(write("a"), "Done.", write("b"), "Done.")
    _, output = jace(project, "go\ny\n")
    assert "(not answered)" in output
    assert "a always" in output, "the project's mode is not in force"
    jace(project, "y\ngo\n")
    assert (project / "b").exists()


def test_ctrl_c_cancels_the_turn_and_not_the_session(server, project):
    server.script(Say("Partial", hold=threading.Event()), "Second.")
    with subprocess.Popen(PLAIN, cwd=project, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"one\ntwo\n")
        server.wait_for(1)
        process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=90)[0].decode()
    assert process.returncode == 0
    assert output.index("cancelled") < output.index("Second.")


def test_without_a_model_a_message_fails_and_setup_connects_one(server, project, monkeypatch):
    for name in ("BASE_URL", "MODEL", "API_KEY", "CONTEXT_WINDOW"):
        monkeypatch.delenv(f"JACE_{name}")
    assert jace(project, "hello\n")[0] == 2
    server.key = "sk-typed-0123456789"
    server.script("ready", "Connected reply.")
    attempt = f"2\n{server.url}\n"
    code, output = jace(project, f"/model setup\n99\n{attempt}wrong\n{attempt}{server.key}\nscripted\n128k\nhello\n")
    assert code == 0
    assert "is not in the list" in output
    assert "Connected reply." in output
    assert server.key not in output


@pytest.mark.parametrize("linked", [False, True])
def test_the_command_to_carry_on_works_whether_or_not_jace_is_on_the_path(project, server, tmp_path, linked):
    server.script("First answer", "Second answer")
    (folder := tmp_path / "bin").mkdir()
    if linked:
        (folder / "jace").symlink_to(installed("jace"))
    run = partial(subprocess.check_output, cwd=project, text=True, env=os.environ | {"PATH": f"{folder}:{os.defpath}"})
    command = run(PLAIN, input="Hello\n").rpartition("Carry on with: ")[2]
    assert command.startswith("jace ") == linked
    assert "Second answer" in run(command, shell=True, input="More\n")
    assert "First answer" in str(server.requests[-1])
