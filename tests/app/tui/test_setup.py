"""Connecting a model, with a real server and real settings files."""

import contextlib
import os
import re
import stat
import threading

import pytest

from jace.agent_core.agent import Agent
from jace.agent_core.errors import SettingsError
from jace.agent_core.llm.providers import PROVIDERS
from jace.agent_core.llm.resolve import resolve
from jace.agent_core.llm.setup import Connection, parse_window
from jace.agent_core.settings.save import save
from support.model_server import Fail, Say
from support.screen import QUICK, using


@pytest.fixture
def newcomer(server, make_config, monkeypatch):
    """The App with no model set."""
    for name in [name for name in os.environ if name.startswith("JACE_")]:
        monkeypatch.delenv(name)

    @contextlib.asynccontextmanager
    async def start(**variables):
        async with Agent(make_config(QUICK, **variables), answers="ask") as agent, using(agent) as user:
            await user.sees("Where does your model run?")
            yield user

    return start


async def fill(user, text):
    user.paste(text)
    await user.until(lambda: user.app.focused.value == text)


async def test_a_newcomer_connects_a_server_and_keeps_what_they_typed(newcomer, server, home, make_config):
    server.key = "sk-right-0123456789"
    server.script("ready", "Hello there")
    async with newcomer() as user:
        user.press("escape")
        await user.sees("no model")
        await user.submit("my first request")
        await user.sees("Where does your model run?")
        user.type("compatible\r")
        await user.sees("Base URL")
        await fill(user, server.url)
        await user.pilot.press("tab")
        await fill(user, "sk-wrong-0123456789")
        user.press("enter")
        await user.sees("401")
        assert "sk-wrong" not in user.text
        await user.pilot.press("ctrl+u")
        await fill(user, server.key)
        user.press("enter")
        await user.sees("Which model?", "scripted")
        user.press("enter")
        await user.sees("Context window")
        await fill(user, "64k")
        user.press("enter")
        await user.sees("Connected to scripted", "my first request")
        user.press("enter")
        await user.sees("Hello there")
    assert stat.S_IMODE((home / ".jace" / "config.toml").stat().st_mode) == 0o600
    saved = resolve(make_config())
    assert (saved.base_url, saved.api_key, saved.context_window) == (server.url, server.key, 64_000)


async def test_a_local_server_is_found_and_a_failed_test_saves_nothing(newcomer, server, home):
    server.pages["/v1/models"] = {"data": [{"id": name, "max_model_len": 32768} for name in ("[/x]big", "small")]}
    server.script(Fail(400, "This one [b cannot chat."), "ready")
    addresses = {row.variables("BASE_URL")[0]: server.url for row in PROVIDERS.values() if row.local}
    async with newcomer(**addresses, JACE_BASE_URL=server.url) as user:
        user.press("enter")
        await user.sees("[/x]big", "Ollama")
        user.press("enter")
        await user.sees("This one [b cannot chat.")
        assert not (home / ".jace" / "config.toml").exists()
        user.type("small ollama\r")
        await user.sees("Connected to small")
        assert user.agent.endpoint.context_window == 32768


async def test_a_model_id_is_typed_when_the_server_lists_none(newcomer, server):
    server.pages.clear()
    server.script("ready")
    async with newcomer() as user:
        user.type("compatible\r")
        await user.sees("Base URL")
        user.type(server.url + "\r")
        await user.until(lambda: user.app.focused.password)
        user.press("enter")
        await user.sees("did not list its models")
        user.type("my/model-1.5\r")
        await user.sees("Context window")
        user.press("enter")
        await user.sees("Connected to my/model-1.5")
    assert server.requests[0]["model"] == "my/model-1.5"


@pytest.mark.parametrize("enter", ["type", "paste"])
async def test_a_key_that_follows_the_address_at_once_lands_in_its_own_field(newcomer, server, enter):
    server.key = "sk-right-0123456789"
    async with newcomer() as user:
        user.type("compatible\r")
        await user.until(lambda: getattr(user.app.focused, "border_title", "") == "Base URL")
        getattr(user, enter)(f"{server.url}\t{server.key}")
        await user.until(lambda: user.app.focused.value == server.key)
        assert server.key not in user.text
        user.press("enter")
        await user.sees("Which model?", "scripted")


def test_a_saved_key_serves_its_own_address_only(make_config):
    config = save(make_config(), {"platforms.vllm.base_url": "http://127.0.0.1:1/v1", "platforms.vllm.api_key": "k"})
    assert Connection.to(config, PROVIDERS["vllm"], "http://127.0.0.1:1/v1").place.api_key == "k"
    other = Connection.to(config, PROVIDERS["vllm"], "http://127.0.0.1:2/v1")
    assert (other.name, other.place.api_key) == ("vllm-2", "")


def test_windows_are_read_as_people_write_them():
    assert [parse_window(text) for text in ("", "32,768", "128K", "1.5m")] == [None, 32768, 128_000, 1_500_000]
    for text in ("big", "-5", "128"):
        with pytest.raises(SettingsError, match="not a context window"):
            parse_window(text)


async def test_a_slow_test_of_the_model_shows_a_clock(newcomer, server):
    server.pages["/v1/models"] = {"data": [{"id": "slow", "max_model_len": 32768}]}
    server.script(reply := Say("ready", hold=threading.Event()))
    addresses = {row.variables("BASE_URL")[0]: server.url for row in PROVIDERS.values() if row.local}
    async with newcomer(**addresses, JACE_BASE_URL=server.url) as user:
        user.press("enter")
        await user.sees("Which model?", "slow")
        user.press("enter")
        await user.until(lambda: re.search(r"[◐◓◑◒] Testing slow…  \d+ s", user.text))
        reply.hold.set()
        await user.sees("Connected to slow")
