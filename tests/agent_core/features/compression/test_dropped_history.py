"""A server that cuts a long history without a word."""

from jace.agent_core.events.context import Compacted, Masked
from support.model_server import Say, call
from support.runs import notices, stored


async def test_an_unknown_window_is_learned_from_the_count_that_stops_growing(make_agent, server, project, monkeypatch):
    monkeypatch.delenv("JACE_CONTEXT_WINDOW")
    usage = {"prompt_tokens": 24_000, "completion_tokens": 5}
    for number in range(9):
        (project / f"{number}.txt").write_text(f"the line of file {number}\n" * 900)
        server.script(Say(calls=[call("read_file", path=f"{number}.txt")], usage=usage))
    server.default = "Done."
    agent = await make_agent()
    await agent.send("Read them all")

    assert (agent.endpoint.context_window, "drop history" in notices(agent)) == (24_000, True)
    assert stored(agent, Masked | Compacted)
