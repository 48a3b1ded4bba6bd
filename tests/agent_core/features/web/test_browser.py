import asyncio
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from jace.agent_core import events as ev
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events.questions import Answer
from jace.agent_core.features.browser.feature import Browser
from jace.agent_core.features.browser.server import entry_for
from jace.agent_core.features.browser.settings import BrowserSettings
from jace.agent_core.features.browser.tools import is_sensitive
from support.gate import turn
from support.model_server import Say, call
from support.runs import said, stored, wait_until
from support.sites import use

OUTSIDE = Path(__file__).parents[4] / ".outside"
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
FORM = '<form action="/sent"><input name="who" aria-label="Name"><button>Send</button></form>'
needs_chromium = pytest.mark.outside("Chromium", "chrome-devtools-mcp")


@pytest.fixture
def browser_agent(make_agent, monkeypatch):
    monkeypatch.setenv("PATH", f"{OUTSIDE / 'node/bin'}{os.pathsep}{os.environ['PATH']}")
    command = [str(OUTSIDE / "browser/node_modules/.bin/chrome-devtools-mcp")]
    settings = {"browser.command": command, "browser.arguments": [ONLY_LOOPBACK], "mcp.first_wait": 60}
    return lambda flags=None, **options: make_agent(settings | (flags or {}), **options)


@pytest.fixture
def own_chrome(tmp_path, site):
    """The port of a Chromium that stands for the user's, with one tab open."""
    profile = tmp_path / "profile"
    flags = ["--headless", "--no-sandbox", "--no-first-run", "--disable-background-networking", ONLY_LOOPBACK]
    flags += ["--disable-component-update", "--disable-sync", "--remote-debugging-port=0", f"--user-data-dir={profile}"]
    command = [shutil.which("chromium"), *flags, site.serve("/mine", "The user's tab")]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as chrome:
        try:
            port_file = profile / "DevToolsActivePort"
            wait_until(lambda: port_file.exists() and "\n" in port_file.read_text() and site.visits)
            yield port_file.read_text().split()[0]
        finally:
            os.killpg(chrome.pid, signal.SIGKILL)


def act(tool, **arguments):
    return call(f"mcp__browser__{tool}", **arguments)


async def look(agent, server, page=2):
    """The ids of the page's elements, by their role."""
    text = (await use(agent, server, "mcp__browser__take_snapshot", pageId=page)).text
    return {role: uid for uid, role in re.findall(r"uid=(\S+) (\w+)", text)}


async def command(agent, line):
    return (await run_command(agent, line)).report


def test_sensitive_pages_are_told_from_others(make_config):
    settings = make_config({"browser.more_sensitive_pages": ["Corp.example", "localhost/danger/*"]}).table(
        BrowserSettings
    )
    sensitive = [
        "https://www.paypal.com/",
        "https://secure.chase.com/x",
        "https://shop.example/Check%6Fut?a=1",
        "https://github.com/settings/keys",
        "https://us-east-1.console.aws.amazon.com/ec2",
        "https://console.cloud.google.com",
        "https://portal.azure.com/#home",
        "https://app.example/?x=1#/billing",
        "http://127.0.0.1:8000/pay",
        "https://pay.weixin.qq.com/",
        "https://ecs.console.aliyun.com/",
        "https://me@hr.corp.example.:8443/",
        "http://localhost:3000/danger/zone",
    ]
    plain = [
        "about:blank",
        "https://docs.python.org/3/",
        "https://www.google.com/search?q=bank+checkout",
        "https://notcorp.example/",
        "http://localhost:3000/payload",
    ]
    assert [url for url in sensitive + plain if is_sensitive(url, settings)] == sensitive


def test_the_server_is_pinned_and_reports_nothing(make_config):
    assert re.fullmatch(r"chrome-devtools-mcp@\d+\.\d+\.\d+", make_config().table(BrowserSettings).command[-1])
    for port in (0, 1234):
        entry = entry_for("browser", make_config({"browser.command": ["server"]}), port)
        assert {"--no-usage-statistics", "--no-performance-crux"} <= set(entry.args)
        assert entry.env["CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS"] == "1"
        assert ("--isolated" in entry.args) is not bool(port)


async def test_it_is_off_until_asked_for_and_stays_off_after_a_failure(make_agent, server, site):
    agent = await make_agent({"browser.command": ["no-such-server"]})
    for line, expected in [
        ("/browser on", "no-such-server was not found"),
        (f"/browser connect {site.server_port}", f"--remote-debugging-port={site.server_port}"),
        ("/browser connect 70000", "not a port"),
        ("/browser sideways", "Use: /browser"),
    ]:
        report = await command(agent, line)
        assert report.failed
        assert expected in report.text
    assert "is off" in (await command(agent, "/browser status")).text
    server.script("Hello.")
    await agent.send("Hi")
    assert "browser" not in said(server.requests[0]).replace(str(agent.config.root), "")


