import asyncio
import json

import pytest

from jace.agent_core import events as ev
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.engine.run import Ending
from jace.agent_core.features.plans.feature import RESUME, Plans
from support.commands import Sleepers, execute, needs_proc, until
from support.model_server import Fail, Say, call
from support.plans import board, held, reply, result, states, submit, task, write
from support.runs import results, said, stored
from support.tool_calls import lay_out

NO_REPLAN = {"plans.replans": 0}


async def test_a_task_starts_when_its_own_dependencies_finish_and_gets_their_results(make_agent, cast):
    cast.script("planner", submit(task("slow"), task("a"), task("b", "a"), task("end", "b", "slow")))
    cast.script("slow", slow := held("Slow result."))
    agent = await make_agent(answers="yes")
    turn = asyncio.create_task(agent.send("Build the shop.", "plan"))
    await until(lambda: states(agent).get("b") == "done")
    assert states(agent) == {"slow": "running", "a": "done", "b": "done", "end": "pending"}
    slow.hold.set()

    assert (await turn).status == "success"
    text = said(cast.requests["end"][0])
    assert all(words in text for words in ("Build the shop.", "Brief end.", "Result b.", "Slow result."))
    assert "Result a." not in text
    first, last = cast.requests["a"][0], cast.requests["end"][0]
    assert (first["tools"], first["messages"][:-1]) == (last["tools"], last["messages"][:-1])


@needs_proc
async def test_four_run_at_a_time_and_a_cancel_stops_them_all(make_agent, cast):
    sleepers = Sleepers()
    cast.script("planner", submit(*map(task, "abcdef")))
    for name in "abcd":
        cast.script(name, execute(str(sleepers)))
    agent = await make_agent(answers="yes")
    turn = asyncio.create_task(agent.send("Go.", "plan"))
    await until(lambda: len(sleepers) == 4)
    agent.cancel()

    assert ((await turn).status, board(agent).status, len(sleepers)) == ("cancelled", "cancelled", 0)
    assert list(states(agent).values()) == ["cancelled"] * 4 + ["pending"] * 2
    outcome = await run_command(agent, "/plan resume")
    assert (await agent.send(outcome.prompt, outcome.mode)).status == "success"
    assert set(states(agent).values()) == {"done"}


async def test_a_failed_check_goes_back_to_the_worker_once(make_agent, cast):
    cast.script("planner", submit(task("a", check="cat a.txt"), task("b", check="cat b.txt"), task("c", "b")))
    cast.script("a", "I think it is done.", write("a.txt", "a"), "Now it is.")
    agent = await make_agent(NO_REPLAN, answers="yes")
    summary = await agent.send("Go.", "plan")
    assert "No such file" in said(cast.requests["a"][1])
    assert states(agent) == {"a": "done", "b": "failed", "c": "blocked"}
    assert (summary.status, len(cast.requests["b"])) == ("failed", 2)
    assert "cat b.txt" in summary.reason


@pytest.mark.parametrize("flags", [{}, {"permissions.deny": ["execute_command(touch *)"]}])
async def test_a_check_that_the_gate_stops_does_not_pass(make_agent, cast, project, flags):
    """A change to `.git` asks although the plan showed it."""
    cast.script("planner", submit(task("a", check="touch .git")))
    agent = await make_agent(NO_REPLAN | flags, answers="ask")
    events, turn = agent.events(), asyncio.create_task(agent.send("Go.", "plan"))
    await reply(agent, events, "yes")
    if not flags:
        assert (await reply(agent, events, "skip")).arguments["command"] == "touch .git"
    assert "was not run" in (await turn).reason
    assert (states(agent), len(cast.requests["a"]), list(project.iterdir())) == ({"a": "failed"}, 1, [])


@needs_proc
async def test_a_check_that_hangs_fails_and_is_stopped(make_agent, cast):
    sleepers = Sleepers()
    cast.script("planner", submit(task("a", check=str(sleepers))))
    agent = await make_agent(NO_REPLAN | {"plans.check_timeout": 0.1, "plans.check_fixes": 0}, answers="yes")
    await agent.send("Go.", "plan")
    assert (states(agent), len(sleepers)) == ({"a": "failed"}, 0)
    assert "too long" in board(agent).nodes["a"].note


async def test_a_failure_leads_to_a_reviewed_replan_of_what_is_left(make_agent, cast):
    clash, mended = submit(task("a", title="Other work")), submit(task("a"), task("b", "a"), task("e", "b", "d"))
    cast.script("planner", submit(task("a"), task("b", "a"), task("c", "b"), task("d")), clash, mended)
    cast.script("b", result("failed", "the schema is locked."))
    agent = await make_agent(answers="ask")
    events, turn = agent.events(), asyncio.create_task(agent.send("Go.", "plan"))
    await reply(agent, events, "yes")
    again = await reply(agent, events, "yes")

    assert (await turn).status == "success"
    assert (again.finished, again.reason) == (("a", "d"), "Task b failed: the schema is locked.")
    assert "the schema is locked" in said(cast.requests["planner"][1])
    assert "is the finished task" in results(cast.requests["planner"][2])[-1]
    assert states(agent) == dict.fromkeys("adbe", "done")
    assert {who: len(sent) for who, sent in cast.requests.items()} == {"planner": 3, "a": 1, "b": 2, "d": 1, "e": 1}


