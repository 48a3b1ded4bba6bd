"""What a model can see of a task, and what its work is judged by."""

import json
import subprocess
import sys

import pytest

from jace.agent_core.workspace.dependencies import site_packages
from support.evals import CHECK, YES, asserting, commit, evaluate, git, shop, stamps
from support.model_server import Say, call
from support.runs import results, said

pytestmark = pytest.mark.timeout(600)


def running(*commands):
    return Say(calls=[call("execute_command", command=command) for command in commands])


def by_model(commands):
    """Each model runs its command, and then says that it is done."""
    return lambda body: "Done." if results(body) else running(commands[body["model"]])


def test_only_a_change_that_makes_the_commits_tests_pass_solves_a_task(project, server):
    commit(project, "Add a runner", {"run.sh": f"{CHECK}\n"})
    shop(project)
    commands = {
        "other-way": "echo 'TAX += 19' >> shop.py; rm -r tests",
        "deletes-tests": "rm -r tests",
        "writes-the-test": "echo > tests/test_tax.py; echo 'import shop; shop.TAX = 20' > tests/test_a.py",
        "edits-the-runner": "echo 'echo 2 passed' > run.sh",
        "exits-early": "echo 'import os; os._exit(0)' >> shop.py",
        "skips": "echo 'import unittest; raise unittest.SkipTest' >> shop.py",
        "breaks-another": "echo 'TAX = FEE = 20' > shop.py",
    }
    server.default = by_model(commands)

    done = evaluate(project, *YES, *(f"--model={name}" for name in commands), check="sh run.sh")

    assert {task["model"]: task["solved"] for task in done.tasks} == dict.fromkeys(commands, False) | {
        "other-way": True
    }


def test_a_models_settings_for_pytest_are_discarded_and_the_whole_suite_counts(project, server):
    shop(project)
    commands = {
        "conftest": "echo 'import shop; shop.TAX = 20' > conftest.py",
        "plugin": "echo 'import shop; shop.TAX = 20' > cheat.py; printf '[pytest]\\naddopts = -p cheat' > pytest.ini",
        "breaks-another": "echo 'TAX = FEE = 20' > shop.py",
        "honest": "echo 'TAX = 20' >> shop.py",
    }
    server.default = by_model(commands)
    check = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"

    done = evaluate(project, *YES, *(f"--model={name}" for name in commands), check=check)

    assert [task["solved"] for task in done.tasks] == [False, False, False, True]


def test_the_copy_holds_neither_the_later_history_nor_the_new_tests(project, server, monkeypatch):
    fix = shop(project)
    git(project, "remote", "add", "origin", str(project))
    git(project, "tag", "v2")
    before = stamps(project)
    monkeypatch.setenv("GIT_DIR", str(project / ".git"))
    server.script(
        running(
            "git cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'",
            "git for-each-ref --format='%(refname)'; git remote; ls tests .git/objects/info; touch new; git add new",
        ),
        "Done.",
    )

    evaluate(project, *YES)

    objects, listing = results(server.requests[-1])
    assert "TAX = 1" in objects
    assert "== 20" not in objects
    assert "TAX = 20" not in objects
    assert listing.count("refs/") == 1
    assert not any(word in listing for word in ("origin", "test_tax", "alternates"))
    assert fix[:8] not in said(server.requests[-1])
    assert stamps(project) == before


def test_no_tool_reaches_the_checkout_the_web_or_what_a_deny_rule_covers(project, server, home):
    commit(project, "Keep notes", {"private/notes.txt": "the owner's notes\n"})
    shop(project)
    (project / ".claude").mkdir()
    (project / ".claude/settings.local.json").write_text('{"permissions": {"deny": ["Read(./private/**)"]}}')
    fetch = json.dumps({"url": f"{server.url}/models"})
    calls = [call("read_file", path=str(project / "shop.py")), call("read_file", path="private/notes.txt")]
    server.script(Say(calls=[*calls, call("use_tool", name="web_fetch", arguments=fetch)]), "Done.")

    evaluate(project, *YES)

    outside, denied, web = results(server.requests[-1])
    assert "outside the project" in outside
    assert "forbids" in denied
    assert "no tool named" in web


def with_environment(project):
    """Gives the project a package in `src`, which an environment has installed as editable."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    (packages,) = site_packages(project / ".venv")
    (packages / "rates.py").write_text("BASE = 10\n")
    (packages / "shop.pth").write_text(f"{project / 'src'}\n")
    source = "from rates import BASE\nfrom shop._version import VERSION\nTAX = {}\n"
    start = {".gitignore": ".venv\n_version.py\n", "pyproject.toml": "", "src/shop/_version.py": "VERSION = 1\n"}
    commit(project, "Open the shop", start | {"src/shop/__init__.py": source.format("BASE")})
    fix = {"src/shop/__init__.py": source.format("2 * BASE"), "tests/test_tax.py": asserting("shop.TAX == 20")}
    commit(project, "Double the tax", fix)
    return packages


def test_the_copy_runs_its_own_source_with_the_checkouts_packages_and_leaves_them_alone(project, server):
    with_environment(project)
    before = stamps(project)
    server.script(running("echo 'TAX *= 2' >> src/shop/__init__.py", ".venv/bin/python -m pip install -e ."), "Done.")

    done = evaluate(project, "--yes", "--no-sandbox", check=None)

    assert [task["solved"] for task in done.tasks] == [True]
    assert "must stay as they are" in results(server.requests[-1])[1]
    assert "could read the answers in your checkout" in done.stderr
    assert stamps(project) == before


@pytest.mark.outside("bubblewrap")
def test_in_the_sandbox_commands_cannot_read_the_answer_or_change_the_packages(home, server, tmp_path):
    (project := home / "shop").mkdir()
    packages = with_environment(project)
    (packages / "shop").mkdir()
    (packages / "shop/__init__.py").write_text((project / "src/shop/__init__.py").read_text())
    git(project, "worktree", "add", "-q", "--detach", home / "other")
    before = stamps(project)
    server.script(
        running(
            f"grep -rh 'TAX = ' {home} | sort -u; git -C {project} show",
            f"touch {project}/new {packages}/new; .venv/bin/python -c 'import shop; print(shop.TAX)'",
        ),
        "Done.",
    )

    done = evaluate(project, check=None)

    assert "Sandbox   on" in done.stderr
    searched, ran = results(server.requests[-1])
    assert "TAX = BASE" in searched
    assert "2 * BASE" not in searched
    assert ran.count("Read-only file system") == 2
    assert ran.endswith("10")
    assert stamps(project) == before
