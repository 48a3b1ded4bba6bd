from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events import Notice
from jace.agent_core.events.context import Compacted, Masked
from jace.agent_core.features.skills.feature import Skills
from support.model_server import Say, call
from support.runs import said, stored
from support.tool_calls import Hands, lay_out


def skill(description, body="Body.", more=""):
    return f"---\ndescription: {description}\n{more}---\n{body}"


async def test_the_nearest_place_wins_and_only_the_index_is_in_the_prompt(make_agent, server, home, project):
    mine = {".jace/skills/code-review": "USER", ".claude/skills/a": "LOSER", ".agents/skills/b": "B"}
    theirs = {".claude/skills/a": "A", ".agents/skills/c": "C", "skills/group/d": "D", ".jace/skills/中文": "E"}
    for folder, places in ((home, mine), (project, theirs)):
        lay_out(folder, {f"{place}/SKILL.md": skill(text, "BODY") for place, text in places.items()})
    agent = await make_agent()
    server.script("Done.")
    await agent.send("Hello.")
    text = said(server.requests[0])
    assert all(f"- {line}\n" in text for line in ("code-review: USER", "a: A", "b: B", "c: C", "d: D", "中文: E"))
    assert "BODY" not in text and "LOSER" not in text
    assert agent.feature(Skills).counts() == {"skills": 8}


async def test_a_broken_or_escaping_skill_is_named_and_the_rest_work(make_agent, server, home, project):
    lay_out(project, {"skills/bad/SKILL.md": "---\nname: bad\ntags: [a\n---", "skills/bare/SKILL.md": "Words."})
    lay_out(project, {"skills/empty/SKILL.md": skill("Use when: empty", "").encode("utf-16")})
    lay_out(home, {"away/SKILL.md": skill("Outside")})
    (project / "skills" / "link").symlink_to(home / "away")
    agent = await make_agent()
    bad, bare, link = (notice.text for notice in stored(agent, Notice))
    assert "bad/SKILL.md, line 3" in bad and "description" in bare and "leads out of the project" in link
    hands = Hands(agent, server)
    assert "Use when: empty" in (await hands.load_skill(name="empty")).text
    assert "Did you mean code-review?" in (await hands.load_skill(name="review")).text


async def test_many_skills_fit_a_small_window_and_all_can_be_loaded(make_agent, server, project):
    lay_out(project, {f"skills/skill-{n:03}/SKILL.md": skill("很长的说明" * 100, f"BODY{n}") for n in range(150)})
    agent = await make_agent({"context_window": 8000})
    assert "BODY149" in (await Hands(agent, server).load_skill(name="skill-149")).text
    assert agent.history.sizes["system"] < 1000


async def test_loading_opens_the_folder_for_reading_until_clear(make_agent, server, home):
    folder = home / ".claude/skills/pdf"
    lay_out(folder, {"SKILL.md": skill("PDF", "PDF-BODY"), "refs/a.md": "REFERENCE"})
    lay_out(home, {"diary.md": "HIDDEN"})
    (folder / "link.md").symlink_to(home / "diary.md")
    agent, path = await make_agent(answers="yes"), str(folder / "refs/a.md")
    hands = Hands(agent, server)
    assert (await hands.read_file(path=path)).status == "denied"
    assert "refs/a.md" in (await hands.load_skill(name="pdf")).text
    await agent.close()
    hands.agent = agent = await make_agent(answers="yes", resume="latest")
    assert "REFERENCE" in (await hands.read_file(path=path)).text
    assert (await hands.write_file(path=path, content="x")).status == "denied"
    assert (await hands.read_file(path=str(folder / "link.md"))).status == "denied"
    await agent.clear()
    assert (await hands.read_file(path=path)).status == "denied"
    assert "PDF-BODY" not in said(server.requests[-1])


async def test_a_loaded_skill_survives_every_level_of_compression_whole(make_agent, server, project):
    body = "".join(f"Step {n} of the skill.\n" for n in range(400)).strip()
    lay_out(project, {"skills/long/SKILL.md": skill("Long", body)})
    lay_out(project, {f"{n}.txt": f"line {n}\n" * 900 for n in range(12)})
    agent = await make_agent({"context_window": 16000, "context.summaries": False})
    reads = [Say(calls=[call("read_file", path=f"{n}.txt")]) for n in range(12)]
    server.script(Say(calls=[call("load_skill", name="long")]), *reads, "Done.", "A summary.", "Yes.")
    assert (await agent.send("Go.")).status == "success"
    await run_command(agent, "/compress full")
    await agent.send("Still there?")
    assert stored(agent, Masked) and stored(agent, Compacted)
    assert {said(request).count(body) for request in server.requests[1:]} == {1}


async def test_off_is_saved_and_changes_reach_the_model_as_reminders(make_agent, server, project):
    server.default = "Done."
    agent = await make_agent()
    await agent.send("Hello.")
    lay_out(project, {"skills/new/SKILL.md": skill("NEW-SKILL", more="version: 1.10\nauthor: 李\ntags: [a, b]\n")})
    assert "4 skills" in (await run_command(agent, "/skill reload")).report.text
    assert {("version", "1.10"), ("author", "李"), ("tags", "a, b")} < {
        *(await run_command(agent, "/skill new")).report.rows
    }
    await run_command(agent, "/skill off web-research")
    assert "is off" in (await Hands(agent, server).load_skill(name="web-research")).text
    await agent.send("Again.")
    first, last = server.requests[0], server.requests[-1]
    assert last["messages"][0] == first["messages"][0] and said(last).count("NEW-SKILL") == 1
    later = await make_agent()
    assert ("web-research", "off") in [row[:2] for row in (await run_command(later, "/skill")).report.rows]
    await run_command(later, "/skill on web-research")
    assert later.feature(Skills).counts() == {"skills": 4}
    assert (await run_command(later, "/skill off nothing")).failed
