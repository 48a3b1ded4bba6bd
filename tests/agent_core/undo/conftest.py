import pytest


@pytest.fixture
def start(make_agent):
    """An agent whose previews are agreed to, and whose commands are never slow enough to be in doubt."""

    async def make(flags=None, **options):
        return await make_agent({"snapshots.sure_seconds": 600, **(flags or {})}, **{"answers": "yes", **options})

    return make


@pytest.fixture
async def agent(start):
    return await start()
