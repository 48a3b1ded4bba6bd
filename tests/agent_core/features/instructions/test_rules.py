import pytest

from jace.agent_core.agent import Agent
from jace.agent_core.commands.dispatch import run_command
from support.model_server import Say, call
from support.plans import Cast, submit, task
from support.runs import notices, said
from support.tool_calls import lay_out


def system(server):
    return server.requests[-1]["messages"][0]["content"]


def read(path):
    return Say(calls=[call("read_file", path=path)])


@pytest.fixture
def begin(make_agent, server):
    async def first_turn(flags=None, **options):
        server.default = "Done."
        agent = await make_agent(flags, **options)
        await agent.send("Hello.")
        return agent

    return first_turn


async def test_rules_come_from_the_home_and_from_the_repository_root_down(server, home, project):
    lay_out(home, {".jace/AGENTS.md": "R0", ".claude/CLAUDE.md": "UNUSED"})
    lay_out(project.parent, {"AGENTS.md": "UNUSED"})
    names = ["AGENTS.md", "PAI.md", "JACE.md", "AGENTS.local.md", "app/CLAUDE.md", "app/CLAUDE.local.md"]
    lay_out(project, {name: f"R{number}" for number, name in enumerate(names, 1)})
    lay_out(project, {".git/HEAD": "", "app/AGENTS.md": "", "app/deep/AGENTS.md": "UNUSED"})
    server.script("Done.")
    async with Agent(project / "app") as agent:
        await agent.send("Hello.")
    assert [line for line in system(server).splitlines() if line[:1] == "R"] == [f"R{n}" for n in range(7)]
    assert "UNUSED" not in said(server.requests[0])


async def test_claudes_own_rules_serve_where_the_user_has_none(begin, server, home):
    lay_out(home, {".claude/CLAUDE.md": "Mine. @~/notes/style.md", "notes/style.md": "Tabs only."})
    await begin()
    assert "Tabs only." in system(server)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
async def test_any_encoding_reads_the_same(begin, server, project, encoding):
    (project / "AGENTS.md").write_bytes("# 规则\r\n使用四个空格\r\n".encode(encoding))
    await begin()
    assert "\n# 规则\n使用四个空格\n" in system(server)


async def test_imports_nest_and_skip_code_and_loops(begin, server, project):
    rules = "见@docs/a.md。 Ask @alice. `@b.md`\n```\n@b.md\n```"
    lay_out(project, {"CLAUDE.md": rules, "docs/a.md": "A1 @c.md", "docs/c.md": "C1 @../CLAUDE.md", "b.md": "B1"})
    agent = await begin()
    assert [system(server).count(text) for text in ("A1", "C1", "B1", "alice")] == [1, 1, 0, 1]
    assert not notices(agent)


async def test_a_project_cannot_pull_in_secrets_or_what_is_outside(begin, server, home, project):
    lay_out(home, {"diary.md": "HIDDEN"})
    lay_out(project, {".env": "X=HIDDEN", ".git/config": "HIDDEN", "private/a.md": "HIDDEN"})
    lay_out(project, {"AGENTS.md": "Fine. @~/diary.md @../home/diary.md @.env @.git/config @private/a.md"})
    (project / "JACE.md").symlink_to(home / "diary.md")
    (project / "PAI.md").symlink_to(project / ".env")
    agent = await begin({"permissions.deny": ["read_file(private/**)"]})
    assert "Fine." in system(server) and "HIDDEN" not in said(server.requests[0])
    assert "JACE.md is not used: it leads out of the project" in notices(agent)


async def test_long_rules_are_cut_to_a_small_window_and_short_ones_stay(begin, server, project):
    lay_out(project, {"AGENTS.md": "规则很长。\n" * 5000, "AGENTS.local.md": "Short and whole."})
    agent = await begin({"context_window": 8000})
    assert "Short and whole." in system(server) and "Read AGENTS.md for the rest" in system(server)
    assert agent.history.sizes["system"] < 1700
    assert "The middle of AGENTS.md is left out" in notices(agent)


