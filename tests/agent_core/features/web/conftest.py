import pytest

from support.sites import Site


@pytest.fixture
def site():
    with Site() as running:
        yield running


@pytest.fixture
def other_site():
    with Site() as running:
        yield running


@pytest.fixture
def fetcher(make_agent, site):
    """`fetch = await fetcher(timeout=1)` gives a function that fetches, with `site` on the allow-list."""

    async def make(**settings):
        agent = await make_agent({"web": {"allow_hosts": [site.host], **settings}})
        return lambda url, **more: agent.call("web_fetch", {"url": url, **more})

    return make
