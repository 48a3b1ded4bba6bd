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
from jace.agent_core.features.memory.feature import SCOPE_NAMES, Memory
from jace.agent_core.features.memory.files import CHECKPOINT, GOAL, MEMORY, NOTES, Files
from jace.agent_core.features.memory.settings import MemorySettings
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import Message, local, marked, plural, tr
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
_VERDICTS = {"complete": marked("complete"), "continue": marked("continue"), "blocked": marked("blocked")}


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
        met = (
            tr(" The last one is complete: {goal}", goal=one_line(last.goal))
            if last and last.verdict == "complete"
            else ""
        )
        return said(tr("No goal is set. /goal set TEXT sets one.{met}", met=met))
    verdict = (
        "\n" + tr("The judge last said {verdict}. {reason}", verdict=tr(_VERDICTS[last.verdict]), reason=last.reason)
        if last and last.goal == goal
        else ""
    )
    return said(tr("Goal: {goal}{verdict}", goal=goal, verdict=verdict).strip())


async def set_goal(agent: Agent, text: str) -> Outcome:
    old = await _replace_goal(agent, text)
    rounds = plural("{n} time", "{n} times", agent.config.table(MemorySettings).goal_rounds)
    lines = [
        tr("Goal set: {text}", text=text),
        old and tr("It replaces: {old}", old=one_line(old)),
        tr(
            "Send a message to begin. After each turn a judge checks the goal, and has Jace go on up to {rounds}.",
            rounds=rounds,
        ),
    ]
    return said("\n".join(filter(None, lines)))


async def clear_goal(agent: Agent, _: str) -> Outcome:
    old = await _replace_goal(agent, "")
    return said(tr("Goal cleared: {old}", old=old) if old else tr("No goal is set."))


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
        return said(tr("There is nothing to change in {memory}.", memory=MEMORY))
    diff, path = unified(old and f"{old}\n", new and f"{new}\n"), files.folder / MEMORY
    size = f"+{diff.added} −{diff.removed}"
    display = Display(
        verb=marked("Edit"),
        subject=MEMORY,
        note=size,
        kind="diff",
        body=diff.body,
        added=diff.added,
        removed=diff.removed,
    )
    answer = await agent.ask(
        Confirm(topic="memory", title=tr("Write this to {memory}?", memory=MEMORY), displays=(display,))
    )
    if answer.by == "nobody" and not agent.attended:
        return said(diff.body.rstrip() + "\n" + tr("Not written, as there is nobody to ask. --yes accepts a proposal."))
    if answer.choice != "yes":
        return said(tr("{memory} was not changed.", memory=MEMORY))

    def accepted(now: str) -> str:
        if now != old:
            raise JaceError("{path} was edited meanwhile, so nothing was written. Run /dream again.", path=path)
        return new

    await asyncio.to_thread(files.change, MEMORY, accepted)
    unseen = f"{diff.body.rstrip()}\n" if answer.by == "flag" else ""
    return said(unseen + tr("Wrote {path} ({size}).", path=path, size=size))


async def save(agent: Agent, text: str) -> Outcome:
    flag, rest = first_word(text)
    if text.endswith(" --global") and flag not in _SCOPES:
        flag, rest = "--global", text.removesuffix(" --global")
    if flag not in ("--global", "--project"):
        if flag.lower().startswith(("--gl", "-g")):
            raise JaceError("/save has no option {flag}. Use: /save [--global] FACT", flag=one_line(flag, 40))
        rest = text
    if not rest:
        raise JaceError("Use: /save [--global] FACT")
    return said(local(await asyncio.to_thread(_facts(agent).save, rest, "global" if flag == "--global" else "project")))


async def status(agent: Agent, _: str) -> Outcome:
    await agent.feature(Memory).checkpoints.written()
    return Outcome(await asyncio.to_thread(_status, agent))


async def list_facts(agent: Agent, flag: str) -> Outcome:
    found = await _in_scopes(agent, flag or "--all")
    found.sort(key=lambda pair: pair[1].saved, reverse=True)
    return _table(found, tr("No facts are saved. Add one: /save FACT"))


async def search(agent: Agent, query: str) -> Outcome:
    return _table(
        await asyncio.to_thread(_facts(agent).search, query),
        tr("No fact matches {query!r}.", query=one_line(query, 60)),
    )


async def delete(agent: Agent, text: str) -> Outcome:
    found = await asyncio.to_thread(_facts(agent).all)
    names = [name.removeprefix("#") for name in text.lower().replace(",", " ").split()]
    if all(re.fullmatch(r"g?\d+", name) for name in names):
        chosen = [(scope, fact) for scope, fact in found if fact.id in names]
        if missing := set(names) - {fact.id for _, fact in chosen}:
            raise JaceError(
                "There is no fact #{missing}, so nothing was deleted. /memory list shows the ids.", missing=min(missing)
            )
    elif len(chosen := [(scope, fact) for scope, fact in found if text.casefold() in fact.text.casefold()]) != 1:
        raise JaceError(
            Message.plural(
                "{n} fact holds {text!r}, so nothing was deleted. Give an id from /memory list.",
                "{n} facts hold {text!r}, so nothing was deleted. Give an id from /memory list.",
                len(chosen),
                text=one_line(text, 60),
            )
        )
    await _remove(agent, chosen)
    return said("\n".join(tr("Deleted #{id}: {text}", id=fact.id, text=fact.text) for _, fact in chosen))


