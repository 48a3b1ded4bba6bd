"""/plan and /react: how turns run."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.errors import JaceError
from jace.agent_core.features.plans.feature import RESUME, Plans


def enter(agent: Agent, mode: str, text: str) -> Outcome:
    """Run one task in a mode that makes plans, resume the last plan or, with no text, stay in the mode."""
    if text.lower() == "resume":
        plans = agent.feature(Plans)
        if plans.is_running(board := plans.unfinished()):
            raise JaceError("The plan is running. /node lists its tasks.")
        return Outcome(prompt=RESUME, mode=board.kind)
    if text:
        return Outcome(prompt=text, mode=mode)
    agent.set_mode(mode)
    return said(f"{mode.capitalize()} mode: each message gets a plan, which you review before it runs. /react leaves.")


async def plan(agent: Agent, text: str) -> Outcome:
    return enter(agent, "plan", text)


async def react(agent: Agent, text: str) -> Outcome:
    if text:
        return Outcome(prompt=text, mode="react")
    agent.set_mode("react")
    return said("ReAct mode: the agent acts step by step, with no plan.")


COMMANDS = (
    Command(
        "plan",
        "Plan a task and run it, or stay in plan mode",
        plan,
        "[TASK|resume]",
        choices=lambda _: ["resume"],
        topic="Plans",
    ),
    Command("react", "Go back to acting step by step", react, "[TASK]", topic="Plans"),
)
