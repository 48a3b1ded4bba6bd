"""/goal, /dream, /save and /memory."""

import asyncio
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, first_word, said, with_subcommands
from jace.agent_core.engine.forks import fork
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice
from jace.agent_core.events.display import Display, Report
from jace.agent_core.events.messages import Request
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.memory.briefing import Briefing, fitted, labelled
from jace.agent_core.features.memory.feature import Memory
from jace.agent_core.features.memory.files import CHECKPOINT, GOAL, MEMORY, NOTES, Files
from jace.agent_core.features.memory.settings import MemorySettings
from jace.agent_core.text import count, one_line, printable
from jace.agent_core.workspace.diffs import unified

if TYPE_CHECKING:
    from jace.agent_core.features.memory.facts import Facts, Scope
    from jace.agent_core.features.memory.store import Fact

    Found = list[tuple[Scope, Fact]]

_DREAM_PROMPT = Path(__file__).with_name("dream.md")
_PROGRESS_FILES = 30
_RECORD_TOKENS = 16_000
_SCOPES = {"--project": ("project",), "--global": ("global",), "--all": ("project", "global")}
_ROWS = 200


async def propose(runner: Runner, memory: str) -> str:
    """Have a model propose a new MEMORY.md from recent work. Raises `JaceError` with nothing to go by."""
    briefing, emit = Briefing(runner.config, None), runner.bus.publish
    records = await asyncio.to_thread(briefing.work, _PROGRESS_FILES, closed_too=True)
    for problem in briefing.problems:
        emit(Notice(level="warning", text=problem))
    if not records:
        raise JaceError("There is nothing to dream about yet: this project has no checkpoint, notes or progress.")
    model = runner.model.for_role("summariser")
    await model.prepare(emit)
    window = model.endpoint.context_window
    # MEMORY.md goes whole, or the model would drop what it did not see.
    material = labelled({MEMORY: memory} | fitted(records, min(_RECORD_TOKENS, window // 3) if window else 4000))
    material = runner.secrets.mask(material)
    prefix = Request(system=_DREAM_PROMPT.read_text(encoding="utf-8"), tools=(), messages=())
    answer = printable(await fork(prefix, material, "dream", model, emit))
    if re.fullmatch(r"(?i)\W*no changes?\W*", answer):
        return memory
    wrapped = re.fullmatch(r"(?s)(?:[^\n]*:\s*)?(`{3,})(?:markdown|md)?\n(.*)\n\1|<file[^\n]*>\n(.*)\n</file>", answer)
    return runner.secrets.restore((wrapped[2] or wrapped[3] or "") if wrapped else answer, memory).strip()


async def show_goal(agent: Agent, _: str) -> Outcome:
    goal = await asyncio.to_thread(Files(agent.config).read, GOAL)
    last = agent.feature(Memory).judged
    if not goal:
        met = f" The last one is complete: {one_line(last.goal)}" if last and last.verdict == "complete" else ""
        return said(f"No goal is set. /goal set TEXT sets one.{met}")
    verdict = f"\nThe judge last said {last.verdict}. {last.reason}" if last and last.goal == goal else ""
    return said(f"Goal: {goal}{verdict}".strip())


async def set_goal(agent: Agent, text: str) -> Outcome:
    old = await _replace_goal(agent, text)
    rounds = count(agent.config.table(MemorySettings).goal_rounds, "time")
    lines = [
        f"Goal set: {text}",
        old and f"It replaces: {one_line(old)}",
        f"Send a message to begin. After each turn a judge checks the goal, and has Jace go on up to {rounds}.",
    ]
    return said("\n".join(filter(None, lines)))


async def clear_goal(agent: Agent, _: str) -> Outcome:
    old = await _replace_goal(agent, "")
    return said(f"Goal cleared: {old}" if old else "No goal is set.")


async def _replace_goal(agent: Agent, text: str) -> str:
    """Set the goal, and return the one that was set before."""
    files = Files(agent.config)
    old = await asyncio.to_thread(files.read, GOAL)
    if text != old:
        await asyncio.to_thread(files.change, GOAL, lambda _: text)
        agent.feature(Memory).checkpoints.write_soon()
    return old


_GOAL_COMMANDS = (
    Command("show", "Show the goal", show_goal),
    Command("set", "Set the goal", set_goal, "TEXT"),
    Command("clear", "Work without a goal", clear_goal),
)


async def dream(agent: Agent, _: str) -> Outcome:
    await agent.feature(Memory).checkpoints.written()
    files = Files(agent.config)
    old = await asyncio.to_thread(files.read, MEMORY)
    if (new := await propose(agent.runner, old)) == old:
        return said(f"There is nothing to change in {MEMORY}.")
    diff, path = unified(old and f"{old}\n", new and f"{new}\n"), files.folder / MEMORY
    size = f"+{diff.added} −{diff.removed}"
    display = Display(
        verb="Edit", subject=MEMORY, note=size, kind="diff", body=diff.body, added=diff.added, removed=diff.removed
    )
    answer = await agent.ask(Confirm(topic="memory", title=f"Write this to {MEMORY}?", displays=(display,)))
    if answer.by == "nobody":
        return said(f"{diff.body.rstrip()}\nNot written, as there is nobody to ask. --yes accepts a proposal.")
    if answer.choice != "yes":
        return said(f"{MEMORY} was not changed.")

    def accepted(now: str) -> str:
        if now != old:
            raise JaceError(f"{path} was edited meanwhile, so nothing was written. Run /dream again.")
        return new

    await asyncio.to_thread(files.change, MEMORY, accepted)
    unseen = f"{diff.body.rstrip()}\n" if answer.by == "flag" else ""
    return said(f"{unseen}Wrote {path} ({size}).")


async def save(agent: Agent, text: str) -> Outcome:
    flag, rest = first_word(text)
    if text.endswith(" --global") and flag not in _SCOPES:
        flag, rest = "--global", text.removesuffix(" --global")
    if flag not in ("--global", "--project"):
        if flag.lower().startswith(("--gl", "-g")):
            raise JaceError(f"/save has no option {one_line(flag, 40)}. Use: /save [--global] FACT")
        rest = text
    if not rest:
        raise JaceError("Use: /save [--global] FACT")
    return said(await asyncio.to_thread(_facts(agent).save, rest, "global" if flag == "--global" else "project"))


async def status(agent: Agent, _: str) -> Outcome:
    await agent.feature(Memory).checkpoints.written()
    return Outcome(await asyncio.to_thread(_status, agent))


async def list_facts(agent: Agent, flag: str) -> Outcome:
    found = await _in_scopes(agent, flag or "--all")
    found.sort(key=lambda pair: pair[1].saved, reverse=True)
    return _table(found, "No facts are saved. Add one: /save FACT")


async def search(agent: Agent, query: str) -> Outcome:
    return _table(await asyncio.to_thread(_facts(agent).search, query), f"No fact matches {one_line(query, 60)!r}.")


async def delete(agent: Agent, text: str) -> Outcome:
    found = await asyncio.to_thread(_facts(agent).all)
    names = [name.removeprefix("#") for name in text.lower().replace(",", " ").split()]
    if all(re.fullmatch(r"g?\d+", name) for name in names):
        chosen = [(scope, fact) for scope, fact in found if fact.id in names]
        if missing := set(names) - {fact.id for _, fact in chosen}:
            raise JaceError(f"There is no fact #{min(missing)}, so nothing was deleted. /memory list shows the ids.")
    elif len(chosen := [(scope, fact) for scope, fact in found if text.casefold() in fact.text.casefold()]) != 1:
        fits = count(len(chosen), "fact holds", "facts hold")
        raise JaceError(f"{fits} {one_line(text, 60)!r}, so nothing was deleted. Give an id from /memory list.")
    await _remove(agent, chosen)
    return said("\n".join(f"Deleted #{fact.id}: {fact.text}" for _, fact in chosen))


async def clear(agent: Agent, flag: str) -> Outcome:
    scope = f"--{flag.lower().lstrip('-') or 'project'}"
    if scope == "--checkpoint":
        await agent.feature(Memory).checkpoints.written()
        await asyncio.to_thread(Files(agent.config).change, CHECKPOINT, lambda _: "")
        return said("The checkpoint is empty. Open work tasks stay; /task lists them.")
    chosen = await _in_scopes(agent, scope)
    what = count(len(chosen), "fact" if scope == "--all" else f"{scope[2:]} fact")
    stays = " Global facts stay; /memory clear --global deletes those." if scope == "--project" else ""
    if not chosen:
        return said(f"There are {what} to delete.{stays}")
    answer = await agent.ask(Confirm(topic="memory", title=f"Delete {what}?", text=f"This cannot be undone.{stays}"))
    if answer.by == "nobody":
        raise JaceError(f"Nothing was deleted, as there is nobody to ask. Add --yes to delete {what}.")
    if answer.choice != "yes":
        return said("Nothing was deleted.")
    await _remove(agent, chosen)
    return said(f"Deleted {what}.{stays}")


def _facts(agent: Agent) -> "Facts":
    from jace.agent_core.features.memory.facts import Facts

    return Facts(agent.config)


async def _in_scopes(agent: Agent, flag: str) -> "Found":
    if not (scopes := _SCOPES.get(f"--{flag.lower().lstrip('-')}")):
        raise JaceError(f"There is no scope {one_line(flag, 40)!r}. Give one of {', '.join(_SCOPES)}.")
    stores = {scope: store for scope, store in _facts(agent).stores.items() if scope in scopes}
    return [(scope, fact) for scope, store in stores.items() for fact in await asyncio.to_thread(store.all)]


async def _remove(agent: Agent, chosen: "Found") -> None:
    await asyncio.to_thread(_facts(agent).remove, chosen)
    agent.feature(Memory).retract([fact.text for _, fact in chosen])


def _table(found: "Found", none: str) -> Outcome:
    rows = tuple(
        (fact.id, scope, time.strftime("%Y-%m-%d", time.localtime(fact.saved)), fact.text)
        for scope, fact in found[:_ROWS]
    )
    more = f"These are {_ROWS} of {len(found):,}. /memory search WORDS finds others." if len(found) > _ROWS else ""
    report = Report(title="Memory", columns=("ID", "Scope", "Saved", "Fact"), rows=rows, text=more)
    return Outcome(report) if rows else said(none)


def _status(agent: Agent) -> Report:
    files, settings, rows = Files(agent.config), agent.config.table(MemorySettings), []
    for scope, store in _facts(agent).stores.items():
        try:
            rows.append((f"{scope.title()} facts", f"{len(store.all()):,} in {store.path}"))
        except JaceError as error:
            rows.append((f"{scope.title()} facts", str(error)))
    rows += [
        ("For a request", f"up to {count(settings.max_facts, 'relevant fact')} in {settings.fact_tokens:,} tokens"),
        ("Earlier sessions", "searched" if settings.search_sessions else "not searched (memory.search_sessions)"),
        ("Workspace memory", str(files.folder)),
    ]
    for name in (MEMORY, NOTES, GOAL, CHECKPOINT):
        try:
            rows.append((name, count(len(text.splitlines()), "line") if (text := files.read(name)) else "empty"))
        except JaceError as error:
            rows.append((name, str(error)))
    rows.append(("tasks/ID/progress.md", count(len(files.progress()), "file")))
    return Report(title="Memory", rows=tuple(rows))


SUBCOMMANDS = (
    Command("status", "Show what is kept, and where", status),
    Command("list", "List the facts, the newest first", list_facts, "[--project|--global]"),
    Command("search", "Find facts", search, "WORDS"),
    Command("delete", "Delete facts by id, or one by its words", delete, "ID"),
    Command("clear", "Delete this project's facts, or its checkpoint", clear, "[--global|--all|--checkpoint]"),
)

COMMANDS = (
    with_subcommands("goal", "Set a goal that Jace works at until a judge finds it met", _GOAL_COMMANDS, topic="Plans"),
    Command("dream", "Propose changes to MEMORY.md from recent work", dream, topic="Context"),
    Command(
        "save",
        "Remember a fact in later sessions",
        save,
        "[--global] FACT",
        choices=lambda _: ("--global",),
        topic="Context",
    ),
    replace(
        with_subcommands("memory", "Show, search or delete what Jace remembers", SUBCOMMANDS, topic="Context"),
        aliases=("mem",),
    ),
)
