"""The mode in which commands run confined and unasked, with real bubblewrap."""

import json
import os
import shlex
import socket
import sys

import pytest

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.errors import SettingsError
from jace.agent_core.events.checks import ChecksReported
from jace.agent_core.events.questions import Answer
from jace.agent_core.session import Session
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from jace.agent_core.workspace import shared_files
from support.changes import git, repository
from support.commands import execute, job, result_of
from support.gate import turn
from support.model_server import call
from support.runs import notices, stored

MODE, OFFER = {"permissions.mode": "sandboxed"}, {"permissions.offer_sandbox": True}
YES, NO, SANDBOX = Answer(choice="yes"), Answer(choice="no"), Answer(choice="sandbox")
PYTHON = shlex.quote(sys.executable)
pytestmark = pytest.mark.usefixtures("bubblewrap")


def run(line, **arguments):
    return call("execute_command", command=line, **arguments)


def script(project, text):
    """A command whose line does not show what it does, so that only the sandbox stands in its way."""
    (project / "try.sh").write_text(text)
    return "sh try.sh"


@pytest.fixture
def broken_bubblewrap(tmp_path, monkeypatch):
    def install():
        (folder := tmp_path / "bin").mkdir()
        (folder / "bwrap").write_text("#!/bin/sh\necho 'setting up uid map: Permission denied' >&2\nexit 1\n")
        (folder / "bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)

    return install


@pytest.mark.parametrize("first", [0, 2], ids=["chosen at the first edit", "chosen at the first command"])
async def test_a_small_feature_takes_at_most_two_questions(make_agent, server, project, monkeypatch, first):
    monkeypatch.delenv("JACE_PERMISSIONS__OFFER_SANDBOX")
    monkeypatch.delenv("JACE_LANGUAGE_SERVERS__ENABLED")
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)  # noqa: PTH120
    (project / "a.py").write_text("ONE = 0\nTWO = 0\n")
    (project / "Makefile").write_text("test:\n\tpython3 -m unittest -q\n")
    (project / "test_a.py").write_text(
        "import a, unittest\nclass A(unittest.TestCase):\n    def test_a(self): assert a.ONE + a.TWO == 3\n"
    )
    git(project, "init", "-q")
    edits = [
        call("edit_file", path="a.py", old_string=f"{name} = 0", new_string=f"{name} = {value}")
        for name, value in (("ONE", 1), ("TWO", 2))
    ]
    commands = map(run, [*["python3 -m unittest -q"] * 3, "python3 a.py", "mkdir docs", "git add a.py"])
    answers = [*[lambda question: question.for_all(YES)] * bool(first), SANDBOX]
    agent = await make_agent(answers="ask")
    questions, results = await turn(agent, server, *([edits] if first else edits), *commands, answers=answers)
    assert (len(questions), {result.status for result in results}) == (len(answers), {"ok"})
    assert [row.status for row in stored(agent, ChecksReported)[-1].rows] == ["passed"]
    assert git(project, "diff", "--cached", "--name-only") == "a.py\n"


async def test_the_choice_confines_that_command_and_holds_for_the_project(make_agent, server, project, outside):
    agent = await make_agent(OFFER, answers="ask")
    questions, _ = await turn(agent, server, run(script(project, f"touch {outside}/a")), answers=[SANDBOX, NO])
    assert [(each.offers_sandbox, each.leaves_sandbox) for each in questions] == [(True, False), (False, True)]
    assert (agent.status.permissions, [*outside.iterdir()]) == ("sandboxed", [])
    assert (await make_agent({"permissions.mode": "ask"})).policy.mode == "ask"
    later = await make_agent()
    assert later.policy.mode == "sandboxed"
    await Session(later).command("/permissions ask save")
    assert (await make_agent()).policy.mode == "ask"


async def test_a_stopped_command_runs_outside_once_a_person_agrees(make_agent, server, project, outside):
    agent = await make_agent(MODE, answers="ask")
    line = script(project, f"echo ran >> {outside}/a")
    questions, results = await turn(agent, server, run(line), run(line), run("false"), answers=[YES, NO])
    assert [(each.leaves_sandbox, each.rules) for each in questions] == [(True, ())] * 2
    assert ([each.status for each in results], (outside / "a").read_text()) == (["ok", "error", "error"], "ran\n")


