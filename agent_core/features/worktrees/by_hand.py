"""A merge that the user asks for. It is a turn of its own, so that it can be cancelled and undone like any other."""

from functools import partial
from pathlib import Path

from jace.agent_core.engine.run import Ending
from jace.agent_core.engine.runner import Assignment, Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.events import MAIN, AssistantMessage, UserMessage
from jace.agent_core.events.board import AgentStarted
from jace.agent_core.events.messages import Reply
from jace.agent_core.features.plans.agents import shift
from jace.agent_core.features.plans.check import CheckFailed, run_check
from jace.agent_core.features.plans.feature import Plans
from jace.agent_core.features.teams.terms import limits_for, prompt_of
from jace.agent_core.features.worktrees.merging import Check, Merger, not_merged
from jace.agent_core.features.worktrees.worktrees import Worktrees
from jace.agent_core.text import count, one_line
from jace.agent_core.tools.registry import Registry


async def merge_by_hand(runner: Runner, merger: Merger, name: str) -> str:
    """Returns what to tell the user. Raises `JaceError` if it is not merged."""
    grove = await Worktrees.open(runner.config)
    tree, worker = await grove.get(name), f"merge{runner.log.last_seq}"
    if not await grove.changed(tree) and not tree.conflicts:
        return f"{name} has nothing to merge."

    async def resolve(instructions: str, root: Path) -> Ending:
        async def work() -> Ending:
            await runner.deliver(UserMessage(text=instructions), worker, root)
            tools = Registry(tool for tool in runner.tools if tool.name not in runner.feature(Plans).lead_only)
            limits = limits_for(runner.config)
            return await runner.run(Assignment(worker, prompt_of("sub_agent"), tools, limits=limits, root=root))

        return await shift(runner.context(worker, root).emit, AgentStarted(name=f"worker {name}", role="worker"), work)

    check = Check(tree.check, partial(run_check, tree.check, runner, runner.context())) if tree.check else None
    try:
        paths = (await merger.merge(grove, name, MAIN, resolve, check, by_user=True)).paths
    except CheckFailed as failure:
        raise ToolError(f"{failure}\n{not_merged(grove, tree)}") from None
    finally:
        runner.release(worker)
    merged = f"{count(len(paths), 'file')} ({one_line(', '.join(paths))})" if paths else "none had to change"
    return f"Merged {name} into your files: {merged}. /worktree remove {name} tidies up."


async def merge_turn(runner: Runner, merger: Merger, message: UserMessage) -> Ending:
    """The message ends with the worktree's name."""
    answer = await merge_by_hand(runner, merger, message.text.split()[-1])
    runner.bus.publish(AssistantMessage(reply=Reply(text=answer), composed=True))
    return Ending("success", answer)
