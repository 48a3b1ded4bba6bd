"""The panel of MCP servers, the status bar and a server's form."""

import asyncio

from jace.agent_core.events.forms import Field
from jace.agent_core.events.questions import Answer, Form
from support.mcp_setup import PATIENT, scripted, write_servers
from support.screen import QUICK, using


async def test_the_panel_and_the_status_bar_follow_the_servers(make_agent, home):
    write_servers(a=scripted(resources={"note://a": "x"}, stderr="[b]warm\n"), b=scripted(after=str(home / "go")))
    async with using(await make_agent(PATIENT | QUICK, answers="ask"), size=(100, 30)) as user:
        await user.sees("MCP 1/2")
        await user.submit("/mcp")
        await user.sees("MCP servers", "starting")
        (home / "go").touch()
        await user.sees_no("starting")
        user.press("l")
        await user.sees("Logs of a", "[b]warm")
        user.press("escape")
        await user.sees("Disable")
        user.press("d")
        await user.sees("disabled", "Enable")
        user.press("e")
        await user.sees_no("disabled", "starting")
        user.press("s")
        await user.sees("@a:note://a", "Insert")
        user.press("i")
        await user.until(lambda: user.app.prompt.text == "@a:note://a ")
        await user.sees("MCP 2/2")


async def test_a_form_refuses_a_bad_value_and_gives_typed_ones(make_agent):
    fields = (
        Field(name="age", label="Age", kind="integer", required=True, least=18),
        Field(name="size", label="Size", options={"s": "Small", "l": "Large"}, default="s"),
        Field(name="sure", label="Sure", kind="boolean"),
    )
    agent = await make_agent(QUICK, answers="ask")
    async with using(agent) as user:
        asking = asyncio.create_task(agent.ask(Form(title="Shop asks", text="[b]Who?", fields=fields)))
        await user.is_asked("[b]Who?", "one of: s (Small), l (Large)")
        user.type("1\r")
        await user.sees("Age takes at least 18.")
        user.press("end")
        user.type("9\r")
        await user.until(lambda: user.app.focused.field.name == "size")
        user.press("right", "enter")
        await user.until(lambda: user.app.focused.field.name == "sure")
        user.type("y\r")
        assert await asking == Answer(choice="yes", data={"age": 19, "size": "l", "sure": True})
