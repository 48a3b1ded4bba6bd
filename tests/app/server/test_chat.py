import asyncio
import json
from itertools import groupby

from jace.agent_core.features.background.queue import Queue
from support.model_server import Fail, Raw, Say, call, chunk
from support.plans import held, write
from support.runs import said, wait_until
from support.serving import frames, named, text_of
from support.teams import Troupe, does


def names(found):
    return [name for name, _ in groupby(frame.name for frame in found)]


async def test_chat_returns_the_summary_and_goes_on_by_session_id(api, server):
    server.script("One.", "Two.")
    first = await api.chat("First")
    assert (first["status"], first["answer"], first["steps"]) == ("success", "One.", 1)
    assert (await api.chat("Second", sessionId=first["sessionId"]))["sessionId"] == first["sessionId"]
    assert "One." in said(server.requests[1])


async def test_a_background_task_belongs_to_the_chat_that_added_it(api):
    added = await api.chat("/task add Count the tea")
    assert Queue(api.threads.config).get("b1").listener == added["sessionId"]


async def test_the_stream_has_the_fixed_names_and_fields(api, server, project):
    (project / "a.txt").write_text("Tea\u2028leaves\n")
    calls = [call("read_file", id="good", path="a.txt"), call("nonesuch", id="bad", x=1)]
    server.script(Say(reasoning="Let me look at it.", calls=calls), "It says\n\ntea.")
    found = await api.chat_stream("Read")
    assert names(found)[:5] == ["session_id", "thinking_start", "thinking_text", "thinking_end", "tool_start"]
    assert names(found)[-2:] == ["text_delta", "done"]
    assert "".join(data["text"] for data in named(found, "thinking_text")) == "Let me look at it."
    assert isinstance(named(found, "thinking_end")[0]["ms"], int)
    assert {"toolName": "read_file", "toolCallId": "good", "input": {"path": "a.txt"}} in named(found, "tool_start")
    assert {"toolName": "nonesuch", "toolCallId": "bad", "input": {"x": 1}} in named(found, "tool_start")
    assert "Tea" in named(found, "tool_end")[0]["output"]
    assert "nonesuch" in named(found, "tool_error")[0]["error"]
    assert text_of(found) == found[-1].data["answer"] == "It says\n\ntea."
    assert found[0].data["sessionId"] == found[-1].data["sessionId"]


async def test_slow_work_is_told_in_comments_and_adds_no_event(serve, server, project):
    waits = "printf 'one\\ntwo\\342\\200\\250data: 3\\n'; until [ -e go ]; do sleep 0.02; done"
    server.script(Say(calls=[call("execute_command", command=waits)]), "Done.")
    api, lines = await serve({"server.ping_seconds": 0.02}, yes=True), []
    async with api.stream("POST", "/api/chat/stream", json={"message": "Go"}) as response:
        async for line in response.aiter_lines():
            lines.append(line)
            if line.startswith(": ") and json.loads(line.removeprefix(": progress "))["doing"] == "data: 3":
                (project / "go").touch()
    events = [line.removeprefix("event: ") for line in lines if line.startswith("event: ")]
    assert [name for name, _ in groupby(events)] == ["session_id", "tool_start", "tool_end", "text_delta", "done"]
    assert sum(line.startswith("data: ") for line in lines) == len(events)


async def test_a_reply_that_came_whole_is_streamed_too(serve, server):
    server.script(Say("Yes.", reasoning="Hm."))
    found = await (await serve({"requests.stream": False})).chat_stream("Well?")
    assert names(found) == ["session_id", "thinking_start", "thinking_text", "thinking_end", "text_delta", "done"]


async def test_void_text_is_announced_and_a_failure_ends_with_error(api, server):
    server.script(Raw([chunk(content="Half")], cut=True), Fail(400, "No such model"))
    found = await api.chat_stream("Hi")
    assert names(found) == ["session_id", "text_delta", "retry", "error"]
    assert "No such model" in found[-1].data["message"]


async def test_with_nobody_to_ask_the_answer_is_no(api, server, project):
    server.script(write("a.txt", "x"), "Refused.", write("a.txt", "x"), "Refused.", write("a.txt", "x"))
    session = (await api.chat("Write"))["sessionId"]
    found = await api.chat_stream("Write", sessionId=session)
    assert "nobody to ask" in named(found, "tool_error")[0]["error"]
    assert not (project / "a.txt").exists()
    state = await api.data("POST", f"/v1/threads/{session}/turns", message="Write")
    await api.read(f"/v1/threads/{session}", until="question_asked", after=state["lastEventId"])
    assert (await api.data("GET", f"/v1/threads/{session}"))["status"] == "waiting"


async def test_a_stream_may_ask(api, server, project):
    server.script(write("a.txt", "x"), "Written.")
    async with api.stream("POST", "/api/chat/stream", json={"message": "Write", "ask": True}) as response:
        async for name, data, _ in frames(response):
            if name == "question":
                await api.data("POST", f"/v1/threads/{data['sessionId']}/answers", id=data["id"], choice="yes")
    assert (project / "a.txt").read_text() == "x"


async def test_a_dropped_stream_goes_on_and_its_session_is_busy_meanwhile(api, server):
    server.script(reply := held("Finished."))
    async with api.stream("POST", "/api/chat/stream", json={"message": "Go"}) as response:
        session = (await anext(frames(response))).data["sessionId"]
    assert (await api.post("/api/chat", json={"message": "More", "sessionId": session})).status_code == 409
    reply.hold.set()
    assert (await api.read(f"/v1/threads/{session}"))[-1].data["summary"]["status"] == "success"


async def test_commands_run_and_never_reach_the_model(api, server):
    assert "/model" in (await api.chat("/help"))["answer"]
    assert "/model" in text_of(await api.chat_stream("/help"))
    assert "Unknown command" in (await api.chat_stream("/nonesuch"))[-1].data["message"]
    assert not server.requests


async def test_without_a_model_the_error_says_so(serve):
    api = await serve(JACE_MODEL="", JACE_BASE_URL="")
    response = await api.post("/api/chat", json={"message": "Hi"})
    assert (response.status_code, "model" in response.json()["error"]) == (409, True)


async def test_teammates_have_their_own_events_and_messages(api, server):
    troupe = Troupe(server)
    troupe.script("main", does("spawn_teammate", name="ada", role="tester", task="Look"), "Waiting.", "All done.")
    troupe.script("ada", does("list_dir"), "Nothing here.")
    found = await api.chat_stream("Spawn")
    team = [frame for frame in found if frame.name.startswith("team_")]
    assert names(team) == ["team_tool_start", "team_tool_end", "team_text", "team_done"]
    assert "Nothing here." not in text_of(found)
    session = f"/api/sessions/{found[0].data['sessionId']}"
    (mate,) = await api.data("GET", f"{session}/teammates")
    assert (mate["name"], mate["status"]) == ("ada", "done")
    assert {frame.data["agentId"] for frame in team} == {mate["agentId"]}
    assert (await api.data("GET", f"{session}/messages?agentId={mate['agentId']}"))[-1]["content"] == "Nothing here."


async def test_a_new_thread_is_told_nothing_of_another(api, server, home):
    server.default = "Noted."
    await api.chat("My private plan")
    await asyncio.to_thread(wait_until, lambda: any("private" in f.read_text() for f in home.rglob("checkpoint.md")))
    await api.chat("Hello")
    assert "private" not in said(server.requests[1])
