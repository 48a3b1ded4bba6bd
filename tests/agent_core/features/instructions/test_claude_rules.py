"""CLAUDE.md beside AGENTS.md, and `.claude/rules`."""

import pytest

from jace.agent_core.agent import Agent
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.features.instructions.rules import Reading
from jace.agent_core.policy.policy import Policy
from support.model_server import Say, call
from support.runs import said
from support.tool_calls import lay_out

TYPED = '---\npaths:\n  - "src/**/*.{ts,tsx}"\n---\nTYPED-RULE'


def read(path):
    return Say(calls=[call("read_file", path=path)])


@pytest.fixture
def found(make_config):
    def read_all(flags=None):
        config = make_config(flags)
        reading = Reading(config, Policy(config))
        return reading.from_the_top(), "\n".join(reading.problems)

    return read_all


@pytest.mark.parametrize(
    ("files", "texts"),
    [
        ({"AGENTS.md": "A", "CLAUDE.md": "C", ".claude/CLAUDE.md": "D"}, ["A", "C", "D"]),
        ({"AGENTS.local.md": "A", "CLAUDE.local.md": "C"}, ["A", "C"]),
        ({"AGENTS.md": "A", "CLAUDE.md": "@AGENTS.md\nC"}, ["A", "@AGENTS.md\nC"]),
        ({"AGENTS.md": "A", "CLAUDE.md": "@AGENTS.md\n"}, ["A"]),
        ({"AGENTS.md": "@CLAUDE.md", "CLAUDE.md": "C"}, ["@CLAUDE.md\n\nFrom CLAUDE.md:\nC"]),
        ({"AGENTS.md": "A", "CLAUDE.md": "A\r\n"}, ["A"]),
        ({"AGENTS.override.md": "O", "AGENTS.md": "A", "CLAUDE.md": "@AGENTS.md"}, ["O"]),
        (
            {"CLAUDE.md": "@.claude/rules/a.md", ".claude/rules/a.md": "R"},
            ["@.claude/rules/a.md\n\nFrom .claude/rules/a.md:\nR"],
        ),
        ({".claude/rules/a/b.md": "---\ndescription: x\n---\nB", ".claude/rules/c.txt": "C"}, ["B"]),
        ({".claude/rules/a.md": "---\nNever push.\n---\nB"}, ["---\nNever push.\n---\nB"]),
    ],
)
def test_every_rule_file_of_a_folder_is_read_once(found, project, files, texts):
    lay_out(project, files)
    assert [rule.text for rule in found()[0]] == texts


@pytest.mark.parametrize(("link", "target"), [("CLAUDE.md", "AGENTS.md"), ("AGENTS.md", "CLAUDE.md")])
def test_a_link_to_the_other_file_adds_nothing(found, project, link, target):
    lay_out(project, {target: "R"})
    (project / link).symlink_to(target)
    assert [rule.text for rule in found()[0]] == ["R"]


def test_the_users_rules_come_first_and_can_be_switched_off(found, home, project):
    lay_out(home, {".jace/AGENTS.md": "J", ".claude/rules/a.md": "U"})
    lay_out(project, {".claude/rules/a.md": "P"})
    assert [rule.text for rule in found()[0]] == ["J", "U", "P"]
    assert [rule.text for rule in found({"instructions.other_agents": False})[0]] == ["J", "P"]


def test_links_among_the_rules_neither_loop_nor_leave_the_project(found, home, project):
    lay_out(home, {"notes/a.md": "HIDDEN"})
    lay_out(project, {".claude/rules/a.md": "P"})
    for name, target in {"loop": ".", "out": home / "notes", "b.md": home / "notes/a.md"}.items():
        (project / ".claude/rules" / name).symlink_to(target)
    rules, problems = found()
    assert [rule.text for rule in rules] == ["P"] and problems.count("leads out of the project") == 2


