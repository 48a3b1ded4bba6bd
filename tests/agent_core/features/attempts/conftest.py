import pytest

from support.attempts import Rivals
from support.checks import shop


@pytest.fixture
def cast(server):
    return Rivals(server)


@pytest.fixture
def repo(project, home, monkeypatch):
    shop(project, home, monkeypatch, {".gitignore": "*.log\nlocal.*\n"})
    return project
