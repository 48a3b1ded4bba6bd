import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from threading import Event

from hypothesis import given
from hypothesis import strategies as st

from jace.agent_core.rag import listing
from jace.agent_core.workspace.walk import walk
from support.tool_calls import lay_out

FOLDERS = st.sampled_from(["a", "a/b", "a/b/c", "ab", "b"])
CHANGES = {
    "add": lambda root, folder, other: lay_out(root / folder, {f"{len(other)}.py": ""}),
    "make": lambda root, folder, other: (root / folder).mkdir(parents=True),
    "remove": lambda root, folder, other: shutil.rmtree(root / folder),
    "move": lambda root, folder, other: (root / folder).rename(root / other),
    "ignore": lambda root, folder, other: lay_out((root / folder).parent, {".gitignore": f".*\n{other}\n"}),
}


@given(st.lists(st.tuples(st.sampled_from(list(CHANGES)), FOLDERS, FOLDERS), max_size=12))
def test_after_any_changes_it_lists_what_a_fresh_walk_does(changes):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        kept = listing.Listing(root, lambda *_: True, 100)
        for change, *folders in changes:
            with suppress(OSError):
                CHANGES[change](root, *folders)
            assert kept.paths() == sorted("/".join(parts) for parts in walk(root, root, Event()))
