"""Plans, attempts, checks and hooks speak Chinese to the person, and English to every model."""

import json
import re

import pytest

from jace.agent_core import events as ev
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events.plain_text import report_text
from jace.agent_core.features.background.queue import Queue
from jace.agent_core.features.background.queue_commands import QueueCommands
from jace.agent_core.features.background.worker import Worker
from jace.agent_core.text.language import speaking, use_language
from support.attempts import Rivals, attempt
from support.changes import edit
from support.checks import BREAK_TOTAL, TIDY, replies, shop
from support.model_server import Fail, Say, call
from support.plans import Cast, submit, task
from support.runs import said, stored
from support.teams import Troupe, verdict


@pytest.fixture(autouse=True)
def chinese_for_the_person_only(server):
    use_language("zh")
    yield
    use_language("en")
    assert not re.search(
        "[\u3000-\u9fff]", json.dumps([each["messages"] for each in server.requests], ensure_ascii=False)
    )


def composed(agent):
    return [event for event in stored(agent, ev.AssistantMessage) if event.composed][-1]


async def test_a_failed_plan_is_told_to_each_in_their_language(make_agent, server):
    cast = Cast(server)
    cast.script("planner", submit(task("a", check="exit 1"), task("b", "a")))
    agent = await make_agent(answers="yes")
    summary = await agent.send("Go.", "plan")

    assert "任务 a 失败：检查 `exit 1` 失败" in summary.reason
    assert "需要先完成 a。" in composed(agent).local_text
    assert "需要先完成 a。" in report_text((await run_command(agent, "/node b")).report)
    await agent.send("What now?")
    assert "It needs a." in said(cast.requests["main"][0])


async def test_attempts_are_ranked_in_chinese(make_agent, server, project, home, monkeypatch):
    shop(project, home, monkeypatch)
    cast = Rivals(server)
    cast.script("A", BREAK_TOTAL)
    cast.script("B", TIDY)
    agent = await make_agent(answers="yes-or-ask")
    summary = await attempt(agent, keep="B")

    assert "已保留尝试 B。" in composed(agent).local_text
    assert "已保留尝试 B。" in summary.local_answer and "Kept attempt B." in summary.answer
    assert "检查未通过" in composed(agent).local_text
    assert "通过（2 个测试" in summary.checked
    await agent.send("What now?")
    assert "failed checks" in said(cast.requests["main"][0])


async def test_a_call_that_a_hook_blocks_is_explained_to_both(make_agent, server, home):
    (home / ".jace").mkdir(exist_ok=True)
    (home / ".jace" / "hooks.json").write_text(json.dumps({"hooks": {"PreToolUse": [{"command": "exit 2"}]}}))
    server.script(Say(calls=[call("list_dir")]), "Blocked.")
    agent = await make_agent()
    await agent.send("Look.")

    (finished,) = stored(agent, ev.ToolFinished)
    assert "PreToolUse 钩子 `exit 2` 拦截了此调用" in finished.local_text
    assert "blocked this call: It gave no reason." in finished.text


async def test_an_export_is_in_its_readers_language(make_agent, server, project, home, monkeypatch):
    shop(project, home, monkeypatch)
    replies(
        server, TIDY, edit("test_prices.py", "    def test_tax", "    @unittest.skip('')\n    def test_tax"), "Done."
    )
    agent = await make_agent(answers="yes")
    summary = await agent.send("Go.")
    with speaking("en"):
        await run_command(agent, "/export out.md")
    await run_command(agent, "/export mine.md")

    mine = (project / "mine.md").read_text(encoding="utf-8")
    assert re.findall(r"(?m)^#+ (\w+)", mine) == ["Jace", "你", "编辑", "编辑", "Jace", "检查"]
    assert mine.startswith("# Jace 会话") and "(成功, +1 −1)" in mine and "通过（1 个测试" in mine
    assert "通过（1 个测试" in summary.checked
    last = (project / "out.md").read_text(encoding="utf-8").splitlines()[-1]
    assert "Checks: unittest passed (1 test" in last and "Tests were weakened" in last
    assert not re.search("[\u3000-\u9fff]", last)


async def test_a_teams_mail_is_read_by_each_in_their_language(make_agent, server):
    cast = Troupe(server)
    spawn = call("spawn_teammate", name="ann", role="coder")
    cast.script("main", Say(calls=[spawn, call("post_tasks", tasks=[task("a")])]))
    agent = await make_agent()
    await agent.send("Go.")

    assert [event.local_text for event in stored(agent, ev.ToolFinished)][:2] == ["ann 已加入。", "已发布。"]
    status = report_text((await run_command(agent, "/team status")).report)
    assert "任务板 → ann: 你已认领任务 [a]" in status and "ann → 队长: 任务 [a]" in status
    assert "is done.\nResult ann." in said(cast.requests["main"][-1])


def test_a_background_tasks_remarks_are_kept_for_both_readers(make_config, server):
    QueueCommands(make_config()).add("Touch it")
    server.script(Say(calls=[call("execute_command", command="touch a")]), Fail(402))
    Worker(make_config()).drain()

    news = Queue(make_config()).get("b1").news(100)
    assert all(words in news.local for words in ("余额或额度已用完", "因此被拒绝", "1 步"))
    assert "It was denied" in str(news) and not re.search("[\u3000-\u9fff]", str(news))


async def test_the_line_after_an_answer_given_in_advance_is_in_each_readers_language(make_agent, server):
    check = call("execute_command", command="test -f a.py", answer_if_pass="好了。")
    server.script(Say(calls=[call("write_file", path="a.py", content=""), check]))
    agent = await make_agent(answers="yes")
    await agent.send("Go.")

    assert composed(agent).local_text == "好了。\n\n已通过：`test -f a.py`"
    assert composed(agent).reply.text == "好了。\n\nPassed: `test -f a.py`"


async def test_the_briefs_of_a_planner_a_worker_and_a_reviewer_are_shown_in_chinese(make_agent, server):
    cast = Troupe(server)
    cast.script("planner", submit(task("a"), task("b", "a", check="true")))
    cast.script("review b", verdict(False, "No."))
    agent = await make_agent(answers="yes")
    assert (await agent.send("Go.", "team")).status == "success"

    shown = "\n".join(event.shown for event in stored(agent, ev.UserMessage))
    headings = {"目标", "整个计划的目标", "前置任务的结果", "你的任务", "待审查的任务", "审查意见"}
    assert headings <= set(re.findall("(?m)^# (.*)", shown))
    assert not re.search("(?m)^# [A-Za-z]|Jace runs|reviewer", shown)