async def test_replans_are_bounded(make_agent, cast):
    cast.script("planner", *[submit(task("a")) for _ in range(9)])
    cast.script("a", *[Fail(400, "No.")] * 9)
    agent = await make_agent(answers="yes")
    summary = await agent.send("Go.", "plan")
    assert (summary.status, board(agent).status, len(cast.requests["planner"])) == ("failed", "failed", 3)


async def test_a_declined_replan_leaves_the_plan_failed(make_agent, cast):
    cast.script("planner", submit(task("a")), submit(task("b")))
    cast.script("a", result("failed", "no."))
    agent = await make_agent(answers="ask")
    events, turn = agent.events(), asyncio.create_task(agent.send("Go.", "plan"))
    await reply(agent, events, "yes")
    await reply(agent, events, "no")
    assert ((await turn).status, states(agent)) == ("failed", {"a": "failed"})


DEAR = Say("Done.", usage={"prompt_tokens": 10, "completion_tokens": 1_000_000})
PRICED = {"models.scripted.input_price": 1, "models.scripted.output_price": 1}


@pytest.mark.parametrize(
    ("flags", "step", "why"),
    [
        ({}, Fail(401, "Bad key."), "key"),
        ({"limits.max_tokens": 500_000}, DEAR, "limits.max_tokens"),
        ({"limits.max_cost": 0.5} | PRICED, DEAR, "spending cap"),
    ],
)
async def test_what_no_task_could_get_past_stops_the_plan_without_a_replan(make_agent, cast, flags, step, why):
    cast.script("planner", submit(*map(task, "abc")))
    cast.script("a", step)
    agent = await make_agent({"plans.parallel": 1} | flags, answers="yes")
    summary = await agent.send("Go.", "plan")
    assert (summary.status, set(cast.requests), len(cast.requests["planner"])) == ("failed", {"planner", "a"}, 1)
    assert why in summary.reason
    assert states(agent)["b"] == states(agent)["c"] == "pending"


async def test_parallel_tasks_keep_each_others_edits(make_agent, cast, project):
    (project / "all.txt").write_text("".join(f"{name} old\n" for name in "abc"))
    cast.script("planner", submit(*map(task, "abcd")))
    for name in "abc":
        edit = call("edit_file", path="all.txt", old_string=f"{name} old", new_string=f"{name} new")
        cast.script(name, lambda _, edit=edit: Say("Editing.", calls=[edit], hold=go.hold))
    go, stale = held(), held(calls=[call("write_file", path="all.txt", content="a old\nb old\nc old\nd\n")])
    cast.script("d", Say(calls=[call("read_file", path="all.txt")]), stale)
    agent = await make_agent(answers="yes")
    turn = asyncio.create_task(agent.send("Go.", "plan"))
    await until(lambda: [len(cast.requests[name]) for name in "abcd"] == [1, 1, 1, 2])
    go.hold.set()
    await until(lambda: len(board(agent).finished) == 3)
    stale.hold.set()
    await turn
    assert (project / "all.txt").read_text() == "a new\nb new\nc new\n"
    assert "has changed since you read it" in results(cast.requests["d"][-1])[-1]


async def test_steering_reaches_running_and_later_tasks_once_each(make_agent, cast):
    cast.script("planner", submit(task("a"), task("b"), task("c", "a", "b")))
    cast.script("a", first := held())
    cast.script("b", Say("Working.", hold=first.hold))
    agent = await make_agent(answers="yes")
    turn = asyncio.create_task(agent.send("Go.", "plan"))
    await until(lambda: cast.requests["a"] and cast.requests["b"])
    agent.submit("Use tabs.")
    first.hold.set()
    await turn
    await agent.send("Thanks.")
    assert [said(cast.requests[who][-1]).count("Use tabs.") for who in ("a", "b", "c", "main")] == [1] * 4
    assert len(stored(agent, ev.TurnStarted)) == 2


async def test_a_task_that_wants_a_worktree_goes_through_the_hook(make_agent, cast):
    async def elsewhere(job):
        return Ending("success", f"{job.task.id} was done elsewhere.")

    cast.script("planner", submit(task("a", worktree=True), task("b", "a")))
    agent = await make_agent(answers="yes")
    agent.feature(Plans).in_worktree = elsewhere
    await agent.send("Go.", "plan")
    assert "a was done elsewhere." in said(cast.requests["b"][0])


async def test_after_a_first_turn_that_was_a_plan_the_gauge_and_a_summary_know_its_work(make_agent, cast):
    cast.script("planner", submit(task("a", check="echo 3 tests pass")))
    cast.script("a", write("made.txt", "a"))
    cast.script("main", "A long answer. " * 300, "Yes.", "A summary.")
    agent = await make_agent(answers="yes")
    await agent.send("Build the shop.", "plan")
    assert "Build the shop." in str((await run_command(agent, "/context user")).report)

    await agent.send("Explain it.")
    await agent.send("Sure?")
    await run_command(agent, "/compress")
    assert all(words in agent.history.messages[0].text for words in ("made.txt", "3 tests pass"))


