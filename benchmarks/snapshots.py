"""The CPU time of snapshots in a tree of 7,000 files, git's included. A later one must stay under 0.2 s."""

import os
import random
import statistics
import tempfile
import time
from pathlib import Path
from threading import Event

from jace.agent_core.features.undo.tracker import Tracker
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

FILES = 7_000
IGNORED = "*.pyc\n*.log\n*.egg-info/\n.env\n/build/\n/dist/\n.coverage\n*.so\n.idea/\n"


def make_tree(root: Path) -> list[Path]:
    chance = random.Random(0)
    paths = [root / f"package_{number % 25}/part_{number % 700}/module_{number}.py" for number in range(FILES)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"value_{line} = {chance.random()}\n" for line in range(chance.randrange(400))))
    (root / ".gitignore").write_text(IGNORED)
    return paths


def snapshot_seconds(tracker: Tracker) -> float:
    def used() -> float:
        times = os.times()
        return time.process_time() + times.children_user + times.children_system

    start = used()
    listing = tracker.snapshotter.snapshot(tracker.turn_name, "Benchmark")
    seconds = used() - start
    if sum(bool(entry.blob) for entry in listing.values()) != FILES + 1:
        raise RuntimeError(f"No snapshot was taken: {tracker.snapshotter.fallback or tracker.snapshotter.failure}")
    return seconds


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve() / "project"
        paths = make_tree(root)
        config = load(Origin(root, {"HOME": str(root.with_name("home"))}, {"snapshots.max_seconds": 600}))
        tracker = Tracker(config, "one", print, Event())
        first = snapshot_seconds(tracker)
        later = []
        for path in paths[:7]:
            path.write_text("changed\n")
            later.append(snapshot_seconds(tracker))
        tracker.store.share()
        return {
            "first_snapshot_cpu_seconds": first,
            "later_snapshot_cpu_seconds": statistics.median(later),
            "next_session_snapshot_cpu_seconds": snapshot_seconds(Tracker(config, "two", print, Event())),
        }


if __name__ == "__main__":
    for name, value in measure().items():
        print(f"{name}: {value:.3f}")
