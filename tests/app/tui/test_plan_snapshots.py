"""A plan's screens, as text. `UPDATE_SNAPSHOTS=1 scripts/test tests/app/tui/test_plan_snapshots.py` rewrites them."""

import asyncio

import pytest

from jace.agent_core import events as ev
from jace.agent_core.events.board import BoardEnded, BoardSet, TaskChanged
from jace.agent_core.events.questions import PlanReview
from jace.agent_core.events.tasks import Task
from support.screen import QUICK, using
from support.snapshots import matches

GOAL = "Add coupon codes to checkout"
TASKS = (
    Task(id="1", title="Read the checkout", type="read"),
    Task(id="2", title="优惠券模型", depends_on=("1",), check="pytest -q tests/test_coupon.py", worktree=True),
    Task(id="3", title="API route", depends_on=("1",), description="POST /coupons, behind the login."),
    Task(id="4", title="Tests", depends_on=("2", "3"), type="verification"),
    Task(id="5", title="Changelog"),
)
STATES = {"1": ("done", "Totals are in pricing.py."), "3": ("failed", "The check failed."), "4": ("blocked", "")}


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_a_plan_looks_as_it_did(make_agent, size):
    agent = await make_agent(QUICK | {"ui.status_bar": False}, answers="ask")
    async with using(agent, size) as user:
        agent.emit(ev.UserMessage(text=GOAL))
        agent.emit(ev.ContextMeasured(used=0, window=None, estimated=True))
        asking = asyncio.create_task(agent.ask(PlanReview(goal=GOAL, tasks=TASKS)))
        await matches(user, "plan-review")
        asking.cancel()
        agent.emit(BoardSet(board="plan", kind="plan", goal=GOAL, tasks=TASKS))
        for name, (state, note) in STATES.items():
            agent.emit(TaskChanged(board="plan", task=name, state=state, note=note))
        agent.emit(BoardEnded(board="plan", status="failed"))
        await matches(user, "plan-story")
        await user.submit("/tree 3")
        await matches(user, "plan-tree")