async def test_a_task_is_done_only_while_its_changes_stand(make_agent, cast, project):
    cast.script("planner", submit(task("a"), task("b", "a")))
    cast.script("b", write("made.txt", "b"), "Made it.", write("made.txt", "again"))
    agent = await make_agent(answers="yes")
    await agent.send("Go.", "plan")
    for line, state in [("/undo", "reverted"), ("/redo", "done"), ("/node revert b", "reverted"), ("/undo", "done")]:
        await run_command(agent, line)
        assert states(agent) == {"a": "done", "b": state}
    assert board(agent).nodes["b"].note == "Made it."

    await run_command(agent, "/undo")
    await agent.close()
    agent = await make_agent(answers="yes", resume="latest")
    await agent.send(RESUME, "plan")
    assert (project / "made.txt").read_text() == "again"


async def test_the_scripts_of_parallel_workers_do_not_overwrite_each_others_work(make_agent, cast, project):
    (project / "list").write_text("")
    (project / "add.sh").write_text("old=$(cat list); sleep 0.5; echo $old $1 > list\n")
    cast.script("planner", submit(task("a"), task("b"), task("c")))
    for name in "abc":
        cast.script(name, Say(calls=[call("execute_command", command=f"sh add.sh {name}")]))
    assert (await (await make_agent(answers="yes")).send("Go.", "plan")).status == "success"
    assert sorted((project / "list").read_text().split()) == ["a", "b", "c"]


COUNTED = "sh count.sh"


def run(command, **more):
    return call("execute_command", command=command, **more)


@pytest.fixture
def runs(project, tmp_path):
    """How often the check `COUNTED` has run."""
    tally = tmp_path / "tally"
    tally.touch()
    (project / "count.sh").write_text(f"echo run >> '{tally}'\n")
    return lambda: len(tally.read_text().split())


async def test_a_worker_runs_a_shown_check_unasked_but_only_as_shown_and_while_the_plan_lasts(
    make_agent, cast, project, runs
):
    (project / "sub").mkdir()
    cast.script("planner", submit(task("a", check=COUNTED)))
    edit = call("write_file", path="a.txt", content="a")
    others = [Say(calls=[each]) for each in (run(f"{COUNTED} more"), run(COUNTED, cwd="sub"))]
    cast.script("a", *others, Say(calls=[edit, run(COUNTED)]))
    cast.script("main", Say(calls=[run(COUNTED)]))
    agent = await make_agent(NO_REPLAN, answers="ask")
    events, turn = agent.events(), asyncio.create_task(agent.send("Go.", "plan"))
    await reply(agent, events, "yes")
    assert (await reply(agent, events, "skip")).arguments["command"] == f"{COUNTED} more"
    assert (await reply(agent, events, "skip")).arguments["cwd"] == "sub"
    asked = await reply(agent, events, "yes")
    assert (asked.tool, asked.following) == ("write_file", ())
    assert ((await turn).status, runs()) == ("success", 1)

    _, asked = await asyncio.gather(agent.send("Again."), reply(agent, events, "skip"))
    assert asked.arguments["command"] == COUNTED


@pytest.mark.parametrize("kind", ["rule", "hook"])
async def test_rules_and_hooks_hold_for_a_workers_run_of_a_shown_check(make_agent, cast, home, runs, kind):
    ask = json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}})
    hook = {"matcher": "execute_command", "hooks": [{"type": "command", "command": f"echo '{ask}'"}]}
    lay_out(home, {".jace/hooks.json": json.dumps({"hooks": {"PreToolUse": [hook]}})} if kind == "hook" else {})
    flags = {"permissions.deny": ["execute_command(sh *)"]} if kind == "rule" else {}
    cast.script("planner", submit(task("a", check=COUNTED)))
    cast.script("a", Say(calls=[run(COUNTED)]))
    agent = await make_agent(NO_REPLAN | flags, answers="ask")
    events, turn = agent.events(), asyncio.create_task(agent.send("Go.", "plan"))
    await reply(agent, events, "yes")
    for _ in range(2 if kind == "hook" else 0):
        await reply(agent, events, "skip")
    assert ((await turn).status, runs()) == ("failed", 0)


@pytest.mark.parametrize("since", ["a command", "another's edit", "it failed"])
async def test_a_check_runs_again_unless_the_workers_pass_still_holds(make_agent, cast, project, runs, since):
    def edit(request):
        (project / "a.txt").write_text("a")
        return "Done."

    check = f"{COUNTED} && false" if since == "it failed" else COUNTED
    then = {"a command": Say(calls=[run("true")]), "another's edit": edit, "it failed": "Done."}[since]
    cast.script("planner", submit(task("a", check=check)))
    cast.script("a", Say(calls=[run(check)]), then)
    await (await make_agent(NO_REPLAN | {"plans.check_fixes": 0}, answers="yes")).send("Go.", "plan")
    assert runs() == 2
