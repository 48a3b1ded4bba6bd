"""Collects the screen's garbage in short steps, while it has little to do.

Python's own collections fall in the middle of the dearest frames, since those make the most objects. And each line that
Textual draws is in a cycle, so there is much to free.
"""

import asyncio
import gc
import time
from collections.abc import Callable

from jace.widgets.textual_fixes import forget_removed_widgets

_DUE, _OVERDUE = 10_000, 40_000
"""After how many new objects it looks for a lull, and Python collects without one."""
_MOST_SCANNED = 30_000
_LOOK_SECONDS, _LULL_SECONDS, _LULL_TRIES = 0.25, 0.05, 20


async def collect_garbage(at_rest: Callable[[], bool]) -> None:
    """Runs until it is cancelled. What is alive while `at_rest` mostly stays so, and need not be scanned again."""
    gc.freeze()
    gc.set_threshold(_OVERDUE, 1)
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        young, middle, old = gc.get_count()
        if young < _DUE and not middle + old:
            continue
        await _lull()
        gc.collect(1)
        await _lull()
        forget_removed_widgets()
        gc.collect()
        if at_rest() and len(gc.get_objects()) > _MOST_SCANNED:
            gc.freeze()


async def _lull() -> None:
    for _ in range(_LULL_TRIES):
        before = time.thread_time()
        await asyncio.sleep(_LULL_SECONDS)
        if time.thread_time() - before < _LULL_SECONDS / 4:
            return
