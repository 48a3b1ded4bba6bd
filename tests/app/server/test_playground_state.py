"""The page agrees with the session, whatever happens to the server or in another tab."""

import asyncio
import re
import shutil
import socket

import pytest
from playwright.async_api import async_playwright, expect

from jace.agent_core.agent import Agent
from support.bills import billed
from support.model_server import Say, call
from support.plans import held, submit, task, write
from support.runs import start_jace
from support.serving import KEY, Api
from support.teams import Troupe

pytestmark = pytest.mark.outside("Chromium")
expect.set_options(timeout=30_000)


@pytest.fixture
async def visit():
    faults = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))

        async def opened(url, key=KEY, **options):
            page = await browser.new_page(**{"viewport": {"width": 1280, "height": 800}, "locale": "en-GB"} | options)
            page.on("pageerror", lambda error: faults.append(error))
            await page.goto(f"{str(url).rstrip('/')}/" + (f"#key={key}" if key else ""))
            if key:
                await expect(page.locator("#project")).to_have_text("project")
            return page

        yield opened
        await browser.close()
    assert not faults


class Program:
    """`jace serve`, which can be stopped and started again at one address."""

    def __init__(self, project, *flags):
        self._flags = flags
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url, self._project, self._process = f"http://127.0.0.1:{self._port}", project, None

    async def start(self):
        self._process = start_jace(self._project, "serve", "--yes", "--port", str(self._port), *self._flags)
        assert self.url in await asyncio.to_thread(self._process.stdout.readline)

    async def end(self, how="kill"):
        getattr(self._process, how)()
        await asyncio.to_thread(self._process.communicate)


@pytest.fixture
async def program(server, project, monkeypatch):
    monkeypatch.setenv("JACE_SERVER_KEY", KEY)
    await (running := Program(project)).start()
    yield running
    await running.end()


async def send(page, text):
    await page.locator("#message").fill(text)
    await page.keyboard.press("Enter")


async def test_a_waiting_message_comes_back_and_the_page_reconnects_after_a_busy_session(
    visit, program, server, project
):
    server.script(held(), "Here again.")
    page = await visit(program.url)
    await send(page, "First")
    await expect(page.locator(".answer")).to_have_text("Working.")
    await send(page, "/plan add x")
    await expect(page.locator("#waiting")).to_have_text("Waiting: add x")

    await program.end("terminate")
    async with Agent(project, resume="latest"):
        await program.start()
        await expect(page.locator("#problem")).to_contain_text("another Jace")
    await expect(page.locator("#message")).to_have_value("/plan add x")
    await send(page, "Second")
    await expect(page.locator(".answer").last).to_have_text("Here again.")
    await expect(page.locator(".said")).to_have_text(["First", "Second"])


async def test_a_plans_card_follows_an_undo_and_a_kill(visit, program, server):
    troupe = Troupe(server)
    troupe.script("planner", submit(task("a")), submit(task("b")))
    troupe.script("a", write("a.txt", "x"), "Written.")
    troupe.script("b", held("At it."))
    page = await visit(program.url)
    await send(page, "/plan Write it")
    await expect(page.locator("#transcript .ending")).to_have_count(1)
    await expect(page.locator(".board h3")).to_have_text("Plan 1/1")
    await send(page, "/undo")
    await expect(page.locator(".board")).to_contain_text(re.compile("Plan 0/1.*reverted"))

    await send(page, "/plan Go on")
    await expect(page.locator(".board").last).to_contain_text("running")
    await program.end()
    await program.start()
    await expect(page.locator(".board h3").last).to_contain_text("interrupted")
    await expect(page.locator(".board").last).not_to_contain_text("running")


async def test_the_link_unlocks_a_command_can_be_stopped_and_the_list_stays_true(visit, api, server):
    page = await visit(api.base_url, key="")
    await expect(page.locator("#unlock")).to_be_visible()
    await page.goto(f"{api.base_url}#key={KEY}")
    await expect(page.locator("#unlock")).to_be_hidden()

    await send(page, "!sleep 100")
    await page.get_by_role("button", name="Stop").click()
    await expect(page.locator("#stop")).to_be_hidden()
    await send(page, "/plan")
    await expect(page.locator("#model")).to_have_text("scripted · plan")
    await page.get_by_role("button", name="New session").click()
    await expect(page.locator("#model")).to_have_text("scripted")
    await expect(page.locator("#transcript .report")).to_have_count(0)

    server.script(slow := held(calls=[call("write_file", path="a", content="a")]))
    await send(page, "Slowly")
    await expect(page.locator(".answer")).to_be_visible()
    await page.get_by_role("button", name="New session").click()
    await expect(page.locator("#sessions")).to_contain_text("running")
    slow.hold.set()
    await expect(page.locator("#sessions")).to_contain_text("waiting for you")
    [waiting] = [each for each in await api.data("GET", "/api/sessions") if each["waiting"]]
    await api.data("POST", f"/v1/threads/{waiting['id']}/cancel")
    await expect(page.locator("#sessions")).not_to_contain_text(re.compile("running|waiting"))


async def test_a_sub_agents_drawer_leaves_its_question_in_view_and_opens_from_its_card(visit, api, server):
    asks = Say("Looking.", calls=[call("write_file", path="a", content="a")])
    server.script(Say(calls=[call("sub_agent", task="Look")]), asks, "Found it.", "Done.", "Hello.")
    page = await visit(api.base_url, viewport={"width": 800, "height": 700})
    await send(page, "Go")
    await page.locator("#strip button").click()
    await expect(page.locator("#drawer")).to_be_visible()
    await page.get_by_role("button", name="Allow", exact=True).click()
    await expect(page.locator("#transcript .ending")).to_have_count(1)
    await page.locator("#close-drawer").click()
    await send(page, "Again")
    await expect(page.locator("#transcript .ending")).to_have_count(2)
    await page.get_by_role("button", name="Transcript").click()
    await expect(page.locator("#pane")).to_contain_text("Found it.")


