"""When servers run, and what happens when one is slow, dead or rude."""

import asyncio
import os

import psutil
import pytest

from jace.agent_core.engine.runner import Assignment
from jace.agent_core.events import QuestionAsked, UserMessage
from jace.agent_core.events.board import AgentStarted
from jace.agent_core.events.questions import Answer
from jace.agent_core.features.language_servers import doctor, servers
from jace.agent_core.session import Session
from support.model_server import Say, call
from support.runs import notices, said, stored, wait_until
from support.tool_calls import edit, lay_out

GO = {"a.go": "package a\n\n// fine\n"}
BREAK = edit("a.go", "fine", "BAD one")
ASKING = {"permissions.mode": "edits"}


def answering(agent, choice):
    async def answer(events):
        async for event in events:
            if isinstance(event, QuestionAsked):
                agent.answer(event.id, Answer(choice=choice))

    return asyncio.create_task(answer(agent.events()))


def questions(agent):
    return [each.question for each in stored(agent, QuestionAsked)]


async def gone(pid):
    await asyncio.to_thread(wait_until, lambda: not psutil.pid_exists(pid))


async def test_one_question_when_the_model_stops_covers_the_checks_and_is_kept(working_on, gopls, server):
    files = GO | {"Makefile": "test:\n\tls a.go\n"}
    flags = ASKING | {"checks.enabled": True, "permissions.allow": ["execute_command(make test)"]}
    hands = await working_on(files, flags, answers="ask")
    person = answering(hands.agent, "yes")
    server.script(Say(calls=[BREAK]), "Done.", "Noted.")
    await hands.agent.send("Break it.")
    (question,) = questions(hands.agent)
    assert "make test" in question.text and "gopls" in question.text
    assert "BAD one" not in said(server.requests[1]).rpartition("Edited")[2] and "a.go:3" in said(server.requests[2])
    person.cancel()
    later = await working_on({}, flags, answers="no")
    assert "BAD two" in await later.told_after(edit("a.go", "one", "two"))


async def test_a_no_is_kept_until_the_command_allows_them(working_on, gopls):
    hands = await working_on(GO, ASKING, answers="ask")
    person = answering(hands.agent, "no")
    assert await hands.told_after(BREAK) == await hands.told_after(edit("a.go", "one", "two")) == ""
    assert [question.topic for question in questions(hands.agent)] == ["language_servers"] and not gopls.starts
    person.cancel()
    report = (await Session(hands.agent).command("/lsp on")).report
    assert ("Go", "gopls", "Not running") in report.rows and "may run" in report.text
    assert "BAD three" in await hands.told_after(edit("a.go", "two", "three"))


@pytest.mark.parametrize(
    ("answers", "flags", "change"),
    [
        ("no", ASKING, BREAK),
        ("ask", ASKING, edit("notes.md", "", "BAD\n")),
        ("yes", {"language_servers.enabled": False}, BREAK),
    ],
)
async def test_with_nobody_there_no_such_file_or_the_setting_off_nothing_starts_or_asks(
    working_on, gopls, answers, flags, change
):
    hands = await working_on(GO, flags, answers)
    assert await hands.told_after(call("read_file", path="a.go"), change) == ""
    assert not gopls.starts and not questions(hands.agent)


async def test_the_projects_own_program_is_never_the_server(working_on, gopls, project, monkeypatch):
    lay_out(project, {"bin/gopls": "#!/bin/sh\ntouch ran\n"})
    (project / "bin/gopls").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project / 'bin'}{os.pathsep}{os.environ['PATH']}")
    hands = await working_on(GO)
    assert "BAD one" in await hands.told_after(BREAK) and not (project / "ran").exists()


async def test_a_server_starts_at_a_read_gets_no_keys_and_ends_with_the_session(working_on, gopls):
    hands = await working_on(GO)
    await hands.read_file(path="a.go")
    await asyncio.to_thread(wait_until, lambda: gopls.starts)
    await hands.together(BREAK)
    (start,) = gopls.starts
    assert "sk-test" not in str(start["environ"])
    await hands.agent.close()
    await gone(start["pid"])


