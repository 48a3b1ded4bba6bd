"""A loopback gateway that the settings name, and a bridge to it that runs in the test's own loop."""

import asyncio
import contextlib
from dataclasses import dataclass, field

import pytest

from jace.app.wechat.login import set_up
from jace.app.wechat.start import start
from support.runs import wait_until
from support.sessions import wire_new_sessions
from support.wechat_gateway import WechatGateway


@pytest.fixture(autouse=True)
def gateway(home, monkeypatch):
    wire_new_sessions(monkeypatch)
    with WechatGateway() as running:
        monkeypatch.setenv("JACE_WECHAT__GATEWAY", running.url)
        monkeypatch.setenv("JACE_WECHAT__PAUSE_SECONDS", "0.01")
        monkeypatch.setenv("JACE_WECHAT__BACKOFF_SECONDS", "0.01")
        yield running
    assert not running.faults


@dataclass
class Chat:
    gateway: WechatGateway
    make_config: object
    lines: list = field(default_factory=list)
    task: asyncio.Task | None = None

    async def set_up(self, flags=None):
        await set_up(self.make_config(flags), self.lines.append)

    def start(self, flags=None):
        self.task = asyncio.create_task(start(self.make_config(flags), self.lines.append))

    async def stop(self):
        if self.task and self.task.cancel():
            with contextlib.suppress(asyncio.CancelledError):
                await self.task

    async def until(self, test):
        await asyncio.to_thread(wait_until, lambda: test() or self.task.done())
        if self.task.done():
            self.task.result()

    async def replies(self, number):
        await self.until(lambda: len(self.gateway.replies) >= number)
        return self.gateway.replies

    async def ask(self, text, **fields):
        before = len(self.gateway.replies)
        self.gateway.write(text, **fields)
        return (await self.replies(before + 1))[before]


@pytest.fixture
async def unbound(gateway, make_config):
    chat = Chat(gateway, make_config)
    yield chat
    await chat.stop()


@pytest.fixture
async def chat(server, unbound):
    await unbound.set_up()
    yield unbound
    await unbound.stop()
