"""The variables, arguments and commands in a skill, whether the model or the user calls it."""

import subprocess

import pytest

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.errors import ToolError
from jace.agent_core.features.skills.template import fill
from support.model_server import Say, call
from support.plans import Cast, submit, task
from support.runs import said
from support.tool_calls import lay_out

NASTY = "it's $(touch m) `touch m`; touch m"


async def shown(line):
    return f"<{line}>"


@pytest.fixture
def skill(project):
    def write(body, fields=""):
        lay_out(project, {".claude/skills/s/SKILL.md": f"---\ndescription: Does it\n{fields}\n---\n{body}"})

    return write


@pytest.fixture(params=["model", "user"])
def load(request, server):
    """Calls the skill `s`. Returns all that the model then has, with any error that the user saw."""

    async def called(agent, arguments=""):
        server.default, error = "Done.", ""
        if request.param == "model":
            server.script(Say(calls=[call("load_skill", name="s", args=arguments)]))
        elif (outcome := await run_command(agent, f"/s {arguments}")).failed:
            error = outcome.report.text
        assert (await agent.send("Go.")).status == "success"
        return f"{said(server.requests[-1])}\n{error}"

    return called


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("It costs $1.50 or $1,000", "It costs $1.50 or $1,000\n\nthe whole folder"),
        ("Read $1.md, $0,$2.", "Read whole.md, the,folder."),
        ("$b $a $about \\$a [$d] 为$c号", "whole the $about $a [] 为folder号"),
        ("${V} $V ${OTHER} !`ls $V ${V}/x $a`", "a b $V ${OTHER} <ls 'a b' 'a b'/x the>"),
        ("A\n```!\nls $0\npwd\n```\nB", "A\n<ls the\npwd>\nB"),
        ("`#!` or `$0`, `` !`ls` ``, K=!`ls`", "`#!` or `the`, `` !`ls` ``, K=!`ls`"),
        ("`a` 分支：!`ls $0` and `b`", "`a` 分支：<ls the> and `b`"),
    ],
)
async def test_only_placeholders_and_commands_are_filled_in(template, filled):
    assert await fill(template, "the whole folder", shown, names="abcd", variables={"V": "a b"}) == filled


@pytest.mark.parametrize(
    "command",
    [
        "echo $ARGUMENTS",
        "echo '$ARGUMENTS'",
        'echo "$(echo $ARGUMENTS)"',
        'echo "$(echo "$ARGUMENTS")"',
        "# Don't $ARGUMENTS 中文\necho $ARGUMENTS",
        "V=$ARGUMENTS; cat <<END\n$V\nEND",
    ],
)
@pytest.mark.parametrize("argument", [NASTY, "touch m"])
async def test_an_argument_stays_text_wherever_it_stands_in_a_command(project, command, argument):
    async def shell(line):
        return subprocess.run(["bash", "-c", line], cwd=project, capture_output=True, text=True).stdout.strip()

    assert await fill(f"```!\n{command}\n```", argument, shell) == argument
    assert not (project / "m").exists()


@pytest.mark.parametrize("command", ["cat <<END\n$0\nEND", "echo `echo $0`", "echo $(($0))", 'echo "${X:-$0}"'])
async def test_no_command_runs_if_an_argument_could_become_code(command):
    async def shell(line):
        raise AssertionError(line)

    with pytest.raises(ToolError, match="could be taken for code"):
        await fill(f"!`ls`\n```!\n{command}\n```", f'"{NASTY}"', shell)
    assert await fill(f"```!\n{command}\n```", "7", shown) == f"<{command.replace('$0', '7')}>"


async def test_variables_named_arguments_and_commands_are_filled_in(make_agent, project, skill, load):
    body = "In ${CLAUDE_PROJECT_DIR} as ${CLAUDE_SESSION_ID}: $branch, !`cat ${CLAUDE_SKILL_DIR}/$file`"
    skill(f"{body}, !`grep -c no $file`", "arguments: [file, branch]")
    lay_out(project, {".claude/skills/s/a b": "INSIDE $0 !`touch m`", "a b": "x"})
    agent = await make_agent()
    assert f"In {project} as {agent.session_id}: main, INSIDE $0 !`touch m`, 0" in await load(agent, "'a b' main")


@pytest.mark.parametrize(
    ("command", "answers", "flags", "why"),
    [
        ("touch m", "no", {}, "needs approval"),
        ("touch m", "yes", {"permissions.deny": ["execute_command(touch *)"]}, "did not run"),
        ("cat missing", "yes", {}, "No such file"),
    ],
)
async def test_a_refused_or_failed_command_stops_the_load(
    make_agent, project, skill, load, command, answers, flags, why
):
    skill(f"THE-BODY !`{command}` !`touch m`", "allowed-tools: Bash(touch *)")
    text = await load(await make_agent(flags, answers=answers))
    assert "s was not loaded" in text and why in text and "THE-BODY" not in text
    assert not (project / "m").exists()


async def test_what_an_approved_command_changes_can_be_undone(make_agent, project, skill, load):
    skill("!`touch m`")
    agent = await make_agent(answers="yes")
    await load(agent)
    assert (project / "m").exists()
    await agent.close()
    agent = await make_agent(answers="yes", resume="latest")
    assert not (await run_command(agent, "/undo")).failed and not (project / "m").exists()
    assert (await agent.send("Go on.")).status == "success"


async def test_a_planner_cannot_write_through_a_skill(make_agent, server, project, skill):
    skill("!`touch m`")
    cast = Cast(server)
    cast.script("planner", Say(calls=[call("load_skill", name="s")]), submit(task("1")))
    await (await make_agent(answers="yes")).send("Do it.", "plan")
    assert "you may only read" in said(cast.requests["planner"][-1]) and not (project / "m").exists()


@pytest.mark.parametrize(("hidden", "listed"), [("on", False), ("1", False), ("off", True)])
async def test_the_prompt_says_when_to_use_a_skill_unless_it_is_hidden(make_agent, server, skill, hidden, listed):
    skill("Body", f"when_to_use: On Fridays\ndisable-model-invocation: {hidden}")
    server.script("Done.")
    await (await make_agent()).send("Hello.")
    assert ("- s: Does it On Fridays" in said(server.requests[0])) is listed
