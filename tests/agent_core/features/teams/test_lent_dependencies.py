"""A child's commands in a worktree have the project's dependencies, and run the worktree's own source."""

import json
import subprocess
import sys

import pytest

from support.attempts import Rivals, attempt, kept, litter
from support.changes import edit, repository, shell
from support.model_server import Say
from support.plans import submit, task
from support.runs import results
from support.tool_calls import lay_out

PRICE = ".venv/bin/python -c 'import shop, lib, shop._version; print(shop.price + lib.fee)'"


@pytest.fixture
def installed(project, home):
    """A package that is installed as editable, with a dependency and a generated file."""
    files = {"src/shop/__init__.py": "price = 1\n", ".gitignore": ".venv\n_version.py\n__pycache__\n*.key\n"}
    repository(project, home, files)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], cwd=project, check=True)
    lay_out(next(project.glob(".venv/lib/*/site-packages")), {"shop.pth": str(project / "src"), "lib.py": "fee = 100"})
    lay_out(project, {"src/shop/_version.py": "", "private.key": "closed"})


async def test_a_tasks_commands_run_its_own_code(make_agent, cast, project, home, installed):
    cast.script("planner", submit(task("a", worktree=True)))
    cast.script("a", Say(calls=[edit("src/shop/__init__.py", "1", "20"), shell(PRICE), shell("ls")]))
    agent = await make_agent({"permissions.deny": [f"read_file(/{project}/private.key)"]}, answers="yes")
    assert (await agent.send("Go.", "plan")).status == "success"

    _, price, listing = results(cast.requests["a"][-1])
    assert ("120" in price, "src" in listing, "private.key" in listing) == (True, True, False)
    assert (litter(project, home), len(list(project.glob(".venv/lib/*/site-packages/lib.py")))) == ([], 1)


async def test_each_attempts_checks_run_its_own_python(make_agent, server, installed):
    cast = Rivals(server)
    cast.script("A", edit("src/shop/__init__.py", "1", "30"))
    cast.script("B", edit("src/shop/__init__.py", "1", "20"))
    agent = await make_agent({"checks.required": [f"{PRICE} | grep 120"]}, answers="yes")
    assert ((await attempt(agent)).status, kept(agent)) == ("success", ["B"])


@pytest.mark.outside("Node")
async def test_each_attempts_checks_run_its_own_package_of_an_npm_workspace(make_agent, server, project, home):
    package = {"workspaces": ["packages/*"], "scripts": {"test": "node -e 'process.exit(require(`@shop/price`) - 20)'"}}
    files = {
        "package.json": json.dumps(package),
        "packages/price/package.json": '{"name": "@shop/price", "version": "1.0.0"}',
        "packages/price/index.js": "module.exports = 1;\n",
        ".gitignore": "node_modules\n",
    }
    repository(project, home, files)
    subprocess.run(["npm", "install", "--offline", "--no-audit"], cwd=project, check=True)
    cast = Rivals(server)
    cast.script("A", edit("packages/price/index.js", "1", "30"))
    cast.script("B", edit("packages/price/index.js", "1", "20"))
    agent = await make_agent({"checks.required": ["npm test"]}, answers="yes")
    assert ((await attempt(agent)).status, kept(agent), litter(project, home)) == ("success", ["B"], [])
