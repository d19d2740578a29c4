import asyncio

import pytest

from tapeline.fields.recorder import Recorder
from tapeline.net.network import Rate
from tapeline.sources.datasets import Publisher
from tests.fields.published.expected import BARS, DOLLAR_INDEX
from tests.support.bars import random_bars

CONTACT = "trader@example.com"


def add_markets(exchange):
    for instrument, bars in BARS.items():
        exchange.add(instrument, "1d", bars)
    exchange.add("YAHOO:DX-Y.NYB", "1d", DOLLAR_INDEX)
    exchange.add("YAHOO:AAPL", "1d", random_bars(50, "1d"), calendar="XNYS")


def record(server, minutes):
    """Move the clock, and do the recorder's round."""
    server.clock.advance(60 * minutes)
    server.run(lambda parts: parts[Recorder].record())


@pytest.fixture(autouse=True, scope="module")
def _unhurried():
    """Our rate limits and the recorder's rounds go by real time, while these tests skip hours."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Publisher, "upstream", _upstream)
        patch.setattr(Recorder, "run", lambda *_: asyncio.Event().wait())
        yield


def _upstream(publisher, web):
    return web.network.upstream(publisher.title, Rate(10_000, 10_000), publisher.transport)


@pytest.fixture
def server(exchange, serve):
    add_markets(exchange)
    return serve(upstream_relay=exchange.url, sec_contact=CONTACT, venues=["BINANCE"])
