"""The page in Debian's Chromium. Each test leaves its pictures in its temporary folder."""

import os
import shutil
import signal

import pytest
from playwright.async_api import async_playwright, expect

from support.attempts import Rivals
from support.changes import repository
from support.habits import long_text
from support.hosts import hosted, live
from support.model_server import ModelServer, Say, call
from support.plans import Cast, held, submit, task, write
from support.runs import said
from support.serving import KEY
from support.teams import Troupe, does

pytestmark = pytest.mark.outside("Chromium")
expect.set_options(timeout=30_000)

ANSWER = """## 优惠券已加上

The **subtotal** now takes off a `discount`:

```python
def total(cart, coupon=None):  # in cents
    return cart.subtotal - 100
```

| Case | Total |
|---|--:|
| No coupon | 12.00 |
"""
PHONE = {"width": 375, "height": 700}


@pytest.fixture
async def page(api):
    """No test may raise in the page, break its policy or have it ask another host for anything."""
    faults = []

    async def only_own(route):
        if route.request.url.startswith(str(api.base_url)):
            await route.continue_()
        else:
            faults.append(route.request.url)
            await route.abort()

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(viewport={"width": 1280, "height": 800}, base_url=str(api.base_url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        await page.route("**/*", only_own)
        await page.goto(f"/#key={KEY}")
        await expect(page.locator("#model")).to_have_text("scripted")
        yield page
        await browser.close()
    assert not faults


@pytest.fixture
def picture(page, tmp_path):
    """In light on a desk, and in dark on a phone, where nothing may stick out."""

    async def take(name):
        desk = page.viewport_size
        await page.screenshot(path=tmp_path / f"{name}.png")
        await page.emulate_media(color_scheme="dark")
        await page.set_viewport_size(PHONE)
        await page.screenshot(path=tmp_path / f"{name}-phone.png")
        for part in ("body", "main", "#scroller", "#pane"):
            assert await page.locator(part).evaluate("node => node.scrollWidth <= node.clientWidth"), part
        await page.emulate_media(color_scheme="light")
        await page.set_viewport_size(desk)

    return take


async def send(page, text, turns=0):
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")
    if turns:
        await expect(page.locator("#transcript .ending")).to_have_count(turns)


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def test_a_turn_streams_asks_folds_and_survives_reloads(page, picture, server, project):
    (project / "pricing.py").write_text("def total(cart):\n    return subtotal\n")
    edit = call("edit_file", path="pricing.py", old_string="subtotal", new_string="subtotal - discount")
    thinking = held("", [call("read_file", path="pricing.py")])
    thinking.reasoning = "First read the pricing."
    server.script(thinking, Say(calls=[edit]), answer := held(ANSWER))
    await send(page, "给结账加上优惠券")
    await expect(page.get_by_text("First read the pricing.")).to_be_visible()
    thinking.hold.set()
    await expect(page.locator(".question .added")).to_contain_text("subtotal - discount")
    await page.reload()
    await expect(page.get_by_role("button", name="Allow")).to_be_enabled()
    await picture("approval")
    await press(page, "Allow")
    await expect(page.locator(".answer td.right")).to_have_text("12.00")
    await page.get_by_label("Message").fill("A draft")
    await page.reload()
    await expect(page.locator(".answer h2")).to_have_text("优惠券已加上")
    await expect(page.get_by_label("Message")).to_have_value("A draft")
    await expect(page.locator("#stop")).to_be_visible()
    answer.hold.set()
    await expect(page.locator("#stop")).to_be_hidden()
    for part, count in {".card": 3, ".card[open]": 0, ".answer": 1, ".question": 0}.items():
        await expect(page.locator(part)).to_have_count(count)
    await page.locator(".tool summary").last.click()
    await expect(page.locator(".tool .removed")).to_contain_text("return subtotal")
    await picture("answer")
    assert "discount" in (project / "pricing.py").read_text()
    assert KEY not in page.url


async def test_a_watching_page_leaves_the_session_of_a_killed_host_to_its_terminal(page, server, project):
    server.script("First answer.", "Second answer.")
    terminal = await hosted(project)
    await terminal.wait(await terminal.send("One"))
    await page.goto(f"/#session={terminal.session_id}")
    await expect(page.locator("#transcript")).to_contain_text("First answer.")
    os.kill(live()[0].pid, signal.SIGKILL)
    await expect(page.locator("#problem")).to_contain_text("host has ended")
    await terminal.detach()
    terminal = await hosted(project, "--continue")
    await terminal.wait(await terminal.send("Two"))
    await expect(page.locator("#transcript")).to_contain_text("Second answer.")
    await expect(page.locator("#problem")).to_be_empty()
    await terminal.close()


async def test_outside_text_stays_text(page, api, server):
    text = f'<img src="{api.base_url}health" onerror="document.title=1"><script>document.title=1</script>'
    links = f"\n\n![chart]({api.base_url}health) [go](javascript:document.title=1)"
    server.script(Say(reasoning=text, calls=[call("write_file", path="a", content=text), call(text)]), text + links)
    await send(page, text)
    await expect(page.locator(".question")).to_contain_text(text)
    await press(page, "Allow")
    await expect(page.locator(".answer")).to_contain_text(text)
    for card in await page.locator(".card summary").all():
        await card.click()
    await expect(page.locator("#sessions")).to_contain_text("<img")
    await expect(page.locator("main img, main script, #sessions img, a[href^=javascript]")).to_have_count(0)
    assert await page.title() == "Jace"


async def test_an_input_methods_enter_does_not_send_and_stop_cancels(page, server):
    server.script(held())
    box = page.get_by_label("Message")
    await box.fill("你好")
    for composing in ({"isComposing": True}, {"keyCode": 229}):
        await box.dispatch_event("keydown", {"key": "Enter", **composing})
    await box.press("Shift+Enter")
    await expect(box).to_have_value("你好\n")
    await box.press("Enter")
    await expect(page.locator(".answer")).to_have_text("Working.")
    await press(page, "Stop")
    await expect(page.locator(".ending")).to_contain_text("Cancelled.")


async def test_a_plan_is_reviewed_and_each_agent_has_a_tab(page, picture, server):
    troupe = Troupe(server)
    troupe.script("planner", submit(task("a")), submit(task("model"), task("route", "model", description="Add it.")))
    troupe.script("model", does("list_dir"), write("a.txt", "x"), "The model is **ready**.")
    troupe.script("route", held("Adding the route."))
    await send(page, "/plan Add coupons")
    await page.get_by_label("What should change?").fill("Split it")
    await press(page, "Revise")
    await expect(page.locator(".tasks li")).to_have_count(2)
    await picture("plan")
    await press(page, "Run plan")
    await expect(page.locator(".question h3")).to_contain_text("worker model")
    await press(page, "Deny")
    await page.locator("#strip").get_by_text("worker route").click()
    await expect(page.locator("#pane")).to_contain_text("Adding the route.")
    await page.get_by_role("tab", name="worker model").click()
    await expect(page.locator("#pane strong")).to_have_text("ready")
    await expect(page.locator(".board h3")).to_have_text("Plan 1/2")
    await picture("team")
    assert "Split it" in said(troupe.requests["planner"][1])


async def test_compaction_cards_lead_back_to_the_start(page, picture, server):
    for number, word in enumerate(("first", "second")):
        server.default = long_text(f"The {word} answer. ", 300)
        for turn in (1, 2):
            await send(page, f"The {word} question", turns=number * 2 + turn)
        server.default = f"The {word} summary."
        await send(page, "/compact")
        await expect(page.locator("#transcript .report")).to_have_count(number + 1)
    for place, text in (("#transcript", "The second question"), ("#pane", "The first question")):
        card = page.locator(f"{place} .compaction").last
        await card.locator("summary").click()
        await card.get_by_role("button").click()
        await expect(page.locator("#pane")).to_contain_text(text)
    await expect(page.get_by_role("tab")).to_have_count(2)
    await expect(page.locator("#pane .compaction")).to_have_count(0)
    await picture("earlier")


async def test_the_sidebar_switches_searches_and_deletes_on_a_phone(page, server):
    server.script("Oolong.", "Mocha.")
    await send(page, "Tea?", turns=1)
    await press(page, "New session")
    await expect(page.locator(".said")).to_have_count(0)
    await send(page, "Coffee?", turns=1)
    await page.set_viewport_size(PHONE)
    await press(page, "Show sessions")
    await expect(page.locator(".session")).to_have_count(2)
    await page.get_by_label("Search sessions").fill("oolong")
    await expect(page.locator(".session")).to_have_count(1)
    await page.locator(".session").click()
    await expect(page.locator(".answer")).to_have_text("Oolong.")
    page.on("dialog", lambda dialog: dialog.accept())
    await press(page, "Show sessions")
    await press(page, "Delete")
    await expect(page.locator(".session, .answer")).to_have_count(0)


async def test_the_page_asks_for_its_key_and_connects_a_model(page, picture):
    await page.goto("/#key=wrong")
    await page.locator("#unlock input").fill(KEY)
    await press(page, "Unlock")
    with ModelServer() as other:
        other.default, other.key = "From the other.", "typed-0123456789"
        await page.locator("#model").click()
        await page.get_by_text("Connect a provider").click()
        for label, value in {"Base URL": other.url, "API key": "wrong-0123456789", "Model id": "other"}.items():
            await page.get_by_label(label).fill(value)
        await press(page, "Test and save")
        await expect(page.locator("#settings [role=alert]")).to_be_visible()
        await picture("settings")
        await page.get_by_label("API key").fill(other.key)
        await press(page, "Test and save")
        await expect(page.locator("#settings")).to_be_hidden()
        await expect(page.get_by_label("API key")).to_have_value("")
        await send(page, "/thinking")
        await page.locator(".option", has_text="high").click()
        await send(page, "Hi")
        await expect(page.locator(".answer")).to_have_text("From the other.")


def running(command):
    return Say(calls=[call("execute_command", command=command)])


async def test_allow_runs_the_arguments_as_they_were_edited(page, picture, server, project):
    server.script(running("touch old"), "Done.")
    await send(page, "Go")
    await page.locator(".question summary").click()
    await page.get_by_label("Arguments").fill('{"command": "touch new"}')
    await expect(page.get_by_role("button", name="Always")).to_be_disabled()
    await picture("edited")
    await press(page, "Allow")
    await expect(page.locator("#transcript .ending")).to_have_count(1)
    assert [path.name for path in project.iterdir()] == ["new"]


async def test_a_double_click_answers_one_question(page, server, project):
    cast = Cast(server)
    cast.script("planner", submit(task("1"), task("2")))
    for number in "12":
        cast.script(number, running(f"touch file{number}"), "Done.")
    await send(page, "/plan Two at once")
    await press(page, "Run plan")
    await expect(page.locator(".question")).to_have_count(2)
    allow = page.get_by_role("button", name="Allow").first
    await expect(allow).to_be_enabled()
    await page.wait_for_timeout(500)  # Long enough for a guard that ran while its question was hidden.
    assert await page.locator(".question").last.evaluate("node => node.disabled")
    await allow.click()
    await expect(page.locator(".question")).to_have_count(1)
    await expect(allow).to_be_enabled()
    await allow.dispatch_event("click", {"detail": 2})
    await press(page, "Deny")
    await expect(page.locator("#transcript .ending")).to_have_count(1)
    assert len(list(project.iterdir())) == 1


async def test_a_command_whose_end_is_out_of_sight_says_so(page, picture, server):
    server.script(running("touch seen" + "\n" * 80 + "touch unseen"))
    await send(page, "Go")
    await expect(page.get_by_text("There is more below")).to_be_visible()
    await picture("long")
    await page.locator(".detail").evaluate("node => node.scrollTo(0, node.scrollHeight)")
    await expect(page.get_by_text("There is more below")).to_be_hidden()


async def test_the_models_question_takes_a_digit_or_own_words(page, server, picture):
    asks = (Say(calls=[call("ask_user", question=text, options=["Tea", "Coffee"])]) for text in ("Drink?", "Then?"))
    server.script(*asks, "Served.")
    await page.locator("textarea").last.fill("Serve me")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("button", name="2. Coffee")).to_be_enabled()
    await picture("question")
    await page.keyboard.press("2")
    await expect(page.locator("fieldset.question")).to_contain_text("Then?")
    await page.get_by_label("Or write your own answer").fill("2 waters")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("Served.")).to_be_visible()
    assert "answered: Coffee" in said(server.requests[2]) and "answered: 2 waters" in said(server.requests[2])


async def test_of_the_calls_of_one_reply_one_is_denied_alone(page, picture, server, project):
    server.script(Say(calls=[call("execute_command", command=f"touch {name}") for name in "abc"]), "Done.")
    await send(page, "Go")
    await page.get_by_role("checkbox").nth(1).uncheck()
    await picture("several")
    await press(page, "Allow")
    await expect(page.locator("#transcript .ending")).to_have_count(1)
    assert sorted(path.name for path in project.iterdir()) == ["a", "c"]


async def test_attempts_are_compared_and_one_is_kept(page, picture, server, project, home):
    repository(project, home, {"old.txt": "old\n"})
    Rivals(server).script("B", write("b.txt", "<b>new</b>\n"))
    await send(page, "/attempts 2 Add a file")
    await press(page, "Allow")
    await page.get_by_text("Its changes").click()
    await expect(page.locator(".question .added")).to_contain_text("<b>new</b>")
    await picture("attempts")
    await page.get_by_role("button", name="B scripted").click()
    await expect(page.locator(".answer").last).to_contain_text("Kept attempt B")
    assert (project / "b.txt").exists()
