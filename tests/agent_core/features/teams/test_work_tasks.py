import re

from jace.agent_core.events.features import WorkTaskChanged
from support.changes import says
from support.runs import jace, said, start_jace, stored


def ids(text):
    return re.findall(r"^(\d+) ", text, re.MULTILINE)


async def test_the_board_and_the_gate_follow_each_change(make_agent):
    agent = await make_agent()
    for line in ("new 发布 [b]v2[/b]", "sub 1 Notes", "new Deploy", "new Old", "sub 4 Older", "start 2", "abandon #4"):
        await says(agent, f"/task {line}")
    await says(agent, "/task block 3 waiting for keys")
    board = await says(agent, "/tasks")
    assert (ids(board), "waiting for keys" in board, "发布 [b]v2[/b]" in board) == (list("123"), True, True)
    assert (ids(await says(agent, "/task gate")), ids(await says(agent, "/task board --all"))) == ([*"12"], [*"12345"])
    assert [event.id for event in stored(agent, WorkTaskChanged)] == list("123452453")


async def test_dependencies_hold_and_bad_input_changes_nothing(make_agent):
    agent = await make_agent()
    for line in ("new A", "sub 1 B", "new C", "after 3 1"):
        await says(agent, f"/task {line}")
    before = await says(agent, "/tasks --all")
    refused = {"done 1": "waits for 2", "start 3": "waits for 1", "after 2 3": "ycle", "done 9": "no task 9"}
    refused |= {"new": "Use: /task new TEXT", "sub 1": "Use:", "sub x y": "no task x", "board -x": "Use:", "z": "gate"}
    for line, words in refused.items():
        assert words in await says(agent, f"/task {line}", failed=True)
    assert await says(agent, "/tasks --all") == before
    for line in ("done 2", "done 1", "start 3"):
        await says(agent, f"/task {line}")


def test_several_processes_lose_no_task(project):
    processes = [start_jace(project, "-p", f"/task new Job {n}") for n in range(3)]
    assert [process.communicate() and process.returncode for process in processes] == [0] * 3
    assert ids(jace(project, "-p", "/tasks").stdout) == list("123")


async def test_a_newer_or_damaged_file_is_left_alone(make_agent, home):
    agent = await make_agent()
    await says(agent, "/task new A")
    (file,) = (home / ".jace/state/tasks").glob("*.json")
    for content, words in (('{"version": 2}', "Upgrade"), ('{"version": 1, "tasks": [3]}', "damaged")):
        file.write_text(content)
        assert words in await says(agent, "/task new B", failed=True)
        assert file.read_text() == content


async def test_open_tasks_survive_a_compaction(make_agent, server):
    server.default = "A long answer. " * 300
    agent = await make_agent()
    for line in ("new Ship the coupons", "new Fix the typo", "done 2"):
        await says(agent, f"/task {line}")
    for n in range(6):
        await agent.send(f"Message {n}.")
    server.default = "A summary."
    await says(agent, "/compact")
    await agent.send("Go on.")
    assert ("Ship the coupons" in said(server.requests[-1]), "typo" in said(server.requests[-1])) == (True, False)
