import pytest

from support.tool_calls import Hands


@pytest.fixture
async def hands(make_agent, server):
    return Hands(await make_agent({"snapshots.enabled": False, "checks.enabled": False}, answers="yes"), server)