async def clear(agent: Agent, flag: str) -> Outcome:
    scope = f"--{flag.lower().lstrip('-') or 'project'}"
    if scope == "--checkpoint":
        await agent.feature(Memory).checkpoints.written()
        await asyncio.to_thread(Files(agent.config).change, CHECKPOINT, lambda _: "")
        return said(tr("The checkpoint is empty. Open work tasks stay; /task lists them."))
    chosen = await _in_scopes(agent, scope)
    what = {
        "--all": Message.plural("{n} fact", "{n} facts", len(chosen)),
        "--project": Message.plural("{n} project fact", "{n} project facts", len(chosen)),
        "--global": Message.plural("{n} global fact", "{n} global facts", len(chosen)),
    }[scope]
    stays = tr(" Global facts stay; /memory clear --global deletes those.") if scope == "--project" else ""
    if not chosen:
        return said(tr("There are {what} to delete.{stays}", what=what, stays=stays))
    answer = await agent.ask(
        Confirm(
            topic="memory", title=tr("Delete {what}?", what=what), text=tr("This cannot be undone.{stays}", stays=stays)
        )
    )
    if answer.by == "nobody" and not agent.attended:
        raise JaceError("Nothing was deleted, as there is nobody to ask. Add --yes to delete {what}.", what=what)
    if answer.choice != "yes":
        return said(tr("Nothing was deleted."))
    await _remove(agent, chosen)
    return said(tr("Deleted {what}.{stays}", what=what, stays=stays))


def _facts(agent: Agent) -> "Facts":
    from jace.agent_core.features.memory.facts import Facts

    return Facts(agent.config)


async def _in_scopes(agent: Agent, flag: str) -> "Found":
    if not (scopes := _SCOPES.get(f"--{flag.lower().lstrip('-')}")):
        raise JaceError(
            "There is no scope {flag!r}. Give one of {scopes}.", flag=one_line(flag, 40), scopes=", ".join(_SCOPES)
        )
    stores = {scope: store for scope, store in _facts(agent).stores.items() if scope in scopes}
    return [(scope, fact) for scope, store in stores.items() for fact in await asyncio.to_thread(store.all)]


async def _remove(agent: Agent, chosen: "Found") -> None:
    await asyncio.to_thread(_facts(agent).remove, chosen)
    agent.feature(Memory).retract([fact.text for _, fact in chosen])


def _table(found: "Found", none: str) -> Outcome:
    rows = tuple(
        (fact.id, tr(SCOPE_NAMES[scope]), time.strftime("%Y-%m-%d", time.localtime(fact.saved)), fact.text)
        for scope, fact in found[:_ROWS]
    )
    more = (
        tr("These are {rows} of {n:,}. /memory search WORDS finds others.", rows=_ROWS, n=len(found))
        if len(found) > _ROWS
        else ""
    )
    report = Report(title=tr("Memory"), columns=(tr("ID"), tr("Scope"), tr("Saved"), tr("Fact")), rows=rows, text=more)
    return Outcome(report) if rows else said(none)


def _status(agent: Agent) -> Report:
    files, settings, rows = Files(agent.config), agent.config.table(MemorySettings), []
    for scope, store in _facts(agent).stores.items():
        try:
            rows.append(
                (
                    tr("Global facts" if scope == "global" else "Project facts"),
                    tr("{n:,} in {path}", n=len(store.all()), path=store.path),
                )
            )
        except JaceError as error:
            rows.append((tr("Global facts" if scope == "global" else "Project facts"), error.local))
    rows += [
        (
            tr("For a request"),
            tr(
                "up to {facts} in {fact_tokens:,} tokens",
                facts=plural("{n} relevant fact", "{n} relevant facts", settings.max_facts),
                fact_tokens=settings.fact_tokens,
            ),
        ),
        (
            tr("Earlier sessions"),
            tr("searched" if settings.search_sessions else "not searched (memory.search_sessions)"),
        ),
        (tr("Workspace memory"), str(files.folder)),
    ]
    for name in (MEMORY, NOTES, GOAL, CHECKPOINT):
        try:
            rows.append(
                (
                    name,
                    plural("{n} line", "{n} lines", len(text.splitlines()))
                    if (text := files.read(name))
                    else tr("empty"),
                )
            )
        except JaceError as error:
            rows.append((name, error.local))
    rows.append(("tasks/ID/progress.md", plural("{n} file", "{n} files", len(files.progress()))))
    return Report(title=tr("Memory"), rows=tuple(rows))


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
