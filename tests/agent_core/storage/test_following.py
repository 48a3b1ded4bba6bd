"""What is stored follows a project into a subfolder and through a move, and no other project inherits its trust."""

import asyncio
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from jace.agent_core.agent import Agent
from jace.agent_core.commands.prompt_history import PromptHistory
from jace.agent_core.engine.feature import Feature
from jace.agent_core.errors import SessionError, SettingsError
from jace.agent_core.events import Notice, QuestionAnswered, QuestionAsked, TurnEnded
from jace.agent_core.events.questions import Answer
from jace.agent_core.features.background.queue import Queue
from jace.agent_core.features.ledger.account import LedgerFiles
from jace.agent_core.settings import project_names
from jace.agent_core.settings.atomic import locked
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from jace.agent_core.settings.project_names import birth_time
from jace.agent_core.settings.trust import decide
from jace.agent_core.storage.store import Store
from support.changes import git, says, turn, write
from support.gate import read
from support.model_server import call
from support.runs import notices, said, until

ALLOW, DENY = "execute_command(make)", "execute_command(touch *)"


def config_in(folder, **flags):
    return load(Origin(folder, dict(os.environ), flags))


def agent_in(folder, **options):
    return Agent(config_in(folder), answers="yes", **options)


def has(folder):
    """What a start in the folder finds of all that `used` leaves."""
    config = config_in(folder)
    rules = [rule.text for rule in Agent(config).policy.rules()]
    found = {"trust": config.trusted, "allow": ALLOW in rules, "deny": DENY in rules}
    found |= {"session": Store(config).latest(), "history": PromptHistory(config).load()}
    return {name for name, there in found.items() if there}


HISTORY = {"deny", "session", "history"}
ALL = {*HISTORY, "trust", "allow"}


@pytest.fixture
def project(tmp_path):
    """In a parent of its own, which a test may rename."""
    (folder := tmp_path.resolve() / "code" / "shop").mkdir(parents=True)
    if not birth_time(folder):
        pytest.skip("this file system keeps no time of creation")
    (folder / "pkg").mkdir()
    (folder / ".env").write_text("JACE_LIMITS__REPEATS=7")
    git(folder, "init")
    return folder


@pytest.fixture
async def used(project, server):
    server.default = "Noted."
    config = config_in(project)
    decide(config, config.pending[0], True)
    PromptHistory(config).add("Hello")
    async with agent_in(project) as agent:
        agent.policy.add_rules("allow", [ALLOW], "project")
        agent.policy.add_rules("deny", [DENY], "project")
        await agent.send("Hello")
    return project


async def session_in(folder, server, *steps, name=""):
    async with agent_in(folder) as agent:
        await turn(agent, server, *steps)
        if name:
            await says(agent, f"/session save {name}")
    return agent.session_id


@pytest.mark.parametrize(("began", "resumed"), [("", "pkg"), ("pkg", "")])
async def test_a_session_goes_on_where_it_began_and_undoes_the_right_file(project, server, began, resumed):
    session = await session_in(project / began, server, write("a.txt", "new\n"), name="first")
    (project / resumed / "a.txt").write_text("new\n")
    for wanted in ("latest", "first"):
        assert Store(config_in(project / resumed)).to_resume(wanted).id == session
    async with agent_in(project / resumed, resume="latest") as agent:
        assert f"began in {project / began}" in notices(agent)
        await says(agent, "/undo")
    assert ((project / began / "a.txt").exists(), (project / resumed / "a.txt").exists()) == (False, True)


async def test_resuming_and_forking_switch_the_working_folder_and_its_fence(project, server):
    session = await session_in(project / "pkg", server)
    for command in (f"/resume {session}", f"/session fork {session}"):
        async with agent_in(project) as agent:
            agent.set_permissions("edits")
            await says(agent, command)
            assert (agent.workspace.root, agent.policy.folders) == (project / "pkg", (project / "pkg",))
            assert agent.policy.mode == "edits"


async def test_the_working_folders_own_newest_is_continued_and_a_nested_repository_is_apart(project, server):
    (project / "vendor" / ".git").mkdir(parents=True)
    top, inner, nested = [await session_in(project / name, server) for name in ("", "pkg", "vendor")]
    store = Store(config_in(project))
    assert (store.latest().id, {stored.id for stored in store.newest_first()}) == (top, {top, inner})
    with pytest.raises(SessionError, match=r"belongs to .*vendor"):
        store.find(nested)
    assert [stored.id for stored in Store(config_in(project / "pkg"), whole_project=False).newest_first()] == [inner]


async def test_a_name_that_is_given_again_in_another_folder_moves(project, server):
    first, second = [await session_in(project / name, server, name="work") for name in ("pkg", "")]
    assert Store(config_in(project / "pkg")).names.read() == {"work": second, "work.1": first}


async def test_a_subfolders_limit_deletes_no_session_of_the_top(project, server):
    top = await session_in(project, server)
    async with Agent(config_in(project / "pkg", **{"sessions.keep_count": 1})) as agent:
        await turn(agent, server)
    assert Store(config_in(project)).latest().id == top


