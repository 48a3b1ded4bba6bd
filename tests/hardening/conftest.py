import pytest

from support.warm import Warm


@pytest.fixture(scope="session")
def warm():
    with Warm() as running:
        yield running
