import pytest

from tapeline.core.settings import Settings
from tapeline.net.network import Network
from tapeline.sources.catalogue import build_sources
from tests.support.bars import ms
from tests.support.clock import ManualClock
from tests.support.exchange import Exchange


@pytest.fixture
def clock():
    return ManualClock(ms("2026-05-01T10:30"))


@pytest.fixture
def exchange(clock):
    with Exchange(clock) as exchange:
        yield exchange


@pytest.fixture
async def network(exchange, clock):
    network = Network(Settings(upstream_relay=exchange.url, upstream_timeout_s=60), clock)
    yield network
    await network.aclose()


@pytest.fixture
async def sources(network, clock):
    sources = build_sources(network, Settings(), clock)
    yield {source.name: source for source in sources}
    for source in sources:
        await source.aclose()
