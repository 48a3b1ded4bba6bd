"""`/dream`."""

import asyncio

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Display
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.memory.feature import Memory
from jace.agent_core.features.memory.files import MEMORY, Files
from jace.agent_core.workspace.diffs import unified


async def dream(agent: Agent, _: str) -> Outcome:
    from jace.agent_core.features.memory.dream import propose

    await agent.feature(Memory).scribe.written()
    files = Files(agent.config)
    old = await asyncio.to_thread(files.read, MEMORY)
    if (new := await propose(agent.runner, old)) == old:
        return said(f"There is nothing to change in {MEMORY}.")
    diff, path = unified(old and f"{old}\n", new and f"{new}\n"), files.folder / MEMORY
    size = f"+{diff.added} −{diff.removed}"
    display = Display(
        verb="Edit", subject=MEMORY, note=size, kind="diff", body=diff.body, added=diff.added, removed=diff.removed
    )
    answer = await agent.ask(Confirm(topic="memory", title=f"Write this to {MEMORY}?", displays=(display,)))
    if answer.by == "nobody":
        return said(f"{diff.body.rstrip()}\nNot written, as there is nobody to ask. --yes accepts a proposal.")
    if answer.choice != "yes":
        return said(f"{MEMORY} was not changed.")

    def accepted(now: str) -> str:
        if now != old:
            raise JaceError(f"{path} was edited meanwhile, so nothing was written. Run /dream again.")
        return new

    await asyncio.to_thread(files.change, MEMORY, accepted)
    unseen = f"{diff.body.rstrip()}\n" if answer.by == "flag" else ""
    return said(f"{unseen}Wrote {path} ({size}).")


COMMANDS = (Command("dream", "Propose changes to MEMORY.md from recent work", dream, topic="Context"),)
