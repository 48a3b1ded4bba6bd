"""Watching an agent, and running the `jace` program."""

import asyncio
import os
import subprocess
import sysconfig
import time
from pathlib import Path

from jace.agent_core.events import Notice
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import Tool, ToolResult

BIN = Path(os.environ.get("JACE_TEST_BIN") or sysconfig.get_path("scripts"))


def stored(agent, kind):
    return [event for event in agent.stored() if isinstance(event, kind)]


def notices(agent):
    return "\n".join(notice.text for notice in stored(agent, Notice))


async def until(events, kind, test=lambda _: True):
    """The next event of a kind from a subscription."""
    async with asyncio.timeout(60):
        async for event in events:
            if isinstance(event, kind) and test(event):
                return event
    raise AssertionError(f"No {kind.__name__} came")


def results(request):
    """The tool results in a request's body."""
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def said(request):
    """All the text of a request's messages."""
    return "\n".join(str(message.get("content", "")) for message in request["messages"])


def wait_until(test, what="the condition"):
    deadline = time.monotonic() + 60
    while not test():
        assert time.monotonic() < deadline, f"Waited in vain for {what}"
        time.sleep(0.02)


def start_jace(project, *arguments, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([BIN / "jace", *arguments], cwd=project, encoding="utf-8", **pipes | options)


def jace(project, *arguments, input=""):
    with start_jace(project, *arguments, stdin=subprocess.PIPE) as process:
        out, err = process.communicate(input, timeout=100)
    return subprocess.CompletedProcess(arguments, process.returncode, out, err)


class Named(Arguments, frozen=True):
    name: str = ""


def tool(tool_name, function, tool_effect="read", **attributes):
    """A tool that awaits `function(name)` and returns its text."""

    class Made(Tool):
        name, description, arguments, effect = tool_name, f"The {tool_name} tool.", Named, tool_effect

        async def run(self, arguments, context):
            return ToolResult(await function(arguments.name))

    made = Made()
    vars(made).update(attributes)
    return made
