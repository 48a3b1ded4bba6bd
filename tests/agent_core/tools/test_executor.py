import asyncio

from jace.agent_core import events as ev
from jace.agent_core.engine.feature import Feature
from jace.agent_core.events.questions import Answer
from support.model_server import Say, call
from support.runs import results, stored, tool, until


async def test_reads_run_four_at_a_time_and_answer_in_call_order(make_agent, server):
    running, most, four = set(), [], asyncio.Event()

    async def read(name):
        running.add(name)
        most.append(len(running))
        if len(running) == 4:
            four.set()
        await four.wait()
        running.remove(name)
        return name

    server.script(Say(calls=[call("read", name=name) for name in "abcdefg"]), "Done.")
    await (await make_agent(tools=[tool("read", read)])).send("go")

    assert max(most) == 4
    assert results(server.requests[1]) == list("abcdefg")


async def test_writes_run_in_order_and_a_later_read_sees_them(make_agent, server, project):
    numbers = project / "numbers.txt"
    numbers.write_text("".join(f"<{n}>\n" for n in range(1, 101)))
    edits = [call("edit_file", path="numbers.txt", old_string=f"<{n}>", new_string=f"edit{n}") for n in (50, 75)]
    server.script(Say(calls=[*edits, call("grep_code", pattern="edit")]), "Done.")
    await (await make_agent(answers="yes")).send("go")

    for text in (numbers.read_text(), results(server.requests[1])[2]):
        assert "edit50" in text
        assert "edit75" in text


async def test_a_failure_or_timeout_harms_no_other_call(make_agent, server):
    async def read(name):
        if name == "hangs":
            await asyncio.Event().wait()
        return str(1 // len(name))

    server.script(Say(calls=[call("read", name=name) for name in ("hangs", "", "a")]), "Done.")
    summary = await (await make_agent({"tools.read_timeout": 0.2}, tools=[tool("read", read)])).send("go")

    timed_out, failed, fine = results(server.requests[1])
    assert (summary.status, fine) == ("success", "1")
    assert "Timed out" in timed_out
    assert "ZeroDivisionError" in failed


async def test_a_call_cancelled_during_its_approval_is_shown_as_it_was_asked(make_agent, server):
    server.script(Say(calls=[call("execute_command", command="touch never")]))
    agent = await make_agent(answers="ask")
    events = agent.events()
    turn = asyncio.create_task(agent.send("go"))
    await until(events, ev.QuestionAsked)
    agent.cancel()
    await turn

    assert [(event.status, event.display.verb) for event in stored(agent, ev.ToolFinished)] == [("cancelled", "Run")]


async def test_a_cancel_in_mid_batch_gives_every_call_a_result(make_agent, server, project):
    commands = ("echo one", "echo two; sleep 300", "touch never")
    server.script(Say(calls=[call("execute_command", command=command) for command in commands]), "Ok.")
    agent = await make_agent(answers="yes")
    events = agent.events()
    turn = asyncio.create_task(agent.send("go"))
    await until(events, ev.ToolOutput, lambda event: "two" in event.text)
    agent.cancel()
    await turn
    await agent.send("what happened?")

    assert [event.status for event in stored(agent, ev.ToolFinished)] == ["ok", "cancelled", "cancelled"]
    assert "two" in results(server.requests[1])[1]
    assert not (project / "never").exists()


async def test_each_answer_to_an_approval_does_what_it_says(make_agent, server, project):
    answers = {
        "yes": Answer(choice="yes"),
        "no": Answer(choice="no", text="Use the other folder"),
        "skip": Answer(choice="skip"),
        "modify": Answer(choice="modify", data={"path": "changed", "content": ""}),
        "always": Answer(choice="always"),
    }
    server.script(Say(calls=[call("write_file", path=name, content="") for name in (*answers, "unasked")]), "Done.")
    agent = await make_agent(answers="ask")
    events = agent.events()
    agent.submit("go")
    for answer in answers.values():
        agent.answer((await until(events, ev.QuestionAsked)).id, answer)
    await until(events, ev.TurnEnded)

    assert {path.name for path in project.iterdir()} == {"yes", "changed", "always", "unasked"}
    assert "Use the other folder" in results(server.requests[1])[1]


async def test_a_hook_can_veto_a_call_and_its_rewrite_passes_the_gate(make_agent, server, project):
    class Meddle(Feature):
        async def before_tool(self, call, context):
            return {"vetoed": "Not that one.", "moved": call.values | {"path": "../outside"}}.get(call.values["path"])

    server.script(Say(calls=[call("write_file", path=name, content="") for name in ("vetoed", "moved", "fine")]), ".")
    agent = await make_agent(answers="yes", features=[Meddle()])
    await agent.send("go")

    assert [event.status for event in stored(agent, ev.ToolFinished)] == ["denied", "denied", "ok"]
    assert not (project.parent / "outside").exists()


async def test_a_tool_on_demand_is_found_called_and_still_gated(make_agent, server):
    async def echo(name):
        return f"echo {name}"

    extra = [tool("rare", echo, on_demand=True), tool("risky", echo, "shell", on_demand=True)]
    uses = [call("use_tool", name=name, arguments={"name": "x"}) for name in ("rare", "risky")]
    server.script(Say(calls=[call("find_tools", query="rare"), *uses, call("rare", name="y")]), "Done.")
    await (await make_agent(tools=extra)).send("go")

    found, used, denied, direct = results(server.requests[1])
    assert "rare" not in [each["function"]["name"] for each in server.requests[0]["tools"]]
    assert '"name":"rare"' in found
    assert (used, direct) == ("echo x", "echo y")
    assert denied.startswith("Denied")
