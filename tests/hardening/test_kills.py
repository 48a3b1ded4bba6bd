"""A few of the kills that benchmarks/kills.py makes by the hundred."""

import subprocess
import sys
from contextlib import closing
from random import Random

import pytest

from jace.agent_core.settings.atomic import Draft, replace
from support.kills import PROMPTS, Kills


@pytest.mark.parametrize("mode", PROMPTS)
def test_a_run_that_is_killed_at_any_moment_loses_nothing_and_resumes(warm, server, tmp_path, mode):
    assert Kills(warm, server, Random(mode)).once(mode, tmp_path) == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
def test_a_write_that_is_under_way_has_no_file_to_leave_behind(project):
    with closing(Draft(project / "a.txt")) as draft:
        draft.write(b"whole")
        assert list(project.iterdir()) == []
        draft.publish()
    assert {path.name: path.read_bytes() for path in project.iterdir()} == {"a.txt": b"whole"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
def test_what_a_kill_just_before_the_rename_left_goes_with_the_next_write(project):
    (project / "a.txt").write_text("old")
    script = "import os, pathlib, sys; from jace.agent_core.settings.atomic import replace\n"
    script += "sys.addaudithook(lambda event, _: event == 'os.rename' and os.kill(os.getpid(), 9))\n"
    subprocess.run([sys.executable, "-Bc", f"{script}replace(pathlib.Path('a.txt'), b'lost')"], cwd=project)
    assert sorted(path.read_text() for path in project.iterdir()) == ["lost", "old"]
    replace(project / "a.txt", b"new")
    assert [path.read_text() for path in project.iterdir()] == ["new"]
