import pytest


@pytest.fixture
def start(make_agent):
    """An agent whose previews are agreed to."""

    async def make(flags=None, **options):
        return await make_agent(flags or {}, **{"answers": "yes", **options})

    return make


@pytest.fixture
async def agent(start):
    return await start()
