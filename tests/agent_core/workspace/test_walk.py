import subprocess
from threading import Event

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jace.agent_core.workspace.walk import walk
from support.tool_calls import lay_out

FILES = ["a.py", "b.log", "#c", "d/a.py", "d/b", "d/d/a.log", "d/d/e/b", "e/d", "e/b/a.py"]
SEGMENTS = st.sampled_from(["a.py", "b", "d", "e", "*", "**", "*.log", "?", "[a-d]*", "[!a]", "\\#c"])
RULE = st.tuples(
    st.sampled_from(["", "", "!", "/", "!/"]),
    st.lists(SEGMENTS, min_size=1, max_size=3).map("/".join),
    st.sampled_from(["\n", "/\n", " \n", "\r\n"]),
).map("".join)
RULES = st.lists(RULE, max_size=4).map("".join)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(RULES, RULES)
def test_the_walk_ignores_what_git_ignores(project, outer, inner):
    if not (project / ".git").exists():
        subprocess.run(["git", "init", "-q"], cwd=project, check=True)
        lay_out(project, dict.fromkeys(FILES, ""))
    lay_out(project, {".gitignore": outer, "d/.gitignore": inner})
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=project, text=True)
    assert {"/".join(parts) for parts in walk(project, project, Event())} == set(listed.split())


@pytest.mark.parametrize(
    "settings", [{".config/git/ignore": "*.log"}, {".gitconfig": "[core]\nexcludesFile = ~/mine", "mine": "*.log"}]
)
def test_the_users_global_ignore_file_counts_inside_a_repository(project, home, monkeypatch, settings):
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    lay_out(home, settings)
    lay_out(project, {"a.log": "", "kept.log": "", ".gitignore": "!kept.log"})
    assert ("a.log",) in walk(project, project, Event())
    (project / ".git").mkdir()
    assert list(walk(project, project, Event())) == [(".gitignore",), ("kept.log",)]
