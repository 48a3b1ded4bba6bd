"""The way of one round, from the command line to the kept attempt."""

import json

from support.attempts import attempt, kept, litter
from support.changes import edit, git, says
from support.checks import BREAK_TOTAL, PRICES, TIDY, UNITTEST
from support.runs import jace, said


def test_the_attempt_that_passes_is_kept_and_checked_on_the_projects_files(cast, repo, home):
    cast.script("A", BREAK_TOTAL)
    cast.script("C", TIDY, "Tidied.")
    done = jace(repo, "-p", "Change it", "--attempts", "3", "--yes", "--check", UNITTEST, "--output", "json")

    summary = json.loads(done.stdout)
    assert (done.returncode, summary["checks"]) == (0, [{"command": UNITTEST, "status": "passed"}])
    assert summary["answer"].startswith("Tidied.\n\nKept attempt C. It changed 1 file: prices.py.")
    assert "Attempt A (scripted): failed checks" in done.stderr
    assert "Attempt B (scripted): changed nothing" in done.stderr
    assert "7 != 12" in said(cast.requests["A"][-1])
    assert (repo / "prices.py").read_text() == PRICES.replace("price * count", "count * price")
    assert not cast.requests["reviewer"]
    assert litter(repo, home) == []


async def test_keeping_spares_the_users_edits_is_one_undo_step_and_is_known_later(make_agent, cast, repo):
    (repo / "prices.py").write_text(start := f"# uncommitted\n{PRICES}")
    (repo / "new.py").write_text("untracked = 1\n")
    git(repo, "add", "prices.py")
    cast.script("A", TIDY)
    cast.script("B", edit("new.py", "1", "2"), edit("prices.py", "uncommitted", "seen"), "I did B.")

    def choose(question):
        assert [(each.value, len(each.displays)) for each in question.options] == [("A", 1), ("B", 2)]
        (repo / "prices.py").write_text(f"{start}# meanwhile\n")
        return "B"

    agent = await make_agent(answers="yes-or-ask")
    summary = await attempt(agent, keep=choose)

    assert (summary.status, kept(agent), summary.checks[0].status) == ("success", ["B"], "passed")
    assert (repo / "prices.py").read_text() == f"# seen\n{PRICES}# meanwhile\n"
    assert git(repo, "show", ":prices.py") == start
    await agent.send("What now?")
    assert "I did B.\n\nKept attempt B. It changed 2 files: new.py, prices.py." in said(cast.requests["main"][-1])
    await says(agent, "/undo")
    assert (repo / "prices.py").read_text() == f"{start}# meanwhile\n"
    assert (repo / "new.py").read_text() == "untracked = 1\n"
