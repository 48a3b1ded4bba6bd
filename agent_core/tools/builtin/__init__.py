"""The tools that every agent has."""

from typing import Any

from jace.agent_core.tools.base import Tool
from jace.agent_core.tools.builtin.edit import EditFile
from jace.agent_core.tools.builtin.grep import GrepCode
from jace.agent_core.tools.builtin.listing import GlobFiles, ListDir
from jace.agent_core.tools.builtin.read import ReadFile
from jace.agent_core.tools.builtin.write import CreateProject, WriteFile


def builtin_tools() -> list[Tool[Any]]:
    return [ReadFile(), WriteFile(), EditFile(), ListDir(), GlobFiles(), GrepCode(), CreateProject()]
