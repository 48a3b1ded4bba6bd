import asyncio
import re
import subprocess
import sys
import threading
from contextlib import aclosing
from pathlib import Path

import pytest

from jace.agent_core import Agent, Answer, JaceError, events, tool
from support.model_server import Say, call
from support.runs import jace, results, said

EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/library.md").read_text(), re.S)
NO_UI = "import sys; assert not {'textual', 'rich', 'jace.app', 'jace.widgets'} & set(sys.modules)"


def run(example, project):
    done = subprocess.run([sys.executable, "-c", example + NO_UI], cwd=project, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_first_example_runs_a_turn(server, project):
    server.script("It sells tea.")

    assert run(EXAMPLES[0], project) == "success It sells tea.\n"


def test_the_second_example_streams_approves_and_adds_a_tool(server, project):
    server.script(
        Say(calls=[call("stock", item="tea")]),
        lambda body: Say(calls=[call("write_file", path="stock.txt", content=results(body)[0])]),
        "Written.",
    )

    assert run(EXAMPLES[1], project) == "Written."
    assert (project / "stock.txt").read_text() == "12"


async def test_a_function_gets_typed_arguments_needs_approval_and_may_fail(server, project):
    async def order(schema: list[int], model_config: float = 1.5) -> dict:
        return {"sum": sum(schema) * model_config, "first": schema[0]}

    calls = [call("order", schema=["1", 2]), call("order", schema=[]), call("order"), call("gated", schema=[1])]
    server.script(Say(calls=calls), "Done.")
    gated = tool(order, name="gated")
    async with Agent(project, tools=[tool(order, effect="read"), gated]) as agent:
        await agent.send("go")

    fine, failed, malformed, denied = results(server.requests[1])
    assert fine == '{"sum":4.5,"first":1}'
    assert ("IndexError" in failed, "schema: Field required" in malformed, denied[:6]) == (True, True, "Denied")


async def test_a_function_that_exits_or_runs_dry_fails_only_its_call(server, project):
    async def leave():
        sys.exit(4)

    functions = {"quit": lambda: sys.exit(3), "leave": leave, "dry": lambda: next(iter(())), "raw": lambda: b"a\xff"}
    server.script(Say(calls=list(map(call, functions))), "Done.")
    async with Agent(
        project, tools=[tool(each, name=name, effect="read") for name, each in functions.items()]
    ) as agent:
        assert (await agent.send("go")).answer == "Done."

    endings = [result.split()[-1] for result in results(server.requests[1])]
    assert endings == ["SystemExit(3)", "SystemExit(4)", "StopIteration()", "a\ufffd"]


def starred(*words: str): ...


def opaque(thread: threading.Thread): ...


def 查询(): ...


def use_tool(): ...


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda: 1, "name"),
        (查询, "ASCII"),
        (use_tool, "itself"),
        (starred, "words"),
        (opaque, "Thread"),
        ("f", "not one"),
    ],
)
def test_what_cannot_be_a_tool_is_refused_clearly(function, cause):
    with pytest.raises(JaceError, match=cause):
        tool(function)


async def test_agents_in_one_process_share_nothing(server, tmp_path):
    server.default = lambda body: "Done." if results(body) else Say(calls=[call("write_file", path="f", content="x")])
    for name in "ab":
        (tmp_path / name).mkdir()
    free = Agent(tmp_path / "a", settings={"permissions.mode": "auto"}, tools=[tool(said, name="own")])
    async with free, Agent(tmp_path / "b") as strict:
        await asyncio.gather(free.send("from a"), strict.send("from b"))

    assert [(tmp_path / name / "f").exists() for name in "ab"] == [True, False]
    for body in server.requests:
        assert ("from a" in said(body)) == ('"own"' in str(body["tools"]).replace("'", '"')) != ("from b" in said(body))


async def test_a_misspelt_answer_is_an_error_and_leaves_the_question_open(server, project):
    server.script(Say(calls=[call("write_file", path="f", content="x")]), "Done.")
    async with Agent(project, answers="ask") as agent:
        async for event in agent.stream("go"):
            if isinstance(event, events.QuestionAsked):
                with pytest.raises(JaceError, match="yes, always, sandbox, no"):
                    agent.answer(event.id, Answer(choice="approve"))
                agent.answer(event.id, Answer(choice="yes"))

    assert (project / "f").exists()


async def test_leaving_a_stream_cancels_its_turn(server, project):
    server.script(Say("So far", hold=threading.Event()), "Next.")
    async with Agent(project) as agent:
        async with aclosing(agent.stream("go")) as turn:
            async for event in turn:
                if isinstance(event, events.TextDelta):
                    break
        last = [event async for event in agent.stream("again")][-1]

    assert last.summary.answer == "Next."


def test_an_installed_package_adds_a_tool_and_a_broken_one_is_named(server, project, tmp_path, monkeypatch):
    (info := tmp_path / "site" / "shop-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: shop\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[jace.tools]\nstock = shop:stock\nbroken = shop:missing\ntwin = shop:stock\nexits = exits:f\n"
    )
    (info.parent / "exits.py").write_text("raise SystemExit('No licence')\n")
    (info.parent / "shop.py").write_text("def stock(item: str):\n    return f'12 of {item}'\n")
    monkeypatch.setenv("PYTHONPATH", str(info.parent))
    server.script(Say(calls=[call("stock", item="tea")]), "Done.")
    done = jace(project, "-p", "go", "--yes")

    assert results(server.requests[1]) == ["12 of tea"]
    assert re.findall(r"The tool (\w+) .* is left out", done.stderr) == ["broken", "twin", "exits"]