@pytest.mark.parametrize("asks", [False, True])
async def test_neither_yes_nor_a_rule_lets_a_command_out(make_agent, server, project, outside, asks):
    agent = await make_agent(MODE | {"permissions.allow": ["execute_command"]}, answers="yes")
    text = await result_of(agent, server, execute(script(project, f"touch {outside}/a"), outside_sandbox=asks))
    assert ("nobody to ask" if asks else "This ran in the sandbox") in text
    assert not [*outside.iterdir()]


async def test_under_the_flag_not_even_a_person_can(make_agent, server, project, outside):
    agent = await make_agent(MODE | {"commands.sandbox": True}, answers="ask")
    line = script(project, f"touch {outside}/a")
    questions, results = await turn(agent, server, run(line), run(line, outside_sandbox=True))
    await agent.call("execute_command", {"command": line})
    assert (questions, [each.status for each in results], [*outside.iterdir()]) == ([], ["error", "denied"], [])


async def test_the_users_own_command_and_those_of_another_mode_are_not_confined(make_agent, server, project, outside):
    agent = await make_agent(MODE)
    await agent.call("execute_command", {"command": script(project, f"echo ran >> {outside}/a")})
    agent.set_permissions("auto")
    await result_of(agent, server, execute("sh try.sh"))
    assert (outside / "a").read_text() == "ran\nran\n"


async def test_what_was_allowed_as_confined_stays_so_if_the_mode_changes(make_agent, server, project, outside):
    agent = await make_agent(MODE)
    agent.runner.bus.listen(lambda event: isinstance(event, ev.ToolStarted) and agent.set_permissions("ask"))
    assert "Read-only" in await result_of(agent, server, execute(script(project, f"touch {outside}/a")))
    assert agent.policy.mode == "ask"


async def test_commits_and_the_network_still_ask(make_agent, server):
    fetch = call("use_tool", name="web_fetch", arguments={"url": "http://127.0.0.1:9/"})
    questions, _ = await turn(await make_agent(MODE, answers="ask"), server, run("git commit"), fetch, answers=[NO] * 2)
    assert [question.tool for question in questions] == ["execute_command", "web_fetch"]


async def test_one_command_reaches_the_server_of_another_and_none_outside(make_agent, server, project):
    (project / "serve.py").write_text(
        "import socket\nwith socket.create_server(('127.0.0.1', 8123)) as server:\n"
        "    open('up', 'w')\n    server.accept()[0].send(b'hello')\n"
    )
    (project / "ask.py").write_text(
        "import socket, sys\nprint(sys.argv, socket.create_connection(('127.0.0.1', sys.argv[1])).recv(9))\n"
    )
    agent = await make_agent(MODE, answers="ask")
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        port = theirs.getsockname()[1]
        questions, results = await turn(
            agent,
            server,
            run(f"{PYTHON} -S serve.py", background=True),
            run(f"until [ -e up ]; do sleep 0.05; done; {PYTHON} -S ask.py 8123"),
            run(f"echo port {port}; {PYTHON} -S ask.py {port}"),
            answers=[NO],
        )
    assert ("hello" in results[1].text, "refused" in results[2].text) == (True, True)
    assert [question.leaves_sandbox for question in questions] == [True]


