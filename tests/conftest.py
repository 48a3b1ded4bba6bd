"""Fixtures for every test: a throwaway home and project, and no settings from the machine."""

import gc
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

KEPT = ("PATH", "TMPDIR", "PYTEST_", "LD_LIBRARY_PATH")
if os.name == "nt":
    KEPT += ("SYSTEM", "WIN", "COMSPEC", "PROGRAMFILES", "TEMP", "TMP", "USERNAME")
SLOW = (
    "tests/agent_core/features/attempts",
    "tests/agent_core/features/background",
    "tests/agent_core/features/checks/test_affected.py",
    "tests/agent_core/features/checks/test_false_success.py",
    "tests/agent_core/features/code_index",
    "tests/agent_core/features/evaluation",
    "tests/agent_core/features/language_servers",
    "tests/agent_core/features/mcp",
    "tests/agent_core/features/teams",
    "tests/agent_core/features/undo/test_authors.py",
    "tests/agent_core/features/undo/test_losses.py",
    "tests/agent_core/storage/test_following.py",
    "tests/agent_core/tools/test_sandboxed_mode.py",
    "tests/app/acp/test_program.py",
    "tests/app/commands/test_everyday_commands.py",
    "tests/app/console",
    "tests/app/demo",
    "tests/app/doctor",
    "tests/app/host",
    "tests/app/test_asking_the_user.py",
    "tests/app/test_attempts_shown.py",
    "tests/app/test_code_search.py",
    "tests/app/test_eval.py",
    "tests/app/test_the_real_terminal.py",
    "tests/app/tui/test_at_a_glance.py",
    "tests/app/tui/test_few_questions.py",
    "tests/app/tui/test_questions.py",
    "tests/app/tui/test_sessions.py",
    "tests/app/tui/test_terminal.py",
    "tests/app/tui/test_typed_lines.py",
    "tests/app/wechat",
    "tests/hardening",
    "tests/language/test_plans_and_checks.py",
)
"""They run only with `--outside`, or when a path is given, so that the plain run stays under five minutes."""


def pytest_addoption(parser):
    parser.addoption(
        "--outside", action="store_true", help="also run the slow tests, and those that need other people's programs"
    )


def pytest_configure(config):
    if os.name == "nt":
        config.pluginmanager.import_plugin("support.windows")


def pytest_ignore_collect(collection_path, config):
    if not config.getoption("--outside") and config.args_source is not config.ArgsSource.ARGS:
        return collection_path.relative_to(config.rootpath).as_posix() in SLOW or None
    return None


def pytest_collection_finish():
    """The modules and tests stay for the whole run, so the collector need not look at them again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_runtest_setup(item):
    if (marker := item.get_closest_marker("outside")) and not item.config.getoption("--outside"):
        pytest.skip(f"needs {' and '.join(marker.args)}; scripts/test --all installs and runs it")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The user's home folder. JACE_HOME is its `.jace`."""
    for name in list(os.environ):
        if not name.startswith(KEPT):
            monkeypatch.delenv(name)
    folder = tmp_path / "home"
    folder.mkdir()
    for name in ("HOME", "USERPROFILE") if os.name == "nt" else ("HOME",):
        monkeypatch.setenv(name, str(folder))
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("JACE_LANGUAGE_SERVERS__ENABLED", "false")
    monkeypatch.setenv("JACE_PERMISSIONS__OFFER_SANDBOX", "false")  # Or each approval would depend on the machine.
    return folder


@pytest.fixture(scope="session")
def socket_folder():
    """Not under `tmp_path`, which may be too long for a socket's address."""
    with tempfile.TemporaryDirectory(prefix="jace-", dir="/tmp" if os.name == "posix" else None) as folder:
        yield Path(folder)


@pytest.fixture(autouse=True)
def own_hosts(home, socket_folder, monkeypatch):
    """Keeps a test's hosts apart from the user's, and ends those that it leaves."""
    monkeypatch.setenv("JACE_SOCKETS", str(socket_folder))
    yield
    for file in socket_folder.glob("*.json"):
        from jace.app.host import registry

        monkeypatch.setenv("JACE_SOCKETS", str(socket_folder))
        registry.stop(int(file.stem))


@pytest.fixture(scope="session")
def bubblewrap():
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    trial = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "true"]
    if subprocess.run(trial, capture_output=True, check=False).returncode:
        pytest.skip("this system does not let bubblewrap make namespaces")


@pytest.fixture
def outside():
    """A folder that the sandbox can see, which one under /tmp is not."""
    with tempfile.TemporaryDirectory(dir="/var/tmp" if os.name == "posix" else None) as folder:
        yield Path(folder).resolve()


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    return folder.resolve()


@pytest.fixture
def make_config(project):
    """`make_config({"limits.max_steps": 3}, JACE_MODEL="m")` loads settings as a run in `project` would."""

    def make(flags=None, **variables):
        return load(Origin(project, {**os.environ, **variables}, flags or {}))

    return make


@pytest.fixture
def server(monkeypatch):
    """A scripted model on loopback, which the environment names as the model to use."""
    from support.model_server import ModelServer

    with ModelServer() as running:
        monkeypatch.setenv("JACE_BASE_URL", running.url)
        monkeypatch.setenv("JACE_MODEL", "scripted")
        monkeypatch.setenv("JACE_API_KEY", "sk-test-0123456789abcdef")
        monkeypatch.setenv("JACE_CONTEXT_WINDOW", "200000")
        monkeypatch.setenv("JACE_REQUESTS__BACKOFF", "0.01")
        yield running
    assert not running.refused, "a strict provider would have refused a request"


@pytest.fixture
async def make_agent(server, make_config):
    """`await make_agent({"limits.max_steps": 3}, answers="yes")` starts a real agent on the scripted model."""
    from jace.agent_core.agent import Agent

    agents = []

    async def make(flags=None, **options):
        agents.append(Agent(make_config(flags), **options))
        await agents[-1].start()
        return agents[-1]

    yield make
    for agent in agents:
        await agent.close()
