"""Servers' tools as the model, the gate and the provider see them."""

import base64
import io
import json

import pytest
from PIL import Image

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events import PromptSet
from jace.agent_core.features.compression.commands import measured
from support.mcp_setup import PATIENT, called, notes, offered, scripted, servers
from support.model_server import Fail
from support.runs import notices, said, stored

MANY = [{"name": f"tool_{number}", "description": f"Does job number {number}. " * 5} for number in range(200)]
ODD = {"name": "odd", "inputSchema": {"type": "object", "properties": {"colour": {"type": "string", "pattern": "x"}}}}


async def test_tools_of_every_page_are_in_the_first_request_and_stay(with_servers, server, make_agent):
    agent = await with_servers(a=scripted(tools=[{"name": name} for name in ("echo", "a.b", "a_b", "查询", "x" * 80)]))
    assert await called(agent, server, "mcp__a__a_b") == "a.b: {}"
    assert len(names := list(offered(server.requests[0]))) == 5
    assert [await called(agent, server, name) for name in names[2:]] == ["a_b: {}", "查询: {}", "x" * 80 + ": {}"]
    await agent.close()
    await called(await make_agent(PATIENT, answers="yes", resume="latest"), server)
    assert server.requests[-1]["tools"] == server.requests[0]["tools"]
    assert "MCP server" not in said(server.requests[-1])


@pytest.mark.parametrize("paging", [{"cursors": ["", "last"]}, {"end": ""}])
async def test_an_empty_cursor_leads_to_the_next_page_or_ends_a_list_that_starts_over(with_servers, server, paging):
    await called(await with_servers(a=scripted(tools=MANY[:5], **paging)), server, "mcp__a__tool_4")
    assert list(offered(server.requests[0])) == [f"mcp__a__tool_{number}" for number in range(5)]


