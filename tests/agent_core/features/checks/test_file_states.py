import os
import shutil

from jace.agent_core.features.checks.file_state import FileStates
from jace.agent_core.workspace.workspace import Workspace
from support.changes import git, repository
from support.tool_calls import lay_out


async def test_a_watched_project_has_the_same_states_as_one_that_git_reads_whole(project, home, tmp_path):
    files = {f"part{number % 5}/deep/{number}.py": "1" for number in range(120)}
    repository(project, home, files | {".gitignore": "out/\n*.log\n", "a.py": "1"})
    (project / "empty/within").mkdir(parents=True)
    workspace = Workspace(project)
    watched = FileStates(workspace, os.environ, tmp_path / "markers")

    def write(*paths):
        return lambda: lay_out(project, {path: os.urandom(4).hex() for path in paths})

    changes = [
        write("a.py"),
        write("part1/deep/new [1].py", "part1/run.log"),
        write("empty/within/b.py"),
        write("new/deeper/c.py"),
        write("new/deeper/c.py", "part0/__pycache__/a.pyc"),
        lambda: (project / "part2/deep/2.py").unlink(),
        lambda: (project / "a.py").chmod(0o755),
        lambda: (project / "part3").rename(project / "moved"),
        write("moved/deep/3.py"),
        write("out/built.py"),
        lambda: git(project, "add", "-Af", "out", "a.py"),
        write(".gitignore"),
        write("out/built.py", "part1/run.log"),
        lambda: git(project, "stash", "-q"),
        lambda: shutil.rmtree(project / "part4"),
        write("part4/deep/4.py"),
    ]
    for number, change in enumerate(changes):
        for _ in range(3):  # Its first looks after a change of folders ask git about everything.
            await watched.take()
        change()
        state, whole = await watched.take(), await FileStates(workspace, os.environ).take()
        assert (number, state.changed_since(whole), state.digest) == (number, [], whole.digest)
