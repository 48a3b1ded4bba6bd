import subprocess
import sys

from jace.agent_core.settings.atomic import Draft, track_drafts

CODE = """
import os, pathlib, sys
from jace.agent_core.settings.atomic import replacing, track_drafts
track_drafts(folder := pathlib.Path(sys.argv[1]))
with replacing(folder / "target") as draft:
    draft.write_text("half")
    os._exit(0)
"""


def test_the_next_start_removes_what_a_killed_jace_was_making(tmp_path, monkeypatch):
    monkeypatch.setattr(Draft, "notes", None)
    (folder := tmp_path / "state").mkdir()
    subprocess.run([sys.executable, "-c", CODE, folder], check=True)
    assert [path.read_text() for path in folder.glob("*.tmp")] == ["half"]
    track_drafts(folder)
    assert not [*folder.iterdir()]
