"""Facts, rules, skills and hooks hold for workers and sub-agents as they do for the main agent."""

import json

import pytest

from support.changes import says
from support.plans import submit, task, write
from support.runs import said
from support.teams import Troupe, does
from support.tool_calls import lay_out

HOOKS = {"hooks": {"PreToolUse": [{"matcher": "Write", "hooks": [{"command": "echo Not $((6 * 7)) >&2; exit 2"}]}]}}
FILES = {
    "AGENTS.md": "Top rule",
    "sub/AGENTS.md": "Inner rule",
    "sub/a.txt": "",
    ".claude/skills/ship/SKILL.md": "---\ndescription: For shipping\n---\nTag it first",
}


@pytest.mark.parametrize("mode", ["react", "plan", "team"])
async def test_what_jace_knows_of_the_project_reaches_whoever_does_the_work(make_agent, server, project, home, mode):
    lay_out(project, FILES)
    lay_out(home, {".jace/hooks.json": json.dumps(HOOKS)})
    agent, troupe = await make_agent(answers="yes"), Troupe(server)
    await says(agent, "/save The database listens on 5433")
    troupe.script("planner", submit(task("a")))
    troupe.script("main", does("sub_agent", task="Job: a"))
    troupe.script("a", does("read_file", path="sub/a.txt"), does("load_skill", name="ship"), write("b.txt", ""))
    assert (await agent.send("Move the database", mode)).status == "success"
    text = said(troupe.requests["a"][-1])
    expected = ("5433", "Top rule", "Inner rule", "For shipping", "Tag it first", "Not 42")
    assert [part for part in expected if part not in text] == []
    assert not (project / "b.txt").exists()
