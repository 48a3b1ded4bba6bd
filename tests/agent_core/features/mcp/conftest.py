import pytest

from support.mcp_setup import PATIENT, write_servers


@pytest.fixture
def with_servers(make_agent):
    """`await with_servers(a=scripted())` starts an agent that has them in the user's mcp.json."""

    async def make(flags=None, answers="yes", **entries):
        write_servers(**entries)
        return await make_agent(PATIENT | (flags or {}), answers=answers)

    return make
