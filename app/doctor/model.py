"""Checks the keys, and the model with one real tool call."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events.messages import Message, Request, ToolSchema
from jace.agent_core.llm import platforms
from jace.agent_core.llm.addresses import host_of, is_loopback
from jace.agent_core.llm.client import ModelClient
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.reply_filter import ReplyFilter
from jace.agent_core.llm.resolve import resolve
from jace.agent_core.settings.config import Config
from jace.agent_core.text import duration, one_line, tokens
from jace.app.doctor.finding import Finding

_TRIAL_TOKENS = 2048
"""Enough for a model that thinks first."""
_PING = ToolSchema(
    name="ping",
    description="Send a word to the user's program.",
    parameters={"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
)
_TRIAL = Request(system="", messages=(Message(role="user", text="Call ping with the word: ready"),), tools=(_PING,))


async def model(config: Config, seconds: float) -> AsyncIterator[Finding]:
    try:
        endpoint = resolve(config)
    except JaceError as error:
        yield Finding("fail", "keys", "There is no model with an address and, where it needs one, a key.")
        yield Finding("fail", "model", str(error), "jace-tui --demo shows Jace without a model.")
        return
    for finding in _keys(config, endpoint):
        yield finding
    client = ModelClient(replace(endpoint, output_cap=endpoint.output_cap or _TRIAL_TOKENS), config, lambda _: b"")
    try:
        async with asyncio.timeout(seconds):
            findings = [await _tool_call(client), await _window(client)]
    except JaceError as error:
        findings = [Finding("fail", "model", str(error))]
    except TimeoutError:
        fix = f"Check the server at {host_of(endpoint.base_url)}, or wait longer with --timeout SECONDS."
        findings = [Finding("fail", "model", f"{endpoint.name} gave no answer in {seconds:g} s.", fix)]
    finally:
        await client.close()
    for finding in findings:
        yield finding


def _keys(config: Config, endpoint: Endpoint) -> Iterator[Finding]:
    held = (
        f"{endpoint.key_setting} is set"
        if endpoint.api_key
        else f"no key is set. If it needs one, set {endpoint.key_setting}"
    )
    yield Finding("ok", "keys", f"{endpoint.platform}: {held}")
    for name, place in platforms.usable(config).items():
        if name != endpoint.platform and place.api_key:
            yield Finding("ok", "keys", f"{name}: {place.key_setting} is set; --model {name} tries it")
    for name in filter(None, (*endpoint.fallbacks, *config.settings.roles.model_dump().values())):
        try:
            resolve(config, name)
        except JaceError as error:
            yield Finding("warn", "keys", f"{name}, a fallback or a role's model, cannot be used. {error}")


async def _tool_call(client: ModelClient) -> Finding:
    name, began = client.endpoint.name, time.monotonic()
    sent = await client.complete(_TRIAL, lambda event: event, retries=0)
    reply = ReplyFilter(_TRIAL, lambda event: event).finish(sent)
    if any(call.name == _PING.name for call in reply.tool_calls):
        how = "" if sent.tool_calls else ". It came as text, which Jace reads"
        return Finding("ok", "model", f"{name} made a tool call in {duration(time.monotonic() - began)}{how}")
    text = f"{name} answered, but called no tool, so it cannot read, edit or run. It said: {one_line(sent.text, 80)}"
    fix = "Pick a model with tool calling. llama.cpp needs --jinja, and vLLM --enable-auto-tool-choice."
    return Finding("fail", "model", text, fix)


async def _window(client: ModelClient) -> Finding:
    window = client.endpoint.context_window or (await client.served_window()).window
    if not window and not is_loopback(client.endpoint.base_url):
        window = (await client.listed()).window
    if window:
        return Finding("ok", "window", f"{tokens(window)} tokens", window=window)
    text = "Neither the settings nor the server say how much context the model takes."
    return Finding("warn", "window", text, "Set JACE_CONTEXT_WINDOW, or context_window in config.toml.")
