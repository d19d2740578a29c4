import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from tapeline.core.errors import UpstreamError
from tapeline.core.settings import Settings
from tapeline.net import network as network_module
from tapeline.net import transports
from tapeline.net.network import MAX_IN_FLIGHT, Network, Rate
from tests.support.clock import ManualClock
from tests.support.exchange import Exchange
from tests.support.exchange.replies import Reply

URL = "https://data.test/echo"
GENEROUS = Rate(1000, 1000)


@pytest.fixture
def exchange():
    with Exchange(ManualClock(0)) as exchange:
        exchange.routes["data.test/echo"] = lambda _, request: [request.query, request.body]
        yield exchange


@pytest.fixture(params=[transports.Plain, transports.Browser])
def opened(request, exchange):
    @asynccontextmanager
    async def opened(rate=GENEROUS, **settings):
        settings = {"upstream_relay": exchange.url, "upstream_timeout_s": 60} | settings
        network = Network(Settings(**settings), exchange.clock)
        yield network.upstream("Data", rate, request.param)
        await network.aclose()

    return opened


async def failure(call):
    with pytest.raises(UpstreamError) as caught:
        await call
    assert caught.value.message.startswith("Data")
    assert "secret" not in caught.value.message
    return caught.value


@pytest.mark.parametrize(
    ("relay", "url", "routed"),
    [
        (None, "https://h/p?q=1", "https://h/p?q=1"),
        ("http://relay:80/", "https://h/p?q=1", "http://relay:80/h/p?q=1"),
        ("http://relay:80", "wss://h:9443/ws", "ws://relay:80/h:9443/ws"),
        ("https://relay", "wss://h/ws", "wss://relay/h/ws"),
    ],
)
def test_the_relay_rewrites_addresses(relay, url, routed):
    assert Network(Settings(upstream_relay=relay), ManualClock(0)).route(url) == routed


async def test_get_and_post(opened):
    async with opened() as upstream:
        assert await upstream.json(URL, params={"q": "a&b=é"}) == [{"q": "a&b=é"}, None]
        assert await upstream.json(URL, body={"n": 1}) == [{}, {"n": 1}]
        assert await upstream.text(URL) == "[{},null]"


async def test_offline_makes_no_connection(opened, exchange):
    async with opened(offline=True) as upstream:
        assert (await failure(upstream.json(URL))).code == "offline"
    assert exchange.count() == 0


async def test_each_fault_has_its_code_and_passes(opened, exchange, monkeypatch):
    monkeypatch.setattr(transports, "MAX_REPLY_BYTES", 1000)
    async with opened() as upstream:
        for fault, code, words in [
            ("html", "upstream_invalid", "a web page"),
            ("cut", "upstream_invalid", "cut short"),
            ("firewall", "upstream_invalid", "HTTP 403"),
            (Reply("x" * 2000), "upstream_invalid", "too long"),
            (Reply("", 302, {"Location": "/data.test/echo"}), "upstream_invalid", "HTTP 302"),
            ("unavailable", "service_unavailable", "HTTP 503"),
            ("drop", "service_unavailable", "could not be reached"),
        ]:
            exchange.fail(fault)
            for read in (upstream.json, upstream.text):
                error = await failure(read(URL, params={"key": "secret"}))
                assert (error.code, words in error.message) == (code, True), error.message
            exchange.heal()
            assert await upstream.json(URL) == [{}, None]


async def test_silence_is_a_timeout(opened, exchange):
    exchange.fail("timeout")
    async with opened(upstream_timeout_s=0.05) as upstream:
        assert (await failure(upstream.json(URL))).code == "upstream_timeout"


@pytest.mark.parametrize("fault", ["restricted", "geo_block"])
async def test_a_refused_country_is_remembered_for_hours(opened, exchange, fault):
    exchange.fail(fault, times=1)
    async with opened() as upstream:
        for _ in range(2):
            assert (await failure(upstream.json(URL))).code == "upstream_restricted"
            exchange.clock.advance(5 * 3600)
        assert exchange.count() == 1
        assert await upstream.json(URL) == [{}, None]


async def test_a_rate_limit_holds_back_the_requests_that_wait(opened, exchange):
    exchange.fail("rate_limit", seconds=7)
    async with opened() as upstream:
        errors = await asyncio.gather(*(failure(upstream.json(URL)) for _ in range(50)))
    assert {(error.code, error.retry_after_s) for error in errors} == {("rate_limited", 7)}
    assert exchange.count() <= MAX_IN_FLIGHT


async def test_weight_past_the_burst_waits_or_is_refused(opened, exchange, monkeypatch):
    async with opened(Rate(burst=10, per_second=100)) as upstream:
        started = time.monotonic()
        await asyncio.gather(*(upstream.json(URL, weight=5) for _ in range(6)))
        assert time.monotonic() - started > 0.19
    monkeypatch.setattr(network_module, "MAX_QUEUE_S", 0.01)
    async with opened(Rate(burst=1, per_second=0.001)) as upstream:
        await upstream.json(URL)
        assert (await failure(upstream.json(URL))).code == "rate_limited"
    assert exchange.count() == 7
