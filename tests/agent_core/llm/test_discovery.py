"""Listing, finding and trying models."""

import pytest

from jace.agent_core.llm.discovery import ListedModel, LocalServer, find_local, list_models, try_model
from jace.agent_core.llm.failures import ModelError
from jace.agent_core.llm.resolve import resolve
from support.model_server import Fail, ModelServer


async def test_windows_are_read_as_each_server_reports_them(server):
    fields = [{"meta": {"n_ctx": 1, "n_ctx_train": 9}}, {"max_model_len": 2}, {"context_length": 3}, {}]
    server.pages["/v1/models"] = {"data": [{"id": "m", **each} for each in fields]}
    assert [each.context_window for each in await list_models(server.url, "")] == [1, 2, 3, None]


async def test_lm_studio_is_asked_for_the_loaded_window(server):
    server.pages["/v1/models"] = {"data": [{"id": "m", "owned_by": "organization_owner"}]}
    server.pages["/api/v0/models"] = {"data": [{"id": "m", "max_context_length": 9, "loaded_context_length": 4}]}
    assert await list_models(server.url, "") == [ListedModel("m", 4)]


async def test_listing_with_a_bad_key_says_so(server):
    server.key = "right"
    with pytest.raises(ModelError, match="did not accept the key"):
        await list_models(server.url, "wrong")


async def test_only_model_servers_are_found(server):
    with ModelServer() as website:
        website.pages["/v1/models"] = Fail(200, b"<html>")
        found = await find_local({"ollama": server.url, "vllm": website.url})
    assert found == [LocalServer("ollama", server.url, [ListedModel("scripted")])]


async def test_a_trial_is_one_request(server, make_config):
    config = make_config()
    server.script(Fail(503), "ready")
    with pytest.raises(ModelError):
        await try_model(resolve(config), config)
    assert await try_model(resolve(config), config) == "ready"
