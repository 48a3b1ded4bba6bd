import asyncio
import signal

import pytest

from jace.app.signals import on_signals


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="Windows has no hang-up")
async def test_under_nohup_a_hang_up_stays_ignored():
    caught, before = asyncio.Queue(), signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        on_signals(caught.put_nowait, "SIGHUP", "SIGUSR1", "SIGNONE")
        signal.raise_signal(signal.SIGHUP)
        signal.raise_signal(signal.SIGUSR1)
        assert await caught.get() == signal.SIGUSR1
    finally:
        asyncio.get_running_loop().remove_signal_handler(signal.SIGUSR1)
        signal.signal(signal.SIGHUP, before)
