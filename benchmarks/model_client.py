"""The CPU time of the model client: its first request, which loads httpx2, and a later one after thirty reads."""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from jace.agent_core.events.messages import Message, Request, ToolCall
from jace.agent_core.llm.client import ModelClient
from jace.agent_core.llm.resolve import resolve
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from support.model_server import ModelServer

ROUNDS = 50


async def measure(url: str, home: str) -> None:
    config = load(Origin(Path(home), {"HOME": home, "JACE_BASE_URL": url, "JACE_MODEL": "scripted"}))
    client = ModelClient(resolve(config), config, lambda _: b"")
    messages = [Message(role="user", text="Read them all")]
    start = time.process_time()
    await client.complete(Request(system="", messages=tuple(messages)), lambda event: event)
    print(f"first request: {(time.process_time() - start) * 1000:.0f} ms")

    for call_id in map(str, range(30)):
        messages.append(Message(role="assistant", tool_calls=(ToolCall(id=call_id, name="read", arguments="{}"),)))
        messages.append(Message(role="tool", call_id=call_id, text="a line of code\n" * 300))
    start = time.thread_time()
    for _ in range(ROUNDS):
        await client.complete(Request(system="", messages=tuple(messages)), lambda event: event)
    print(f"a request and its reply, after 30 reads: {(time.thread_time() - start) * 1000 / ROUNDS:.1f} ms")
    await client.close()


if __name__ == "__main__":
    with ModelServer() as server, tempfile.TemporaryDirectory() as folder:
        server.default = "ok"
        asyncio.run(measure(server.url, folder))
