"""The user's and the project's settings files."""

import pytest


@pytest.fixture
def user_file(home):
    (home / ".jace").mkdir()
    return home / ".jace" / "config.toml"


@pytest.fixture
def project_file(project):
    (project / ".jace").mkdir()
    return project / ".jace" / "config.toml"
