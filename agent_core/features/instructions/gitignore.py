"""Adds the personal rule files to .gitignore after `/init`, as a call that the audit and undo cover."""

import asyncio

from msgspec.structs import replace

from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.events.display import Display
from jace.agent_core.features.instructions.rules import PERSONAL
from jace.agent_core.policy.action import Action
from jace.agent_core.policy.asking import Asker
from jace.agent_core.policy.rules import WRITES
from jace.agent_core.text.decoding import decode_typed
from jace.agent_core.text.language import marked
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.tools.executor import Executor
from jace.agent_core.tools.registry import Registry

_FILE = ".gitignore"


class _IgnorePersonalFiles(Tool[Arguments]):
    name = "ignore_personal_files"
    description = "Add the personal rule files to .gitignore."
    arguments = Arguments
    effect = "write"

    def action(self, arguments: Arguments) -> Action:
        return Action(WRITES[0], self.effect, paths=(_FILE,))

    async def run(self, arguments: Arguments, context: RunContext) -> ToolResult:
        path = context.workspace.root / _FILE
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise ToolError("{path} is not a plain file, so git does not read it. Replace it with one.", path=path)
        async with context.workspace.lock(path):
            before = await asyncio.to_thread(path.read_bytes) if path.exists() else None
            old = before or b""
            lines = {line.strip().removeprefix("**").removeprefix("/") for line in decode_typed(old).splitlines()}
            if missing := [name for name in PERSONAL if lines.isdisjoint({name, "*.local.md"})]:
                end = "\r\n" if b"\r\n" in old else "\n"
                gap = end if old and not old.endswith(b"\n") else ""
                await context.workspace.write(path, before, old + (gap + end.join(missing) + end).encode())
        note = f"+{len(missing)}" if missing else ""
        return ToolResult(
            "\n".join(missing), Display(verb=marked("Ignore personal rules in"), subject=_FILE, note=note)
        )


async def ignore_personal_files(runner: Runner) -> None:
    tool, recorders = _IgnorePersonalFiles(), [feature for feature in runner.features if feature.records_calls]
    context = replace(runner.context(), asker=Asker("yes", by="user"))
    await Executor(Registry([tool]), context, recorders).call("init", tool.name, {})
