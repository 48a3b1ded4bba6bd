import pytest

from support.plans import Cast


@pytest.fixture
def cast(server):
    return Cast(server)