async def test_keys_in_the_home_folder_are_hidden(make_agent, server, project, home):
    keys = (".ssh/id_work", ".aws/credentials", ".netrc", "a.pem", ".config/gh/hosts.yml", ".cache/huggingface/token")
    for name in (*keys, ".config/other"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("x\n")
    line = script(project, f"cd; grep -ls x {' '.join(keys)} .config/other; true")
    assert await result_of(await make_agent(MODE), server, execute(line)) == ".config/other"


async def test_a_command_that_misses_a_hidden_key_offers_to_run_outside(make_agent, server, project, home):
    (home / ".ssh").mkdir()
    (home / ".ssh/id_work").write_text("x\n")
    agent = await make_agent(MODE, answers="ask")
    questions, _ = await turn(agent, server, run(script(project, "cat ~/.ssh/id_work")), answers=[NO])
    assert [each.leaves_sandbox for each in questions] == [True]
    questions, results = await turn(agent, server, run(script(project, "cat ~/.kube/config")))
    assert (questions, results[-1].status) == ([], "error")


async def test_a_hidden_file_that_a_command_names_does_not_pass_for_an_empty_one(make_agent, server, project, home):
    (home / ".netrc").write_text("machine example.com\n")
    agent = await make_agent(MODE, answers="ask")
    line = f"{script(project, 'wc -l ~/$1')} .netrc"
    questions, results = await turn(agent, server, run(line), answers=[YES])
    assert [each.leaves_sandbox for each in questions] == [True] and "\n1 " in results[-1].text
    questions, results = await turn(agent, server, run(script(project, "wc -l ~/.netrc")))
    assert (questions, results[-1].text[:2]) == ([], "0 ")


async def test_a_cache_takes_writes_that_never_reach_the_real_one(make_agent, server, project, home):
    (home / ".cache").mkdir()
    agent = await make_agent(MODE)
    for text in ("echo new > ${XDG_CACHE_HOME:-~/.cache}/a", "cat ${XDG_CACHE_HOME:-~/.cache}/a"):
        result = await result_of(agent, server, execute(script(project, f"mkdir -p ${{XDG_CACHE_HOME:-.}}; {text}")))
    assert (result, [*(home / ".cache").iterdir()]) == ("new", [])


def linked(project, cached, *names):
    cached.write_text("old")
    for name in names:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).hardlink_to(cached)


async def test_files_that_are_links_into_a_cache_cannot_be_changed(make_agent, server, project, home):
    names = [".venv/lib/python3/site-packages/a/a.py", "web/node_modules/a/a.js", "node_modules/.pnpm/a/a.js"]
    names += ["env/bin/a", "data/a.csv", "web/node_modules/.cache/a", *(f"vendor/{n}/a" for n in range(120))]
    (project / "env/conda-meta").mkdir(parents=True)
    agent = await make_agent(MODE)
    await result_of(agent, server, execute(script(project, "true")))
    linked(project, home / "cached", *names)
    for text in ("chmod 0 data; mv web w", "chmod 755 data"):
        text += f"; for f in {' '.join(names)}; do (echo new > $f); done 2> /dev/null; true"
        await result_of(agent, server, execute(script(project, text)))
    assert (home / "cached").read_text() == "old"


@pytest.mark.parametrize("start", ["", "sub"])
@pytest.mark.parametrize("cloned", ["from it", "later from the project"])
async def test_a_local_clone_cannot_be_damaged_and_git_still_commits(server, project, home, monkeypatch, cloned, start):
    def objects():
        return {path: path.read_bytes() for path in (other / ".git/objects").rglob("*") if path.is_file()}

    other = home / "other"
    first = other if cloned == "from it" else project
    first.mkdir(exist_ok=True)
    repository(first, home, {"sub/packed": "packed"})
    git(first, "gc", "-q")
    repository(first, home, {f"sub/{number}": str(number) for number in range(150)})
    if first == other:
        git(home, "clone", "-q", str(other), str(project))
    async with Agent(load(Origin(project / start, dict(os.environ), MODE))) as agent:
        if first == project:
            monkeypatch.setattr(shared_files, "_SETTLED_NS", 0)
            await result_of(agent, server, execute(script(project / start, "true")))
            git(home, "clone", "-q", str(project), str(other))
        before = objects()
        text = "echo new > new; git add new && git commit -qm New && git fsck && echo whole\n"
        text += f"for f in $(find {project}/.git/objects -type f); do (chmod u+w $f; echo x > $f); done 2>&-; true"
        assert "whole" in await result_of(agent, server, execute(script(project / start, text)))
    assert objects() == before


