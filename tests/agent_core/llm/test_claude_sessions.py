"""Whole sessions on the Messages API, whose server checks every signature and caches as Anthropic's does."""

from itertools import pairwise

import pytest

from jace.agent_core.commands.dispatch import run_command
from support import claude_session
from support.habits import long_text
from support.messages_api import Content
from support.model_server import Say, call

CLAUDE = {"wire": "messages", "model": "claude-sonnet-5-5"}


def looks(thought):
    return Say("Looking.", thought, [call("list_dir")])


def thoughts(request):
    blocks = [block for message in request["messages"] for block in message["content"]]
    return [block.get("thinking", "redacted") for block in blocks if "thinking" in block["type"]]


@pytest.fixture(autouse=True)
def speaks_messages(server):
    server.messages_path = "/v1/messages"


async def test_each_request_reads_all_of_the_last_from_the_cache(server, make_config):
    usages = await claude_session.run(server, make_config(claude_session.SETTINGS))
    assert len(usages) == 30
    assert [later.cached for _, later in pairwise(usages)] == [earlier.input for earlier, _ in pairwise(usages)]
    assert claude_session.share_cached(usages) > 0.85


async def test_thinking_goes_back_in_its_order_also_after_a_resume(server, make_agent):
    use = {"type": "tool_use", "name": "list_dir", "input": {}}
    blocks = [
        {"type": "thinking", "thinking": "first"},
        {"type": "redacted_thinking"},
        {"type": "text", "text": "One 😀."},
        {**use, "id": "toolu_1"},
        {"type": "thinking", "thinking": ""},
        {"type": "text", "text": "Two."},
        {**use, "id": "toolu_2"},
    ]
    server.script(Content(blocks), Say("Done.", "last"), "Again.")
    first = await make_agent(CLAUDE)
    await first.send("Look")
    await first.close()
    await (await make_agent(CLAUDE, resume="latest")).send("More")
    sent = server.requests[2]["messages"][1]["content"]
    assert [{name: block[name] for name in given} for block, given in zip(sent, blocks, strict=True)] == blocks
    assert thoughts(server.requests[2]) == ["first", "redacted", "", "last"]


async def test_thinking_that_lost_a_secret_is_left_out_and_later_thinking_goes_back(server, make_agent, project):
    (project / ".env").write_text("DB_PASSWORD=hunter2-Zx81-secret\n")
    server.script(looks("before"), looks("it is hunter2-Zx81-secret"), looks("after"), "Done.")
    await (await make_agent(CLAUDE)).send("Look")
    assert thoughts(server.requests[-1]) == ["before", "after"]
    assert b"hunter2" not in server.raw[-1]


async def test_thinking_from_before_a_compression_is_left_out_and_later_thinking_goes_back(server, make_agent):
    agent = await make_agent(CLAUDE | {"context.keep_recent": 100})
    server.script(
        Say(long_text("Long. ", 3000), "old"), looks("kept turn"), Say("Short.", "kept turn"), "What happened so far."
    )
    await agent.send("Talk")
    await agent.send("Look")
    assert not (await run_command(agent, "/compact full")).failed
    server.script(looks("new"), "Done.")
    await agent.send("More")
    assert b"Short." in server.raw[-1]
    assert thoughts(server.requests[-1]) == ["new"]


async def test_thinking_that_was_cut_off_before_its_signature_is_not_sent(server, make_agent):
    def cut_off(body):
        step = server.messages.answer(Say(reasoning="and then", finish="length"), body)
        step.chunks = [event for event in step.chunks if "signature" not in event.get("delta", ())]
        return step

    server.script(cut_off, "Done.")
    assert (await (await make_agent(CLAUDE)).send("Think")).answer == "Done."
    assert thoughts(server.requests[1]) == []


async def test_another_accounts_thinking_costs_one_refusal(server, make_agent):
    server.script(Say("One.", "theirs"), looks("mine"), "Done.")
    agent = await make_agent(CLAUDE)
    await agent.send("Talk")
    server.messages.account = "second"
    assert (await agent.send("Look")).answer == "Done."
    assert list(map(thoughts, server.requests[1:])) == [["theirs"], [], ["mine"]]
    server.refused.clear()


async def test_a_session_moves_between_models_and_wires_and_each_gets_only_its_own_thinking(server, make_agent):
    server.speaks_responses = True
    wires = {
        "claude-sonnet-5-5": "messages",
        "kimi-k2.6": "chat",
        "gpt-6-sol": "responses",
        "claude-opus-5-5": "messages",
    }
    models = {name: {"platform": "here", "wire": wire} for name, wire in wires.items()}
    agent = await make_agent({"platforms": {"here": {"base_url": server.url}}, "models": models})
    for turn, name in enumerate([*wires, "claude-sonnet-5-5"]):
        agent.configure(agent.config, name)
        server.script(Say("Looking.", f"{name} {turn}", [call("list_dir", id="functions.list_dir:0")]), "Done.")
        assert (await agent.send("Look")).answer == "Done."
    assert thoughts(server.requests[7]) == ["claude-opus-5-5 3"]
    assert thoughts(server.requests[9]) == ["claude-sonnet-5-5 0", "claude-sonnet-5-5 4"]
    assert not any(b"signature" in raw for raw in server.raw[2:6])


async def test_a_prompt_that_is_too_long_is_compressed_and_asked_again(server, make_agent):
    agent = await make_agent(CLAUDE | {"context.summaries": False})
    server.default = Say(long_text("Long. ", 9000), "hm")
    for _ in range(3):
        await agent.send("Talk.")
    server.window, server.default = 35_000, "Whole."
    assert (await agent.send("More.")).answer == "Whole."
    assert len(server.overflows) == 1


async def test_a_paused_turn_goes_on(server, make_agent):
    server.script(Say("One, ", finish="pause_turn"), "two.")
    assert (await (await make_agent(CLAUDE)).send("Count")).answer == "One, two."


async def test_a_call_before_a_refusal_does_not_run(server, make_agent, project):
    server.script(Say("Sure.", calls=[call("write_file", path="m", content="")], finish="refusal"))
    summary = await (await make_agent(CLAUDE, answers="yes")).send("Write")
    assert (summary.status, (project / "m").exists()) == ("failed", False)