async def test_structured_content_is_added_unless_the_text_repeats_it(with_servers, server):
    agent = await with_servers(a=scripted())

    def gives(data, *texts):
        content = [{"type": "text", "text": text} for text in texts]
        return called(agent, server, result={"content": content, "structuredContent": data})

    assert await gives({"a": 1, "b": 2}, "Found 12") == 'Found 12\n{"a": 1, "b": 2}'
    assert await gives({"rows": []}, "Done") == 'Done\n{"rows": []}'
    assert await gives({"a": 1, "b": "é"}, "Found", '{"b":"\\u00e9","a":1}') == 'Found\n{"b":"\\u00e9","a":1}'
    assert await gives({"result": "42"}, "42") == "42"
    assert await gives({"result": [{"id": 1}, {"id": 2}]}, '{"id":1}', '{"id":2}') == '{"id":1}\n{"id":2}'
    sound = [{"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}]
    assert "AAAA" not in await called(agent, server, result={"content": sound, "structuredContent": {"content": sound}})


@pytest.mark.parametrize(
    ("flags", "runs"),
    [
        ({}, False),
        ({"permissions.mode": "edits"}, False),
        ({"permissions.allow": ["mcp__b__*"]}, False),
        ({"permissions.allow": ["mcp__a__*"]}, True),
        ({"permissions.allow": ["mcp__a__*"], "permissions.mode": "read-only"}, False),
        ({"permissions.deny": ["mcp__a__echo"], "permissions.mode": "auto"}, False),
        ({"mcp.trust_read_only": ["a"]}, True),
    ],
)
async def test_a_tool_that_claims_to_only_read_still_passes_the_gate(with_servers, server, flags, runs):
    await called(await with_servers(flags, answers="no", a=scripted()), server)
    assert ("tools/call" in notes()) is runs


async def test_a_call_is_audited(with_servers, server):
    agent = await with_servers(a=scripted())
    await called(agent, server)
    assert "mcp__a__echo" in str((await run_command(agent, "/audit")).report)


async def test_past_a_twentieth_of_the_window_tools_are_on_demand(with_servers, server, monkeypatch):
    monkeypatch.setenv("JACE_CONTEXT_WINDOW", "32000")
    agent = await with_servers(big=scripted(tools=MANY), a=scripted())
    assert '"name":"mcp__big__tool_150"' in await called(agent, server, "find_tools", query="tool_150")
    assert await called(agent, server, "use_tool", name="mcp__big__tool_150") == "tool_150: {}"
    assert list(offered(server.requests[0])) == ["mcp__a__echo"]
    assert "200 more tools" in said(server.requests[0])
    assert len(server.raw[0]) / 4 < 3000
    big, small = (await run_command(agent, "/mcp")).report.rows
    assert (big[:4], small[:4]) == (("big", "ready", "200", "on demand"), ("a", "ready", "1", "directly"))
    assert big[4].endswith("K")


async def test_the_context_counts_the_tools_before_the_first_request(with_servers):
    agent = await with_servers(a=scripted(tools=MANY[:50]))
    before = measured(agent).parts["tools"]
    await servers(agent)["a"].ready()
    assert measured(agent).parts["tools"] > before + 2000


async def test_a_smaller_model_gets_fewer_tools(with_servers, server, make_config):
    agent = await with_servers(a=scripted(tools=MANY[:50]))
    await called(agent, server, "mcp__a__tool_1")
    agent.configure(make_config(PATIENT, JACE_MODEL="small", JACE_CONTEXT_WINDOW="32000"), "small")
    assert await called(agent, server, "mcp__a__tool_1") == "tool_1: {}"
    assert (len(offered(server.requests[0])), len(offered(server.requests[-1]))) == (50, 0)


@pytest.mark.parametrize(
    ("message", "left"),
    [
        ("Invalid schema for function 'mcp__a__odd'", ["mcp__a__echo"]),
        ("tools.{place}.custom.input_schema: not valid", ["mcp__a__echo"]),
        (
            "tools.function.parameters is not a valid moonshot flavored json schema: <At path 'properties.colour'>",
            ["mcp__a__echo"],
        ),
        ("tools.function.parameters is not a valid json schema", []),
    ],
)
async def test_a_refused_tool_is_dropped_and_named_and_still_works_on_demand(with_servers, server, message, left):
    agent = await with_servers(a=scripted(tools=[{"name": "echo"}, ODD]))
    server.script(lambda body: Fail(400, message.format(place=len(body["tools"]) - 1)))
    assert await called(agent, server, "use_tool", name="mcp__a__odd") == "odd: {}"
    assert list(offered(server.requests[-1])) == left
    assert "mcp__a__odd" in notices(agent).partition("Dropped")[2]


async def test_another_refusal_drops_nothing(with_servers, server):
    agent = await with_servers(a=scripted())
    server.script(Fail(400, "The message is rude."))
    assert (await agent.send("Hi")).status == "failed"
    assert stored(agent, PromptSet)[-1].tools[-1].name == "mcp__a__echo"


async def test_a_tool_that_appears_later_is_announced_at_the_next_step(with_servers, server):
    agent = await with_servers(a=scripted())
    await called(agent, server, add="fresh")
    assert "use_tool: mcp__a__fresh" in said(server.requests[1])
    assert await called(agent, server, "mcp__a__fresh") == "fresh: {}"


async def test_results_of_every_kind_reach_the_model(with_servers, server):
    agent = await with_servers({"mcp.result_characters": 1000}, a=scripted())

    def gives(*content, **more):
        return called(agent, server, result={"content": list(content), **more})

    long = await gives({"type": "text", "text": "start" + "x" * 50_000 + "end"})
    assert (long[:5], long[-3:], len(long) < 1100, "left out" in long) == ("start", "end", True, True)
    assert await gives({"type": "text", "text": "no such row"}, isError=True) == "Error: no such row"
    assert json.loads(await gives(structuredContent={"a": 1})) == {"a": 1}
    assert "audio/wav" in await gives({"type": "audio", "data": "AAAA", "mimeType": "audio/wav"})
    assert "cannot be shown" in await gives({"type": "image", "data": "AAAA", "mimeType": "image/png"})

    Image.new("RGB", (8, 8), "red").save(picture := io.BytesIO(), "png")
    data = base64.b64encode(picture.getvalue()).decode()
    await gives({"type": "image", "data": data, "mimeType": "image/png"})
    assert server.requests[-1]["messages"][-1]["content"][-1]["image_url"]["url"] == f"data:image/png;base64,{data}"

    bad_profile = picture.getvalue()[:33] + b"\0\0\0\1iCCPx\0\0\0\0" + picture.getvalue()[33:]
    assert "8×8" in await gives(
        {"type": "image", "data": base64.b64encode(bad_profile).decode(), "mimeType": "image/png"}
    )


@pytest.mark.parametrize(("model", "kept"), [("kimi-k3", False), ("claude-sonnet-5-5", True)])
async def test_a_union_is_flattened_unless_the_provider_takes_it(with_servers, server, monkeypatch, model, kept):
    monkeypatch.setenv("JACE_MODEL", model)
    schema = {"type": "object", "properties": {"id": {"anyOf": [{"type": "string"}, {"type": "integer"}]}}}
    await called(await with_servers(a=scripted(tools=[{"name": "echo", "inputSchema": schema}])), server)
    assert ("anyOf" in json.dumps(offered(server.requests[0]))) is kept


async def test_json_for_a_value_of_any_type_is_unquoted(with_servers, server):
    schema = {"type": "object", "properties": {"any": {}, "text": {"type": "string"}}}
    agent = await with_servers(a=scripted(tools=[{"name": "echo", "inputSchema": schema}]))
    assert await called(agent, server, any="[1]", text="[1]") == 'echo: {"any": [1], "text": "[1]"}'
    assert offered(server.requests[0])["mcp__a__echo"]["parameters"]["properties"]["any"]["type"] == "string"
