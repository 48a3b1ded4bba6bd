"""Every kind of outgoing request, through real proxies. Only they know the hosts that end in .test."""

import socket

import httpx2
import pytest

from jace.agent_core.errors import JaceError
from jace.agent_core.features.browser.server import entry_for
from jace.agent_core.features.code_index.search.embedders import open_embedder
from jace.agent_core.llm.discovery import list_models
from jace.agent_core.llm.failures import ModelError
from jace.agent_core.llm.proxies import proxy_for
from jace.app.subcommands.doctor import model as check_model
from jace.app.wechat.gateway import Gateway
from support.embeddings import EmbeddingServer
from support.mcp_setup import PATIENT, servers, write_servers
from support.mcp_shop import shop
from support.mcp_sign_in import SIGN_IN, log_in
from support.model_server import Say, call
from support.proxy import ProxyServer
from support.runs import notices
from support.sites import Site
from support.wechat_gateway import WechatGateway

PASSWORD = "hunter2secret"
RESOLVED = {"inside.test": "127.0.0.1", "clash.test": "198.18.0.7", "public.test": "192.88.99.1"}


def far(url, host="far.test"):
    return url.replace("127.0.0.1", host)


@pytest.fixture(autouse=True)
def no_name_server(monkeypatch):
    real = socket.getaddrinfo

    def look_up(host, *arguments, **options):
        host = host.decode() if isinstance(host, bytes) else host
        return real(RESOLVED.get(host, host), *arguments[:1], type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)


@pytest.fixture
def proxy(monkeypatch):
    """Set as Clash and GNOME set it."""
    with ProxyServer(socks=True) as running:
        monkeypatch.setenv("ALL_PROXY", f"socks://{running.address}/")
        yield running


@pytest.fixture
def site():
    with Site() as running:
        yield running


@pytest.mark.parametrize(
    ("variable", "start"),
    [
        ("ALL_PROXY", "socks5://"),
        ("ALL_PROXY", "socks5h://me:p%40ss@"),
        ("all_proxy", "socks://"),
        ("HTTP_PROXY", "http://me:p%40ss@"),
        ("http_proxy", ""),
    ],
)
async def test_a_model_is_asked_and_listed_through_the_proxy(server, talk, monkeypatch, variable, start):
    server.script("ok")
    with ProxyServer("socks" in start, "me:p@ss" if "@" in start else "") as proxy:
        monkeypatch.setenv(variable, start + proxy.address)
        monkeypatch.setenv("JACE_BASE_URL", far(server.url))
        assert (await talk().ask()).text == "ok"
        assert [model.id for model in await list_models(far(server.url))] == ["scripted"]
    assert proxy.hosts == ["far.test", "far.test"]


@pytest.mark.parametrize(
    ("socks", "value", "cause"),
    [
        (False, "http://me:{password}@{proxy}", "wants another user or password"),
        (True, "socks5://me:{password}@{proxy}", "Invalid username/password"),
        (False, "socks5://me:{password}@{proxy}", "does not speak SOCKS 5"),
        (True, "http://me:{password}@{proxy}", "no answer came through the proxy"),
        (False, "http://me:{password}@{closed}", "no answer came through the proxy"),
        (False, "socks4://me:{password}@{proxy}", "not a proxy's address"),
        (False, "http://me:{password}#1@{proxy}", "not a proxy's address"),
        (False, "http://{password}:1/x@{proxy}", "not a proxy's address"),
        (False, "http://me:{password}@127.0.0.1:99999", "not a proxy's address"),
    ],
)
async def test_a_bad_proxy_is_named_without_its_password(server, talk, monkeypatch, socks, value, cause):
    with ProxyServer(socks, "me:other") as proxy, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{unused.getsockname()[1]}"
        monkeypatch.setenv("ALL_PROXY", value.format(password=PASSWORD, proxy=proxy.address, closed=closed))
        monkeypatch.setenv("JACE_BASE_URL", far(server.url))
        with pytest.raises(ModelError, match="ALL_PROXY") as raised:
            await talk(retries=0).ask()
    assert cause in str(raised.value)
    assert PASSWORD not in str(raised.value)
    assert not server.requests


@pytest.mark.parametrize(
    ("no_proxy", "url", "source"),
    [
        ("", "https://a.test", "HTTPS_PROXY"),
        ("", "http://a.test", "ALL_PROXY"),
        ("", "http://localhost:1", None),
        ("", "https://[::1]", None),
        ("x.test, *", "https://a.test", None),
        ("A.test", "https://b.a.test", None),
        ("a.test", "https://ba.test", "HTTPS_PROXY"),
        ("x.test,*.a.test", "https://b.a.test", None),
        (".a.test:8443", "https://b.a.test:8443", None),
        ("a.test:8443", "https://a.test", "HTTPS_PROXY"),
        ("http://a.test", "http://a.test", None),
        ("http://a.test", "https://a.test", "HTTPS_PROXY"),
        ("10.0.0.0/8", "http://10.1.2.3:8000", None),
        ("2.3,10.2.0.0/16", "http://10.1.2.3", "ALL_PROXY"),
        ("fd00::/8", "http://[fd00::1]", None),
    ],
)
def test_the_scheme_and_no_proxy_choose_the_way(monkeypatch, no_proxy, url, source):
    for name, value in {"HTTPS_PROXY": "p.test:1", "ALL_PROXY": "socks5://p.test", "NO_PROXY": no_proxy}.items():
        monkeypatch.setenv(name, value)
    proxy = proxy_for(httpx2.URL(url))
    assert (proxy and str(proxy.source)) == source


