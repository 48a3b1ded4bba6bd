"""The language changes what a person reads of tool calls, and nothing that the model gets."""

import json
import re
from dataclasses import replace

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events import QuestionAsked, ToolFinished
from jace.agent_core.events.display import with_local_notes
from jace.agent_core.events.plain_text import progress_line
from jace.agent_core.text.language import speaking
from support.model_server import Say, call
from support.tool_calls import Hands, edit, lay_out

CHINESE = re.compile("[\u4e00-\u9fff]")
FILES = {"src/cart.py": "def total():\n    return 1\n", "private.txt": "no\n", "data.bin": b"\0\1\2"}
CALLS = [
    call("read_file", path="src/cart.py"),
    call("read_file", path="data.bin"),
    call("grep_code", pattern="total", path="src"),
    edit("src/cart.py", "return 1", "return 2"),
    call("write_file", path="src/cart.py", content="def total():\n    return 2\n"),
    call("execute_command", command="true"),
    call("read_file", path="src/carts.py"),
    edit("src/cart.py", "def total():\n    return 9", "pass"),
    call("read_file", path="private.txt"),
    call("read_file", path="../elsewhere"),
    call("execute_command", command="echo wrong; exit 3", cwd="src"),
]


def has_chinese(text):
    return bool(CHINESE.search(text))


async def test_the_model_gets_the_same_requests_in_both_languages(make_agent, server, project):
    async def turn(language):
        lay_out(project, FILES)
        server.script(*(Say(calls=[replace(each, id=f"call_{at}")]) for at, each in enumerate(CALLS)), "Done.")
        first = len(server.requests)
        with speaking(language):
            agent = await make_agent({"permissions.deny": ["read_file(private.txt)"]}, answers="yes")
            await agent.send("Change the total.")
        calls = [event for event in agent.stored() if isinstance(event, ToolFinished)]
        await agent.close()
        return server.requests[first:], calls

    (english, plain), (chinese, calls) = await turn("en"), await turn("zh")
    assert len(english) > len(CALLS)
    assert chinese == english
    assert [each.status for each in calls] == [*["ok"] * 6, "error", "error", "denied", "denied", "error"]
    assert not any(each.local_text or each.display.english for each in plain)
    assert all(has_chinese(each.local_text) and has_chinese(progress_line(each)) for each in calls[6:])
    assert (calls[4].display.unchanged, calls[-1].display.exit_code) == (True, 3)
    assert calls[-1].display.in_english().note == plain[-1].display.note == "exit 3 · in src/"


async def test_a_question_gives_its_reason_in_chinese_and_the_refusal_gives_it_in_english(make_agent, server, project):
    lay_out(project, {".env": "A=1\n"})
    with speaking("zh"):
        agent = await make_agent(answers="no")
        refused = await Hands(agent, server).read_file(path=".env")
    (asked,) = (event.question for event in agent.stored() if isinstance(event, QuestionAsked))
    assert "机密信息" in asked.reason and "机密信息" in refused.local_text
    assert "may hold secrets" in refused.text
    assert not has_chinese(json.dumps(server.requests, ensure_ascii=False))


async def test_a_secret_is_masked_in_the_translated_error_too(make_agent, server, project):
    secret = "kq7Zp2Lw9Xv4Rt8Bn3Ms"
    lay_out(project, {".env": f"API_TOKEN={secret}\n"})
    with speaking("zh"):
        missing = await Hands(await make_agent(), server).read_file(path=f"{secret}.txt")
    assert "不存在" in missing.local_text and secret not in missing.local_text


async def test_the_model_gets_the_output_of_the_users_own_command_in_english(make_agent, server, project):
    passes = "".join(f"echo a.py::test_{n} PASSED\n" for n in range(300))
    lay_out(
        project, {"tests.sh": passes + "echo FAILED a.py::test_b - assert 0; echo 1 failed, 300 passed in 1s; exit 1"}
    )
    server.script("Done.")
    with speaking("zh"):
        agent = await make_agent()
        await run_command(agent, "/shell sh tests.sh")
        await agent.send("Why?")
    (ran,) = (event for event in agent.stored() if isinstance(event, ToolFinished))
    assert "[退出码 1。]" in with_local_notes(ran.display.body, ran.local_notes)
    assert "[Exit 1.]" in (sent := json.dumps(server.requests, ensure_ascii=False)) and not has_chinese(sent)
