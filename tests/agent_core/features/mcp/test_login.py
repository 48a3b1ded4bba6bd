"""Signing in to a server with OAuth, from the command to the next session."""

import pytest

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.features.mcp.doctor import findings as check_servers
from support.mcp_setup import called, servers
from support.mcp_shop import TOKEN, shop
from support.mcp_sign_in import SIGN_IN, log_in
from support.runs import notices
from support.tool_calls import lay_out

FILE = ".jace/state/mcp/credentials.json"


async def test_a_login_lasts_for_later_sessions_until_the_logout(with_servers, server, home):
    async with shop(for_strangers=SIGN_IN) as port:
        entry = {"url": f"http://127.0.0.1:{port}/mcp"}
        agent = await with_servers(a=entry)
        await servers(agent)["a"].settled()
        assert "/mcp login a" in notices(agent)
        assert "a is ready" in await log_in(agent, "a")
        assert (home / FILE).stat().st_mode & 0o077 == 0
        await agent.close()

        later = await with_servers(a=entry)
        assert await called(later, server, "mcp__a__grow") == "grown"
        await run_command(later, "/mcp logout a")
        assert TOKEN not in (home / FILE).read_text()
        assert "/mcp login a" in (await run_command(later, "/mcp restart a")).report.text
        await later.close()


async def test_a_sign_in_is_named_by_the_doctor_and_confirmed_when_done(with_servers):
    async with shop(for_strangers=SIGN_IN) as port:
        agent = await with_servers(a={"url": f"http://127.0.0.1:{port}/mcp"})
        await servers(agent)["a"].settled()
        (finding,) = [finding async for finding in check_servers(agent.config, 60, None)]
        assert "jace -p '/mcp login a'" in finding.fix
        await log_in(agent, "a")
        assert "Signed in to the MCP server a." in notices(agent)
        assert not servers(agent)["a"].wants_sign_in
        await agent.close()


async def test_sign_ins_of_a_newer_jace_stop_the_server_at_once_and_stay(with_servers, home):
    lay_out(home, {FILE: (newer := '{"version": 99}')})
    async with shop(for_strangers=SIGN_IN) as port:
        agent = await with_servers(a={"url": f"http://127.0.0.1:{port}/mcp"})
        await servers(agent)["a"].settled()
        assert "Upgrade Jace" in notices(agent) and "started again" not in notices(agent)
        assert "Upgrade Jace" in (await run_command(agent, "/mcp logout a")).report.text
    assert (home / FILE).read_text() == newer


def cross_app(port, **changes):
    site = f"http://127.0.0.1:{port}"
    oauth = {"grant": "cross_app", "clientId": "jace-1", "idpEndpoint": f"{site}/idp", "idToken": "current9Zq4Xw7Lk2"}
    return {"url": f"{site}/mcp", "oauth": oauth | changes}


async def test_an_id_token_signs_in_through_the_identity_provider(with_servers, server, home):
    async with shop(for_strangers=SIGN_IN) as port:
        agent = await with_servers(a=cross_app(port))
        assert await called(agent, server, "mcp__a__grow") == "grown"
        await agent.close()
    assert "current9Zq4Xw7Lk2" not in (home / FILE).read_text()


async def test_a_secret_does_not_follow_a_server_to_another_issuer_unless_that_is_named(with_servers, monkeypatch):
    async def start(**changes):
        agent = await with_servers(a=cross_app(port, **changes))
        await servers(agent)["a"].settled()
        state = servers(agent)["a"].state
        await agent.close()
        return state, notices(agent)

    async with shop(for_strangers=SIGN_IN) as port:
        assert [(await start())[0] for _ in range(2)] == ["ready", "ready"]
        monkeypatch.setenv("ISSUER_PATH", "/other")
        state, told = await start()
        assert state == "failed" and "your secret was not sent" in told
        assert (await start(issuer=f"http://127.0.0.1:{port}/other"))[0] == "ready"


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"idToken": "expired9Zq4Xw7Lk2"}, 'is too old. Check "idpEndpoint", and renew "idToken"'),
        ({"idToken": "misread9Zq4Xw7Lk2"}, "gave no assertion"),
        ({"idToken": "", "clientId": ""}, "needs clientId, idToken"),
        ({"idpEndpoint": "idp/token"}, "must start with https://"),
        ({"grant": "password"}, "The grants are"),
    ],
)
async def test_a_grant_that_cannot_work_stops_the_server_and_says_why(with_servers, changes, told):
    async with shop(for_strangers=SIGN_IN) as port:
        agent = await with_servers(a=cross_app(port, **changes))
        await servers(agent)["a"].settled()
        assert told in notices(agent)
        assert "9Zq4Xw7Lk2" not in notices(agent) and "started again" not in notices(agent)
        await agent.close()
