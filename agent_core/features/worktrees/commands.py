"""/worktree: list, make, merge and remove git worktrees."""

import asyncio
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said, with_subcommands
from jace.agent_core.errors import JaceError, ToolError
from jace.agent_core.events.display import Report
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.worktrees.feature import Merges
from jace.agent_core.features.worktrees.merging import merge_by_hand
from jace.agent_core.features.worktrees.worktrees import Worktree, Worktrees
from jace.agent_core.settings.config import Config
from jace.agent_core.storage.store import Store
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import Message, plural, tr
from jace.agent_core.workspace.programs import own_command


async def show(agent: Agent, _: str) -> Outcome:
    worktrees = await Worktrees.open(agent.config)
    trees = (await worktrees.all()).values()
    rows = [
        (tree.name, tree.branch, await _state(agent, worktrees, tree), str(worktrees.root(tree.name))) for tree in trees
    ]
    if not rows:
        return said(tr("No worktrees. /worktree new NAME makes one."))
    return Outcome(
        Report(title=tr("Worktrees"), columns=(tr("Name"), tr("Branch"), tr("State"), tr("Folder")), rows=tuple(rows))
    )


async def new(agent: Agent, name: str) -> Outcome:
    worktrees = await Worktrees.open(agent.config)
    tree = await _make(worktrees, name)
    return said(
        tr(
            "Made the worktree {name} on the branch {branch}, with your uncommitted changes:\n{folder}\n"
            "/worktree merge {name} brings its work back.",
            name=tree.name,
            branch=tree.branch,
            folder=worktrees.root(tree.name),
        )
    )


async def diff(agent: Agent, name: str) -> Outcome:
    worktrees, own = await _project_worktrees(agent.config)
    if not (name := name or own):
        if len(names := list(await worktrees.all())) != 1:
            raise JaceError(
                "Use: /worktree diff NAME. The worktrees are: {names}.", names=", ".join(names) or Message("none yet")
            )
        name = names[0]
    patch = await worktrees.patch(await worktrees.get(name))
    if not patch:
        return said(tr("{name} has nothing to merge.", name=name))
    return Outcome(Report(title=tr("What a merge of {name} would bring", name=name), text=printable(patch)))


async def merge(agent: Agent, arguments: str) -> Outcome:
    words = arguments.split()
    worktrees, tree = await _idle(agent, name := " ".join(word for word in words if word != "--no-check"))
    await _need_no_session(agent, worktrees, name)
    if "--no-check" in words:
        await worktrees.save(replace(tree, check=""))
    if agent.endpoint:
        return Outcome(prompt=f"Merge the worktree {name}", mode="merge")
    return said((await merge_by_hand(agent.runner, agent.feature(Merges).merger, name)).local)


async def remove(agent: Agent, name: str) -> Outcome:
    worktrees, tree = await _idle(agent, name)
    await _need_no_session(agent, worktrees, name)
    if unsaved := await worktrees.uncommittable(tree):
        text = Message(
            "Git cannot keep these, so they would be deleted: {unsaved}", unsaved=one_line(", ".join(unsaved), 600)
        )
        question = Confirm(
            topic="worktree", title=tr("Remove the worktree {name}?", name=name), text=text.local, personal=True
        )
        if (await agent.ask(question)).choice != "yes":
            raise JaceError(
                "{name} was not removed. {text}\nThey are in {folder}.",
                name=name,
                text=text,
                folder=worktrees.root(name),
            )
    kept = await agent.feature(Merges).merger.remove(worktrees, tree)
    note = " " + tr("Its unmerged work is kept on the branch {branch}.", branch=tree.branch) if kept else ""
    return said(tr("Removed the worktree {name}.", name=name) + note)


async def has_worktrees(agent: Agent) -> bool:
    """Whether the project is in a git repository, as a worktree needs."""
    try:
        await Worktrees.open(agent.config)
    except ToolError:
        return False
    return True


async def new_worktree(agent: Agent) -> str:
    """Make a worktree for another session, and return the project's folder in it."""
    worktrees = await Worktrees.open(agent.config)
    return str(worktrees.root((await _make(worktrees, "")).name))


async def _make(worktrees: Worktrees, name: str) -> Worktree:
    taken = await worktrees.all()
    return await worktrees.new(
        name or next(free for n in range(1, len(taken) + 2) if (free := f"work-{n}") not in taken)
    )


async def _project_worktrees(config: Config) -> tuple[Worktrees, str]:
    """For a session that works in a worktree: those of the project that it came from, and the name of its own."""
    here, folder = await Worktrees.open(config), config.folder("worktrees").resolve()
    if here.main.top.parent.parent == folder:
        for line in (await here.main.git("worktree", "list", "--porcelain")).splitlines():
            if line.startswith("worktree "):
                project = _rooted(config, Path(line.removeprefix("worktree "), here.prefix))
                if project.project_key == here.main.top.parent.name:
                    return await Worktrees.open(project), here.main.top.name
    return here, ""


def _rooted(config: Config, root: Path) -> Config:
    return replace(config, origin=replace(config.origin, root=root))


def _session_in(agent: Agent, root: Path) -> str:
    """The id of a live session that began in that folder, if there is one."""
    stored = Store(_rooted(agent.config, root), whole_project=False).newest_first()
    live = agent.live_sessions()
    return next((each.id for each in stored if each.header and each.id in live), "")


async def _idle(agent: Agent, name: str) -> tuple[Worktrees, Worktree]:
    merges = agent.feature(Merges)
    if name in merges.merger.in_use:
        raise JaceError("An agent is working in {name}. Wait for it, or cancel it first.", name=name)
    if task := await asyncio.to_thread(merges.task_in, name):
        raise JaceError(
            "A background task is working in {name}. Wait for it, or /task cancel {task} first.", name=name, task=task
        )
    worktrees, own = await _project_worktrees(agent.config)
    if own:
        raise JaceError(
            "This session works in the worktree {own}. Run that in a session in {root}.",
            own=own,
            root=worktrees.config.root,
        )
    return worktrees, await worktrees.get(name)


async def _need_no_session(agent: Agent, worktrees: Worktrees, name: str) -> None:
    if live := await asyncio.to_thread(_session_in, agent, worktrees.root(name)):
        raise JaceError(
            "A session is open in {name}. First end it: /close there, or {jace} stop {live}",
            jace=own_command(),
            name=name,
            live=live,
        )


async def _state(agent: Agent, worktrees: Worktrees, tree: Worktree) -> str:
    merges = agent.feature(Merges)
    task = await asyncio.to_thread(merges.task_in, tree.name)
    if task or tree.name in merges.merger.in_use:
        return tr("in use")
    if not worktrees.root(tree.name).is_dir():
        return tr("its folder is gone")
    if tree.conflicts:
        return tr("conflict in {conflicts}", conflicts=one_line(", ".join(tree.conflicts), 60))
    changed = await worktrees.changed(tree)
    return (
        tr("{files} to merge", files=plural("{n} file", "{n} files", len(changed)))
        if changed
        else tr("nothing to merge")
    )


SUBCOMMANDS = (
    Command("list", "List them", show),
    Command("new", "Make one from your files as they are", new, "[NAME]"),
    Command("diff", "Show what a merge would bring", diff, "[NAME]"),
    Command("merge", "Merge its work into your files", merge, "NAME [--no-check]"),
    Command("remove", "Remove it, keeping unmerged work on its branch", remove, "NAME"),
)

QUERIES = (has_worktrees, new_worktree)
COMMANDS = (with_subcommands("worktree", "List, make, merge or remove git worktrees", SUBCOMMANDS, topic="Changes"),)
