"""Keeps the garbage collector out of the launch, of which it would take a fifth, and off what the launch made."""

import gc


def begin() -> None:
    gc.disable()


def settle() -> None:
    """Call once the imports are done. What exists by then lives as long as the process, so is never scanned."""
    gc.freeze()
    gc.enable()
