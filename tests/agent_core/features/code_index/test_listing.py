import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from threading import Event

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jace.agent_core.features.code_index.sources import Listing, Project, Sources
from jace.agent_core.features.code_index.watch import Watch
from jace.agent_core.workspace.walk import walk
from support.tool_calls import lay_out

FOLDERS = st.sampled_from(["a", "a/b", "a/b/c", "ab", "b"])
CHANGES = {
    "add": lambda root, folder, other: lay_out(root / folder, {f"{len(other)}.py": ""}),
    "edit": lambda root, folder, other: [
        file.write_text(file.read_text() + "x") for file in root.glob(f"{folder}/*.py")
    ],
    "renew": lambda root, folder, other: (shutil.rmtree(root / folder), lay_out(root / folder, {"new.py": ""})),
    "make": lambda root, folder, other: (root / folder).mkdir(parents=True),
    "remove": lambda root, folder, other: shutil.rmtree(root / folder),
    "move": lambda root, folder, other: (root / folder).rename(root / other),
    "ignore": lambda root, folder, other: lay_out((root / folder).parent, {".gitignore": f".*\n{other}\n"}),
}


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(list(CHANGES)), FOLDERS, FOLDERS), max_size=12))
def test_after_any_changes_it_lists_what_a_fresh_walk_does(changes):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        kept = Listing(root, lambda *_: True, 100)
        for change, *folders in changes:
            with suppress(OSError):
                CHANGES[change](root, *folders)
            assert kept.paths() == sorted("/".join(parts) for parts in walk(root, root, Event()))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is watched")
def test_a_watched_project_is_not_scanned_until_it_changes_and_no_change_is_missed(make_config, project):
    lay_out(project, {"a/b/c/old.py": "", "a/old.py": ""})
    whole = Project(make_config({"search.watch_from": 0}), project)
    watched = Sources(whole, Watch(project, whole.folder / "watch"))
    steps = "edit a/b/c, move a b, edit b/b/c, remove b, add b, renew b, edit b, edit b, add a/b, edit a/b, ignore b b"
    for change, *folders in map(str.split, steps.split(", ")):
        before = next(stamps for stamps in (watched.scan() for _ in range(100_000)) if watched.scan() is stamps)
        CHANGES[change](project, folders[0], folders[-1])
        assert watched.scan() == Sources(whole).scan()
        assert watched.scan() != before
