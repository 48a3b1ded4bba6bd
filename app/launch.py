"""Keeps the garbage collector out of the launch."""

import gc
import sys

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
