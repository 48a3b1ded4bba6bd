"""A few of the turns that benchmarks/chaos.py runs by the thousand."""

from random import Random

from support.chaos import SETTINGS, Chaos
from support.model_server import Raw, chunk


async def test_a_provider_that_fails_at_random_gets_no_invalid_request(server, make_config):
    chaos = Chaos(server, Random(1))
    await chaos.run(make_config(SETTINGS), 50)
    assert (chaos.faults, chaos.outcomes.total()) == ([], 50)
    assert chaos.outcomes["success"] and chaos.outcomes["failed"]


async def test_an_overflow_in_the_middle_of_a_reply_is_compressed_and_asked_again(server, make_agent):
    server.default = "Whole."
    agent = await make_agent({"context.summaries": False})
    for _ in range(3):
        server.script("Long. " * 9000)
        await agent.send("Talk.")
    server.script(Raw([chunk(content="Half"), chunk("model_context_window_exceeded")]))
    assert (await agent.send("More.")).answer == "Whole."
