"""A real client on the scripted server, with the events that it emits."""

import pytest

from jace.agent_core.events.messages import Message, Request
from jace.agent_core.llm.client import ModelClient
from jace.agent_core.llm.resolve import resolve


class Talk:
    def __init__(self, config):
        self.blobs = {}
        self.events = []
        self.client = ModelClient(resolve(config), config, self._blob)

    def _blob(self, name):
        if name not in self.blobs:
            raise FileNotFoundError(name)
        return self.blobs[name]

    async def ask(self, *messages, tools=()):
        messages = messages or (Message(role="user", text="Hello"),)
        return await self.client.complete(
            Request(system="Be brief.", messages=messages, tools=tools), self.events.append
        )

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


@pytest.fixture
async def talk(server, make_config):
    """`talk("deepseek", retries=0)` speaks that series' dialect to the scripted server."""
    talks = []

    def make(series=None, model=None, **requests):
        flags = {f"requests.{key}": value for key, value in {"backoff": 0, **requests}.items()}
        if series:
            flags["platforms"] = {"here": {"series": series, "base_url": server.url, "api_key": "key-4242424242"}}
            flags["models"] = {"it": {"platform": "here", **(model or {})}}
            flags["model"] = "it"
        talks.append(Talk(make_config(flags)))
        return talks[-1]

    yield make
    for each in talks:
        await each.client.close()