@pytest.mark.parametrize(
    ("paths", "matched"),
    [
        ('\n  - "src/**/*.{ts,tsx}"\n  - lib/*.py # old', "src/a.ts src/x/b.tsx lib/c.py"),
        ("\n- **/*.ts\n- {lib,no}/*.py", "src/a.ts lib/c.py e.ts"),
        (" src/**/*.{ts,tsx}, *.ts", "src/a.ts src/x/b.tsx e.ts"),
        (" [\"lib/**\",\n  '*.ts'] # two", "lib/c.py e.ts"),
        (' ["src", "!**/*.tsx"]', "src/a.ts"),
        (" /lib/", "lib/c.py"),
        (r' "app/\\[id\\]/*"', "app/[id]/f.js"),
        (" []", "src/a.ts src/x/b.tsx lib/c.py e.ts app/[id]/f.js"),
    ],
)
def test_paths_are_globs_however_they_are_listed(found, project, paths, matched):
    lay_out(project, {".claude/rules/a.md": f"---\npaths:{paths}\n---\nR"})
    ((rule,), _), files = found(), ("src/a.ts", "src/x/b.tsx", "lib/c.py", "e.ts", "app/[id]/f.js")
    assert [name for name in files if rule.is_for([project / name])] == matched.split()


def test_a_rule_with_too_many_alternatives_is_always_loaded(found, project):
    lay_out(project, {".claude/rules/a.md": f"---\npaths: x{'{a,b}' * 30}\n---\nR"})
    (rule,), problems = found()
    assert rule.scope is None and "a.md is always loaded" in problems


async def test_a_rule_with_paths_comes_once_after_a_match_and_outlasts_compression(make_agent, server, project):
    lay_out(project, {".claude/rules/ts.md": TYPED, "src/a.ts": "a", "src/b.tsx": "b", "src/c.py": "c"})
    server.default = "Done."
    server.script(read("src/c.py"), read("src/a.ts"), read("src/b.tsx"))
    agent = await make_agent()
    await agent.send("Look.")
    await agent.send("More. " * 200)
    assert [said(request).count("TYPED-RULE") for request in server.requests] == [0, 0, 1, 1, 1]
    before, after = server.requests[1]["messages"], server.requests[-1]["messages"]
    assert after[: len(before)] == before
    await agent.close()
    agent = await make_agent(resume="latest")
    assert "Compressed" in (await run_command(agent, "/compress")).report.text
    await agent.send("Again.")
    assert said(server.requests[-1]).count("TYPED-RULE") == 1 and "no longer hold" not in said(server.requests[-1])
    lay_out(project, {".claude/rules/ts.md": TYPED.replace("TYPED", "NEWER")})
    await agent.send("Changed.")
    assert "NEWER-RULE" in said(server.requests[-1])
    (project / ".claude/rules/ts.md").unlink()
    await agent.send("Gone.")
    assert "no longer hold" in said(server.requests[-1])


async def test_paths_start_at_their_own_folder_wherever_jace_starts(server, home, project):
    lay_out(home, {".claude/rules/py.md": "---\npaths: src/*.py\n---\nUSER-RULE"})
    lay_out(
        project, {".git/HEAD": "", ".claude/rules/ts.md": TYPED, "src/a.ts": "a", "src/b.py": "b", "AGENTS.md": "TOP"}
    )
    lay_out(project, {"src/ui/.claude/rules/css.md": "---\npaths: '*.css'\n---\nCSS-RULE", "src/ui/a.css": "a"})
    lay_out(project, {"src/ui/CLAUDE.md": "@../../AGENTS.md\nUI-RULE", "src/ui/a.js": "a"})
    cat = Say(calls=[call("execute_command", command="cat b.py")])
    server.script(read("a.ts"), cat, read("ui/a.js"), read("ui/a.css"), "Done.")
    async with Agent(project / "src", answers="yes") as agent:
        await agent.send("Look.")
    names = ("TOP", "TYPED-RULE", "USER-RULE", "UI-RULE", "CSS-RULE")
    for step, request in enumerate(server.requests, 1):
        assert [said(request).count(name) for name in names] == [1] * step + [0] * (len(names) - step)
    assert len(server.requests) == len(names)


async def test_a_commands_paths_start_in_the_folder_that_it_runs_in(make_agent, server, project):
    lay_out(project, {".claude/rules/ts.md": TYPED, "src/AGENTS.md": "SRC-RULE", "src/a.ts": "a"})
    steps = (Say(calls=[call("execute_command", command=line, cwd="src")]) for line in ("ls", "cat a.ts"))
    server.script(*steps, "Done.")
    await (await make_agent(answers="yes")).send("Look.")
    assert "SRC-RULE" in said(server.requests[1]) and "TYPED-RULE" not in said(server.requests[1])
    assert "TYPED-RULE" in said(server.requests[2])
