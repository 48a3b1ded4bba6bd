"""Commands that switch parts of the screen on and off, and save the choice."""

from functools import partial

from jace.agent_core.agent import Agent
from jace.agent_core.commands.arguments import on_or_off
from jace.agent_core.commands.command import Command, Outcome
from jace.agent_core.events.display import Report
from jace.app.preferences import prefer


async def switch(name: str, setting: str, agent: Agent, state: str) -> Outcome:
    """With no state, the full screen flips what it shows, and other front ends only say how it is set."""
    wanted = on_or_off(name, state)
    caveat = "" if wanted is None else await prefer(agent, setting, wanted)
    now = "on" if getattr(agent.config.settings.ui, setting) else "off"
    report = Report(text=f"ui.{setting} is {now}. {caveat}".strip())
    return Outcome(report, action="layout", data=(setting, wanted, caveat))


COMMANDS = tuple(
    Command(name, summary, partial(switch, name, setting), "[on|off]", choices=lambda _: ("on", "off"))
    for name, setting, summary in (
        ("sidebar", "sidebar", "Show or hide the sidebar"),
        ("statusbar", "status_bar", "Show or hide the status bar"),
        ("mouse", "mouse", "Take the mouse, or release it to the terminal"),
    )
)