async def test_the_doctor_goes_through_it(server, proxy, make_config):
    server.script(Say(calls=[call("ping", word="ready")]))
    findings = [each async for each in check_model(make_config(JACE_BASE_URL=far(server.url)), 60)]
    assert "made a tool call" in str(findings)
    assert proxy.hosts == ["far.test"]


async def test_search_and_fetch_go_through_it(make_agent, proxy, site, monkeypatch):
    monkeypatch.setenv("SEARXNG_URL", far(site.url, "search.test"))
    site.serve("/search", {"results": [{"title": "Tea", "url": "https://a.test"}]})
    page, agent = site.serve("/page", "The page", "text/plain"), await make_agent()
    assert "Tea" in (await agent.call("web_search", {"query": "tea"})).text
    for host in ("far.test", "public.test", "clash.test"):
        assert "The page" in (await agent.call("web_fetch", {"url": far(page, host)})).text
    assert proxy.hosts == ["search.test", "far.test", "public.test", "clash.test"]


async def test_it_takes_no_fetch_to_an_inner_host(make_agent, proxy, site):
    page, agent = site.serve("/page", "The page", "text/plain"), await make_agent()
    hosts = ("127.0.0.1", "127.1", "127.0.0.1.", "inside.test", "wiki", "localhost.", "a.localhost", "db.internal")
    for url in (*(far(page, host) for host in hosts), far(site.redirect("/away", page))):
        text = (await agent.call("web_fetch", {"url": url})).text
        assert "Refused" in text or "was not found" in text or "not a valid URL" in text
    assert ([visit.target for visit in site.visits], proxy.hosts) == (["/away"], ["far.test"])

    allowing = await make_agent({"web.allow_hosts": ["wiki"]})
    assert "The page" in (await allowing.call("web_fetch", {"url": far(page, "wiki")})).text


async def test_a_remote_mcp_server_is_reached_through_it(make_agent, proxy, site, monkeypatch):
    write_servers(a={"url": far(site.serve("/mcp", "No", status=405))})
    agent = await make_agent(PATIENT)
    await servers(agent)["a"].settled()
    assert "HTTP 405" in notices(agent)
    assert set(proxy.hosts) == {"far.test"}

    monkeypatch.setenv("ALL_PROXY", f"ftp://me:{PASSWORD}@{proxy.address}")
    agent = await make_agent(PATIENT)
    await servers(agent)["a"].settled()
    assert "ALL_PROXY is not" in notices(agent)
    assert PASSWORD not in notices(agent)


async def test_an_mcp_sign_in_takes_the_same_ways(make_agent, proxy, site):
    async with shop(for_strangers=SIGN_IN) as port:
        write_servers(a={"url": f"http://127.0.0.1:{port}/mcp"})
        agent = await make_agent(PATIENT)
        await servers(agent)["a"].settled()
        assert "/mcp login a" in notices(agent)
        assert "a is ready" in await log_in(agent, "a")
        await agent.close()
    assert not proxy.hosts

    # With a client id, the sign-in asks for its issuer before the server itself is spoken to.
    write_servers(a={"url": f"https://far.test:{site.server_port}/mcp", "oauth": {"clientId": "me"}})
    await servers(await make_agent(PATIENT | {"mcp.restarts": 0}))["a"].settled()
    assert set(proxy.hosts) == {"far.test"}


async def test_wechat_goes_through_it(make_config, proxy):
    with WechatGateway() as wechat:
        gateway = Gateway(far(wechat.url), make_config().settings.wechat)
        assert (await gateway.new_code([])).qrcode
        await gateway.aclose()
    assert proxy.hosts == ["far.test"]


def test_embeddings_go_through_it(make_config, proxy):
    with EmbeddingServer() as endpoint:
        embedder = open_embedder(make_config(EMBEDDING_PROVIDER="ollama", EMBEDDING_BASE_URL=far(endpoint.url)), print)
        assert embedder.query("car").tolist() == [[1, 0, 0]]
    assert proxy.hosts == ["far.test"]


def test_the_browser_is_told_of_it_without_the_password(make_config, monkeypatch):
    config = make_config({"browser.command": ["server"]})
    monkeypatch.setenv("ALL_PROXY", f"socks5h://me:{PASSWORD}@p.test")
    assert entry_for("browser", config, 0).env["HTTPS_PROXY"] == f"socks5h://me:{PASSWORD}@p.test:1080"
    monkeypatch.setenv("HTTPS_PROXY", "q.test:3128")
    monkeypatch.setenv("NO_PROXY", ".corp.test,10.0.0.0/8")
    assert [flag for flag in entry_for("browser", config, 0).args if "proxy" in flag] == [
        "--chromeArg=--proxy-server=http=socks5://p.test:1080;https=http://q.test:3128",
        "--chromeArg=--proxy-bypass-list=corp.test;10.0.0.0/8;*.corp.test",
    ]
    monkeypatch.setenv("HTTPS_PROXY", "ftp://q.test")
    with pytest.raises(JaceError, match="HTTPS_PROXY is not"):
        entry_for("browser", config, 0)
