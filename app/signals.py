"""Catching the signals that ask Jace to stop."""

import asyncio
import signal
from collections.abc import Callable


def on_signals(action: Callable[[int], object], *names: str) -> None:
    """`action` gets the signal's number, on the running loop. Under `nohup`, a hang-up stays ignored."""
    loop = asyncio.get_running_loop()
    for name in names:
        number = getattr(signal, name, None)
        if number is None or (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
            continue
        try:
            loop.add_signal_handler(number, action, number)
        except NotImplementedError:  # Windows
            signal.signal(number, lambda caught, _: loop.call_soon_threadsafe(action, caught))
