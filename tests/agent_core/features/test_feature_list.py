"""One folder and one line add a feature, and deleting them removes it."""

import shutil
from pathlib import Path

import jace.agent_core
from support.model_server import Say, call
from support.runs import jace as run_jace
from support.runs import results, said

GREETINGS = {
    "__init__.py": "",
    "settings.py": """
from pydantic import Field
from jace.agent_core.settings.table import Table

class GreetingSettings(Table):
    table_name = "greetings"
    word: str = Field(default="Hello", description="The greeting.")
""",
    "feature.py": """
from jace.agent_core.engine.feature import Feature
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import Tool, ToolResult
from .settings import GreetingSettings

class Greet(Tool[Arguments]):
    name, description, arguments, effect = "greet", "Greet.", Arguments, "read"

    async def run(self, arguments, context):
        return ToolResult(context.config.table(GreetingSettings).word + " from the tool")

class Greetings(Feature):
    def tools(self):
        return [Greet()]
""",
    "commands.py": """
from jace.agent_core.commands.command import Command, Outcome
from .settings import GreetingSettings

async def greet(agent, name):
    return Outcome(prompt=f"{agent.config.table(GreetingSettings).word} {name}")

COMMANDS = (Command("greet", "Greet someone", greet, "NAME", topic="Manners"),)
""",
}


def test_a_folder_and_a_line_add_a_feature_and_deleting_them_removes_one(tmp_path, project, home, server, monkeypatch):
    package = tmp_path / "copy" / "jace"
    shutil.copytree(Path(jace.agent_core.__file__).parents[1], package)
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    features = package / "agent_core" / "features"
    (features / "greetings").mkdir()
    for name, text in GREETINGS.items():
        (features / "greetings" / name).write_text(text)
    shutil.rmtree(features / "audit")
    listed = features / "__init__.py"
    listed.write_text(listed.read_text().replace('"audit",', '"greetings",'))
    (home / ".jace").mkdir()
    (home / ".jace" / "config.toml").write_text('[greetings]\nword = "Ahoy"\n')

    server.script(Say(calls=[call("greet")]), "Done.")
    done = run_jace(project, "-p", "/greet Ann")
    assert done.returncode == 0, done.stderr
    assert "Ahoy Ann" in said(server.requests[0])
    assert results(server.requests[1]) == ["Ahoy from the tool"]

    listing = run_jace(project, "-p", "/help").stdout
    assert ("Manners" in listing, "/greet NAME" in listing, "/audit" in listing) == (True, True, False)
