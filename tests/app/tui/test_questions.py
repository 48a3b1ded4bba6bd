"""Approvals and confirmations, on the real core."""

import asyncio
import json
import threading

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.display import Display
from jace.agent_core.events.questions import Approval, Choice, Confirm, Option
from support.commands import execute
from support.model_server import Say, call
from support.screen import QUICK, using


def write(path, content="hello\n"):
    return Say(calls=[call("write_file", path=path, content=content)])


async def test_each_key_gives_its_answer(server, make_agent, project):
    server.script(*map(write, ("y.txt", "enter.txt", "s.txt", "n.txt", "a.txt", "free.txt")), "Finished")
    async with using(await make_agent(QUICK, answers="ask")) as user:
        await user.submit("go")
        await user.is_asked("y.txt?", "hello", "medium risk", "Waiting for you")
        user.type("y")
        await user.is_asked("enter.txt?")
        user.press("enter")
        await user.is_asked("s.txt?")
        await user.click("Skip")
        await user.is_asked("n.txt?")
        user.type("nwrong name\r")
        await user.is_asked("a.txt?", "Always allows")
        user.type("a")
        await user.sees("Finished")
    assert sorted(path.name for path in project.iterdir()) == ["a.txt", "enter.txt", "free.txt", "y.txt"]
    assert "wrong name" in json.dumps(server.requests[4]["messages"][-1])


async def test_a_command_is_modified_as_bare_text_and_other_arguments_as_json(server, make_agent, project):
    server.script(execute("touch one"), write("a.txt", "a\r\n"), "Finished")
    async with using(await make_agent(QUICK, answers="ask")) as user:
        await user.submit("go")
        await user.is_asked("$ touch one")
        user.type("m")
        await user.sees("Command", "ctrl+j")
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
        await user.presses_until("end", "row 59")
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
        while "Waiting for you" not in user.text:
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


async def test_always_saves_the_rule_that_it_shows_in_the_chosen_scope(server, make_agent, project):
    server.script(execute("touch one"), "Finished", execute("touch two"), "Finished again")
    async with using(await make_agent(QUICK, answers="ask")) as user:
        await user.submit("go")
        await user.is_asked("execute_command(touch *) in this session")
        user.press("tab")
        await user.sees("in this project")
        for scope in ("all your projects", "this session", "this project"):
            await user.click("Scope")
            await user.sees(f"in {scope}")
        await user.click("a Always")
        await user.sees("Finished")
    await (await make_agent()).send("again, with nobody to ask")
    assert (project / "two").exists()


async def test_many_rules_and_a_long_command_leave_the_buttons_in_view(make_agent):
    rules = tuple(f"execute_command(program-{number} *)" for number in range(14))
    shown = Display(verb="Run", subject="\n".join(f"line {number}" for number in range(50)), kind="command")
    agent = await make_agent(QUICK, answers="ask")
    async with using(agent) as user:
        question = Approval(
            call_id="1", tool="t", arguments={"command": shown.subject}, risk="high", display=shown, rules=rules
        )
        asking = asyncio.create_task(agent.ask(question))
        await user.is_asked("program-0", "program-13", "more lines", "m Modify")
        await user.presses_until("end", "line 49", "m Modify")
        user.type("s")
        assert (await asking).choice == "skip"


async def test_a_preview_of_several_diffs_scrolls_to_its_last_line(make_agent):
    body = "@@ -0,0 +1,20 @@\n" + "".join(f"+row {number} of {{0}}\n" for number in range(20))
    diffs = tuple(Display(verb="Revert", subject=name, kind="diff", body=body.format(name)) for name in ("[a]", "[/b]"))
    agent = await make_agent(QUICK, answers="ask")
    async with using(agent) as user:
        asking = asyncio.create_task(agent.ask(Confirm(topic="undo", title="Undo the turn?", displays=diffs)))
        await user.is_asked("Revert [a]", "row 0 of [a]", "more lines")
        await user.presses_until("pagedown", "row 19 of [/b]")
        await user.sees_no("more line")
        await user.click("Yes")
        assert (await asking).choice == "yes"


async def test_a_choice_is_searched_previewed_and_picked_by_key_or_mouse(make_agent):
    options = tuple(
        Option(value=f"id{n}", label=f"[/x]会话 {n}", group="Today" if n < 2 else "Earlier", preview=f"about {n}.")
        for n in range(500)
    )
    agent = await make_agent(QUICK, answers="ask")
    async with using(agent) as user:

        async def ask():
            await user.sees_no("Which one?")
            asking = asyncio.create_task(
                agent.ask(Choice(topic="t", title="Which one?", options=options, current="id1"))
            )
            await user.is_asked("Today", "Earlier", "› [/x]会话 1", "about 1.")
            return asking

        asking = await ask()
        user.type("yyy")
        await user.sees("Nothing matches")
        user.press("enter", "ctrl+u")
        await user.sees("about 1.")
        user.type("49")
        await user.sees("about 49.")
        user.press("down")
        await user.sees("about 149.")
        user.press("enter")
        assert (await asking).text == "id149"
        asking = await ask()
        await user.click("会话 3")
        assert (await asking).text == "id3"
        asking = await ask()
        user.press("escape")
        assert (await asking).choice == "no"
        assert not user.app.prompt.text


async def test_an_enter_meant_for_the_palette_does_not_approve(server, make_agent, project):
    server.script(write("a.txt"))
    async with using(await make_agent(QUICK, answers="ask")) as user:
        await user.submit("go")
        await user.is_asked("a.txt?")
        user.press("ctrl+p")
        await user.sees("Commands and actions")
        user.app.questions._answer_delay = 600
        user.type("hitl\r")
        await user.sees_no("Commands and actions")
        user.press("enter")
        user.type("y")
        await user.until(lambda: user.app.prompt.text.endswith("y"))
    assert not list(project.iterdir())


async def test_the_title_of_a_long_call_names_its_tool(make_agent):
    agent = await make_agent(QUICK, answers="ask")
    shown = Display(verb="Call", subject=f"browser: new_page(url={'x' * 60})")
    async with using(agent) as user:
        question = Approval(call_id="c", tool="mcp__browser__new_page", arguments={}, risk="medium", display=shown)
        asking = asyncio.create_task(agent.ask(question))
        await user.is_asked("Call browser: new_page?", "(url=xxx")
        asking.cancel()
