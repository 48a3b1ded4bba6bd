"""A few of the turns that benchmarks/chaos.py runs by the thousand."""

from random import Random

import pytest

from support.chaos import MODEL_HABITS, SETTINGS, WIRES, Chaos
from support.model_server import Raw, chunk


@pytest.mark.parametrize("wire", WIRES)
async def test_a_provider_that_fails_at_random_gets_no_invalid_request(server, make_config, wire):
    chaos = Chaos(server, Random(1), wire, "react")
    await chaos.run(make_config(SETTINGS | {"wire": wire}), 30)
    assert (chaos.faults, chaos.outcomes.total()) == ([], 30)
    assert chaos.outcomes["success"] and chaos.outcomes["failed"]


@pytest.mark.parametrize("wire", WIRES)
async def test_no_habit_of_a_model_brings_an_invalid_request_or_a_false_success(server, make_config, wire):
    chaos = Chaos(server, Random(1), wire, "react", MODEL_HABITS)
    while chaos.dealt < len(MODEL_HABITS):
        await chaos.run(make_config(SETTINGS | {"wire": wire}), 9)  # The tenth turn would be cancelled.
    assert chaos.faults == []


async def test_a_success_on_half_an_answer_is_noticed(server, make_config):
    chaos = Chaos(server, Random(1), "chat", "react", ["Let me look."])
    await chaos.run(make_config(SETTINGS), 3)
    assert "a turn succeeded on Reply(text='Let me look.'" in chaos.faults[0]


@pytest.mark.parametrize(("wire", "mode"), [("responses", "plan"), ("chat", "team"), ("messages", "plan")])
async def test_plans_and_teams_end_every_task_and_agent_on_such_a_provider(server, make_config, wire, mode):
    chaos = Chaos(server, Random(1), wire, mode)
    await chaos.run(make_config(SETTINGS | {"wire": wire}), 5)
    assert (chaos.faults, chaos.outcomes.total()) == ([], 5)
    assert "worker" in chaos.roles


async def test_an_overflow_in_the_middle_of_a_reply_is_compressed_and_asked_again(server, make_agent):
    server.default = "Whole."
    agent = await make_agent({"context.summaries": False})
    for _ in range(3):
        server.script(" ".join(f"Point {number}." for number in range(5000)))
        await agent.send("Talk.")
    server.script(Raw([chunk(content="Half"), chunk("model_context_window_exceeded")]))
    assert (await agent.send("More.")).answer == "Whole."
