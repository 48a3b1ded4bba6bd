"""Typing into a background job."""

import sys

from jace.agent_core.commands.dispatch import run_command
from support.commands import execute, job, needs_proc, result_of, until
from support.runs import notices, said

GREETER = f"""{sys.executable} -c 'print("Hi", input("Name: "), input("Again? "))'"""
AUTO = {"snapshots.enabled": False, "permissions.mode": "auto"}


async def test_the_model_is_told_of_each_wait_and_types(make_agent, server):
    agent = await make_agent(AUTO)
    await result_of(agent, server, execute(GREETER, background=True))
    assert "waiting for input" in await result_of(agent, server, job(id=1, action="wait"))
    second = await result_of(agent, server, job(id=1, text="茶"))
    assert "Again?" in second and "waiting for input" in second
    last = await result_of(agent, server, job(id=1, action="type", text="no\n"))
    assert "Hi 茶 no" in last and "exit 0" in last
    assert "has ended" in await result_of(agent, server, job(id=1, text="more"))


@needs_proc
async def test_the_user_is_told_of_a_wait_with_no_prompt_and_types(make_agent, server, project):
    agent = await make_agent(AUTO)
    await result_of(agent, server, execute("cat > typed", background=True))
    await result_of(agent, server, execute("sleep 60 | cat", background=True))
    await until(lambda: "Job 1 (cat > typed) is waiting for input" in notices(agent))
    await result_of(agent, server, job())
    assert said(server.requests[-1]).count("To answer") == 1
    await run_command(agent, "/jobs type 1 Two  Words")
    await run_command(agent, "/jobs close 1")
    assert (project / "typed").read_text() == "Two  Words\n"
    assert "| cat) is waiting" not in notices(agent)


async def test_typing_is_no_way_round_the_gate(make_agent, server, project):
    rules = {"permissions.allow": ["execute_command"], "permissions.deny": ["execute_command(touch denied)"]}
    agent = await make_agent({"snapshots.enabled": False, **rules})
    assert "job 1" in await result_of(agent, server, execute(f"{sys.executable} -c 'input()'", background=True))
    assert "needs approval" in await result_of(agent, server, job(id=1, text="ls"))
    agent.set_permissions("auto")
    assert "forbids" in await result_of(agent, server, job(id=1, text="touch denied"))
    assert "ended" not in await result_of(agent, server, job(id=1))
