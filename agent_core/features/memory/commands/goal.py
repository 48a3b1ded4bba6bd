"""`/goal`."""

import asyncio

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said, with_subcommands
from jace.agent_core.features.memory.feature import Memory
from jace.agent_core.features.memory.files import GOAL, Files
from jace.agent_core.features.memory.settings import MemorySettings
from jace.agent_core.text import count, one_line


async def show(agent: Agent, _: str) -> Outcome:
    goal = await asyncio.to_thread(Files(agent.config).read, GOAL)
    last = agent.feature(Memory).judged
    if not goal:
        met = f" The last one is complete: {one_line(last.goal)}" if last and last.verdict == "complete" else ""
        return said(f"No goal is set. /goal set TEXT sets one.{met}")
    verdict = f"\nThe judge last said {last.verdict}. {last.reason}" if last and last.goal == goal else ""
    return said(f"Goal: {goal}{verdict}".strip())


async def set_goal(agent: Agent, text: str) -> Outcome:
    old = await _replace(agent, text)
    rounds = count(agent.config.table(MemorySettings).goal_rounds, "time")
    lines = [
        f"Goal set: {text}",
        old and f"It replaces: {one_line(old)}",
        f"Send a message to begin. After each turn a judge checks the goal, and has Jace go on up to {rounds}.",
    ]
    return said("\n".join(filter(None, lines)))


async def clear(agent: Agent, _: str) -> Outcome:
    old = await _replace(agent, "")
    return said(f"Goal cleared: {old}" if old else "No goal is set.")


async def _replace(agent: Agent, text: str) -> str:
    """Returns the goal that was set before."""
    files = Files(agent.config)
    old = await asyncio.to_thread(files.read, GOAL)
    if text != old:
        await asyncio.to_thread(files.change, GOAL, lambda _: text)
        agent.feature(Memory).scribe.write_soon()
    return old


SUBCOMMANDS = (
    Command("show", "Show the goal", show),
    Command("set", "Set the goal", set_goal, "TEXT"),
    Command("clear", "Work without a goal", clear),
)

COMMANDS = (
    with_subcommands("goal", "Set a goal that Jace works at until a judge finds it met", SUBCOMMANDS, topic="Plans"),
)
