"""Keeps the launch short: the garbage collector stays out of it, and what the first frame does not need comes after."""

import gc
import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jace.agent_core.agent import Agent

_FIRST_KEYS = 0.1
"""Seconds in which the screen has the processor to itself, for keys typed during the launch."""


def begin() -> None:
    gc.disable()


def settle() -> None:
    """Call once the imports are done. What exists by then lives as long as the process, so is never scanned."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()


async def finish(agent: "Agent") -> None:
    """Call once the first frame is drawn."""
    import asyncio

    from jace.agent_core.llm.client import preload

    try:
        await asyncio.sleep(0 if gc.isenabled() else _FIRST_KEYS)
        await asyncio.to_thread(importlib.import_module, "jace.agent_core.standard")
        await agent.start()
        asyncio.get_running_loop().run_in_executor(None, preload)
    finally:
        settle()
