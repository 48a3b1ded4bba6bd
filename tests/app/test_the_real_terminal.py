"""`!!COMMAND` and Esc twice, in a real terminal whose session runs in a host."""

import pytest

from support.runs import said
from support.terminal import ENTER, ESCAPE, Terminal, installed

LOGIN = '!!test -t 1 && read -sp "Pass""word: " p && echo $p > kept'


@pytest.mark.parametrize("ui", ["full", "inline", "plain"])
def test_a_command_gets_the_terminal_under_the_deny_rules_and_the_audit(server, project, home, ui):
    server.script("Heard you.")
    command = [installed("jace"), "--ui", ui, "--deny", "execute_command(touch *)"]
    with Terminal(command, project, size=(100, 50)) as terminal:
        terminal.wait_for_session()
        terminal.submit("!!touch denied")
        terminal.wait_for("forbids")
        terminal.submit(LOGIN)
        terminal.wait_for("Password:")
        terminal.send(f"hunter2{ENTER}")
        terminal.wait_for("exit 0")
        terminal.submit("Go on")
        terminal.wait_for("Heard you.")
    assert (project / "kept").read_text() == "hunter2\n" and not (project / "denied").exists()
    assert "echo $p" in said(server.requests[0]) and "hunter2" not in said(server.requests[0])
    audit = "".join(file.read_text() for file in (home / ".jace/audit").glob("*.jsonl"))
    assert "touch denied" in audit and "echo $p" in audit


@pytest.mark.parametrize("ui", ["full", "inline"])
def test_esc_twice_goes_back_to_a_message_and_returns_its_text(server, project, ui):
    server.script("First reply.", "Second reply.", "Third reply.")
    with Terminal([installed("jace"), "--ui", ui], project, size=(100, 50)) as terminal:
        terminal.wait_for_session()
        for message, reply in (("Keep this", "First reply."), ("Use tea", "Second reply.")):
            terminal.submit(message)
            terminal.wait_for(reply)
        terminal.wait_until(lambda: "esc stop" not in terminal.text)
        terminal.send(ESCAPE * 2)
        terminal.wait_for("Go back to before")
        terminal.send(ENTER)
        terminal.wait_for("The conversation is back")
        terminal.send(" leaves")
        terminal.wait_for("Use tea leaves")
        terminal.send(ENTER)
        terminal.wait_for("Third reply.")
    assert "First reply." in said(server.requests[2]) and "Second reply." not in said(server.requests[2])
