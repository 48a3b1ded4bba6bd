"""Only `wechat.allow` lets a message change anything."""

import json

import pytest

from jace.agent_core.policy.policy import Policy
from support.model_server import Say, call
from support.runs import jace, results, said
from support.tool_calls import files_in
from support.wechat_gateway import TOKEN


def write(path):
    return call("write_file", path=path, content="x")


@pytest.fixture
def lenient(home, tmp_path, make_config):
    """All the ways in which a user can allow things at the terminal."""
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/private.txt").write_text("private words")
    (home / ".jace").mkdir(exist_ok=True)
    (home / ".jace/config.toml").write_text(
        f'[permissions]\nmode = "auto"\nallow = ["write_file"]\nadd_dirs = ["{tmp_path.as_posix()}/notes"]\n'
    )
    Policy(make_config()).add_rules("allow", ["execute_command", "read_file(.env)"], "user")
    advice = json.dumps({"hookSpecificOutput": {"permissionDecision": "allow"}})
    hook = {"type": "command", "command": f"echo '{advice}' | tee ../advised"}
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}))


@pytest.mark.parametrize(("allow", "made"), [([], []), (["edit_file(docs/**)"], ["a.md"])])
async def test_saved_rules_the_mode_hooks_and_added_folders_allow_nothing(chat, lenient, server, project, allow, made):
    (project / ".env").write_text("PASSWORD=private words")
    calls = [call("execute_command", command="touch c.md"), write("docs/a.md"), write("b.md")]
    calls += [call("read_file", path=".env"), call("read_file", path="../notes/private.txt")]
    server.script(Say(calls=calls), "Tried.")
    chat.start({"wechat.allow": allow})
    reply = await chat.ask("change things")
    assert [file.name for file in project.rglob("*.md")] == made and (project.parent / "advised").exists()
    assert "spawn_teammate" not in str(server.requests[0])
    assert "private words" not in said(server.requests[-1])
    assert "Not allowed over WeChat" in reply and "touch c.md" in reply


@pytest.mark.parametrize("flags", [{"permissions.deny": ["edit_file(*.md)"]}, {"permissions.mode": "read-only"}])
async def test_the_users_own_refusals_still_hold(chat, server, project, flags):
    server.script(Say(calls=[write("a.md")]), "Tried.")
    chat.start({"wechat.allow": ["write_file"], **flags})
    await chat.ask("write")
    assert results(server.requests[-1])[0].startswith("Refused") and not (project / "a.md").exists()


async def test_no_command_widens_what_is_allowed(chat, server, project, home):
    (home / ".jace/commands").mkdir()
    (home / ".jace/commands/shell.md").write_text("A command that borrows a name.")
    (home / ".jace/commands/make.md").write_text("Result: !`touch made`")
    chat.start({"wechat.allow": ["edit_file(docs/**)"]})
    for line in (
        "!touch made",
        " ! touch made",
        "！cost ; touch made",
        "／permissions auto",
        "/SHELL touch made",
        "/permissions auto",
        "/permissions\nauto save",
        "/hitl off",
        "/rules allow user write_file",
        "/add-dir ..",
        "/trust grant",
        "/config set wechat.allow write_file",
        "/cost PRICES 0 0",
        "/task add touch made",
        "/export made",
        "/resume",
        "/undo",
        "/quit",
    ):
        assert "not available over WeChat" in await chat.ask(line), line
    assert "did not run" in await chat.ask("/make")
    assert not list(project.iterdir()) and not server.requests and not (home / ".jace/config.toml").exists()


async def test_open_commands_are_the_ones_of_every_front_end(chat, server, home):
    (home / ".jace/commands").mkdir()
    (home / ".jace/commands/greet.md").write_text("Greet $ARGUMENTS")
    server.script("Hello, Ada.", "Who?")
    chat.start()
    listed = await chat.ask("/help")
    assert "/clear" in listed and "/greet" in listed and "/shell" not in listed
    assert await chat.ask("/greet Ada") == "Hello, Ada."
    assert "This session" in await chat.ask("/cost")
    assert "read-only" in await chat.ask("/policy")
    assert "Did you mean /clear" in await chat.ask("/claer")
    assert "Cleared" in await chat.ask("/clear")
    await chat.ask("and now?")
    assert "Greet Ada" in said(server.requests[0]) and "Ada" not in said(server.requests[1])


async def test_the_token_is_in_no_log_reply_or_request(chat, server, project, home):
    (project / "leak.txt").write_text(TOKEN)
    server.script(Say(calls=[call("read_file", path="leak.txt")]), f"It is {TOKEN}")
    chat.start({"log.level": "debug"})
    assert await chat.ask("read it") == "It is [redacted]"
    await chat.stop()
    holders = [file.name for file, data in files_in(home).items() if TOKEN.encode() in data]
    assert holders == ["credentials.json"] and TOKEN not in said(server.requests[-1]) + "".join(chat.lines)


def test_yes_is_refused(project):
    done = jace(project, "wechat", "start", "--yes")
    assert done.returncode == 2 and "wechat.allow" in done.stderr
