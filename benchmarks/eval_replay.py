"""`jace eval` on real repositories, with a model that replays each true fix and one that does nothing.

Each repository needs its dependencies installed. The first model must score 100% and the second 0%, and no file of
the checkout may change. The replay sees only what any model sees, and finds its commit by the task's message.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.evals import Replay, stamps
from support.model_server import ModelServer

JACE = Path(sys.executable).with_name("jace")


def measure(repository: Path, flags: list[str], kept: Path | None) -> bool:
    before, started = stamps(repository), time.monotonic()
    with tempfile.TemporaryDirectory() as home, ModelServer() as server:
        replay = Replay(repository)
        server.default = lambda body: replay(body) if body["model"] == "replay" else "There is nothing to do."
        variables = {"JACE_HOME": str(kept or home), "JACE_BASE_URL": server.url, "JACE_MODEL": "replay"}
        done = subprocess.run(
            [JACE, "eval", "--model", "replay", "--model", "idle", "--yes", "--json", *flags],
            cwd=repository,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            check=False,
        )
    tasks = json.loads(done.stdout or "{}").get("tasks", [])
    replayed, idle = ([task["solved"] for task in tasks if task["model"] == model] for model in ("replay", "idle"))
    untouched = stamps(repository) == before
    print(
        f"{repository.name}: replay {sum(replayed)}/{len(replayed)}, idle {sum(idle)}/{len(idle)}, "
        f"checkout {'untouched' if untouched else 'CHANGED'}, {time.monotonic() - started:.0f} s"
    )
    return not done.returncode and all(replayed) and not any(idle) and untouched


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags, as --tasks=5, go to jace eval.")
    parser.add_argument("repositories", nargs="+", type=Path)
    parser.add_argument("--home", type=Path, help="a JACE_HOME in which to keep the attempts")
    options, others = parser.parse_known_args()
    results = [
        measure(repository.resolve(), others, options.home and options.home.resolve())
        for repository in options.repositories
    ]
    sys.exit(not all(results))
