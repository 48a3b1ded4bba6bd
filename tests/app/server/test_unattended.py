from jace.app.server.thread import Thread
from support.plans import write


async def test_overlapping_unattended_requests_approve_nothing(make_agent, server, project):
    server.script("One.", write("m", "x"), "Two.")
    thread = Thread(await make_agent(answers="ask"))
    for work in [thread.take(text, attended=False) for text in ("One", "Two")]:
        assert (await thread.summary(work)).status == "success"
    assert not (project / "m").exists()
    assert thread.agent.runner.asker.answers == "ask"
