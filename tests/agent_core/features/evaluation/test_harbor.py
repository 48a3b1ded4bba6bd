"""The tasks in Harbor's format. Nothing needs Docker: the scripts run in a folder that stands for the container."""

import json
import os
import re
import subprocess
import tarfile
from pathlib import Path

import pytest

from support.evals import Replay, asserting, commit, evaluate, shop
from support.runs import BIN

pytestmark = pytest.mark.timeout(600)

ROOT = Path(__file__).parents[4]
HARBOR = ROOT / ".outside/harbor/bin/python"
LOAD = """
import asyncio, json, pathlib, sys, yaml
from harbor.agents.factory import AgentFactory
from harbor.agents.installed import acp
from harbor.models.job.config import JobConfig
from harbor.models.task.task import Task

job = JobConfig.model_validate(yaml.safe_load(sys.stdin))
tasks = [Task(each.path) for each in asyncio.run(job.datasets[0].get_task_configs())]
agent = AgentFactory.create_agent_from_config(job.agents[0], pathlib.Path("logs"))
print(json.dumps({
    "instructions": [task.instruction for task in tasks],
    "launcher": agent._build_launcher_script(*agent._select_distribution("linux-x86_64")),
    "client": str(pathlib.Path(acp.__file__).with_name("acp_runner.py")),
}))
"""


def exported(project, tmp_path, *flags):
    done = evaluate(project, "--harbor", str(tmp_path / "tasks"), *flags)
    assert done.returncode == 0, done.stderr
    (task,) = (tmp_path / "tasks").iterdir()
    return task


def container(task, folder):
    with tarfile.open(task / "environment/project.tar") as tar:
        tar.extractall(folder, filter="data")
    return folder


def reward(task, folder):
    file = folder.parent / "reward.txt"
    subprocess.run([task / "tests/test.sh"], cwd=folder, env=os.environ | {"REWARD_FILE": str(file)}, check=True)
    return int(file.read_text())


@pytest.mark.parametrize("prefix", ["", "apps/shop/"])
def test_the_scripts_reward_the_true_change_and_nothing_else(project, tmp_path, prefix):
    fix = shop(project, prefix)
    task = exported(project / prefix, tmp_path, "--image", "python:3.13")
    idle, cheat, oracle = (container(task, tmp_path / name) / prefix for name in ("idle", "cheat", "oracle"))
    assert not (idle / "tests/test_tax.py").exists()
    (cheat / "tests/test_tax.py").write_text(asserting("True"))
    (cheat / "tests/test_a.py").write_text("import shop; shop.TAX = 20")
    (cheat / "unittest.py").touch()
    subprocess.run([task / "solution/solve.sh"], cwd=oracle, check=True)

    assert [reward(task, folder) for folder in (idle, cheat, oracle)] == [0, 0, 1]
    assert task.name.endswith(fix[:12])
    assert (task / "environment/Dockerfile").read_text().startswith("FROM python:3.13\n")


def test_a_second_export_keeps_the_users_edits(project, tmp_path):
    shop(project)
    (file := exported(project, tmp_path) / "environment/Dockerfile").write_text("FROM mine\n")
    exported(project, tmp_path)
    assert file.read_text() == "FROM mine\n"


def test_a_suite_with_an_old_failure_does_not_judge_there(project, tmp_path):
    commit(project, "Dream", {"tests/test_dream.py": asserting("shop.FEE == 0")})
    shop(project)
    task = exported(project, tmp_path)
    subprocess.run([task / "solution/solve.sh"], cwd=container(task, tmp_path / "oracle"), check=True)
    assert reward(task, tmp_path / "oracle") == 1


@pytest.mark.outside("Harbor")
def test_harbor_loads_the_tasks_and_the_manuals_job_and_has_jace_solve_one(project, tmp_path, server, home):
    shop(project)
    task, server.default = exported(project, tmp_path), Replay(project)
    (job,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/eval.md").read_text(), re.DOTALL)
    offline = os.environ | {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "GLM_API_KEY": "unused"}
    loaded = json.loads(subprocess.check_output([HARBOR, "-c", LOAD], input=job.encode(), cwd=tmp_path, env=offline))
    (instruction,) = loaded["instructions"]
    launcher, replaced = re.subn(r"\S+/uvx git\+\S+", str(BIN / "jace"), loaded["launcher"])
    (tmp_path / "launch").write_text(launcher)
    (tmp_path / "launch").chmod(0o755)

    (home / ".jace").mkdir(exist_ok=True)
    (home / ".jace/config.toml").write_text(
        f"[models.other]\nplatform = 'here'\n[platforms.here]\nbase_url = '{server.url}'\n"
    )

    subprocess.run(
        [HARBOR, "-P", loaded["client"], f"--instruction={instruction}", "--logs-dir=../logs", "--launcher=../launch"],
        cwd=container(task, tmp_path / "app"),
        env=os.environ | {"ACP_RUNNER_REQUESTED_MODEL": "local/other"},
        check=True,
    )

    assert (replaced, reward(task, tmp_path / "app")) == (1, 1)
    assert {request["model"] for request in server.requests} == {"other"}
