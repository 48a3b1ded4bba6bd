"""Sets the demo up in a temporary folder, apart from all that is the user's, and removes it afterwards."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jace.agent_core.agent import Agent
from jace.agent_core.policy.asking import Answers
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.debug_log import start_debug_log
from jace.agent_core.settings.load import load
from jace.app.demo.guide import Guide
from jace.app.demo.model import scripted_model
from jace.app.demo.sample import write_project

MODEL = "scripted-demo"
# What the terminal, the clipboard, an editor and a shell need. No key, proxy or setting is among them.
_KEPT = ("TERM", "COLOR", "NO_COLOR", "LANG", "LC_", "TMUX", "DISPLAY", "WAYLAND_", "EDITOR", "VISUAL", "SYSTEMROOT")
_SETTINGS = {
    "model": MODEL,
    "context_window": 128_000,
    f"models.{MODEL}.input_price": 0,
    f"models.{MODEL}.output_price": 0,
    "plans.mode": "plan",
    "plans.replans": 0,
}


@contextmanager
def demo_agent(answers: Answers = "ask") -> Iterator[Agent]:
    """The caller starts and closes the agent."""
    with tempfile.TemporaryDirectory(prefix="jace-demo-", ignore_cleanup_errors=True) as folder:
        home = Path(folder).resolve()
        write_project(root := home / "shop")
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        environ = {name: value for name, value in os.environ.items() if name.startswith(_KEPT)}
        with scripted_model(root) as url:
            config = load(Origin(root, {**environ, "HOME": str(home), "PATH": path}, {**_SETTINGS, "base_url": url}))
            start_debug_log(config)
            guide = Guide()
            guide.agent = Agent(config, answers=answers, features=[guide])
            yield guide.agent
