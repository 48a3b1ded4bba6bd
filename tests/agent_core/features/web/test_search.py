import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

from jace.agent_core import events as ev
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.errors import SettingsError
from jace.agent_core.features.web.services import is_about_recent_events, searchers
from jace.agent_core.settings.load import load
from support.runs import said, stored, wait_until
from support.sites import free_port, use
from support.tool_calls import files_in

KEY = "0123456789abcdef0123456789abcdef"
FOUND = {
    "results": [{"title": f"Title {n}", "url": f"https://a.example/{n}", "content": "片段 " * 900} for n in range(30)]
}


@pytest.fixture
def searcher(make_agent, site, monkeypatch):
    """`search = await searcher("zhipu")` searches with that service, which is played by `site`."""
    variables = {
        "zhipu": {"GLM_API_KEY": KEY, "GLM_BASE_URL": f"{site.url}/v4", "ZHIPU_SEARCH_ENGINE": "search_pro"},
        "serpapi": {"SERPAPI_KEY": KEY, "JACE_WEB__SERPAPI_URL": site.url},
        "searxng": {"SEARXNG_URL": f"{site.url}/"},
    }

    async def make(service):
        for name, value in variables[service].items():
            monkeypatch.setenv(name, value)
        agent = await make_agent()
        return lambda query="q", **more: agent.call("web_search", {"query": query, **more})

    return make


async def test_without_a_service_there_is_no_tool_and_help_says_how_to_get_one(make_agent, server, site, home):
    agent = await make_agent(answers="yes")
    server.script("Hello.")
    await agent.send("Hi")
    assert "web_fetch" in said(server.requests[0])
    assert "web_search" not in json.dumps(server.requests[0])
    assert "SEARXNG_URL" in (await run_command(agent, "/help")).report.text

    (home / ".env").write_text(f"SEARXNG_URL={site.url}")
    agent.configure(load(agent.config.origin))
    site.serve("/search", FOUND)
    assert "Title 4" in (await use(agent, server, "web_search", query="天气 a&b")).text
    assert "use_tool: web_search" in said(server.requests[1])
    assert site.visits[0].query == {"q": "天气 a&b", "format": "json"}
    assert "SEARXNG_URL" not in (await run_command(agent, "/help")).report.text
    assert ("Search", "searxng") in (await run_command(agent, "/web")).report.rows


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("GLM_API_KEY=k", ["zhipu"]),
        ("GLM_API_KEY=k SEARXNG_URL=u", ["searxng"]),
        ("GLM_API_KEY=k ZHIPU_SEARCH_ENGINE=e SERPAPI_KEY=k", ["zhipu"]),
        ("SERPAPI_KEY=k SEARXNG_URL=u", ["serpapi"]),
        ("SERPAPI_KEY=k SEARXNG_URL=u SEARCH_PROVIDER=SearXNG", ["searxng"]),
        ("SERPAPI_KEY=k SEARCH_PROVIDER=zhipu", []),
        ("SERPAPI_KEY=k SEARCH_PROVIDER=off", []),
        ("ZHIPU_SEARCH_ENGINE=e STEP_API_KEY=k", []),
    ],
)
def test_the_service_is_the_chosen_one_or_what_is_present(make_config, variables, expected):
    config = make_config(**dict(pair.split("=") for pair in variables.split()))
    assert [service.name for service in searchers(config, None)] == expected


def test_an_unknown_provider_is_named_with_the_choices(make_config):
    with pytest.raises(SettingsError, match=r"SEARCH_PROVIDER.*searxng"):
        make_config(SEARCH_PROVIDER="bing")


def test_a_projects_search_server_needs_trust_and_its_key_is_hidden(make_config, project):
    (project / ".env").write_text(f"SEARXNG_URL=https://search.example\nSERPAPI_KEY={KEY}")
    config = make_config()
    assert searchers(config, None) == []
    assert "search.example" in config.pending[0].text
    assert KEY not in config.pending[0].text


