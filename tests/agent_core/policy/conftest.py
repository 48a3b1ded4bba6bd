"""A small project, and a policy for it. Command lines are only ever judged, never run."""

import os
import re
import shutil

import pytest

from jace.agent_core.policy.policy import Policy
from support.gate import shell

LINKS = os.name == "posix"


def applies(line):
    """Windows lets few users make symbolic links, and Wine has no git."""
    return LINKS or not (re.search(r"sub/(out|\*)", line) or (re.search(r"\bgit\b", line) and not shutil.which("git")))


@pytest.fixture
def make_policy(make_config, project, tmp_path):
    for name in ("src/a.py", "sub/b.txt", "vendor/lib.js", "notes.txt", ".git/config", "../outside/data.txt"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("text\n")
    if LINKS:
        (project / "sub/out").symlink_to(tmp_path / "outside")

    def make(**settings):
        return Policy(make_config({f"permissions.{key}": value for key, value in settings.items()}))

    return make


@pytest.fixture
def expect():
    """`expect(policy, "ask", table)` judges each line of a table, in which `⏎` is a line feed."""

    def check(policy, outcome, table):
        lines = [line.strip().replace("⏎", "\n") for line in table.strip().splitlines() if applies(line)]
        verdicts = {line: policy.judge(shell(line)) for line in lines}
        assert {line: verdict for line, verdict in verdicts.items() if verdict.outcome != outcome} == {}

    return check