async def test_a_subfolders_rules_come_once_and_outlast_compression_and_resume(begin, make_agent, server, project):
    lay_out(project, {"api/AGENTS.md": "API-RULE", "api/v1/a.py": "a", "api/b.py": "b", "web/AGENTS.md": "WEB-RULE"})
    agent = await begin()
    server.script(read("api/v1/a.py"), read("api/b.py"), "Read.")
    await agent.send("Look.")
    before, after = server.requests[1], server.requests[-1]
    assert "API-RULE" not in said(before) and said(after).count("API-RULE") == 1 and "WEB-RULE" not in said(after)
    assert after["messages"][: len(before["messages"])] == before["messages"]
    await agent.send("More. " * 200)
    await agent.close()
    agent = await make_agent(resume="latest")
    assert "Compressed" in (await run_command(agent, "/compress")).report.text
    server.script(read("api/b.py"))
    await agent.send("Again.")
    assert said(server.requests[-1]).count("API-RULE") == 1
    await agent.clear()
    await agent.send("Anew.")
    assert "API-RULE" not in said(server.requests[-1])


async def test_a_command_or_a_mention_reaches_a_subfolder_too(begin, server, project):
    lay_out(project, {"api/AGENTS.md": "API-RULE", "web/AGENTS.md": "WEB-RULE", "web/a.js": "a"})
    agent = await begin(answers="yes")
    server.script(Say(calls=[call("execute_command", command="cd api && ls")]))
    await agent.send("See @web/a.js")
    assert "WEB-RULE" in said(server.requests[1]) and "API-RULE" in said(server.requests[2])


async def test_a_change_arrives_as_a_reminder_and_the_prompt_stays(begin, server, project):
    lay_out(project, {"AGENTS.md": "OLD-RULE", "JACE.md": "BRIEF"})
    agent = await begin()
    first = system(server)
    (project / "AGENTS.md").write_text("NEW-RULE")
    (project / "JACE.md").unlink()
    await agent.send("One.")
    await agent.send("Two.")
    assert system(server) == first
    assert [said(server.requests[-1]).count(text) for text in ("NEW-RULE", "no longer hold")] == [1, 1]


async def test_the_agents_of_a_plan_get_rules_and_skills(make_agent, server, project):
    lay_out(project, {"AGENTS.md": "TOP-RULE", "api/AGENTS.md": "API-RULE", "api/a.py": "a"})
    cast = Cast(server)
    cast.script("planner", submit(task("1")))
    cast.script("1", read("api/a.py"), Say(calls=[call("load_skill", name="code-review")]))
    agent = await make_agent(answers="yes")
    assert (await agent.send("Do it.", "plan")).status == "success"
    assert "TOP-RULE" in said(cast.requests["planner"][0])
    assert all(text in said(cast.requests["1"][-1]) for text in ("TOP-RULE", "API-RULE", "# Code review"))


async def test_layers_are_overridden_by_the_user_and_then_by_a_trusted_project(make_agent, home, project):
    lay_out(home, {".jace/prompts/base.md": "MY-BASE", ".jace/prompts/handoff.md": "MINE", ".jace/prompts/x.md": "X"})
    lay_out(project, {".jace/prompts/hand-off.md": "THEIRS", ".jace/prompts/runtime.md": "HERE"})
    agent = await make_agent()
    assert "base.md drops the language section" in notices(agent) and "x.md is not used" in notices(agent)
    report = (await run_command(agent, "/prompt")).report
    assert report.text.startswith("MY-BASE") and "MINE" in report.text and "THEIRS" not in report.text
    assert len(report.rows) == 9
    await run_command(agent, "/trust grant")
    lay_out(home, {".jace/prompts/base.md": "MY-BASE\n## 语言\n中文"})
    text = (await run_command(agent, "/prompt")).report.text
    assert "THEIRS" in text and "MINE" not in text and f"HERE\nProject folder: {project}" in text
    assert "drops the language" not in text


async def test_init_asks_for_the_file_and_leaves_one_that_exists(make_agent, project):
    (project / ".gitignore").write_bytes(b"dist\r\nbuild")
    agent = await make_agent()
    assert "write AGENTS.md" in (await run_command(agent, "/init")).prompt
    (project / "AGENTS.md").write_text("Mine.")
    kept = await run_command(agent, "/init")
    assert not kept.prompt and "--force" in kept.report.text
    assert "write it anew" in (await run_command(agent, "/init --force")).prompt
    assert (await run_command(agent, "/init now")).failed
    assert (project / ".gitignore").read_bytes() == b"dist\r\nbuild"
