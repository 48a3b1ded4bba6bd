"""The demo: the real core and tools under a scripted model, apart from all that is the user's."""

import json
import subprocess

import pytest

from jace.agent_core import events as ev
from jace.agent_core.events.questions import Answer, Approval, PlanReview
from jace.app.demo.run import demo_session
from support.sessions import WiredSession
from support.terminal import installed


@pytest.fixture
async def demo():
    with demo_session() as (session, _):
        await session.start()
        yield WiredSession(session)
        await session.close()


async def turn(session, text, *answers):
    """The answers are given in order, and then always yes."""
    answers, asked = list(answers), []
    before = (await session.state()).seq
    sent = await session.send(text)
    async for batch in session.events(before, until=sent, pace=0):
        for event in batch.events:
            if isinstance(event, ev.QuestionAsked):
                asked.append(type(event.question))
                await session.answer(event.id, answers.pop(0) if answers else Answer(choice="yes"))
    await session.settle()
    return await session.wait(sent), asked


async def notices(session):
    events = [event async for batch in session.events(until="now") for event in batch.events]
    return "\n".join(event.text for event in events if isinstance(event, ev.Notice))


async def test_the_tour_goes_through_a_plan_review_approvals_and_real_tests(demo):
    summary, asked = await turn(demo, "随便说点什么 [bold]")
    assert (summary.status, asked) == ("success", [PlanReview, Approval, Approval, Approval])
    assert "The tests pass" in summary.answer
    assert "coupons.py" in str((await demo.command("/diff")).report)
    assert "I am a script" in (await turn(demo, "and now?"))[0].answer
    told = await notices(demo)
    assert all(f"Demo {step}/5" in told for step in range(1, 6))


@pytest.mark.parametrize(
    "answers",
    [["no"], ["revise", "no"], ["yes", "no"], ["yes", "yes", "skip"], ["yes", "yes", "yes", "no"]],
    ids="-".join,
)
async def test_after_any_refusal_the_tour_can_be_finished(demo, answers):
    summary, _ = await turn(demo, "go", *(Answer(choice=choice, text="why") for choice in answers))
    assert summary.status != "success"
    summary, _ = await turn(demo, "again")
    assert "The tests pass" in summary.answer
    assert "try again" in await notices(demo)


@pytest.mark.installed
def test_the_demo_undoes_its_change_and_leaves_no_trace_and_uses_nothing_of_the_user(
    home, project, tmp_path, server, monkeypatch
):
    (state := home / ".jace").mkdir()
    (state / "config.toml").write_text("broken = [")
    (state / "mcp.json").write_text(json.dumps({"mcpServers": {"a": {"command": "touch", "args": [f"{home}/ran"]}}}))
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setenv("JACE_HOME", str(state))
    before = set(tmp_path.rglob("*"))
    ran = subprocess.run(
        [installed("jace-tui"), "--demo", "--yes"], input="go\n/undo\n", text=True, capture_output=True, cwd=project
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    assert all(text in ran.stdout for text in ("scripted-demo", "Removed coupons.py", "that is the tour"))
    assert "--continue" not in ran.stdout
    assert set(tmp_path.rglob("*")) == before
    assert not server.requests


@pytest.mark.parametrize("words", [["."], ["-p"], ["--continue"], ["--model", "glm"]])
def test_the_demo_refuses_flags_that_it_would_ignore(words):
    ran = subprocess.run([installed("jace-tui"), "--demo", *words], text=True, capture_output=True)
    assert ran.returncode == 2
    assert "--demo has its own project" in ran.stderr
