"""Keeps the launch short: the garbage collector stays out of it, and what the first frame does not need comes after."""

import gc
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jace.agent_core.protocol import SessionProtocol

_FIRST_KEYS = 0.1
"""Seconds in which the screen has the processor to itself, for keys typed during the launch."""
_YOUNG_OBJECTS = 10_000
"""With Python's 700, the collector would run in nearly every frame and step."""
_USUAL_TURNS, _QUICK_TURNS = sys.getswitchinterval(), 0.0005
"""How long a thread that loads may keep the screen waiting, each of the many times that an echo lets it run."""


def begin() -> None:
    gc.disable()
    sys.setswitchinterval(_QUICK_TURNS)


def settle() -> None:
    """Call once the imports are done. What exists by then lives as long as the process, so is never scanned."""
    if not gc.isenabled():
        sys.setswitchinterval(_USUAL_TURNS)
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
        gc.enable()


async def first_keys() -> None:
    import asyncio

    await asyncio.sleep(0 if gc.isenabled() else _FIRST_KEYS)


async def finish(session: "SessionProtocol") -> None:
    """Call once the first frame is drawn."""
    import asyncio

    from jace.agent_core.llm.client import preload

    try:
        await session.start()
        asyncio.get_running_loop().run_in_executor(None, preload)
    finally:
        settle()
