import os

import pytest

from jace.agent_core.workspace.workspace import Finished, Workspace
from support.commands import Sleepers, needs_proc, until


@pytest.fixture
async def workspace(project):
    workspace = Workspace(project)
    yield workspace
    await workspace.close()


async def test_a_program_takes_input_and_gives_output_and_errors_apart(workspace):
    data = bytes(range(256)) * 4000
    done = await workspace.run(["sh", "-c", "cat; echo oh >&2; exit 5"], dict(os.environ), stdin=data)
    assert done == Finished(5, data, b"oh\n", cut=False)


async def test_a_program_gets_exactly_the_environment_given(workspace):
    assert (await workspace.run(["env"], {"ONLY": "这个"})).output.decode() == "ONLY=这个\n"


async def test_a_missing_or_broken_program_is_named(workspace, project):
    with pytest.raises(FileNotFoundError, match="no-such-formatter"):
        await workspace.run(["no-such-formatter"], dict(os.environ))
    (project / "broken").write_text("#!/no/such/interpreter\n")
    (project / "broken").chmod(0o755)
    done = await workspace.run(["./broken"], dict(os.environ))
    assert (done.code, b"Cannot run" in done.errors) == (126, True)


@needs_proc
@pytest.mark.parametrize("seconds", [0, 0.2])
async def test_a_program_that_runs_out_of_time_is_stopped(workspace, seconds):
    sleepers = Sleepers()
    assert (await workspace.run(str(sleepers).split(), dict(os.environ), seconds=seconds)).code is None
    await until(lambda: not sleepers)


@needs_proc
async def test_a_program_that_kills_its_keeper_does_not_get_away(workspace, project):
    sleepers = Sleepers()
    script = f"{sleepers} & until [ -e go ]; do sleep 0.02; done; kill -9 $PPID; wait"
    process = workspace.start(["sh", "-c", script], dict(os.environ), print)
    await until(lambda: sleepers)
    (project / "go").touch()
    await until(lambda: process.gone and not sleepers)