async def test_a_model_that_one_tab_connects_serves_the_other(visit, serve, server, monkeypatch):
    for name in ("JACE_MODEL", "JACE_BASE_URL", "JACE_API_KEY"):
        monkeypatch.delenv(name)
    api, server.default = await serve(), "Connected."
    first, second = await visit(api.base_url), await visit(api.base_url)
    await first.locator("#model").click()
    await first.get_by_label("Base URL").fill(server.url)
    await first.get_by_label("Model id").fill("scripted")
    await first.get_by_role("button", name="Test and save").click()
    await expect(second.locator("#model")).to_contain_text("scripted")
    await send(second, "Hi")
    await expect(second.locator(".answer")).to_have_text("Connected.")


async def test_a_chinese_browser_gets_chinese_while_a_script_gets_english(visit, api, server, tmp_path):
    answer = "这是**重要。**请注意，**“配置”**文件和**注意：**这里"
    server.script(Say(calls=[call("write_file", path="a", content="一")]), answer)
    page = await visit(api.base_url, locale="zh-CN")
    await send(page, "写一个文件")
    await expect(page.locator(".question")).to_be_visible()
    await page.screenshot(path=tmp_path / "chinese.png")
    await page.get_by_role("button", name="允许", exact=True).click()
    await expect(page.locator(".answer strong")).to_have_text(["重要。", "“配置”", "注意："])
    await expect(page.locator(".ending")).to_contain_text("2 步")
    await expect(page.locator("#new")).to_have_text("新会话")

    server.script(Say(calls=[call("glob_files", pattern="*.无")]), "没有。")
    await send(page, "找一下")
    await expect(page.locator(".ending")).to_have_count(2)
    await page.locator("summary", has_text="*.无").click()
    await expect(page.locator("pre.output")).to_contain_text("没有匹配的文件。")
    await send(page, "/plan")
    await expect(page.locator("#model")).to_have_text("scripted · 计划")

    thread = await api.thread()
    refused = [
        (await api.post(f"{thread}/answers", json={"id": "x", "choice": "yes"}, headers=headers)).json()["error"]
        for headers in ({}, {"Jace-Language": "zh"})
    ]
    assert [text.isascii() for text in refused] == [True, False]


async def test_under_yes_the_model_asks_a_page_and_not_a_script(visit, program, server):
    asks = Say(calls=[call("ask_user", question="Drink?", options=["Tea", "Coffee"])])
    server.script(asks, "I chose tea.", asks, "Served.")
    async with Api(program.url) as api:
        await api.read(await api.thread("Go"))
    page = await visit(program.url)
    await send(page, "Go")
    await page.get_by_role("button", name="2. Coffee").click()
    await expect(page.locator(".answer")).to_have_text("Served.")


async def test_a_side_answer_is_rendered(visit, api, server):
    server.script("Hello.", "It is **this** one. <b>x</b>")
    page = await visit(api.base_url)
    await send(page, "Hi")
    await expect(page.locator(".ending")).to_be_visible()
    await send(page, "/btw which?")
    await expect(page.locator(".report strong")).to_have_text("this")
    await expect(page.locator(".report")).to_contain_text("<b>x</b>")


async def test_one_cap_holds_for_every_session_and_background_task(visit, server, project, monkeypatch):
    monkeypatch.setenv("JACE_SERVER_KEY", KEY)
    monkeypatch.setenv("JACE_MODELS__SCRIPTED__INPUT_PRICE", "1000")
    monkeypatch.setenv("JACE_MODELS__SCRIPTED__OUTPUT_PRICE", "0")
    server.default = billed("Dear.")
    await (program := Program(project, "--max-cost", "0.5")).start()
    try:
        page = await visit(program.url)
        await send(page, "First")
        await expect(page.locator(".answer")).to_have_text("Dear.")
        await page.get_by_role("button", name="New session").click()
        await expect(page.locator(".answer")).to_have_count(0)
        await send(page, "Second")
        await expect(page.locator(".question")).to_contain_text("has spent $1.00, and its cap is $0.50")
        await page.get_by_role("button", name="Stop").click()
        await expect(page.locator(".ending")).to_be_visible()
        await send(page, "/task add hi")
        await expect(page.locator("#transcript")).to_contain_text(re.compile("b1 has failed.*cap", re.DOTALL))
    finally:
        await program.end()
    assert len(server.requests) == 1


async def test_the_headings_of_a_change_to_several_files_are_chinese(visit, serve, server, project):
    for name in "ab":
        (project / f"{name}.py").write_text("x = 1\n")
    edits = [{"path": path, "old_string": "1", "new_string": new} for path, new in (("a.py", "2"), ("b.py", "("))]
    server.script(Say(calls=[call("edit_file", edits=edits)]), "好了。")
    page = await visit((await serve(yes=True)).base_url, locale="zh-CN")
    await send(page, "改一下")
    await expect(page.locator(".ending")).to_be_visible()
    if not await page.locator(".diff").is_visible():
        await page.locator("summary", has_text="a.py").click()
    headings = page.locator(".diff .hunk", has_text=".py")
    await expect(headings).to_have_text(["编辑 a.py  +1 −1", "编辑 b.py  +1 −1 · 新增 1 个语法错误"])
