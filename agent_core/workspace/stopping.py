"""Telling a worker thread that nobody waits for it any more."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event


@contextmanager
def stop_on_exit() -> Iterator[Event]:
    """A cancel does not reach a thread, so long work checks this event."""
    stop = Event()
    try:
        yield stop
    finally:
        stop.set()
