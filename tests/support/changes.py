"""Scripting turns that change files, and reading back what is on disk."""

import os
import stat
import subprocess

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events.plain_text import report_text
from support.model_server import Say, call
from support.tool_calls import lay_out

TEN = "".join(f"line {number}\n" for number in range(1, 11))


def edit(path, old, new):
    return call("edit_file", path=path, old_string=old, new_string=new)


def write(path, content):
    return call("write_file", path=path, content=content)


def shell(command, **arguments):
    return call("execute_command", command=command, **arguments)


async def turn(agent, server, *steps, text="Change it"):
    """One turn with a reply for each call. A function is what the user does at that moment."""

    def reply(chores, step):
        def answer(_):
            for chore in chores:
                chore()
            return step if isinstance(step, str) else Say(calls=[step])

        return answer

    chores = []
    for step in (*steps, "Done."):
        if callable(step):
            chores.append(step)
        else:
            server.script(reply(chores, step))
            chores = []
    summary = await agent.send(text)
    assert summary.status == "success", summary.reason


async def says(agent, line, failed=False):
    outcome = await run_command(agent, line)
    text = report_text(outcome.report) if outcome.report else ""
    assert outcome.failed == failed, text
    return text


def on_disk(root):
    """Every name, with its whole mode and its bytes or target."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (root / folder / name for name in folders + files):
            mode = path.lstat().st_mode
            data = path.readlink() if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            found[path.relative_to(root).as_posix()] = (mode, data)
    return found


def git(folder, *arguments):
    identity = ("-c", "user.name=User", "-c", "user.email=user@example.com", "-c", "protocol.file.allow=always")
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def repository(folder, home, files):
    """A repository on the branch main, with these files committed, and a user who can commit."""
    (home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
    lay_out(folder, files)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
