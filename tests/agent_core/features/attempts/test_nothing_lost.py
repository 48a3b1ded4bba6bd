"""A cancel, a kill or a conflict loses no attempt's work, and leaves no worktree or branch."""

import asyncio
import signal

import pytest

from jace.agent_core import events as ev
from jace.agent_core.commands.dispatch import run_command
from support import commands
from support.attempts import attempt, kept, litter
from support.changes import edit, git, says, shell, write
from support.checks import PRICES, TIDY
from support.model_server import Say, call
from support.plans import held, reply
from support.runs import jace, notices, said, start_jace, stored, until, wait_until

TIDIED = PRICES.replace("price * count", "count * price")


async def test_after_a_cancel_the_work_can_be_compared_and_kept(make_agent, cast, repo, home):
    (repo / "draft.txt").write_text("draft\n")
    cast.script("A", TIDY, shell("printf '\\0\\1' > 数据.bin; rm draft.txt; git commit -qam wip"), held())
    cast.script("B", held())
    agent = await make_agent({"attempts.count": 2}, answers="yes-or-ask")
    turn = asyncio.create_task(agent.send("Change it"))
    await commands.until(lambda: len(cast.requests["A"]) == 3)
    agent.cancel()
    assert ((await turn).status, litter(repo, home)) == ("cancelled", [])
    assert (repo / "prices.py").read_text() == PRICES

    (repo / "prices.py").write_text(f"{PRICES}# later\n")
    git(repo, "commit", "-qam", "Later")
    git(repo, "gc", "-q", "--prune=now")
    with agent.events() as events:
        command = asyncio.create_task(run_command(agent, "/attempts"))
        (option,) = (await reply(agent, events, "yes", text="A")).options
    assert [(each.verb, each.path, each.note) for each in option.displays] == [
        ("Delete", "draft.txt", "+0 −1"),
        ("Change", "prices.py", "+1 −1"),
        ("Create", "数据.bin", "binary"),
    ]
    outcome = await command
    assert (await agent.send(outcome.prompt, outcome.mode)).checks[0].status == "passed"
    assert (repo / "prices.py").read_text() == f"{TIDIED}# later\n"
    assert ((repo / "数据.bin").read_bytes(), (repo / "draft.txt").exists()) == (b"\0\1", False)
    assert litter(repo, home) == []


@pytest.mark.parametrize(("check", "awaited"), [("sleep 50", ev.ToolStarted), ("true", ev.QuestionAsked)])
async def test_a_cancel_during_the_checks_or_the_question_leaves_nothing(make_agent, cast, repo, home, check, awaited):
    cast.script("A", TIDY)
    cast.script("B", write("b.txt", "b"))
    agent = await make_agent({"attempts.count": 2, "checks.required": [check]}, answers="yes-or-ask")
    with agent.events() as events:
        turn = asyncio.create_task(agent.send("Change it"))
        await until(events, awaited, lambda event: getattr(event, "call_id", "check").startswith("check"))
    agent.cancel()
    assert ((await turn).status, litter(repo, home), git(repo, "status", "-s")) == ("cancelled", [], "")


def test_the_next_start_tidies_up_after_a_kill_and_leaves_a_running_round_alone(cast, repo, home):
    cast.script("A", TIDY, held())
    cast.script("B", held())
    with start_jace(repo, "-p", "Change it", "--attempts", "2", "--yes") as process:
        wait_until(lambda: len(cast.requests["A"]) == 2)
        before = litter(repo, home)
        assert jace(repo, "-p", "Hello").returncode == 0
        assert litter(repo, home) == before != []
        process.send_signal(signal.SIGKILL)

    told = jace(repo, "-p", "Hello").stderr
    assert litter(repo, home) == []
    session = told.partition("after /resume ")[2].partition(".")[0]
    assert jace(repo, "--resume", session, "-p", "/attempts keep A").returncode == 0
    assert (repo / "prices.py").read_text() == TIDIED


async def test_a_conflict_with_the_users_edit_overwrites_nothing(make_agent, cast, repo):
    cast.script("A", TIDY)
    mine = PRICES.replace("price * count", "price * count + 0")

    def choose(question):
        (repo / "prices.py").write_text(mine)
        return "A" if question.topic == "attempts" else "later"

    agent = await make_agent(answers="yes-or-ask")
    summary = await attempt(agent, keep=choose)
    assert (summary.status, kept(agent), (repo / "prices.py").read_text()) == ("failed", [], mine)
    assert cast.requests["merger"]
    assert "conflict in prices.py" in await says(agent, "/worktree list")


