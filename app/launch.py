"""Keeps the garbage collector out of the launch, and out of the user's way."""

import gc
import sys

_YOUNG_OBJECTS = 10_000
"""With Python's 700, the collector would run in nearly every frame and step."""
_MOST_YOUNG_OBJECTS = 30_000
"""How many the screen lets gather if it has had no lull in which to collect."""
_DUE = 2
"""After how many young collections the screen makes a full one."""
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


def take_over_collecting() -> None:
    """For the screen, once it shows its first session. What exists by then is never scanned again."""
    settle()
    gc.freeze()
    # Python's own collections would fall in the middle of the dearest frames, since those make the most objects.
    gc.set_threshold(_MOST_YOUNG_OBJECTS, 1)


def collection_is_due() -> bool:
    young, middle, old = gc.get_count()
    return young > _YOUNG_OBJECTS or middle > 0 or old >= _DUE


def collect() -> None:
    """Collect a little, and everything every few times, so that no collection has much to free."""
    gc.collect(2 if gc.get_count()[2] >= _DUE else 1)
