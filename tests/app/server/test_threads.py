import asyncio
import re

from support.commands import until
from support.model_server import Say, call
from support.plans import Cast, held, submit, task, write
from support.runs import said
from support.serving import frames, named, text_of


async def test_a_turn_goes_on_when_its_client_drops_and_resumes_without_gap_or_repeat(api, server):
    server.script(reply := held("One two three four five six."))
    thread = await api.thread("Count")
    first = await api.read(thread, until="text_delta")
    reply.hold.set()
    found = first + await api.read(thread, after=first[-1].id)
    assert [frame.id for frame in found] == list(range(1, len(found) + 1))
    assert text_of(found) == found[-1].data["summary"]["answer"] == reply.text


async def test_the_message_has_four_names_and_turns_queue_in_order(api, server):
    server.script(first := held("A"), "B", "C", "D")
    thread = await api.thread()
    for name in ("message", "prompt", "input", "text"):
        assert (await api.post(f"{thread}/turns", json={name: f"By {name}"})).status_code == 202
    first.hold.set()
    async with api.stream("GET", f"{thread}/events?follow=false") as response:
        found = [frame async for frame in frames(response)]
    assert [data["text"] for data in named(found, "user_message")] == ["By message", "By prompt", "By input", "By text"]
    assert text_of(found) == "ABCD"


async def test_steering_reaches_the_running_turn(api, server):
    server.script(first := held(), "In French.")
    thread = await api.thread("Write")
    await api.read(thread, until="text_delta")
    await api.data("POST", f"{thread}/turns", message="Use French", steer=True)
    first.hold.set()
    assert (await api.read(thread))[-1].data["summary"]["answer"] == "In French."
    assert "Use French" in said(server.requests[1])


async def test_steering_that_a_turn_never_read_gets_a_turn_of_its_own(serve, server):
    api = await serve({"limits.max_steps": 1})
    server.script(first := held(), "In French.")
    thread = await api.thread("Write")
    await api.read(thread, until="text_delta")
    await api.data("POST", f"{thread}/turns", message="Use French", steer=True)
    first.hold.set()
    assert "In French." in (await api.get(f"{thread}/events?follow=false")).text


async def test_cancel_ends_the_turn_and_hands_back_the_queue(api, server):
    server.script(held())
    thread = await api.thread("First")
    await api.data("POST", f"{thread}/turns", message="Second")
    await api.read(thread, until="text_delta")
    await api.data("POST", f"{thread}/turns", message="Also", steer=True)
    state = await api.data("POST", f"{thread}/cancel")
    assert (state["cancelled"], state["unsent"], state["status"]) == (True, ["Second", "Also"], "idle")
    assert (await api.read(thread))[-1].data["summary"]["status"] == "cancelled"
    assert not (await api.data("POST", f"{thread}/cancel"))["cancelled"]
    assert len(server.requests) == 1


async def test_an_approval_waits_for_one_valid_answer(api, server, project):
    server.script(write("a.txt", "Tea\n"), "Done.")
    thread = await api.thread("Write")
    asked = (await api.read(thread, until="question_asked"))[-1].data
    state = await api.data("GET", thread)
    assert (state["status"], state["questions"]) == ("waiting", [asked])
    for bad in ({"choice": "maybe"}, {"choice": "modify"}, {"choice": "revise"}, {}):
        assert (await api.post(f"{thread}/answers", json={"id": asked["id"], **bad})).status_code == 400
    assert not (project / "a.txt").exists()
    await api.data("POST", f"{thread}/answers", id=asked["id"], choice="yes")
    assert (await api.post(f"{thread}/answers", json={"id": asked["id"], "choice": "no"})).status_code == 404
    await api.read(thread)
    assert (project / "a.txt").read_text() == "Tea\n"


