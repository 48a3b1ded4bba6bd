"""A child's commands in a worktree have the project's dependencies, and run the worktree's own source."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from jace.agent_core.policy.action import Action
from jace.agent_core.workspace.dependencies import lend_dependencies
from support.attempts import Rivals, attempt, kept, litter
from support.changes import edit, on_disk, repository, shell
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


def wheel(folder, version):
    path, info = folder / f"tax-{version}-py3-none-any.whl", f"tax-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as made:
        made.writestr("tax/__init__.py", f"def main():\n    print('tax', {version})\n")
        made.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: tax\nVersion: {version}\n")
        made.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        made.writestr(f"{info}/entry_points.txt", "[console_scripts]\ntax = tax:main\n")
        made.writestr(f"{info}/RECORD", "")
    return path


async def in_a_worktree(make_agent, cast, *commands):
    cast.script("planner", submit(task("a", worktree=True)))
    cast.script("a", Say(calls=list(map(shell, commands))))
    await (await make_agent(answers="yes")).send("Go.", "plan")
    return results(cast.requests["a"][-1])


@pytest.mark.outside("pip")
async def test_what_pip_installs_in_a_worktree_stays_there(make_agent, cast, project, home, tmp_path, monkeypatch):
    repository(project, home, {".gitignore": ".venv\n"})
    subprocess.run([sys.executable, "-m", "venv", ".venv"], cwd=project, check=True)
    subprocess.run([project / ".venv/bin/pip", "install", "--no-index", wheel(tmp_path, 1)], check=True)
    monkeypatch.setenv("PATH", f"{project / '.venv/bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    before, install = on_disk(project / ".venv"), f"pip install --no-index {wheel(tmp_path, 2)}"
    old, _, new, refused = await in_a_worktree(
        make_agent, cast, "tax", install, "tax", f"{project}/.venv/bin/{install}"
    )
    assert ("tax 1" in old, "tax 2" in new, "Refused" in refused) == (True, True, True)
    assert on_disk(project / ".venv") == before


async def test_a_worktree_installs_nothing_into_an_environment_outside_the_project(
    make_agent, cast, project, home, tmp_path, monkeypatch
):
    repository(project, home, {"Makefile": "setup:\n\tpip install -e .\n"})
    lay_out(tmp_path, {"conda/bin/pip": "#!/bin/sh\necho ran"})
    (tmp_path / "conda/bin/pip").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'conda/bin'}{os.pathsep}{os.environ['PATH']}")
    listed, *installs = await in_a_worktree(make_agent, cast, "pip list", "pip install -e .", "make setup")
    assert ("ran" in listed, ["Refused" in each for each in installs]) == (True, [True, True])


@pytest.mark.outside("Node")
async def test_what_npm_installs_in_a_worktree_stays_there(make_agent, cast, project, home, tmp_path):
    for name in ("tax", "fee"):
        package = {"name": name, "version": "1.0.0", "scripts": {"install": "echo built >> log"}}
        lay_out(tmp_path / name, {"package.json": json.dumps(package), "index.js": "module.exports = 21;"})
    repository(project, home, {"package.json": "{}", ".gitignore": "node_modules\n"})
    install = f"npm install --offline --no-audit --install-links {tmp_path}"
    subprocess.run(f"{install}/tax".split(), cwd=project, check=True)
    before = on_disk(project / "node_modules")
    *_, total = await in_a_worktree(
        make_agent, cast, "npm rebuild", f"{install}/fee", "node -p 'require(`tax`) + require(`fee`)'"
    )
    assert ("42" in total, on_disk(project / "node_modules")) == (True, before)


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


async def test_a_program_on_a_worktrees_own_path_does_not_pass_for_read_only(make_agent, tmp_path):
    lay_out(tree := tmp_path / "tree", {".venv/bin/ls": "#!/bin/sh"})
    runner = (await make_agent()).runner
    listing = Action("execute_command", "shell", command="ls")
    assert runner.context(root=tree).policy.judge(listing).outcome == "allow"
    runner.workspace(tree).variables = {"PATH": f"{tree}/.venv/bin{os.pathsep}/usr/bin"}
    assert runner.context(root=tree).policy.judge(listing).outcome == "ask"


def test_a_package_linked_by_its_absolute_path_leads_to_the_copys_source(project, tmp_path):
    copy = tmp_path / "copy"
    for folder in (project / "cart", project / "ignored", project / "node_modules/@shop", copy / "cart"):
        folder.mkdir(parents=True)
    for name in ("cart", "ignored"):
        (project / "node_modules/@shop" / name).symlink_to(project / name)
    lend_dependencies(project, copy, {})
    assert (copy / "node_modules/@shop/cart").resolve() == copy / "cart"
    assert (copy / "node_modules/@shop/ignored").resolve() == project / "ignored"
