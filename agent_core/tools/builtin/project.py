"""The tool create_project."""

import asyncio
import keyword
import os
import re
import sys
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Template
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from jace.agent_core.errors import ToolError
from jace.agent_core.events.display import Display
from jace.agent_core.policy.action import Action
from jace.agent_core.text import count
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult
from jace.agent_core.workspace import files
from jace.agent_core.workspace.diffs import unified

_TAKEN = {*sys.stdlib_module_names, "test", "tests", "pytest"}


class ProjectArguments(Arguments):
    name: str = Field(description="Its folder, which must be new or empty")
    type: Annotated[Literal["python", "node", "java"], BeforeValidator(lambda kind: str(kind).lower())]


@dataclass(frozen=True)
class Project:
    contents: dict[str, str]
    """By path within the project."""
    test: str


class CreateProject(Tool[ProjectArguments]):
    name = "create_project"
    verb = "Create project"
    description = "Start a project that has one passing test. Overwrites nothing."
    arguments = ProjectArguments
    effect = "write"
    on_demand = True

    def action(self, arguments: ProjectArguments) -> Action:
        paths = tuple(Path(arguments.name, path).as_posix() for path in _render(arguments).contents)
        return Action(self.name, self.effect, paths=paths)

    async def preview(self, arguments: ProjectArguments, context: RunContext) -> Display:
        planned = await asyncio.to_thread(_plan, arguments, context)
        diffs = {context.workspace.name(path): unified("", text) for path, text in planned.items()}
        return Display(
            verb="Create project",
            subject=f"{arguments.name} ({arguments.type})",
            note=count(len(planned), "file"),
            kind="diff",
            body="\n".join(f"File {name}\n{diff.body}" for name, diff in diffs.items()),
            added=sum(diff.added for diff in diffs.values()),
        )

    async def run(self, arguments: ProjectArguments, context: RunContext) -> ToolResult:
        workspace, seen = context.workspace, {}
        for path, text in (await asyncio.to_thread(_plan, arguments, context)).items():
            async with workspace.lock(path):
                await workspace.write(path, None, text.encode())
            seen[path] = files.digest(text.encode())
        project = _render(arguments)
        rows = [f"Created in {arguments.name}:", *project.contents, f"In that folder, test it with: {project.test}"]
        return ToolResult("\n".join(rows), seen=seen)


def _plan(arguments: ProjectArguments, context: RunContext) -> dict[Path, str]:
    folder = context.workspace.resolve(arguments.name)
    planned = {folder / path: text for path, text in _render(arguments).contents.items()}
    if next(above for above in (folder, *folder.parents) if above.exists()).is_file():
        raise ToolError(f"{arguments.name} already exists as a file, or lies under one. Choose another name.")
    # An empty repository, or an editor's settings, do not make a project yet.
    occupied = folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir())
    if occupied or any(map(os.path.lexists, planned)):
        raise ToolError(f"{arguments.name} already exists and is not empty, so nothing was made. Choose another name.")
    return planned


def _render(arguments: ProjectArguments) -> Project:
    if not arguments.name.strip() or not arguments.name.isprintable():
        raise ToolError("name is empty or holds a control character. Give the new project's folder.")
    title = Path(arguments.name).name or "app"
    package = "_".join(re.findall("[a-z0-9]+", title.lower())) or "app"
    if not package.isidentifier() or keyword.iskeyword(package) or package in _TAKEN:
        package = f"app_{package}"
    template = _templates()[arguments.type]
    values = {"title": title, "package": package, "slug": package.replace("_", "-"), "test": template["test"]}
    contents = {
        Template(path).safe_substitute(values): Template(text).safe_substitute(values)
        for path, text in template["files"].items()
    }
    return Project(contents, template["test"])


@cache
def _templates() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("projects.toml").read_text("utf-8"))
