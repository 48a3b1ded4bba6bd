"""A JACE_HOME as a release wrote it. `PYTHONPATH=tests python -m support.stored_home NAME` records another."""

import asyncio
import hashlib
import os
import re
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path, PurePosixPath

import msgspec
from msgspec import inspect

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.commands.prompt_history import PromptHistory
from jace.agent_core.features.background.queue import Queue
from jace.agent_core.features.mcp.entry import Entry
from jace.agent_core.features.mcp.feature import McpServers
from jace.agent_core.features.undo.store import store_folder
from jace.agent_core.features.worktrees.worktrees import Worktree
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.settings.trust import decide
from jace.agent_core.storage import codec
from jace.app.wechat.journal import Journal, State
from jace.app.wechat.login import Binding, save_binding
from support.changes import edit, says, shell, turn
from support.mcp_shop import shop
from support.mcp_sign_in import SIGN_IN, log_in
from support.model_server import ModelServer

FIXTURES = Path(__file__).parent.parent / "formats" / "homes"
PROJECT = PurePosixPath("/home/ada/shop")
SHOP_PORT = 28613
SHOP = Entry("shop", url=f"http://127.0.0.1:{SHOP_PORT}/mcp")
PROJECT_SETTINGS = "[limits]\nrepeats = 4\n"
COMMANDS = (
    "/config set limits.max_steps 42",
    "/rules allow user execute_command(make *)",
    "/rules deny project edit_file(vendor/**)",
    "/save Prices are in 元",
    "/save --global Ada likes tabs",
    "/task new Ship the basket",
    "/task sub 1 Count the apples",
    "/session save first",
)


def lay_out_project(project, price):
    (project / ".jace").mkdir(parents=True)
    (project / ".jace/config.toml").write_text(PROJECT_SETTINGS)
    (project / "price.txt").write_text(f"{price}\n")


def move(source, target, old, new):
    """Copy a home as if its project had been at `new`, whose path and hash its files and names hold."""
    before, after = (hashlib.sha256(bytes(project)).hexdigest() for project in (old, new))
    below_old = re.compile(re.escape(bytes(old)) + rb"((?:/[\w.]+)*)")

    def moved(match):
        """The path as JSON holds it."""
        return bytes(new / match[1].decode().lstrip("/")).replace(b"\\", b"\\\\")

    for path in (path for path in source.rglob("*") if path.is_file() and path.parent.name != ".unsaved"):
        copy = target / str(path.relative_to(source)).replace(before[:16], after[:16]).replace(before[:12], after[:12])
        copy.parent.mkdir(parents=True, exist_ok=True)
        data = path.read_bytes()
        copy.write_bytes(data if b"\0" in data else below_old.sub(moved, data))
    with closing(sqlite3.connect(target / "queue/queue.db", isolation_level=None)) as queue:
        queue.execute("UPDATE tasks SET project = ?", [bytes(new)])
        queue.execute("VACUUM")


def durable_kinds():
    return [kind for kind in codec.event_kinds() if kind.durable and kind.__module__.startswith("jace.")]


def _sample(kind, within=()):
    """A value with something in every field. A record inside one of its own kind has only its required fields."""
    match kind:
        case inspect.StructType():
            fields = [field for field in kind.fields if field.required or kind.cls not in within]
            return kind.cls(**{field.name: _sample(field.type, (*within, kind.cls)) for field in fields})
        case inspect.UnionType():
            return _sample(kind.types[0], within)
        case inspect.LiteralType():
            return kind.values[0]
        case inspect.VarTupleType() | inspect.ListType():
            return (_sample(kind.item_type, within),)
        case inspect.TupleType():
            return tuple(_sample(each, within) for each in kind.item_types)
        case inspect.DictType():
            return {_sample(kind.key_type): _sample(kind.value_type, within)}
    plain = {inspect.IntType: 1, inspect.FloatType: 1.5, inspect.BoolType: True, inspect.BytesType: b"x"}
    return plain.get(type(kind), "x")


async def _sign_in(agent):
    async with shop(SHOP_PORT, for_strangers=SIGN_IN):
        agent.feature(McpServers).add(SHOP)
        await log_in(agent, SHOP.name)
        await agent.feature(McpServers).servers[SHOP.name].stop()


async def _use(project, server):
    async with Agent(project, answers="yes") as agent:
        config = agent.config
        decide(config, config.pending[0], True)
        await turn(agent, server, edit("price.txt", "3", "4"), shell("echo 5 > price.txt"), text="Raise the price.")
        for line in COMMANDS:
            await says(agent, line)
        await _sign_in(agent)
    async with Agent(project) as agent:
        agent.emit(ev.UserMessage(text="One event of each kind follows."))
        for kind in durable_kinds():
            if kind is not ev.SessionStarted:
                event = _sample(inspect.type_info(kind))
                agent.runner.log.append(msgspec.structs.replace(event, seq=agent.runner.log.last_seq + 1))
        agent.runner.log.close()
    Queue(config).add("Sweep the floor", {"limits.max_steps": 9}, "")
    PromptHistory(config).add("Raise the price.")
    address = "http://127.0.0.1:1"
    save_binding(config, Binding(token="made-up", user="ada", bot="bot", gateway=address, address=address))
    await Journal(config).note(lambda _: State(user="ada", bot="bot", inbox=("你好",)))
    with StateFile(config.folder("worktrees") / store_folder(config).name / "worktrees.json").edit() as data:
        tree = Worktree(name="try", branch="jace/try", git_dir=f"{project}/.git/worktrees/try", base="0" * 40)
        data["worktrees"] = [msgspec.to_builtins(tree)]
    config.folder("themes").mkdir()
    (config.folder("themes") / "plum.toml").write_text('version = 1\nbase = "dark"\nbackground = "#201020"\n')


def record(name):
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        home, project = Path(folder).resolve() / "home", Path(folder).resolve() / PROJECT.name
        lay_out_project(project, 3)
        os.environ.clear()
        os.environ.update(PATH=os.defpath, HOME=str(home), JACE_BASE_URL=server.url, JACE_MODEL="scripted")
        os.environ.update(JACE_CONTEXT_WINDOW="200000", JACE_MODELS__SCRIPTED__INPUT_PRICE="2")
        os.environ.update(JACE_MODELS__SCRIPTED__OUTPUT_PRICE="8")
        asyncio.run(_use(project, server))
        for lock in list(home.rglob("*lock")):
            lock.unlink()
        (home / ".jace/state/projects.json").unlink()  # It knows the folder by its inode, which no copy has.
        shutil.rmtree(FIXTURES / name, ignore_errors=True)
        move(home / ".jace", FIXTURES / name, project, PROJECT)


if __name__ == "__main__":
    record(sys.argv[1])