async def test_zhipu_gets_the_request_that_it_documents(searcher, site):
    search, row = await searcher("zhipu"), {"title": "标题", "link": "https://a.example", "content": "内容"}
    site.serve("/v4/web_search", {"search_result": [row]})
    assert "1. 标题\nhttps://a.example\n内容" in (await search("长" * 99, count=99)).text
    assert site.visits[0].headers["Authorization"] == f"Bearer {KEY}"
    expected = {"search_query": "长" * 70, "search_engine": "search_pro", "search_intent": False, "count": 50}
    assert site.visits[0].json == expected
    site.serve("/v4/web_search", {"error": {"code": "1703", "message": "none"}})
    assert "No results" in (await search()).text
    site.serve("/v4/web_search", {"error": {"code": "1701", "message": "并发已达上限"}})
    assert "failed: HTTP 200. 并发已达上限" in (await search()).text


async def test_serpapi_never_shows_its_key(searcher, site, home):
    search = await searcher("serpapi")
    site.serve("/search.json", {"organic_results": [{"title": "T", "link": "https://a.example", "snippet": "S"}]})
    assert "1. T\nhttps://a.example\nS" in (await search()).text
    assert site.visits[0].query["api_key"] == KEY
    site.serve("/search.json", {"error": "Google hasn't returned any results for this query."})
    assert not (await search()).failed
    site.serve("/search.json", lambda visit: {"error": f"Bad key in {visit.target}"}, status=401)
    text = (await search()).text
    assert "Check SERPAPI_KEY" in text
    assert KEY not in text
    assert not [path for path, data in files_in(home).items() if KEY.encode() in data]


async def test_searxng_failures_say_what_to_do(searcher, site):
    search = await searcher("searxng")
    for body, status, expected in [
        ("Forbidden", 403, "search.formats"),
        ("<html>", 200, "not the JSON"),
        ("[" * 5000, 200, "not the JSON"),
        ({"results": [], "unresponsive_engines": [["bing", "timeout"]]}, 200, "did not answer"),
    ]:
        site.serve("/search", body, status=status)
        assert expected in (await search()).text
    assert (await search(" ")).failed


async def test_results_fit_a_small_window(searcher, site, monkeypatch):
    monkeypatch.setenv("JACE_CONTEXT_WINDOW", "8000")
    site.serve("/search", FOUND)
    text = (await (await searcher("searxng"))(count=20)).text
    assert text.count("https://a.example/") == 20
    assert len(text) <= 4000


def stepfun(tools):
    """An MCP server of an older revision, with a function for each tool."""

    def answer(visit):
        request = json.loads(visit.body or "{}")
        parameters = request.get("params") or {}
        match request.get("method"):
            case "initialize":
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "step", "version": "1"}}
                reply = {"result": {"protocolVersion": "2025-06-18", **about}}
            case "tools/list":
                reply = {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in tools]}}
            case "tools/call" if parameters["name"] in tools:
                text = tools[parameters["name"]](**parameters["arguments"])
                reply = {"result": {"content": [{"type": "text", "text": text}]}}
            case _:
                reply = {"error": {"code": -32601, "message": "Not here"}}
        return {"jsonrpc": "2.0", "id": request.get("id"), **reply}

    return answer


