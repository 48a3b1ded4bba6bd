"""`/init`: have the agent study the project and write its AGENTS.md."""

import asyncio
from pathlib import Path

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Report
from jace.agent_core.features.instructions import personal

_TASK = Path(personal.__file__).parent / "init.md"
_AFRESH = "AGENTS.md exists. Read it, keep the rules that still hold, and write it anew."


async def init(agent: Agent, arguments: str) -> Outcome:
    if arguments not in ("", "--force"):
        raise JaceError("Use: /init [--force]")
    if agent.policy.mode == "read-only":
        raise JaceError("/init writes AGENTS.md, and the permission mode is read-only. Change it with /permissions.")
    added = await personal.ignore_twins(agent.workspace)
    note = added and f"Added {', '.join(added)} to .gitignore, for rules of your own."
    exists = (agent.config.root / "AGENTS.md").exists()
    if exists and not arguments:
        return said(f"AGENTS.md exists, and stays as it is. /init --force rewrites it. {note or ''}".strip())
    task = await asyncio.to_thread(_TASK.read_text, encoding="utf-8")
    return Outcome(Report(text=note) if note else None, prompt=f"{task}{_AFRESH * exists}".strip(), mode="react")


COMMANDS = (
    Command(
        "init",
        "Study the project and write its AGENTS.md",
        init,
        "[--force]",
        choices=lambda _: ("--force",),
        topic="Context",
    ),
)
