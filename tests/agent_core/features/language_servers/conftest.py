import json
import os
import shlex
import sys
from pathlib import Path

import pytest

import support
from jace.agent_core.events import Reminder
from jace.agent_core.features.language_servers import servers
from support.runs import stored
from support.tool_calls import Hands, lay_out


class Editor(Hands):
    async def told_after(self, *calls):
        """What the model is told of errors in a turn with these calls."""
        earlier = len(self.told)
        await self.together(*calls)
        return "\n".join(self.told[earlier:])

    @property
    def told(self):
        return [each.text for each in stored(self.agent, Reminder) if each.topic == "errors"]


@pytest.fixture(autouse=True)
def servers_on(home, monkeypatch):
    """A step waits for the findings however busy the machine is."""
    monkeypatch.delenv("JACE_LANGUAGE_SERVERS__ENABLED")
    monkeypatch.setattr(servers, "STEP_SECONDS", 100)


@pytest.fixture
def working_on(make_agent, server, project):
    async def start(files, flags=None, answers="yes"):
        lay_out(project, files)
        return Editor(await make_agent({"checks.enabled": False} | (flags or {}), answers=answers), server)

    return start


class Scripted:
    def __init__(self, folder):
        self.folder = folder

    def has(self, habit):
        (self.folder / "habit").write_text(habit)

    @property
    def starts(self):
        file = self.folder / "starts"
        return [json.loads(row) for row in file.read_text().splitlines()] if file.exists() else []


@pytest.fixture
def gopls(tmp_path, monkeypatch):
    """The scripted server, first on the PATH."""
    folder, script = tmp_path / "gopls", Path(support.__file__).with_name("language_server.py")
    lay_out(folder, {"gopls": f"#!/bin/sh\nexec {shlex.join([sys.executable, '-S', str(script), str(folder)])}\n"})
    (folder / "gopls").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return Scripted(folder)