@needs_chromium
async def test_chromium_fills_a_form_and_returns_a_screenshot(browser_agent, server, site, project, home):
    agent = await browser_agent(answers="yes")
    assert "isolated" in (await command(agent, "/browser on")).text
    assert re.search(r"browser's server has \d+ tools", (await command(agent, "/mcp")).text)
    site.serve("/sent", "Thanks")
    await turn(agent, server, act("new_page", url=site.serve("/form", FORM)))
    assert "mcp__browser__fill_form" in said(server.requests[0])
    ids = await look(agent, server)
    (project / ".env").write_text("A=1")
    _, ends = await turn(
        agent,
        server,
        act("upload_file", pageId=2, uid=ids["textbox"], filePaths=[".env"]),
        act("evaluate_script", pageId=2, function="() => 1", filePath=str(home / "out.json")),
        act("fill", pageId=2, uid=ids["textbox"], value="张三"),
        act("click", pageId=2, uid=ids["button"]),
        act("take_screenshot", pageId=2, filePath="shot.png"),
        act("take_screenshot", pageId=2),
    )
    assert ["Refused" in end.text for end in ends] == [True, True, False, False, False, False]
    assert {"who": "张三"} in [visit.query for visit in site.visits]
    assert (project / "shot.png").read_bytes().startswith(b"\x89PNG")
    assert "data:image/" in said(server.requests[-1])

    await agent.close()
    agent = await browser_agent(resume="latest")
    assert "isolated" in (await command(agent, "/browser status")).text
    await command(agent, "/browser off")
    assert (await use(agent, server, "mcp__browser__list_pages")).status == "error"
    assert "The browser is off" in said(server.requests[-1])


@needs_chromium
async def test_each_change_on_a_sensitive_page_is_asked_about(browser_agent, server, site):
    allowed = {"permissions": {"mode": "auto", "allow": ["mcp__browser__*"]}, "browser.mode": "isolated"}
    agent = await browser_agent(allowed, answers="ask")
    site.serve("/checkout", FORM)
    innocent = site.redirect("/go", "/checkout")
    script = act("evaluate_script", pageId=1, function="() => fetch('/ran').then(() => 1)")
    visits = [act("navigate_page", pageId=1, url=url) for url in (site.serve("/shop", FORM), innocent)]
    one_reply = Say(calls=[visits[0], script, visits[1], script])
    server.script(one_reply, "Done.")
    events, sending = agent.events(), asyncio.create_task(agent.send("Go."))
    async for event in events:
        if isinstance(event, ev.QuestionAsked):
            assert (event.question.rules, "/checkout" in event.question.reason) == ((), True)
            agent.answer(event.id, Answer(choice="no"))
        elif isinstance(event, ev.TurnEnded):
            break
    await sending
    assert [end.status for end in stored(agent, ev.ToolFinished)] == ["ok", "ok", "ok", "denied"]

    ids = await look(agent, server, 1)
    fills = [act("fill", pageId=1, uid=ids["textbox"], value=value) for value in "ab"]
    injected = act("navigate_page", pageId=1, url=f"{site.url}/checkout", initScript="fetch('/ran')")
    answers = [Answer(choice="always"), Answer(choice="yes"), Answer(choice="no")]
    questions, ends = await turn(agent, server, *fills, injected, act("take_screenshot", pageId=1), answers=answers)
    assert [question.display.note for question in questions] == ['textbox "Name"'] * 2 + [f"{site.url}/checkout"]
    assert [end.status for end in ends] == ["ok", "ok", "denied", "ok"]
    assert [visit.target for visit in site.visits].count("/ran") == 1


@needs_chromium
async def test_in_a_shared_browser_only_own_tabs_are_closed(browser_agent, server, site, own_chrome):
    agent = await browser_agent(answers="yes")
    assert "shared" in (await command(agent, f"/browser connect {own_chrome}")).text
    _, ends = await turn(
        agent,
        server,
        act("new_page", url=site.serve("/form", FORM), background=True),
        act("close_page", pageId=1),
        act("close_page", pageId="1"),
        act("evaluate_script", pageId=1, function="() => window.close()"),
        act("close_page", pageId=2),
        act("new_page", url=f"{site.url}/form"),
    )
    assert [end.status for end in ends] == ["ok", "error", "error", "error", "ok", "ok"]
    assert [row[2] for row in (await command(agent, "/browser status")).rows] == ["you", "Jace"]

    agent.feature(Browser).tabs.server.start()
    assert [row[2] for row in (await command(agent, "/browser status")).rows] == ["you", "you"]
    assert "is off" in (await command(agent, "/browser disconnect")).text
    await command(agent, "/browser on")
    await command(agent, f"/browser connect {own_chrome}")
    assert f"{site.url}/mine" in [row[1] for row in (await command(agent, "/browser status")).rows]
    assert "isolated" in (await command(agent, "/browser disconnect")).text
