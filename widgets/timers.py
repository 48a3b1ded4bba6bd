"""A timer that always fires once."""

from textual.message_pump import MessagePump
from textual.timer import Timer, TimerCallback


def after(owner: MessagePump, seconds: float, callback: TimerCallback) -> Timer:
    """Use it for `set_timer`, whose only tick is skipped if the process stalls for that long just as it starts."""
    timer = owner.set_timer(seconds, callback, pause=True)
    timer._skip = False
    timer.resume()
    return timer
