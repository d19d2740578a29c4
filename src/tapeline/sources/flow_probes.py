"""What `tapeline doctor` asks of each venue's order flow."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

from tapeline.core.instrument import Instrument
from tapeline.core.interval import HOUR
from tapeline.core.settings import Settings
from tapeline.core.times import DAY_MS, iso
from tapeline.net import failures
from tapeline.net.network import Network
from tapeline.sources.catalogue import build_sources
from tapeline.sources.flow.archive import Archive
from tapeline.sources.flow.catalogue import FLOWS
from tapeline.sources.flow.flow import Feed, Flow
from tapeline.sources.probes import Probe

_SPOT = {
    "binance-spot": "BTCUSDT",
    "bybit-spot": "BTCUSDT",
    "okx-spot": "BTC-USDT",
    "coinbase": "BTC-USD",
    "kraken": "XXBTZUSD",
}
_PERPETUALS = {
    "binance-usdm": "BTCUSDT",
    "bybit-linear": "BTCUSDT",
    "okx-swap": "BTC-USDT-SWAP",
    "hyperliquid": "BTC",
}

Question = Callable[[Flow[Any], Instrument], Awaitable[str]]


def _bitcoin(source: str) -> Instrument:
    native = (_SPOT | _PERPETUALS)[source]
    if source in _SPOT:
        return Instrument(id=source, source=source, native=native, kind="spot", asset="BTC")
    return Instrument(id=source, source=source, native=native, kind="perpetual", asset="BTC")


async def _book(flow: Flow[Any], market: Instrument) -> str:
    bids, asks = await flow.book(market)
    return f"{len(bids)} bids from {bids[0, 0]:,.6g}, {len(asks)} asks from {asks[0, 0]:,.6g}"


async def _trades(flow: Flow[Any], market: Instrument) -> str:
    rows = await flow.trades(market, 1, None)
    return f"{len(rows)} trades, the last at {rows['price'][-1]:,.6g}"


async def _last(flow: Flow[Any], feed: Feed | None, column: str) -> str:
    now_ms = flow.clock.now_ms()
    if feed is None:
        return "no history"
    rows = await feed.rows(now_ms - DAY_MS, now_ms)
    return f"{rows[column][-1]:,.6g} at {iso(rows.time[-1])}"


async def _funding(flow: Flow[Any], market: Instrument) -> str:
    coming, paid = await flow.next_funding(market), await _last(flow, flow.funding(market), "rate")
    return f"paid {paid}; coming {coming.rate:.6g} for {coming.period_h:g} h"


async def _open_interest(flow: Flow[Any], market: Instrument) -> str:
    hourly = await _last(flow, flow.open_interest(market, HOUR), "oi")
    ratio = await _last(flow, flow.positioning(market, HOUR), "account_ratio")
    return f"{await flow.current_open_interest(market):,.0f} BTC; hourly {hourly}; ratio {ratio}"


async def _liquidations(flow: Flow[Any], market: Instrument) -> str:
    if feed := flow.liquidations(market):
        now_ms = flow.clock.now_ms()
        return f"{len(await feed.rows(now_ms - HOUR.ms, now_ms))} in the last hour"
    async with aclosing(flow.liquidation_stream(market)) as stream:
        await anext(stream)
    return "the stream delivers"


def _probe(source: str, family: str, question: Question) -> Probe:
    async def ask(network: Network, settings: Settings) -> str:
        sources = {each.name: each for each in build_sources(network, settings, network.clock)}
        async with aclosing(sources[source]) as venue:
            with failures.parsing(source):
                return await question(FLOWS[source](venue, network.clock), _bitcoin(source))

    return Probe(f"{source}/{question.__name__.lstrip('_')}", family, ask)


async def _archive(network: Network, _settings: Settings) -> str:
    day_ms = (network.clock.now_ms() // DAY_MS - 3) * DAY_MS
    rows = await Archive(network).day_of_metrics(_bitcoin("binance-usdm"), day_ms)
    if not len(rows):
        raise failures.invalid("Binance's archive", f"no file for {iso(day_ms)[:10]}")
    return f"{len(rows)} readings of {iso(day_ms)[:10]}"


PROBES = [
    *(_probe(source, "microstructure", _book) for source in _SPOT | _PERPETUALS),
    *(_probe(source, "trades", _trades) for source in _SPOT | _PERPETUALS),
    *(_probe(s, "derivatives", ask) for s in _PERPETUALS for ask in (_funding, _open_interest)),
    *(_probe(s, "derivatives", _liquidations) for s in _PERPETUALS if s != "hyperliquid"),
    Probe("binance-archive/metrics", "derivatives", _archive),
]
