import re

from support.terminal import Terminal, installed

HEAVY = {"openai", "httpx2", "mcp", "lancedb", "networkx", "libcst", "jedi", "git", "fastapi", "PIL", "numpy"}


def test_nothing_heavy_is_imported_before_the_first_frame(server, project, monkeypatch):
    # Python then names each import on the terminal, in order with what the screen draws.
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    with Terminal([installed("jace-tui")], project) as terminal:
        terminal.wait_until(lambda: b"scripted" in terminal.output)
    before = terminal.output.partition(b"scripted")[0].decode(errors="replace")
    imported = set(re.findall(r"import time:[ \d]+\|[ \d]+\| +(\w+)", before))

    assert "textual" in imported
    assert imported & HEAVY == set()
