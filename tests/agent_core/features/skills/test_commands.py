import pytest

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.features.skills.template import fill
from support.runs import jace, said
from support.tool_calls import lay_out


async def shown(line):
    return f"<{line}>"


@pytest.mark.parametrize(
    ("template", "arguments", "filled"),
    [
        ("Fix $ARGUMENTS.", "it's  $0 !`ls` \\1", "Fix it's  $0 !`ls` \\1."),
        ("$1 then $0, $ARGUMENTS[2]", 'a "b c" d', "b c then a, d"),
        ("Costs $5 or $100", "x", "Costs $5 or $100\n\nx"),
        ("\\$0 and $ARGUMENTS.", "", "$0 and ."),
        ("!`cat $0`", "a;b", "<cat 'a;b'>"),
        ('!`echo "$ARGUMENTS"`', "$(x) y", """<echo ""'$(x) y'"">"""),
    ],
)
async def test_arguments_stay_text(template, arguments, filled):
    assert await fill(template, arguments, shown) == filled


async def test_files_become_commands_and_never_replace_a_built_in_one(make_agent, home, project):
    lay_out(home, {".jace/commands/fix.md": "USER", ".claude/commands/git/pr.md": "Open $0"})
    lay_out(home, {".codex/prompts/draft.md": "Open $1"})
    lay_out(project, {".claude/commands/fix.md": "---\ndescription: Mend: it\n---\nFix $ARGUMENTS"})
    lay_out(project, {".jace/commands/help.md": "NO", ".jace/commands/empty.md": ""})
    agent = await make_agent()
    assert (await run_command(agent, "/fix 登录 bug")).prompt == "Fix 登录 bug"
    assert [(await run_command(agent, f"/{name} 7")).prompt for name in ("git:pr", "pr", "draft")] == ["Open 7"] * 3
    assert ("/fix [TEXT]", "Mend: it (project)") in (await run_command(agent, "/help")).report.rows
    assert "empty.md is empty" in (await run_command(agent, "/empty")).report.text


async def test_an_inline_command_passes_the_gate(make_agent, project):
    lay_out(project, {".claude/commands/mark.md": "Got: !`touch made && echo $0`"})
    refused = await run_command(await make_agent(), "/mark x")
    assert refused.failed and not refused.prompt and not (project / "made").exists()
    assert (await run_command(await make_agent(answers="yes"), "/mark 'a; b'")).prompt == "Got: a; b"


def test_a_skill_is_a_command_without_a_screen_too(server, project):
    text = "---\ndescription: Ship\ndisable-model-invocation: true\n---\nDeploy to $0."
    lay_out(project, {".claude/skills/ship/SKILL.md": text, ".claude/commands/ship.md": "LOSER"})
    server.script("Shipped.")
    assert jace(project, "-p", "/ship staging").stdout == "Shipped.\n"
    assert "Deploy to staging." in said(server.requests[0]) and "- ship" not in said(server.requests[0])
