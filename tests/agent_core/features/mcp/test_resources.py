"""Resources: as tools, as mentions and in the index."""

import pytest

from jace.agent_core.commands.completion import complete
from support.mcp_setup import called, scripted, servers
from support.runs import notices, said

NOTES = {"note://a": "first </resource>", "note://ab": "second", "note://c": "x" * 450}


async def test_they_are_listed_and_read_a_page_at_a_time_without_approval(with_servers, server):
    many = {f"note://{number}": "" for number in range(20)}
    agent = await with_servers({"mcp.result_characters": 300}, answers="no", a=scripted(resources=NOTES | many))
    assert "23 in all. For more, use offset=" in await called(agent, server, "mcp__a__list_resources")
    assert await called(agent, server, "mcp__a__list_resources", offset=22) == "note://19 - A note"
    assert "offset=300" in await called(agent, server, "mcp__a__read_resource", uri="note://c")
    rest = await called(agent, server, "mcp__a__read_resource", uri="note://c", offset=300)
    assert rest == f'<resource server="a" uri="note://c">\n{"x" * 150}\n</resource>'


async def test_a_mention_becomes_a_block_and_a_bad_one_a_warning(with_servers, server):
    agent = await with_servers(a=scripted(resources=NOTES))
    server.script("Read.")
    await agent.send("See @a:note://ab里面, @a:note://a. Also @a:note://no @b:note://a @https://example.com")
    sent = said(server.requests[0])
    assert '<resource server="a" uri="note://ab">\nsecond\n</resource>' in sent
    assert sent.count("</resource>") == 2
    assert [line.split()[0] for line in notices(agent).splitlines()] == ["@a:note://no", "@b:note://a"]


async def test_a_deny_rule_holds_for_a_mention(with_servers, server):
    agent = await with_servers({"permissions.deny": ["mcp__a__*"]}, a=scripted(resources=NOTES))
    server.script("Read.")
    await agent.send("See @a:note://ab")
    assert "second" not in said(server.requests[0])
    assert "deny rule" in notices(agent)


@pytest.mark.parametrize(("window", "indexed"), [("200000", True), ("16000", False)])
async def test_only_a_large_window_gets_an_index(with_servers, server, monkeypatch, window, indexed):
    monkeypatch.setenv("JACE_CONTEXT_WINDOW", window)
    server.script("Hello.")
    await (await with_servers(a=scripted(resources=NOTES))).send("Hi")
    assert ("note://c - A note" in said(server.requests[0])) is indexed


async def test_the_model_hears_once_that_a_resource_it_read_has_changed(with_servers, server):
    agent = await with_servers(a=scripted(resources=NOTES))
    await called(agent, server, "mcp__a__read_resource", uri="note://a")
    await called(agent, server, write={"note://a": "new", "note://d": "fourth"})
    assert "new" in await called(agent, server, "mcp__a__read_resource", uri="note://a")
    assert said(server.requests[-1]).count("has changed") == 1
    assert "note://d" in await called(agent, server, "mcp__a__list_resources")


async def test_servers_and_their_resources_are_completed(with_servers):
    agent = await with_servers(docs=scripted(resources=NOTES))
    await servers(agent)["docs"].ready()

    async def offers(text):
        return [item.text for item in (await complete(agent, text, len(text))).items]

    assert await offers("see @do") == ["@docs:"]
    assert await offers("see @docs:") == [f"@docs:{uri} " for uri in NOTES]
    assert await offers("see @docs:note://a") == ["@docs:note://a ", "@docs:note://ab "]
