"""CPU time and peak memory of the main jobs, at one size and at ten times that: `growth.py [JOB ...]`."""

import asyncio
import gc
import os
import sys
import tempfile
import time
import tracemalloc
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from threading import Event
from typing import Any

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import Reply, ToolCall
from jace.agent_core.features.mentions.attach import meant
from jace.agent_core.features.undo.tracker import Tracker
from jace.agent_core.llm.connection import EventStream
from jace.agent_core.policy.action import Action
from jace.agent_core.policy.policy import Policy
from jace.agent_core.settings.config import Config, Origin
from jace.agent_core.settings.load import load
from jace.agent_core.text.mentions import find_mentions

Steps = AsyncIterator[None]
"""A job prepares, yields, does what is measured, and yields again."""

SETTINGS = {"snapshots.max_seconds": 600}


def source(lines: int, name: str = "value") -> str:
    return "".join(f"{name}_{line} = compute({line}, 'text')\n" for line in range(lines))


def write_tree(root: Path, files: int) -> None:
    for number in range(files):
        (folder := root / f"package_{number // 20}").mkdir(exist_ok=True)
        (folder / f"module_{number}.txt").write_text(source(50, f"value_{number}"))


async def use(agent: Agent, tool: str, **arguments: Any) -> None:
    result = await agent.call(tool, arguments)
    assert not result.failed, result.text


async def replay(config: Config, turns: int) -> Steps:
    async with Agent(config) as agent:
        for turn in range(turns):
            read = ToolCall(id=f"call_{turn}", name="read_file", arguments='{"path": "a.py"}')
            done = ev.ToolFinished(
                call_id=read.id,
                tool=read.name,
                effect="read",
                status="ok",
                text=source(50),
                display=Display(verb="Read"),
            )
            asked = (
                ev.TurnStarted(),
                ev.UserMessage(text="Look."),
                ev.AssistantMessage(reply=Reply(tool_calls=(read,))),
            )
            answered = (
                ev.AssistantMessage(reply=Reply(text="Done.")),
                ev.TurnEnded(summary=ev.Summary(status="success")),
            )
            for event in (*asked, done, *answered):
                agent.emit(event)
    yield
    async with Agent(config, resume="latest") as agent:
        assert len(agent.history.messages) >= 4 * turns
        yield


async def edit(config: Config, lines: int) -> Steps:
    (config.root / "a.txt").write_text(source(lines))
    async with Agent(config) as agent:
        yield
        await use(agent, "read_file", path="a.txt", offset=lines - 100)
        await use(agent, "edit_file", path="a.txt", old_string="compute", new_string="work", replace_all=True)
        yield


async def grep(config: Config, files: int) -> Steps:
    write_tree(config.root, files)
    async with Agent(config) as agent:
        yield
        await use(agent, "grep_code", pattern=r"value_\d+_7 ")
        yield


async def rules(config: Config, commands: int) -> Steps:
    policy = Policy(config)
    policy.add_rules("deny", ["execute_command(git push *)", f"read_file({'*a' * 10}*b)"], "session")
    line = " | ".join(f"grep x {'a' * 40}{number}" for number in range(commands))
    yield
    assert policy.judge(Action("execute_command", "shell", command=line)).outcome == "allow"
    yield


async def mentions(config: Config, count: int) -> Steps:
    (config.root / "a.py").touch()
    text = "See @a.py:1-2, not `@b.py`, and mail ada@example.com.\n" * count
    yield
    assert sum(bool(meant(mention, config.root)) for mention in find_mentions(text)) == count
    yield


async def snapshot(config: Config, files: int) -> Steps:
    write_tree(config.root, files)
    tracker = Tracker(config, "one", print, Event())
    yield
    assert len(tracker.snapshotter.snapshot(tracker.turn_name, "Benchmark")) >= files
    yield


async def settings(config: Config, models: int) -> Steps:
    config.home.mkdir(parents=True, exist_ok=True)
    config.file.write_text(
        "".join(f'[models.m{number}]\nplatform = "glm"\nid = "${{V{number}:-m}}"\n' for number in range(models))
    )
    (config.origin.user_home / ".env").write_text("".join(f"V{number}=${{HOME}}\n" for number in range(models)))
    yield
    assert len(load(config.origin).settings.models) == models
    yield


async def stream(_: Config, lines: int) -> Steps:
    chunks = [b"data: [\n", *[b'data: "a line of one long event",\n'] * lines, b"data: 0]\n\n"]
    yield
    events = EventStream()
    assert [len(event) for chunk in chunks for event in events.add(chunk)] == [lines + 1]
    yield


JOBS: dict[Callable[[Config, int], Steps], tuple[int, str]] = {
    replay: (200, "turns"),
    edit: (5_000, "lines"),
    grep: (500, "files"),
    rules: (50, "commands"),
    mentions: (200, "mentions"),
    snapshot: (500, "files"),
    settings: (100, "models"),
    stream: (5_000, "lines"),
}


def cpu() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


async def measure(job: Callable[[Config, int], Steps], size: int, *, memory: bool = False) -> float:
    """Milliseconds, with those of git and ripgrep; or megabytes that Python allocates, whose tracing slows it."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as root:
        steps = job(load(Origin(Path(root).resolve(), {"PATH": os.environ["PATH"], "HOME": home}, SETTINGS)), size)
        await anext(steps)
        gc.collect()
        if memory:
            tracemalloc.start()
        started = cpu()
        await anext(steps)
        figure = tracemalloc.get_traced_memory()[1] / 1e6 if memory else (cpu() - started) * 1000
        tracemalloc.stop()
        await anext(steps, None)
    return figure


async def main(names: list[str]) -> None:
    for job, (size, unit) in JOBS.items():
        if job.__name__ in names or not names:
            times = [min([await measure(job, each) for _ in range(3)]) for each in (size, size * 10)]
            peaks = [await measure(job, each, memory=True) for each in (size, size * 10)]
            print(f"{job.__name__}, {size:,} {unit}:", "{:.0f} → {:.0f} ms, {:.2f} → {:.2f} MB".format(*times, *peaks))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
