"""Tools that installed packages bring through the `jace.tools` entry point."""

from collections.abc import Container, Sequence
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.runner import Runner
from jace.agent_core.events import Notice
from jace.agent_core.text.language import tr
from jace.agent_core.tools.base import RunContext, Tool
from jace.agent_core.tools.builtin import builtin_tools
from jace.agent_core.tools.function import as_tool

_GROUP = "jace.tools"


class Plugins(Feature):
    """Loads the tools of installed packages. One that fails to load is named, and stops nothing."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._tools: list[Tool[Any]] = []
        self._problems: list[str] = []

    def tools(self) -> Sequence[Tool[Any]]:
        for entry in entry_points(group=_GROUP):
            others = (tool for feature in self._runner.features if feature is not self for tool in feature.tools())
            taken = {tool.name for tool in (*builtin_tools(), *others)}
            try:
                self._load(entry, taken)
            except (Exception, SystemExit) as error:
                self._problems.append(
                    tr(
                        "The tool {name} ({value}) is left out: {error!r}",
                        name=entry.name,
                        value=entry.value,
                        error=error,
                    )
                )
        return self._tools

    async def start(self, context: RunContext) -> None:
        for problem in self._problems:
            context.emit(Notice(level="warning", text=problem))

    def _load(self, entry: EntryPoint, taken: Container[str]) -> None:
        found = entry.load()
        for made in map(as_tool, found if isinstance(found, list | tuple) else [found]):
            if made.name in taken or any(made.name == earlier.name for earlier in self._tools):
                raise ValueError(tr("Jace has a tool named {name} already", name=made.name))
            self._tools.append(made)
