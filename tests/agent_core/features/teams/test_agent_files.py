"""Sub-agents that a Markdown file describes."""

import pytest

from support.model_server import Say, call
from support.runs import notices, results, said
from support.tool_calls import lay_out


def agent_file(fields, body="Look closely."):
    return f"---\nname: Reviewer\ndescription: Finds bugs\n{fields}\n---\n{body}"


@pytest.fixture
def delegate(make_agent, server, project):
    """The main agent delegates, and the child makes these calls. It returns the child's last request."""

    async def run(fields, *calls, flags=None, answers="yes"):
        lay_out(project, {".claude/agents/a.md": agent_file(fields)})
        steps = [Say(calls=list(calls))] if calls else []
        server.script(Say(calls=[call("Task", prompt="Look", subagent_type="reviewer")]), *steps, "Seen.", "Done.")
        run.agent = await make_agent({"snapshots.enabled": False, **(flags or {})}, answers=answers)
        await run.agent.send("Go")
        return server.requests[-2]

    return run


def tools(request):
    return {tool["function"]["name"] for tool in request.get("tools", ())}


async def test_the_nearest_file_gives_the_prompt_tools_and_model(delegate, server, home):
    lay_out(home, {".claude/agents/r.md": agent_file("", "Far."), ".jace/agents/team/docs.md": "Writes docs"})
    child = await delegate("tools: Read, Grep, NoSuchTool, Task\nmodel: small")
    assert "- Reviewer: Finds bugs" in said(server.requests[0]) and "- docs: Writes docs" in said(server.requests[0])
    assert "Look closely." in said(child) and "Far." not in said(child)
    assert tools(child) == {"read_file", "grep_code"}
    assert [request["model"] for request in server.requests] == ["scripted", "small", "scripted"]
    assert results(server.requests[-1]) == ["Seen."]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("tools: []\nmodel: sonnet", set()),
        ("tools:\n  - Read\n  # - Bash\n  - 'Edit'", {"read_file", "edit_file"}),
        ("tools: Read，Write Edit Grep\ndisallowedTools: [Edit]", {"read_file", "grep_code"}),
    ],
)
async def test_tools_are_read_as_people_write_them(delegate, fields, expected):
    child = await delegate(fields)
    assert (tools(child), child["model"]) == (expected, "scripted")


async def test_a_rule_among_the_tools_leaves_only_what_it_covers(delegate, project):
    commands = ("touch a", "touch a && mkdir b", "touch secret")
    fields = "tools: Bash(touch:*), Read\ndisallowedTools: Bash(touch secret)"
    child = await delegate(
        fields, *(call("Bash", command=each) for each in commands), call("Write", path="c", content="")
    )
    assert [text.partition(" ")[0] for text in results(child)[1:]] == ["Refused:", "Refused:", "Error:"]
    assert sorted(path.name for path in project.iterdir()) == [".claude", "a"]


@pytest.mark.parametrize(("mode", "answers"), [("bypassPermissions", "no"), ("plan", "yes")])
async def test_a_permission_mode_can_narrow_and_never_widen(delegate, project, mode, answers):
    write = call("write_file", path="a", content="x")
    child = await delegate(f"tools: Write\npermissionMode: {mode}", write, answers=answers)
    assert results(child)[0].startswith(("Denied", "Refused")) and not (project / "a").exists()


@pytest.mark.parametrize("fields", ["tools:\n  write: false", "tool: Read"])
async def test_a_file_whose_tools_are_unclear_is_not_used(delegate, server, fields):
    await delegate(fields)
    assert "a.md, line 4: `tool" in notices(delegate.agent)
    assert "no agent named 'reviewer'" in results(server.requests[1])[0]


async def test_a_deny_rule_can_name_an_agent(delegate, server):
    await delegate("", flags={"permissions.deny": ["sub_agent(Reviewer)"]})
    assert "forbids" in results(server.requests[1])[0]
