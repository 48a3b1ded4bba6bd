"""Kills ReAct, plan and team runs at random moments, and resumes each: `kills.py [COUNT [SEED [ALONE]]]`.

COUNT runs are in a host, and lose their client, their host or both. ALONE more are of `jace -p`.
"""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from random import Random

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.kills import PROMPTS, VICTIMS, Kills
from support.model_server import ModelServer
from support.warm import Warm


def main(count: int = 200, seed: int = 1, alone: int = 200) -> int:
    started, failed = time.monotonic(), 0
    with tempfile.TemporaryDirectory() as home, ModelServer() as server, Warm() as warm:
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(PATH=path, HOME=home, LANG="C.UTF-8", JACE_SOCKETS=f"{home}/s")
        os.environ.update(JACE_BASE_URL=server.url, JACE_MODEL="scripted", JACE_CONTEXT_WINDOW="200000")
        kills = Kills(warm, server, Random(seed))
        for number in range(count + alone):
            mode, folder = list(PROMPTS)[number % len(PROMPTS)], Path(home, str(number))
            victim = VICTIMS[number // len(PROMPTS) % len(VICTIMS)] if number < count else None
            faults = kills.once(mode, folder, victim)
            failed += bool(faults)
            print(f"{number + 1} {mode}, {victim or 'alone'}: {'; '.join(faults) or 'whole'}", flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            server.raw.clear()
    print(f"{count + alone} kills, {failed} with a fault, in {time.monotonic() - started:.0f} s")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
