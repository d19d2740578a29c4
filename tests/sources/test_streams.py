"""The streams' parsers on the venues' own frames. The expected values were read from the files."""

import asyncio
import json

import pytest

from tapeline.core.errors import UpstreamError
from tapeline.core.interval import MINUTE
from tapeline.sources.stream import ClosedBar, Trade
from tapeline.sources.stream_probes import PROBES
from tests.support.shared import shared_file


def events(source, name):
    lines = shared_file(f"responses/{name}.jsonl").read_text().splitlines()
    frames = [json.loads(line) for line in lines]
    bare = [frame["data"] if "stream" in frame else frame for frame in frames]
    return [event for frame in bare for event in source.stream.events(json.dumps(frame).encode())]


async def test_binance_spot_gives_trades_and_no_forming_bar(sources):
    assert events(sources["binance-spot"], "binance-spot/ws_kline_aggTrade") == [
        Trade("NKNUSDT", 0.3528, 1633998523963),
        Trade("LRCBTC", 0.00000638, 1633998534486),
    ]


async def test_binance_futures_give_the_bars_that_are_marked_closed(sources):
    source = sources["binance-usdm"]
    said = events(source, "binance-usdm/ws_kline_aggTrade")
    assert said[0] == Trade("CTKUSDT", 1.011, 1626992741421)
    closed = {event.topic: event.row for event in said if isinstance(event, ClosedBar)}
    assert len(closed) == 4
    bar = source.streamed_bar(closed["CTKUSDT", "1m"], MINUTE)
    assert (bar.time[0], bar.available[0]) == (1626992700000, 1626992760000)
    assert {name: column[0] for name, column in bar.columns.items()} == {
        "open": 1.01,
        "high": 1.012,
        "low": 1.01,
        "close": 1.012,
        "volume": 11074,
        "quote_volume": 11193.49,
        "trades": 86,
        "buy_volume": 8674,
    }


async def test_hyperliquid_gives_trades_and_passes_over_the_rest(sources):
    source = sources["hyperliquid"]
    assert events(source, "hyperliquid/ws_messages") == [Trade("FXS", 1.9008, 1730160015113)]
    assert not source.stream.events(b"Websocket connection established.")


@pytest.mark.parametrize("probe", PROBES, ids=lambda probe: probe.name)
async def test_the_doctor_hears_a_trade_or_says_why_not(probe, exchange, network, sources):
    source = sources[probe.name.partition("/")[0]]
    ticker = {"HYPERLIQUID": "BTC", "COINBASE": "BTCUSD", "KRAKEN": "BTCUSD"}.get(source.venue)
    market = exchange.add(f"{source.venue}:{ticker or 'BTCUSDT' + '.P' * source.lists_perpetuals}")
    asking = asyncio.create_task(probe.ask(network, None))
    while not exchange.live.subscribed(market.id) and not asking.done():
        await asyncio.sleep(0.005)
    exchange.live.trade(market.id, 65000)
    assert (await asking).endswith("traded at 65,000")
    exchange.fail("restricted")
    with pytest.raises(UpstreamError, match="does not serve this server's country"):
        await probe.ask(network, None)
