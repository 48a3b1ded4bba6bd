"""Commands about what may run unasked."""

from jace.agent_core.agent import Agent
from jace.agent_core.errors import JaceError
from jace.app.commands.command import Command, Outcome, said

MODES = {
    "ask": "Approvals are on: edits and commands ask first.",
    "edits": "Approvals are on for commands. Edits run without asking.",
    "auto": "Approvals are off: edits and commands run without asking. Refusals and deny rules still hold.",
    "read-only": "Read-only: edits and commands that could change anything are refused.",
}


async def hitl(agent: Agent, switch: str) -> Outcome:
    if switch.lower() not in ("", "on", "off"):
        raise JaceError(f"/hitl takes on or off, not {switch!r}.")
    if switch:
        agent.set_permissions("ask" if switch.lower() == "on" else "auto")
    return said(MODES[agent.policy.mode])


COMMANDS = (Command("hitl", "Turn approvals on or off", hitl, "[on|off]", choices=lambda _: ("on", "off")),)
