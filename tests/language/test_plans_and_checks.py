"""Plans, attempts, checks and hooks speak Chinese to the person, and English to every model."""

import json
import re

import pytest

from jace.agent_core import events as ev
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events.plain_text import report_text
from jace.agent_core.text.language import use_language
from support.attempts import Rivals, attempt
from support.checks import BREAK_TOTAL, TIDY, shop
from support.model_server import Say, call
from support.plans import Cast, submit, task
from support.runs import said, stored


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
    assert "检查未通过" in composed(agent).local_text
    assert "个通过" in summary.checked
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
