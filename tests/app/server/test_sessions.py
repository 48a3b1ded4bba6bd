import os
import signal

from support.habits import long_text
from support.hosts import eventually, hosted, live, state_when
from support.model_server import Say, call
from support.plans import held
from support.runs import results
from support.serving import frames, named


async def test_a_session_that_is_open_elsewhere_can_only_be_read(api, server, make_agent, project):
    (project / "big.txt").write_text("A long line of text\n" * 600)
    server.script(Say(calls=[call("read_file", path="big.txt")]), "Long.")
    agent = await make_agent()
    await agent.send("读一下")
    assert [(each["id"], each["title"]) for each in await api.data("GET", "/api/sessions")] == [
        (agent.session_id, "读一下")
    ]
    messages = await api.data("GET", f"/api/sessions/{agent.session_id}/messages")
    assert [each["role"] for each in messages] == ["user", "assistant", "tool", "assistant"]
    assert messages[1]["toolCalls"][0]["input"] == {"path": "big.txt"}
    assert messages[2]["content"].count("A long line") == 600
    assert (await api.delete(f"/api/sessions/{agent.session_id}")).status_code == 409
    assert (await api.post("/api/chat", json={"message": "Hi", "sessionId": agent.session_id})).status_code == 409


async def test_a_live_session_is_joined_and_opens_in_the_server_once_its_host_has_gone(
    api, server, project, monkeypatch
):
    server.script(Say(calls=[call("write_file", path="a.txt", content="hi")]), "Written.", "Still here.")
    terminal = await hosted(project)
    turn = await terminal.send("Write it")
    state = await state_when(terminal, lambda state: state.questions)
    thread = f"/v1/threads/{state.session_id}"
    [asked] = (await api.data("GET", thread))["questions"]
    await api.data("POST", f"{thread}/answers", id=asked["id"], choice="yes")
    assert (await terminal.wait(turn)).answer == "Written."
    assert named(await api.read(thread), "turn_ended")[0]["summary"]["answer"] == "Written."
    assert (await api.delete(f"/api/sessions/{state.session_id}")).status_code == 409
    await api.data("GET", thread)

    [host] = live()
    with monkeypatch.context() as impatient:
        impatient.setattr("jace.app.host.client.SILENT_SECONDS", 0.1)
        os.kill(host.pid, signal.SIGSTOP)
        await api.data("POST", "/v1/threads")
        assert [each["id"] for each in await api.data("GET", "/api/sessions")] == [host.id]
        frozen = await api.get(thread)
        assert frozen.status_code == 409 and f"jace stop {host.id}" in frozen.text
    os.kill(host.pid, signal.SIGCONT)
    await terminal.state()
    await api.data("GET", thread)
    await terminal.close()
    waiting = await api.get(f"{thread}/events?reopen=false")
    assert waiting.status_code == 503 and "host has ended" in waiting.text
    terminal = await hosted(project, "--continue")
    assert "Written." in (await api.get(f"{thread}/events?reopen=false&follow=false")).text
    await terminal.close()
    assert (await api.chat("And now?", sessionId=state.session_id))["answer"] == "Still here."


async def test_under_yes_a_server_that_has_joined_is_nobody_to_ask(api, server, project):
    server.script("Hello.", Say(calls=[call("ask_user", question="Which?")]), "I chose.")
    terminal = await hosted(project, "--yes")
    thread = f"/v1/threads/{(await terminal.wait(await terminal.send('Hi'))).session_id}"
    await api.data("GET", thread)
    assert await terminal.detach()
    await api.data("POST", f"{thread}/turns", message="Go on")
    await eventually(lambda: len(server.requests) == 3)
    assert "Nobody can answer" in results(server.requests[2])[0]


async def test_deleting_stops_the_turn_and_ends_its_streams(api, server, home):
    server.script(held())
    thread = await api.thread("Go")
    await api.read(thread, until="text_delta")
    session = thread.replace("/v1/threads", "/api/sessions")
    async with api.stream("GET", f"{thread}/events") as response:
        await api.data("DELETE", session)
        assert named([frame async for frame in frames(response)], "turn_ended")[0]["summary"]["status"] == "cancelled"
    assert not list((home / ".jace" / "sessions").glob("[!.]*"))
    for response in (await api.get(thread), await api.delete(session)):
        assert response.status_code == 404


async def test_transcripts_lead_back_through_each_compaction(api, server):
    session, done = None, []
    for word in ("first", "second"):
        server.default = long_text(f"The {word} answer. ", 300)
        for _ in range(2):
            session = (await api.chat(f"The {word} question", sessionId=session))["sessionId"]
        server.default = f"The {word} summary."
        done += named(await api.chat_stream("/compact", sessionId=session), "compact_done")
    assert [each["summary"] for each in done] == ["The first summary.", "The second summary."]
    earlier, *rest = await api.data("GET", f"/api/transcripts/{done[1]['transcriptFile']}")
    assert (earlier["role"], earlier["transcriptFile"]) == ("compaction", done[0]["transcriptFile"])
    assert "The second question" in [each["content"] for each in rest]
    oldest = await api.data("GET", f"/api/transcripts/{earlier['transcriptFile']}")
    assert oldest[0]["content"] == "The first question"
    assert await api.data("GET", f"/api/transcripts/{session}") == [earlier, *rest]
    assert (await api.get(f"/api/transcripts/{session}.1")).status_code == 404
