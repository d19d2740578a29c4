import pytest

from tests.support.paper import Pit


@pytest.fixture
def pit(server, exchange):
    return Pit(server, exchange)
