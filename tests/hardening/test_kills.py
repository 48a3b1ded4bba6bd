"""A few of the kills that benchmarks/kills.py makes by the hundred."""

import subprocess
import sys
from contextlib import closing
from random import Random

import pytest

from jace.agent_core.settings.atomic import Draft, make_private_folder
from support.hosts import runs
from support.kills import Kills
from support.runs import wait_until


@pytest.mark.parametrize(("mode", "victim"), [("react", "host"), ("plan", "client"), ("team", None)])
def test_a_run_that_is_killed_at_any_moment_loses_nothing_and_resumes(warm, server, tmp_path, mode, victim):
    assert Kills(warm, server, Random(mode)).once(mode, tmp_path, victim) == []


async def test_what_a_kill_during_a_write_left_goes_at_the_next_start(project, make_config, make_agent):
    (project / "a.txt").write_text("old")
    script = """if True:
        import os, pathlib, sys
        from jace.agent_core.settings.atomic import replace, track_drafts
        sys.addaudithook(lambda event, _: event == 'os.rename' and os.kill(os.getpid(), 9))
        track_drafts(pathlib.Path(sys.argv[1]))
        replace(pathlib.Path('a.txt'), b'lost')
    """
    make_private_folder(state := make_config().folder("state"))
    killed = subprocess.Popen([sys.executable, "-Bc", script, state], cwd=project)
    wait_until(lambda: not runs(killed.pid))  # It stays a zombie until the block ends.
    with killed, closing(Draft(project / "b.txt")) as draft:
        draft.write(b"under way")
        assert sorted(path.read_text() for path in project.iterdir()) == ["lost", "old", "under way"]
        await make_agent()
        assert sorted(path.read_text() for path in project.iterdir()) == ["old", "under way"]