async def test_a_session_whose_folder_is_gone_goes_on_in_the_working_folder(project, server):
    session = await session_in(project / "pkg", server)
    (project / "pkg").rmdir()
    async with agent_in(project, resume=session) as agent:
        assert (agent.config.root, "which is gone" in notices(agent)) == (project, True)


async def test_all_that_is_stored_follows_a_rename(used, server):
    await session_in(used / "pkg", server, write("b.txt", "new\n"), name="inner")
    git(used, "commit", "--allow-empty", "-m", "First")
    (used / "a.txt").write_text("old\n")
    async with agent_in(used) as agent:
        await turn(agent, server, call("read_file", path="a.txt"), write("c.txt", "new\n"))
        for line in ("/session save first", "/save Tea is green", "/task new Count it", "/worktree new try"):
            await says(agent, line)
        await says(agent, f"/rules deny project read_file({used}/private/**)")
    Queue(config_in(used)).add("Sweep", {})
    before = sorted(path.relative_to(used) for path in used.rglob("*"))

    moved = used.rename(used.with_name("store"))
    assert has(moved) == ALL
    assert sorted(path.relative_to(moved) for path in moved.rglob("*")) == before
    assert [task.project for task in Queue(config_in(moved)).listed()] == [moved]
    assert len(LedgerFiles(config_in(moved)).read()[0]) == 2
    async with agent_in(moved, resume="first") as agent:
        assert "Tea is green" in await says(agent, "/memory list")
        assert "Count it" in await says(agent, "/task board")
        await says(agent, "/worktree merge try")
        assert agent.policy.judge(read("private/a")).outcome == "deny"
        await says(agent, "/undo")
        await turn(agent, server, write("a.txt", "overwritten after the earlier read\n"))
    assert f"Project folder: {moved}\n" in said(server.requests[-1])
    assert ((moved / "a.txt").read_text()[:11], (moved / "c.txt").exists()) == ("overwritten", False)
    async with agent_in(moved, resume="inner") as agent:
        await says(agent, "/undo")
    assert not (moved / "pkg" / "b.txt").exists()


@pytest.mark.parametrize("name", ["elsewhere", "caf\udce9"])
async def test_a_project_follows_its_parent_and_comes_back(used, name):
    parent = used.parent.rename(used.parents[1] / name)
    assert has(parent / "shop") == ALL
    await agent_in(parent / "shop", resume="latest").close()
    parent.rename(used.parent)
    assert has(used) == ALL


async def test_a_folder_without_git_follows_too(used):
    shutil.rmtree(used / ".git")
    assert has(used.rename(used.with_name("store"))) == ALL


async def test_a_copy_inherits_nothing_even_of_a_project_that_was_just_renamed(used):
    assert has(shutil.copytree(used, used.with_name("copy"))) == set()
    moved = used.rename(used.with_name("store"))
    assert has(shutil.copytree(moved, used.with_name("later"))) == set()
    assert has(moved) == ALL


@pytest.mark.parametrize("first", ["newcomer", "original"])
@pytest.mark.parametrize("target", ["code/store", "far"])
async def test_another_project_at_the_old_path_takes_nothing_away(used, tmp_path, first, target):
    moved = used.rename(tmp_path.resolve() / target)
    shutil.copytree(moved, used)
    if first == "newcomer":
        assert has(used) == (HISTORY if target == "far" else set())
    assert (has(moved), has(used)) == (ALL, set())


@pytest.mark.parametrize("way", ["cloned again", "cloned into the emptied folder", "moved to another disk"])
async def test_what_stands_in_for_a_project_gets_its_history_and_no_trust(used, tmp_path, server, way):
    async with agent_in(used, resume="latest") as agent:
        agent.policy.add_rules("allow", [ALLOW], "session")
        await says(agent, f"/add-dir {tmp_path}")
    spare, new = shutil.copytree(used, tmp_path.resolve() / "spare"), used
    if way == "moved to another disk":
        new = spare
        shutil.rmtree(used)
    else:
        shutil.rmtree(used if way == "cloned again" else used / ".git")
        shutil.copytree(spare, used, dirs_exist_ok=True, copy_function=shutil.copyfile)
    assert has(new) == HISTORY
    async with agent_in(new, resume="latest") as agent:
        assert ([rule.text for rule in agent.policy.rules()], agent.policy.folders) == ([DENY], (new,))
    config = config_in(new)
    decide(config, config.pending[0], True)
    assert has(new) == {*HISTORY, "trust"}


async def test_an_inode_that_is_used_again_is_not_the_project(used, home):
    shutil.rmtree(used)
    (other := used.with_name("other")).mkdir()
    (other / ".env").write_text("JACE_LIMITS__REPEATS=7")
    # Whether the file system hands the inode out again is its own choice, so the record is made to say that it did.
    record = json.loads((path := home / ".jace/state/projects.json").read_text())
    record["projects"][0]["identity"]["inode"] = other.stat().st_ino
    path.write_text(json.dumps(record))
    assert has(other) == set()


