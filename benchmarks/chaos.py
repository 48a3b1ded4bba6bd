"""One session on a provider that fails at random in every known way: `chaos.py [TURNS [SEED]]`."""

import asyncio
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.chaos import FAULTS, SETTINGS, Chaos
from support.model_server import ModelServer


def main(turns: int = 1000, seed: int = 1) -> int:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as project, ModelServer() as server:
        environ = {"HOME": home, "JACE_BASE_URL": server.url, "JACE_MODEL": "scripted", "JACE_CONTEXT_WINDOW": "200000"}
        chaos = Chaos(server, Random(seed))
        asyncio.run(chaos.run(load(Origin(Path(project).resolve(), environ, SETTINGS)), turns))
    print(*dict.fromkeys(chaos.faults), sep="\n")
    print(f"{turns} turns ended in {time.monotonic() - started:.0f} s: {dict(chaos.outcomes)}")
    print(f"{chaos.dealt} of {chaos.requests} replies were one of {len(FAULTS)} failures and oddities")
    print(f"{len(chaos.faults)} invalid requests or unexpected errors")
    return int(bool(chaos.faults))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
