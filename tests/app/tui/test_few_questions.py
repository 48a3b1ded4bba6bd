"""Approvals and plan reviews in a real pseudo-terminal."""

import pytest

from support.commands import execute
from support.model_server import Say, call
from support.plans import Cast, submit, task, write
from support.terminal import ENTER, Terminal, installed


def command(line):
    return call("execute_command", command=line)


def test_a_risk_has_a_reason_and_one_call_of_a_reply_is_refused_alone(server, project):
    (project / "src").mkdir()
    calls = [command("mkdir docs"), command("rm -r src"), call("write_file", path="a.txt", content="its text\n")]
    server.script(execute("touch a"), Say(calls=calls), "Finished.")
    with Terminal([installed("jace-tui")], project) as terminal:
        terminal.wait_for_session()
        terminal.submit("Go")
        terminal.wait_for("medium risk · It changes files in the project.", "y Approve")
        terminal.send("ｙ")
        terminal.wait_for("these 3 calls", "high risk · It deletes src with everything", "its text", "y Approve")
        terminal.send("２")
        terminal.wait_for("[ ] 2 Run rm -r src", "To be rejected: #2.")
        terminal.send("Ｙ")
        terminal.wait_for("Finished.")
    assert sorted(path.name for path in project.iterdir()) == ["a", "a.txt", "docs", "src"]


def test_a_files_text_is_modified_as_it_is(server, project):
    edits = [{"old_string": "one", "new_string": "1"}, {"old_string": "three", "new_string": "3"}]
    server.script(
        write("a.txt", 'one\n"two"\n'), Say(calls=[call("edit_file", path="a.txt", edits=edits)]), "Finished."
    )
    with Terminal([installed("jace-tui")], project) as terminal:
        terminal.wait_for_session()
        terminal.submit("Go")
        terminal.wait_for("Write a.txt?", "y Approve")
        terminal.send("m")
        terminal.wait_for("The file's text", '│ "two" ')
        terminal.submit("three")
        terminal.wait_for("Edit a.txt?", "y Approve")
        terminal.send("m")
        terminal.wait_for("The new text", "── 2 ──")
        terminal.submit("rd")
        terminal.wait_for("Finished.")
    assert (project / "a.txt").read_text() == '1\n"two"\n3rd'


def test_a_review_shows_the_planners_warning_and_running_the_plan_approves_its_checks(server, project):
    (project / "a.sh").write_text("echo ran >> log\n")
    plan = call("submit_plan", tasks=[task("a", check="sh a.sh"), task("b", "a", check="sh a.sh")])
    Cast(server).script("planner", "Beware of the dog.", Say("It bites.", calls=[plan]))
    with Terminal([installed("jace-tui")], project) as terminal:
        terminal.wait_for_session()
        terminal.submit("/plan Feed it")
        terminal.wait_for("Run this plan?", "$ sh a.sh", "enter Run")
        review = terminal.text.partition("Run this plan?")[2]
        assert review.index("Beware of the dog.") < review.index("It bites.") < review.index("Title a")
        terminal.send(ENTER)
        terminal.wait_for("Result b.")
        terminal.wait_until(lambda: (project / "log").read_text() == "ran\nran\n")


def test_a_long_warning_says_that_it_is_cut_and_expands(server, project):
    warning = "**Beware**:\n\n" + "\n".join(f"- point {number}" for number in range(20))
    Cast(server).script("planner", Say(warning, calls=[call("submit_plan", tasks=[task("a")])]))
    with Terminal([installed("jace-tui")], project) as terminal:
        terminal.wait_for_session()
        terminal.submit("/plan Feed it")
        terminal.wait_for("│ Beware:", "16 more lines · ctrl+o", "Title a", "enter Run")
        terminal.send("\x0f")
        terminal.wait_for("│ Beware:", "point 5")
        terminal.repeat("\x1b[6~", lambda: "point 19" in terminal.text)


@pytest.mark.parametrize("front_end", [["jace-tui"], ["jace", "--ui", "inline"]], ids=["full screen", "inline"])
def test_the_sandbox_is_chosen_at_an_approval_and_left_for_one_command(
    bubblewrap, server, project, outside, monkeypatch, front_end
):
    monkeypatch.delenv("JACE_PERMISSIONS__OFFER_SANDBOX")
    (project / "a.sh").write_text(f"touch {outside}/a\n")
    server.script(Say(calls=[command("mkdir docs"), command("mkdir src")]), execute("sh a.sh"), "Finished.")
    with Terminal([installed(front_end[0]), *front_end[1:]], project) as terminal:
        terminal.wait_for_session()
        terminal.submit("Go")
        terminal.wait_for("mkdir src", "in this project")
        terminal.wait_until(lambda: "b sandbox" in terminal.text.lower())
        terminal.send("b")
        terminal.wait_for("Run outside the sandbox?")
        terminal.wait_until(lambda: "y approve" in terminal.text.lower())
        assert not (outside / "a").exists()
        terminal.send("y")
        terminal.wait_for("Finished.", "sandboxed")
    assert all(path.exists() for path in (project / "docs", project / "src", outside / "a"))


def test_a_long_reason_for_a_new_plan_says_that_it_is_cut_and_expands(server, project):
    failing = task("a", check="seq -f 'line %g of the output' 20; false")
    Cast(server).script("planner", submit(failing), Say("Beware.", calls=[call("submit_plan", tasks=[task("b")])]))
    with Terminal([installed("jace-tui")], project) as terminal:
        terminal.wait_for_session()
        terminal.submit("/plan Feed it")
        terminal.wait_for("enter Run")
        terminal.send(ENTER)
        terminal.wait_for("│ Beware.", "│ Task a failed", "more lines · ctrl+o", "Title b", "enter Run")
        terminal.send("\x0f")
        terminal.repeat("\x1b[6~", lambda: "│ line 20 of the output" in terminal.text)


def test_a_click_on_the_mode_lists_the_modes_and_keeps_the_draft(server, project):
    with Terminal([installed("jace-tui")], project) as terminal:
        terminal.wait_for_session()
        terminal.send("a draft")
        terminal.wait_for("a draft")
        terminal.click("ask ─╮")
        terminal.wait_for("› /permissions", "read-only", "a draft", "ask ─╮")