@pytest.fixture
def no_birth_times(monkeypatch):
    """As on NFS."""
    monkeypatch.setattr(project_names, "birth_time", lambda _: 0)


async def test_without_times_of_creation_a_new_folder_with_the_same_inode_gets_no_trust(no_birth_times, used, tmp_path):
    (used / "new.py").touch()
    git(used, "add", "new.py")
    assert has(used) == ALL
    spare = shutil.copytree(used, tmp_path / "spare")
    # Emptied and filled again, it keeps its inode, as a new folder may.
    for path in used.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.copytree(spare, used, dirs_exist_ok=True)
    assert has(used) == HISTORY


async def test_starts_at_the_same_moment_agree(used):
    key, moved = config_in(used).project_key, used.rename(used.with_name("store"))
    used.mkdir()
    with ThreadPoolExecutor(6) as pool:
        keys = list(pool.map(lambda folder: config_in(folder).project_key, [moved, used] * 3))
    assert (set(keys[::2]), len(set(keys[1::2]) - {key})) == ({key}, 1)


async def test_a_log_that_cannot_be_replaced_stays_whole_for_the_next_try(used):
    moved = used.rename(used.with_name("store"))
    folder = Store(config_in(moved)).latest().folder
    before = (folder / "log.jsonl").read_bytes()
    (folder / "outline-1.json").mkdir()
    with pytest.raises(SessionError, match="could not follow"):
        agent_in(moved, resume="latest")
    assert (folder / "log.jsonl").read_bytes() == before
    (folder / "outline-1.json").rmdir()
    async with agent_in(moved, resume="latest") as agent:
        assert agent.has_turns


@pytest.mark.parametrize(("text", "error"), [("{", "damaged"), ('{"version": 99}', "Upgrade Jace")])
def test_a_record_that_cannot_be_read_stops_the_start_and_is_kept(project, home, text, error):
    config_in(project)
    (path := home / ".jace/state/projects.json").write_text(text)
    with pytest.raises(SettingsError, match=error):
        config_in(project)
    assert path.read_text() == text


async def test_a_switch_replays_off_the_loop_and_holds_a_message_for_the_new_session(project, server):
    session, replaying, go_on = await session_in(project, server), threading.Event(), threading.Event()

    class Slow(Feature):
        def apply(self, event):
            if threading.current_thread() is not threading.main_thread():
                replaying.set()
                go_on.wait(60)

    server.default = "Noted."
    async with agent_in(project, features=[Slow()]) as agent:
        with agent.events() as events:
            switching = asyncio.create_task(agent.switch(session))
            assert await asyncio.to_thread(replaying.wait, 10)
            agent.submit("Typed meanwhile")
            go_on.set()
            await switching
            await until(events, TurnEnded, lambda event: event.turn == 2)
    assert "Typed meanwhile" in said(server.requests[-1])
    assert agent.session_id == session


async def test_the_loop_runs_while_an_answer_about_trust_waits_for_its_file(project, home):
    async with Agent(config_in(project), answers="ask") as agent:
        with agent.events() as events, locked(home / ".jace/state/trust.json"):
            asking = asyncio.create_task(agent.ask_trust())
            agent.answer((await until(events, QuestionAsked)).id, Answer(choice="yes"))
            await until(events, QuestionAnswered)
            assert not asking.done()
        await asking
        assert agent.config.settings.limits.repeats == 7


async def test_a_feature_that_fails_to_stop_is_reported(project):
    class Stuck(Feature):
        async def stop(self):
            raise RuntimeError("still busy")

    async with agent_in(project, features=[Stuck()]) as agent:
        events = agent.events()
    assert [event.text for event in events.ready() if isinstance(event, Notice)] == [
        "Stuck did not stop cleanly: still busy"
    ]


def test_rules_saved_before_projects_were_recorded_follow_after_a_start_elsewhere(project, home, tmp_path):
    (state := home / ".jace" / "state").mkdir(parents=True, exist_ok=True)
    (state / "permissions.json").write_text(json.dumps({"version": 1, f"project:{project}": {"deny": [DENY]}}))
    (tmp_path / "elsewhere").mkdir()
    config_in(tmp_path / "elsewhere")
    assert has(project.rename(project.with_name("store"))) == {"deny"}


def test_a_project_that_moved_before_any_was_recorded_keeps_its_refusals_by_its_name(project, home, tmp_path):
    (state := home / ".jace" / "state").mkdir(parents=True, exist_ok=True)
    rules = {f"project:{tmp_path / 'gone' / project.name}": {"deny": [DENY], "allow": ["execute_command"]}}
    (state / "permissions.json").write_text(json.dumps({"version": 1, **rules}))
    (tmp_path / "other").mkdir()
    assert (has(project), has(tmp_path / "other")) == ({"deny"}, set())