async def test_tools_still_write_beside_shared_files_and_to_links_within_the_project(make_agent, server, project, home):
    linked(project, home / "cached", "node_modules/a/a.js", "data/a.csv")
    linked(project, project / "built", "target/debug/built")
    (project / "node_modules/.own").mkdir()
    names = "node_modules/.vite-temp/a node_modules/.own/a data/b target/debug/built"
    line = script(project, f"set -e; for f in {names}; do echo new > $f; done")
    assert "exit 0" in (await result_of(await make_agent(MODE), server, execute(line))).lower()
    assert (project / "built").read_text() == "new\n"


async def test_typing_asks_only_where_the_job_or_the_line_would(make_agent, server, project):
    (project / ".env").write_text("A=1\n")
    agent = await make_agent(MODE, answers="ask")
    typed = [job(id=1, text=text).calls[0] for text in ("print('a')", "it's me", "cat .env")]
    typed.append(job(id=1, action="close").calls[0])
    calls = [run("cat > typed", background=True), *typed, run("cat", background=True, outside_sandbox=True)]
    questions, _ = await turn(agent, server, *calls, *job(id=2, text="ls").calls, answers=[NO, YES, NO])
    assert [question.display.body for question in questions[::2]] == ["cat .env", "ls"]
    assert (project / "typed").read_text() == "print('a')\nit's me\n"


async def test_a_script_cannot_change_what_runs_by_itself(make_agent, server, project):
    git(project, "init", "-q")
    git(project, "config", "core.hooksPath", "tools/hooks")
    files = [project / "tools/hooks/pre-commit", project / ".claude/settings.json"]
    for file in files:
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps({}))
    line = script(project, "for f in tools/hooks/pre-commit .claude/settings.json; do echo x > $f; mv ${f%%/*} b; done")
    await result_of(await make_agent(MODE), server, execute(line))
    assert [file.read_text() for file in files] == ["{}", "{}"]


async def test_git_works_in_a_worktree_but_a_forged_one_opens_nothing(make_agent, server, project, outside):
    git(outside, "init", "-q")
    git(outside, "commit", "-q", "--allow-empty", "-m", "First")
    agent = await make_agent(MODE)
    git(outside, "worktree", "add", "-q", str(outside / "other"))
    await result_of(agent, server, execute(script(project, f"echo gitdir: {outside}/.git/worktrees/other > .git")))
    assert "Read-only" in await result_of(agent, server, execute(script(project, f"touch {outside}/.git/a")))
    for name in (".git", "try.sh"):
        (project / name).unlink()
    git(outside, "worktree", "add", "-q", str(project))
    await result_of(agent, server, execute(script(project, "git add try.sh; git config a.b c")))
    assert git(project, "diff", "--cached", "--name-only") == "try.sh\n"
    assert "[a]" not in (outside / ".git/config").read_text()


async def test_shift_tab_passes_through_it(make_agent):
    agent = await make_agent(OFFER | {"permissions.mode": "edits"})
    agent.next_permissions()
    assert agent.status.permissions == "sandboxed"


async def test_where_the_sandbox_fails_the_mode_is_not_to_be_had(make_agent, server, broken_bubblewrap):
    broken_bubblewrap()
    with pytest.raises(SettingsError, match="uid map"):
        await make_agent(MODE)
    agent = await make_agent(OFFER | {"permissions.mode": "edits"}, answers="ask")
    (question,), _ = await turn(agent, server, run("make"), answers=[NO])
    with pytest.raises(SettingsError, match="uid map"):
        agent.set_permissions("sandboxed")
    agent.next_permissions()
    assert (question.offers_sandbox, agent.policy.mode) == (False, "auto")


async def test_a_choice_made_while_it_worked_gives_way_to_asking(make_agent, server, broken_bubblewrap):
    await turn(await make_agent(OFFER, answers="ask"), server, run("mkdir a"), answers=[SANDBOX])
    broken_bubblewrap()
    agent = await make_agent()
    assert (agent.policy.mode, "uid map" in notices(agent)) == ("ask", True)
