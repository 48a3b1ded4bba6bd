"""Approvals and confirmations, on the real core."""

import json
import threading

from jace.agent_core.events import QuestionAsked
from support.model_server import Say, call
from support.screen import QUICK, using


def run(command):
    return Say(calls=[call("execute_command", command=command)])


def write(path, content="hello\n"):
    return Say(calls=[call("write_file", path=path, content=content)])


async def test_each_key_gives_its_answer(server, make_agent, project):
    server.script(*map(write, ("y.txt", "enter.txt", "s.txt", "n.txt", "a.txt", "free.txt")), "Finished")
    async with using(await make_agent(QUICK, answers="ask")) as user:
        await user.submit("go")
        await user.is_asked("y.txt?", "hello", "medium risk", "waiting for you")
        user.type("y")
        await user.is_asked("enter.txt?")
        user.press("enter")
        await user.is_asked("s.txt?")
        await user.click("Skip")
        await user.is_asked("n.txt?")
        user.type("nwrong name\r")
        await user.is_asked("a.txt?", "Approve all allows")
        user.type("a")
        await user.sees("Finished")
    assert sorted(path.name for path in project.iterdir()) == ["a.txt", "enter.txt", "free.txt", "y.txt"]
    assert "wrong name" in json.dumps(server.requests[4]["messages"][-1])


async def test_a_command_is_modified_as_bare_text_and_other_arguments_as_json(server, make_agent, project):
    server.script(run("touch one"), write("a.txt"), "Finished")
    async with using(await make_agent(QUICK, answers="ask")) as user:
        await user.submit("go")
        await user.is_asked("$ touch one")
        user.type("m")
        await user.sees("Command (")
        user.type("\b\b\btwo\r")
        await user.is_asked("a.txt?")
        user.type("m")
        await user.sees("Arguments, as JSON")
        user.type("\b\r")
        await user.sees("Not valid JSON at line 4")
        user.type(', "path": "b.txt"}\r')
        await user.sees("Finished")
    assert sorted(path.name for path in project.iterdir()) == ["b.txt", "two"]


async def test_a_long_diff_scrolls_and_escape_cancels_the_turn(server, make_agent, project):
    server.script(write("[b]long.txt", "".join(f"[/x] row {number}\n" for number in range(60))))
    agent = await make_agent(QUICK, answers="ask")
    async with using(agent) as user:
        await user.submit("my request")
        await user.is_asked("[b]long.txt?", "[/x] row 0", "Approve", "my request")
        user.press("end")
        await user.sees("row 59")
        user.type("n")
        await user.sees("Tell the model why")
        user.press("escape")
        await user.sees("Approve")
        assert agent.busy
        user.press("escape")
        await user.until(lambda: not agent.busy and "Approve" not in user.text and user.app.prompt.has_focus)
    assert not list(project.iterdir())


async def test_keys_typed_for_the_prompt_never_answer(server, make_agent, project):
    release = threading.Event()
    server.script(Say("Well", calls=write("a.txt").calls, hold=release), "Finished")
    async with using(await make_agent({**QUICK, "ui.typing_pause": 0.3}, answers="ask")) as user:
        await user.submit("go")
        release.set()
        typed = ""
        while "waiting for you" not in user.text:
            typed += "ya"
            user.type("ya")
            await user.until(lambda text=typed: user.app.prompt.text == text)
        await user.is_asked("a.txt?")
        user.type("also say yes")
        await user.until(lambda: user.app.prompt.text == typed + "also say yes")
        await user.is_asked("a.txt?")
        assert not list(project.iterdir())
        user.type("y")
        await user.sees("Finished")
        assert user.app.prompt.text == typed + "also say yes"


async def test_a_question_of_an_earlier_run_never_opens(server, make_agent):
    server.script(write("a.txt"))
    first = await make_agent(QUICK, answers="ask")
    first.submit("my request")
    async for event in first.events():
        if isinstance(event, QuestionAsked):
            break
    await first.close()
    async with using(await make_agent(QUICK, answers="ask", resume="latest")) as user:
        await user.sees("my request", "? keys")
        await user.pilot.pause()
        assert user.app.questions.modal is None


async def test_a_key_in_the_projects_env_is_asked_about(make_agent, project):
    (project / ".env").write_text("GLM_API_KEY=the-applications-own\n")
    agent = await make_agent(QUICK, answers="ask")
    async with using(agent) as user:
        await user.is_asked("GLM_API_KEY")
        assert "the-applications-own" not in user.text
        user.type("y")
        await user.until(lambda: "GLM_API_KEY" in agent.config.variables)
