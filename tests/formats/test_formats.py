"""What a release has written still opens, and what a newer one has written is refused and left alone."""

import inspect
import json
import re
import sqlite3
from contextlib import closing

import pytest

from jace.agent_core.agent import Agent
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.commands.prompt_history import PromptHistory
from jace.agent_core.errors import JaceError
from jace.agent_core.events.data import encode
from jace.agent_core.events.plain_text import report_text
from jace.agent_core.features.background.queue import Queue
from jace.agent_core.features.ledger.account import LedgerFiles
from jace.agent_core.features.mcp.oauth import authorisation
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.storage import codec
from jace.app.theme_files import load_theme
from jace.app.wechat.journal import Journal
from jace.app.wechat.login import read_binding
from support.changes import git
from support.mcp_shop import TOKEN
from support.runs import said
from support.stored_home import FIXTURES, PROJECT, SHOP, durable_kinds, lay_out_project, move

LOGS = sorted(FIXTURES.glob("*/sessions/*/log.jsonl"))


@pytest.fixture
def project(tmp_path):
    lay_out_project(folder := tmp_path.resolve() / PROJECT.name, 5)
    return folder


@pytest.fixture(params=sorted(folder.name for folder in FIXTURES.iterdir()))
def stored(request, home, project):
    move(FIXTURES / request.param, home / ".jace", PROJECT, project)
    return home / ".jace"


def history(config):
    prompts = PromptHistory(config)
    loaded = prompts.load()
    prompts.add("Another.")
    return prompts.problem or loaded


async def token(config):
    async with Agent(config) as agent:
        auth = await authorisation(Server(SHOP, agent.runner, lambda _: None, offered=False))
        return (await auth.get_tokens()).access_token


# By format: its file, a command or a function of the settings that opens it, and what that must then show.
FORMATS = {
    "session log": ("sessions/*/log.jsonl", "/context user", "Raise the price."),
    "session names": ("sessions/names.json", "/session list", "first"),
    "settings": ("config.toml", lambda config: config.settings.limits.max_steps, "42"),
    "trust": ("state/trust.json", lambda config: config.settings.limits.repeats, "4"),
    "rules": ("state/permissions.json", "/rules", "edit_file(vendor/**)"),
    "facts": ("memory/projects/*/facts.db", "/memory list", "Prices are in 元"),
    "global facts": ("memory/global.db", "/memory list --global", "Ada likes tabs"),
    "work tasks": ("state/tasks/*.json", "/task board", "Count the apples"),
    "queue": ("queue/queue.db", lambda config: Queue(config).get("b1"), "Sweep the floor"),
    "ledger": ("state/ledger/*/*.json", lambda config: LedgerFiles(config).read(), "scripted"),
    "snapshots": ("snapshots/*/store.json", "/undo", "Restored price.txt"),
    "audit": ("audit/*.jsonl", "/audit", "echo 5"),
    "worktrees": ("worktrees/*/worktrees.json", "/worktree list", "jace/try"),
    "prompt history": ("state/history/*.json", history, "Raise the price."),
    "theme": ("themes/*.toml", lambda config: load_theme(config, "plum").background, "#201020"),
    "MCP sign-ins": ("state/mcp/credentials.json", token, TOKEN),
    "WeChat binding": ("state/wechat/credentials.json", read_binding, "made-up"),
    "WeChat journal": ("state/wechat/journal.json", lambda config: Journal(config).state, "你好"),
}


@pytest.fixture
def opened(stored, project, make_config, make_agent):
    """All that the user is then told."""

    async def open_with(way):
        try:
            if callable(way):
                shown = way(make_config())
                return str(await shown if inspect.isawaitable(shown) else shown)
            git(project, "init")
            outcome = await run_command(await make_agent(resume="first", answers="yes"), way)
            return report_text(outcome.report)
        except JaceError as error:
            return str(error)

    return open_with


def make_newer(path):
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        path.write_text(re.sub(r'(version"? ?[:=] ?)\d+', r"\g<1>99", path.read_text()))
    return path.read_bytes()


@pytest.mark.parametrize("name", FORMATS)
async def test_what_a_release_wrote_opens(opened, name):
    _, way, shown = FORMATS[name]
    assert shown in await opened(way)


@pytest.mark.parametrize("name", FORMATS)
async def test_a_newer_version_is_refused_and_left_untouched(opened, stored, name):
    files, way, _ = FORMATS[name]
    newer = {path: make_newer(path) for path in stored.glob(files)}
    assert re.search(r"(?s)\b99\b.*Upgrade Jace", await opened(way))
    assert {path: path.read_bytes() for path in newer} == newer


async def test_undo_restores_the_bytes_from_an_old_store(opened, project):
    await opened("/undo")
    assert (project / "price.txt").read_text() == "3\n"


async def test_an_old_checkpoint_reaches_a_new_session(stored, server, make_agent):
    server.script("Yes.")
    await (await make_agent()).send("Where were we?")
    assert "price.txt" in said(server.requests[0])


@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.parent.name)
async def test_an_old_session_loses_no_field_and_goes_on(home, project, server, make_agent, log):
    move(log.parents[2], home / ".jace", PROJECT, project)
    for line in log.read_bytes().splitlines():
        assert holds(json.loads(encode(codec.decode(line))), json.loads(line)), line
    server.default = "Going on."
    agent = await make_agent(resume=log.parent.name)
    assert (await agent.send("Go on.")).answer == "Going on."


def holds(new, old):
    """Fields may have been added."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(key in new and holds(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_each_kind_of_stored_event_is_in_a_fixture():
    kept = {type(event) for log in LOGS for event in codec.read_events(log)}
    assert set(durable_kinds()) <= kept, "Record another home: see docs/formats.md"