async def test_stepfun_searches_and_fetches_for_its_models_with_a_fallback(make_agent, site, other_site, monkeypatch):
    for name in ("JACE_BASE_URL", "JACE_MODEL", "JACE_API_KEY"):
        monkeypatch.delenv(name)
    for name, value in {"STEP_API_KEY": KEY, "STEP_BASE_URL": f"{site.url}/v1", "SEARXNG_URL": other_site.url}.items():
        monkeypatch.setenv(name, value)
    # With `other_site` as the proxy, the public address below is never connected to.
    agent = await make_agent({"web": {"proxy": other_site.url, "allow_hosts": [other_site.host]}})
    public, own = "http://192.88.99.1/page", other_site.serve("/page", "fetched by Jace", "text/plain")
    other_site.serve("/search", FOUND)
    tools = {
        "web_search": lambda query: json.dumps({"results": [{"title": f"On {query}", "url": "https://a.example"}]}),
        "web_fetch": lambda url: f"StepFun read {url}",
    }
    site.serve("/v1/mcp/web_search/mcp", stepfun(tools))
    assert "1. On tea" in (await agent.call("web_search", {"query": "tea"})).text
    assert site.visits[0].headers["Authorization"] == f"Bearer {KEY}"
    assert f"StepFun read {public}" in (await agent.call("web_fetch", {"url": public})).text
    assert "fetched by Jace" in (await agent.call("web_fetch", {"url": own})).text

    site.serve("/v1/mcp/web_search/mcp", "No plan", status=401)
    assert "Title 0" in (await agent.call("web_search", {"query": "tea"})).text
    assert "fetched by Jace" in (await agent.call("web_fetch", {"url": public})).text
    assert other_site.visits[-1].target == public
    assert len([notice for notice in stored(agent, ev.Notice) if "StepFun" in notice.text]) == 2


@pytest.mark.parametrize(
    ("settings", "searches"),
    [({}, 0), ({"web.search_first": True}, 1), ({"web.search_first": True, "permissions.deny": ["web_search"]}, 0)],
)
async def test_searching_first_is_off_by_default_and_visible(make_agent, server, site, settings, searches):
    site.serve("/search", FOUND)
    agent = await make_agent({"web.searxng_url": site.url, **settings})
    server.script("One.", "Two.")
    await agent.send("What is the latest version of Node.js?")
    await agent.send("Thanks")
    assert (
        len(site.visits) == len(stored(agent, ev.ToolStarted)) == said(server.requests[0]).count("Title 0") == searches
    )


def test_only_a_plain_question_about_recent_events_counts():
    plain = [
        "Who won the match yesterday?",
        "今天有什么AI新闻",
        "Python 最新版本是多少？",
        "What happened this week in Rust",
    ]
    others = [
        "What is the latest commit?",
        "Show the news page",
        "我最近改了什么版本？",
        "Is app.py the latest version?",
    ]
    assert list(filter(is_about_recent_events, plain + others)) == plain


@pytest.mark.outside("Debian's searx")
async def test_a_real_searx_is_searched(make_agent, server, site, tmp_path):
    engine = site.serve("/engine", lambda visit: {"hits": [{"u": site.url, "t": visit.query["q"], "c": "A snippet"}]})
    settings, port = yaml.safe_load(Path("/usr/share/doc/searx/examples/settings.yml").read_text()), free_port()
    settings["server"] |= {"port": port, "bind_address": "127.0.0.1", "secret_key": KEY}
    queries = {"results_query": "hits", "url_query": "u", "title_query": "t", "content_query": "c"}
    own = {"name": "own", "shortcut": "o", "engine": "json_engine", "enable_http": True, "timeout": 30}
    settings["engines"] = [{**own, **queries, "search_url": f"{engine}?q={{query}}"}]
    (tmp_path / "searx.yml").write_text(yaml.safe_dump(settings))
    environ = {**os.environ, "SEARX_SETTINGS_PATH": str(tmp_path / "searx.yml")}

    def listening():
        assert searx.poll() is None, "searx ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([shutil.which("searx-run")], env=environ) as searx:
        try:
            wait_until(listening)
            agent = await make_agent({"web.searxng_url": f"http://127.0.0.1:{port}"}, answers="yes")
            end = await use(agent, server, "web_search", query="协程 tutorial")
        finally:
            searx.kill()
    assert f"1. 协程 tutorial\n{site.url}" in end.text
    assert "A snippet" in end.text
