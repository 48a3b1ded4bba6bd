"""A session for each wire and mode, with every known failure and habit of a model: `chaos.py [TURNS [SEED]]`."""

import asyncio
import os
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from random import Random

from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.chaos import FAULTS, MODES, SETTINGS, WIRES, Chaos
from support.model_server import ModelServer


def run(wire: str, mode: str, turns: int, seed: int) -> int:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as project, ModelServer() as server:
        environ = {"HOME": home, "JACE_BASE_URL": server.url, "JACE_MODEL": "scripted", "JACE_CONTEXT_WINDOW": "200000"}
        environ["PATH"] = os.environ["PATH"]
        chaos = Chaos(server, Random(seed), wire, mode)
        asyncio.run(chaos.run(load(Origin(Path(project).resolve(), environ, SETTINGS | {"wire": wire})), turns))
    print(f"{wire}, {mode}: {turns} turns ended in {time.monotonic() - started:.0f} s: {dict(chaos.outcomes)}")
    print(f"  {chaos.dealt} of {chaos.requests} replies were one of {len(FAULTS[wire])} failures, oddities and habits")
    print(
        f"  {len(chaos.faults)} invalid requests, false successes or unexpected errors",
        *dict.fromkeys(chaos.faults),
        sep="\n",
    )
    return len(chaos.faults)


def main(turns: int = 500, seed: int = 1) -> int:
    """A turn of a plan or team is many requests, so they get a fifth as many."""
    faults = [run(wire, mode, turns if mode == "react" else turns // 5, seed) for mode, wire in product(MODES, WIRES)]
    return int(any(faults))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