@pytest.mark.parametrize("fixed_meanwhile", [False, True])
async def test_a_slow_server_holds_no_step_and_its_findings_come_later_if_they_still_hold(
    working_on, gopls, server, monkeypatch, fixed_meanwhile
):
    monkeypatch.setattr(servers, "STEP_SECONDS", 0.01)
    (gopls.folder / "hold").touch()
    hands = await working_on(GO)
    assert await hands.told_after(BREAK) == ""
    if fixed_meanwhile:
        assert await hands.told_after(edit("a.go", "BAD one", "good")) == ""
    (gopls.folder / "hold").unlink()
    monkeypatch.setattr(servers, "STEP_SECONDS", 100)
    server.script(Say(calls=[call("list_dir")]), "Done.", "Noted.")
    await hands.agent.send("Go on.")
    late = "gopls finds 1 new error after the earlier edits:\na.go:3: // BAD one\n    // BAD one"
    assert hands.told == ([] if fixed_meanwhile else [late])


@pytest.mark.parametrize(
    ("habit", "starts", "why"),
    [("dead", 1, "code 1 (no such toolchain)"), ("crashes", 3, "out of luck"), ("huge", 3, "too large")],
)
async def test_a_server_that_keeps_failing_is_given_up_with_one_warning(working_on, gopls, habit, starts, why):
    gopls.has(habit)
    hands = await working_on(GO)
    assert await hands.told_after(BREAK) == await hands.told_after(edit("a.go", "one", "two")) == ""
    assert notices(hands.agent).count("gopls, is not used") == 1 and why in notices(hands.agent)
    assert len(gopls.starts) == starts


@pytest.mark.parametrize(("habit", "errors"), [("crashes once", 1), ("noisy", 1), ("malformed", 0)])
async def test_a_rude_server_changes_nothing_and_is_believed_only_where_it_makes_sense(
    working_on, gopls, project, capfd, habit, errors
):
    gopls.has(habit)
    hands = await working_on(GO)
    assert (await hands.told_after(BREAK)).count("a.go:3") == errors
    assert (project / "a.go").read_text() == "package a\n\n// BAD one\n" and capfd.readouterr() == ("", "")


async def test_many_errors_are_told_in_short_and_secrets_are_masked(working_on, gopls):
    secret = "hunter2-Zx81kQ0pLm"
    hands = await working_on(GO | {".env": f"DB_PASSWORD={secret}\n"})
    rows = [f"BAD {'x' * 280}{secret}", *["BAD same"] * 300, *(f"BAD {number}" for number in range(300))]
    told = await hands.told_after(edit("a.go", "fine", "\n// ".join(rows)))
    assert "601 new errors" in told and "and 291 more" in told and told.endswith("And 292 more.")
    assert len(told) < 2500 and "hunter2" not in told and "\x1b" not in told


async def test_the_servers_of_many_folders_do_not_pile_up(working_on, gopls):
    hands = await working_on({f"m{n}/{name}": "package a\n" for n in range(6) for name in ("go.mod", "a.go")})
    for number in range(6):
        assert f"m{number}/a.go:2" in await hands.told_after(edit(f"m{number}/a.go", "a\n", "a\n// BAD\n"))
    for start in gopls.starts[:2]:
        await gone(start["pid"])
    assert all(psutil.pid_exists(start["pid"]) for start in gopls.starts[2:])


async def test_a_child_in_another_folder_hears_of_its_own_errors_and_its_server_ends_with_it(
    working_on, gopls, server, tmp_path
):
    lay_out(worktree := tmp_path.resolve() / "worktree", GO)
    hands = await working_on(GO)
    await hands.list_dir()
    server.script(Say(calls=[BREAK]), "Done.")
    started = AgentStarted(name="worker", role="worker")
    await hands.agent.runner.run_child(Assignment("worker", root=worktree), started, UserMessage(text="Break it."))
    assert "a.go:3" in said(server.requests[-1]) and gopls.starts[0]["folder"] == str(worktree)
    await gone(gopls.starts[0]["pid"])


async def test_the_doctor_names_the_servers_and_one_that_the_project_lacks(gopls, make_config, project):
    (project / "tsconfig.json").touch()
    found = [each async for each in doctor.findings(make_config(PATH=str(gopls.folder)), 1, None)]
    assert [each.state for each in found] == ["ok", "warn"] and not gopls.starts
    assert "ty for Python, gopls for Go" in found[0].text and "npm install" in found[1].fix