async def test_what_the_merge_breaks_goes_back_to_the_main_agent(make_agent, cast, repo):
    cast.script("A", write("more.py", "from prices import tax\n"), write("test_more.py", "import more\n"))

    def choose(question):
        (repo / "test_prices.py").unlink()
        (repo / "prices.py").write_text("")
        return "A"

    agent = await make_agent({"checks.required": ["python -c 'import more'"]}, answers="yes-or-ask")
    summary = await attempt(agent, keep=choose)
    assert (summary.status, summary.checks[0].status) == ("failed", "failed")
    assert "cannot import name 'tax'" in said(cast.requests["main"][0])


async def test_only_an_ignored_file_that_the_kept_attempt_wrote_keeps_its_worktree(make_agent, cast, repo, home):
    cast.script("A", TIDY, shell("echo x > build.log"), write("local.json", "{}"))
    cast.script("B", TIDY, write("local.json", "{}"))
    agent = await make_agent(answers="yes")
    await attempt(agent)
    assert "Git cannot keep local.json, in" in notices(agent)
    assert [path.parent.name[-1] for path in home.glob(".jace/worktrees/*/attempt-*/local.json")] == ["a"]


async def test_what_the_user_sends_meanwhile_reaches_every_attempt(make_agent, cast, repo):
    waits = [held(calls=[TIDY]), held(calls=[TIDY])]
    for letter, wait in zip("AB", waits, strict=True):
        cast.script(letter, wait)
    cast.script("main", "The price is in cents.")
    agent = await make_agent({"attempts.count": 2}, answers="yes")
    await agent.send("What unit?", "react")
    turn = asyncio.create_task(agent.send("Change it"))
    await commands.until(lambda: cast.requests["A"] and cast.requests["B"])
    agent.submit("Keep it short.")
    for wait in waits:
        wait.hold.set()
    await turn
    for letter in "AB":
        assert all(words in said(cast.requests[letter][-1]) for words in ("in cents", "Change it", "Keep it short."))


async def test_a_secret_of_the_user_reaches_no_saved_attempt(make_agent, cast, repo, home):
    (repo / ".env").write_text("TOKEN=ghp_0123456789abcdefghijklmnopqrstuvwxyz\n")
    cast.script("A", Say(calls=[TIDY, shell("cp .env copy.txt")]))
    cast.script("B", edit("prices.py", "// 10", "// 5 // 2"))
    agent = await make_agent(answers="yes-or-ask")
    await attempt(agent)
    objects = git(repo, "cat-file", "--batch-all-objects", "--batch-check=%(objectname) %(objecttype)").splitlines()
    blobs = [git(repo, "cat-file", "-p", row.split()[0]) for row in objects if row.endswith("blob")]
    assert not any("ghp_0123" in text for text in [*blobs, str(stored(agent, ev.QuestionAsked))])
    assert "Git cannot keep copy.txt" in notices(agent)


async def test_an_attempts_code_index_goes_with_its_worktree(make_agent, cast, repo, home):
    cast.script("A", call("code_graph", symbol="total"))
    await attempt(agent := await make_agent(answers="yes"))
    assert list(home.glob(".jace/index/projects/attempt-*"))
    await agent.close()
    assert not list(home.glob(".jace/index/projects/attempt-*"))


async def test_a_cancel_keeps_the_worktree_in_which_an_attempt_wrote_a_secret(make_agent, cast, repo, home):
    cast.script("A", write("key.txt", "TOKEN=ghp_0123456789abcdefghijklmnopqrstuvwxyz\n"), held())
    cast.script("B", held())
    agent = await make_agent({"attempts.count": 2}, answers="yes")
    turn = asyncio.create_task(agent.send("Change it"))
    await commands.until(lambda: len(cast.requests["A"]) == 2)
    agent.cancel()
    await turn
    assert "Git cannot keep key.txt" in notices(agent)
    assert [path.name[-1] for path in home.glob(".jace/worktrees/*/attempt-*")] == ["a"]
