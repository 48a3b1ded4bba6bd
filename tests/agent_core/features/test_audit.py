import json
import subprocess
from datetime import datetime

import pytest

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events.questions import Answer
from support.commands import until
from support.gate import Pretend, turn
from support.model_server import Say, call
from support.terminal import installed

VERSION_1 = (
    '{"version":1,"time":"2020-01-02T03:04:05.000+08:00","tool":"execute_command","arguments":{"command":"make %d"},'
    '"outcome":"allow","reason":"The mode is auto.","approver":"mode","duration_ms":1500,"risk":"high",'
    '"project":"/shop","session":"s","agent":"main"}\n'
)


@pytest.fixture
def folder(home):
    return home / ".jace/audit"


def records(folder):
    return [json.loads(line) for file in sorted(folder.iterdir()) for line in file.read_text().splitlines()]


async def test_each_risky_call_is_recorded_with_its_outcome_and_who_decided(make_agent, server, folder, project):
    (project / "a").write_text("a")
    flags = {"permissions.allow": ["execute_command(fail *)", "execute_command(make *)"]}
    agent = await make_agent(flags, answers="ask", tools=[Pretend()])
    calls = [call("pretend", command=line) for line in ("make", "fail", "sudo ls", "npm test", "npm ci")]
    calls += [call("read_file", path="a"), call("read_file", path="../a"), call("read_file", path="missing")]
    await turn(agent, server, *calls, answers=[Answer(choice="yes"), Answer(choice="no", text="太慢")])
    found = records(folder)
    assert [(*record["arguments"].values(), record["outcome"], record["approver"]) for record in found] == [
        ("make", "allow", "rule"),
        ("fail", "error", "rule"),
        ("sudo ls", "deny", "policy"),
        ("npm test", "allow", "user"),
        ("npm ci", "deny", "user"),
        ("../a", "deny", "policy"),
    ]
    for record, words in zip(found, ["make *", "exit 1", "guard", "approved", "太慢", "outside"], strict=True):
        assert words in record["reason"]
    file = folder / f"{datetime.fromisoformat(found[0]['time']).date()}.jsonl"
    assert (file.stat().st_mode & 0o777, found[0]["session"]) == (0o600, agent.session_id)


async def test_secrets_are_removed_and_long_arguments_cut(make_agent, server, folder):
    agent = await make_agent(answers="yes", tools=[Pretend()])
    lines = [
        "login sk-test-0123456789abcdef",
        "DB_PASSWORD=hunter2 make",
        "AWS_SECRET_ACCESS_KEY='hunter2 x' make",
        "login --token hunter2 --password=hunter2",
        "get -H 'Authorization: Bearer hunter2' -u ada:hunter2 https://ada:hunter2@example.invalid",
    ]
    calls = [call("pretend", command=line) for line in lines] + [
        call("pretend", command="make", options=[{"api_key": "hunter2"}]),
        call("write_file", path=".env", content="DB=hunter2"),
        call("write_file", path="c.json", content='{"secret": "hunter2"}'),
        call("write_file", path="big", content="x" * 50_000),
    ]
    await turn(agent, server, *calls)
    found = records(folder)
    assert len(found) == len(calls)
    assert [record for record in found if "hunter2" in str(record) or "sk-test" in str(record)] == []
    assert found[1]["arguments"] == {"command": "DB_PASSWORD=[redacted] make"}
    assert found[-1]["arguments"]["content"] == "x" * 2000 + "… (50,000 characters)"


async def test_audit_shows_the_last_ten_across_days_and_survives_half_a_line(make_agent, server, folder):
    agent = await make_agent(answers="yes", tools=[Pretend()])
    assert "No risky call" in (await run_command(agent, "/audit")).report.text
    await turn(agent, server, call("pretend", command="first"))
    with next(folder.iterdir()).open("a") as file:
        file.write('{"version":1,"ti')
    (folder / "2020-01-02.jsonl").write_text("".join(VERSION_1 % number for number in range(12)))
    await turn(agent, server, call("pretend", command="second"))
    report = (await run_command(agent, "/audit")).report
    expected = [f"execute_command make {number}" for number in range(4, 12)] + ["pretend first", "pretend second"]
    assert [row[2] for row in report.rows] == expected
    assert "1 damaged line" in report.text
    assert [len((await run_command(agent, f"/audit {n}")).report.rows) for n in (1, 99)] == [1, 14]
    assert [(await run_command(agent, f"/audit {n}")).failed for n in (0, -1, "x", "²")] == [True] * 4


async def test_a_call_cut_short_by_a_kill_is_recorded_once_at_the_next_start(make_agent, server, folder, project):
    server.script(Say(calls=[call("execute_command", command="touch begun; sleep 600")]))
    with subprocess.Popen([installed("jace"), "-p", "Go", "--yes"], cwd=project, stdin=subprocess.DEVNULL) as jace:
        try:
            await until((project / "begun").exists)
            await make_agent()
            assert not folder.exists()
        finally:
            jace.kill()
    await make_agent()
    await make_agent()
    (record,) = records(folder)
    assert (record["outcome"], record["approver"], "killed" in record["reason"]) == ("error", "flag", True)


async def test_a_newer_audit_is_refused(make_agent, folder):
    folder.mkdir(parents=True)
    (folder / "2020-01-02.jsonl").write_text('{"version": 2}\n')
    assert "Upgrade Jace" in (await run_command(await make_agent(), "/audit")).report.text


async def test_an_audit_that_cannot_be_written_is_reported_once(make_agent, server, tmp_path):
    (tmp_path / "file").write_text("")
    agent = await make_agent({"folders.audit": str(tmp_path / "file")}, answers="yes", tools=[Pretend()])
    _, results = await turn(agent, server, call("pretend", command="a"), call("pretend", command="b"))
    assert [result.status for result in results] == ["ok", "ok"]
    assert sum("audit is not being written" in getattr(event, "text", "") for event in agent.stored()) == 1
