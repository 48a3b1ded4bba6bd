import asyncio

import pytest

from jace.agent_core.commands.dispatch import run_command
from support.changes import says
from support.gate import read, shell, turn
from support.plans import reply
from support.runs import notices


@pytest.fixture
def project_file(project):
    (project / ".jace").mkdir()
    (project / ".jace/config.toml").write_text('[permissions]\nallow = ["execute_command(make *)"]')
    return project / ".jace/config.toml"


async def test_a_mode_lasts_for_the_run_unless_it_is_saved(make_agent):
    agent = await make_agent()
    for line, mode in {"/hitl OFF": "auto", "/hitl on": "ask", "/permissions Read only": "read-only"}.items():
        await says(agent, line)
        assert agent.policy.mode == mode
    assert "●  read-only" in await says(agent, "/permissions")
    assert "ask, edits, sandboxed, auto, read-only" in await says(agent, "/permissions yolo", failed=True)
    assert (await make_agent()).policy.mode == "ask"
    await says(agent, "/rules deny write_file")
    await says(agent, "/permissions edits save")
    assert (agent.policy.mode, len(agent.policy.rules()), (await make_agent()).policy.mode) == ("edits", 1, "edits")


async def test_rules_are_added_listed_and_forgotten(make_agent):
    agent = await make_agent({"permissions.deny": ["git_commit"]})
    await says(agent, "/rules allow project 'execute_command(make *)'")
    await says(agent, "/rules deny --user execute_command(make clean)")
    assert [agent.policy.judge(shell(line)).outcome for line in ("make", "make clean")] == ["allow", "deny"]
    assert (await run_command(agent, "/rules")).report.rows == (
        ("1", "deny", "git_commit", "--deny"),
        ("2", "allow", "execute_command(make *)", "this project"),
        ("3", "deny", "execute_command(make clean)", "all your projects"),
    )
    await says(agent, "/rules forget 3")
    await says(agent, "/rules forget execute_command(make *)")
    assert (await make_agent()).policy.rules() == []
    assert "comes from --deny" in await says(agent, "/rules forget 1", failed=True)
    for line in ("/rules forget 9", "/rules allow", "/rules allow user", "/rules allow make *", "/rules x y"):
        await says(agent, line, failed=True)


async def test_the_sessions_folders_and_rules_come_back_when_it_is_continued(make_agent, server, home):
    (home / "我的 notes").mkdir()
    first = await make_agent()
    assert "not a folder" in await says(first, "/add-dir ~/missing", failed=True)
    for line in (
        '/add-dir "~/我的 notes"',
        "/rules deny write_file",
        "/rules allow git_commit",
        "/rules forget git_commit",
    ):
        await says(first, line)
    await turn(first, server)
    await first.close()
    resumed, fresh = await make_agent(resume="latest"), await make_agent()
    assert [agent.policy.judge(read("~/我的 notes/a")).outcome for agent in (resumed, fresh)] == ["allow", "deny"]
    assert [rule.text for rule in resumed.policy.rules()] == ["write_file"]


async def test_policy_shows_the_folders_refusals_rules_limits_and_audit_folder(make_agent, project, home):
    flags = {"permissions.add_dirs": [str(home)], "permissions.deny": ["git_commit"], "commands.timeout": 45}
    text = await says(await make_agent(flags), "/policy")
    for expected in (
        f"{project}\n",
        f"{home}\n",
        "sudo",
        "deny git_commit (--deny)",
        "45 s",
        str(home / ".jace/audit"),
    ):
        assert expected in text


async def test_a_projects_rules_count_only_between_grant_and_revoke(make_agent, project_file):
    agent = await make_agent()
    await says(agent, "/permissions edits")
    assert 'not trusted\n  permissions.allow = ["execute_command(make *)"]' in await says(agent, "/trust")
    for line, outcome in {"/trust": "ask", "/trust grant": "allow", "/trust revoke config.toml": "ask"}.items():
        await says(agent, line)
        assert [each.policy.judge(shell("make")).outcome for each in (agent, await make_agent())] == [outcome] * 2
    assert agent.policy.mode == "edits"
    await says(agent, "/trust grant .env", failed=True)


async def test_a_setting_that_is_read_at_launch_says_so_however_it_changes(make_agent, project_file):
    project_file.write_text("[ui]\nmouse = false")
    agent, delayed = await make_agent(answers="ask"), "[ui] take full effect at the next start"
    events, asking = agent.events(), asyncio.create_task(agent.ask_trust())
    await reply(agent, events, "yes")
    await asking
    assert delayed in notices(agent)
    assert delayed not in await says(agent, "/trust grant")
    assert delayed in await says(agent, "/trust revoke")
    await says(agent, "/config set ui.sidebar false")
    assert delayed in await says(agent, "/config unset ui.sidebar")


async def test_a_file_that_changed_unseen_is_shown_before_it_can_be_trusted(make_agent, project_file):
    agent = await make_agent()
    await says(agent, "/trust grant")
    project_file.write_text('[permissions]\nmode = "auto"')
    assert 'mode = "auto"' in await says(agent, "/trust grant", failed=True)
    assert (await make_agent()).policy.mode == "ask"
    await says(agent, "/trust grant")
    assert agent.policy.mode == "auto"


@pytest.mark.parametrize("text", ["mode = = 1", '[permissions]\nallow = ["Bash(ls)"]'])
async def test_a_file_with_a_mistake_stays_untrusted_so_that_jace_still_starts(make_agent, project_file, text):
    project_file.write_text(text)
    assert str(project_file) in await says(await make_agent(), "/trust grant", failed=True)
    assert (await make_agent()).config.trusted == ()


async def test_yes_trusts_no_project(make_agent, project_file):
    agent = await make_agent(answers="yes")
    await agent.ask_trust()
    assert (agent.policy.rules(), (await make_agent()).policy.rules()) == ([], [])
