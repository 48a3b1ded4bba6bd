import json

from support.model_server import ModelServer


async def test_a_stored_key_never_comes_back_or_follows_a_new_address(api, server, home):
    stored, thread = "stored-0123456789abcdef", await api.thread()
    with ModelServer() as first, ModelServer() as second:
        first.default = second.default = "ready"
        answers = [
            await api.data("PUT", f"{thread}/model", baseUrl=first.url, apiKey=stored, model="one"),
            await api.data("PUT", f"{thread}/model", baseUrl=second.url, model="two", thinking="high"),
            await api.chat("/config all"),
            await api.chat("Hi"),
        ]
        assert stored in first.headers[0]["authorization"]
        assert [request["model"] for request in second.requests] == ["two", "two"]
        assert "0123456789abcdef" not in json.dumps([answers, second.headers])
        assert (await api.data("PUT", f"{thread}/model", model="one"))["model"] == "one"
    assert stored in (home / ".jace" / "config.toml").read_text()


async def test_a_connection_that_fails_is_not_saved_and_its_key_is_not_echoed(api, server, home):
    server.key = "another"
    change = {"baseUrl": server.url, "apiKey": "typed-0123456789", "model": "one"}
    response = await api.put(f"{await api.thread()}/model", json=change)
    assert response.status_code == 400
    assert "typed-0123456789" not in response.text
    assert not (home / ".jace" / "config.toml").exists()
