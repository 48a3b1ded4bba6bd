"""The full screen under a Chinese locale, in a real terminal of 80x24."""

import asyncio
import os
import re

from jace.agent_core.events.questions import Confirm
from support.changes import edit
from support.checks import replies
from support.plans import Cast, submit, task
from support.screen import QUICK, using
from support.terminal import Terminal, installed

KEYS = "ctrl|alt|shift|tab|enter|esc|pageup|pagedown|up|down|left|right|space"
NAMES = rf"\b(?:{KEYS}|Jace|jace|shell|token)\b|/\w+(?: ids)?"
FOCUS_LOST = "\x1b[O"
PAGE_DOWN = "\x1b[6~"


def english(terminal):
    """The English phrases on the screen, but for the names of keys and commands."""
    return re.findall(r"(?<![\w/.-])[A-Za-z]{2,}[,.:]? [A-Za-z]{2,}\b", re.sub(NAMES, "|", terminal.text))


async def test_a_questions_chinese_text_fills_its_lines(make_agent):
    agent = await make_agent(QUICK, answers="ask")
    async with using(agent) as user:
        asking = asyncio.create_task(agent.ask(Confirm(topic="any", title="好吗？", text=f"Jace {'会运行' * 20}。")))
        await user.sees("Jace 会运行会运行", "会运行。")
        asking.cancel()


def test_the_screen_speaks_chinese_and_the_model_still_reads_english(server, project):
    (project / "a.txt").write_text("一\n", encoding="utf-8")
    replies(server, edit("a.txt", "一", "二"), "改好了。")

    def shows(*texts):
        terminal.wait_for(*texts)
        assert english(terminal) == []

    with Terminal([installed("jace-tui")], project, env=os.environ | {"LANG": "zh_CN.UTF-8"}) as terminal:
        shows("说说要改什么", "运行命令、附加文件", "? 快捷键", "个工具", "先询问")
        terminal.submit("改一下")
        shows("编辑 a.txt？", "y 批准", "n 拒绝", "等你回答", "esc 停止")
        terminal.send("y")
        shows("改好了。", "2 步", "1 个文件")
        terminal.submit("/permissions 只读")
        shows("─ 只读 ─")
        terminal.submit("/help")
        shows("速览", "查看它的参数", "/new", "/resume", "/config", "/theme")
        terminal.submit("/keys")
        shows("随处可用", "停止本轮", "esc 关闭")
        terminal.repeat(PAGE_DOWN, lambda: "还原此文件" in terminal.text)
        shows("还原此文件")

    sent = str(server.requests[-1])
    assert not re.search("[\u4e00-\u9fff]", re.sub("改一下|一|二", "", sent))


def test_jaces_own_answer_is_chinese_in_a_notification_and_in_the_list_of_sessions(server, project):
    Cast(server).script("planner", submit(task("a"), task("b")))
    environ = {name: value for name, value in os.environ.items() if name != "TMUX"}
    environ |= {"LANG": "zh_CN.UTF-8", "TERM_PROGRAM": "WezTerm"}
    with Terminal([installed("jace-tui"), "--yes"], project, env=environ) as terminal:
        terminal.wait_for("个工具", "先询问")
        terminal.send("/plan 做事")
        terminal.wait_for("/plan 做事")
        terminal.send("\r" + FOCUS_LOST)
        terminal.wait_until(lambda: re.search("]9;Jace: [^\x1b]*计划结束", terminal.output.decode(errors="replace")))
        terminal.submit("/resume")
        terminal.wait_for("继续会话", "│ 计划结束")
