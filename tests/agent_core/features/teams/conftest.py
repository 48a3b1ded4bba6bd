import pytest

from support.changes import git
from support.teams import Troupe


@pytest.fixture
def cast(server):
    return Troupe(server)


@pytest.fixture
def repo(project):
    """A repository with a commit, a staged file, an unstaged edit and an untracked file."""
    git(project, "init", "-q", "-b", "main")
    (project / "shop.txt").write_text("one\ntwo\nthree\nfour\nfive\nsix\nseven\n")
    (project / "old.txt").write_text("old\n")
    (project / ".gitignore").write_text("*.log\n__pycache__/\n")
    git(project, "add", "-A")
    git(project, "commit", "-qm", "First")
    (project / "staged.txt").write_text("staged\n")
    git(project, "add", "staged.txt")
    (project / "old.txt").write_text("edited\n")
    (project / "草稿.txt").write_text("untracked\n")
    return project