async def test_a_plan_is_revised_and_then_run(api, server):
    cast = Cast(server)
    cast.script("planner", submit(task("a")), submit(task("b")))
    thread, seen = await api.thread("/plan Build it"), 0
    for answer in ({"choice": "revise", "text": "Call it b"}, {"choice": "yes"}):
        _, asked, seen = (await api.read(thread, until="question_asked", after=seen))[-1]
        await api.data("POST", f"{thread}/answers", id=asked["id"], **answer)
    assert (await api.read(thread))[-1].data["summary"]["status"] == "success"
    assert set(cast.requests) == {"planner", "b"}


async def test_an_idle_thread_lets_go_of_its_session_and_reopens_with_new_numbers(serve, server):
    api = await serve({"server.idle_seconds": 0.1})
    server.script("One.", "Two.")
    thread = await api.thread("First")
    await api.read(thread)
    for _ in range(2):
        last = (await api.data("GET", thread))["lastEventId"]
        await until(lambda: not api.threads.open)
    assert (await api.data("POST", f"{thread}/turns", message="Second"))["lastEventId"] > last
    assert [data["text"] for data in named(await api.read(thread, after=last), "user_message")] == ["Second"]
    assert "One." in said(server.requests[1])
    for bad in ("soon", "-1", "99999"):
        assert (await api.get(f"{thread}/events", headers={"Last-Event-ID": bad})).status_code == 400


async def test_only_idle_threads_make_room(serve, server):
    api = await serve({"server.open_threads": 1})
    server.script(reply := held())
    thread = await api.thread("Go")
    assert (await api.post("/v1/threads")).status_code == 429
    reply.hold.set()
    await api.get(f"{thread}/events?follow=false")
    await api.thread()
    assert (await api.data("GET", thread))["turns"] == 1


async def test_a_command_that_leaves_the_session_says_where_to(api, server):
    server.script("Hello.")
    thread = await api.thread("Hi")
    await api.read(thread)
    async with api.stream("GET", f"{thread}/events") as response:
        await api.data("POST", f"{thread}/turns", message="/session fork")
        *_, moved = [frame async for frame in frames(response)]
    assert moved.name == "thread_moved"
    assert not thread.endswith(moved.data["id"])
    for path in (thread, f"/v1/threads/{moved.data['id']}"):
        assert (await api.data("GET", path))["turns"] == 1


async def test_threads_stream_side_by_side(api, server):
    # Only the message itself: memory may quote another thread's beside it.
    server.default = lambda body: Say(re.search(r"^Echo (.{4})$", said(body), re.MULTILINE)[1] * 50)
    threads = [await api.thread(f"Echo {number}的字。") for number in range(6)]
    streams = await asyncio.gather(*map(api.read, threads))
    assert list(map(text_of, streams)) == [f"{number}的字。" * 50 for number in range(6)]


async def test_a_thread_that_cannot_start_is_refused_each_time(api, serve, server, monkeypatch, tmp_path):
    server.script("Hello.")
    session = (await api.data("POST", "/api/chat", message="Hi"))["sessionId"]
    await api.data("POST", "/api/chat", message="/session new", sessionId=session)  # Lets go of it.
    monkeypatch.setenv("PATH", str(tmp_path))
    confined = await serve({"commands.sandbox": True})
    for _ in range(2):
        assert "bubblewrap" in (await confined.get(f"/v1/threads/{session}")).json().get("error", "")


async def test_the_models_question_takes_a_number_or_any_words(api, server):
    server.script(*(Say(calls=[call("ask_user", question=text, options=["A", "B"])]) for text in "12"), "Done.")
    thread, after = await api.thread("Go"), 0
    for text in ("2", "Neither"):
        _, asked, after = (await api.read(thread, until="question_asked", after=after))[-1]
        assert (await api.post(f"{thread}/answers", json={"id": asked["id"], "choice": "yes"})).status_code == 400
        await api.data("POST", f"{thread}/answers", id=asked["id"], choice="yes", text=text)
    await api.read(thread)
    assert "answered: B" in said(server.requests[2]) and "answered: Neither" in said(server.requests[2])
