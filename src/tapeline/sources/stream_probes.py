"""For `tapeline doctor`: whether each venue's stream can be reached and understood from here."""

import asyncio
from contextlib import suppress

from tapeline.core.settings import Settings
from tapeline.net import failures
from tapeline.net.network import Network
from tapeline.sources.catalogue import VENUES
from tapeline.sources.probes import Probe
from tapeline.sources.stream import TRADES, Subscribed, Trade
from tapeline.sources.venue import Venue

_TRADE_PATIENCE_S = 3
_BITCOIN = {
    "coinbase": "BTC-USD",
    "hyperliquid": "BTC",
    "kraken": "BTC/USD",
    "okx-spot": "BTC-USDT",
    "okx-swap": "BTC-USDT-SWAP",
}


def _probe(venue: type[Venue]) -> Probe:
    stream, symbol = venue.stream, _BITCOIN.get(venue.name, "BTCUSDT")

    async def ask(network: Network, _settings: Settings) -> str:
        name, is_granted = f"{venue.title}'s stream", False
        async with network.upstream(venue.title, venue.rate).socket(stream.url) as socket:
            await socket.send(stream.request([(symbol, TRADES)], True, 1))
            with suppress(TimeoutError), failures.parsing(name):
                async with asyncio.timeout(network.timeout_s) as deadline:
                    async for frame in socket:
                        for event in stream.events(frame):
                            if isinstance(event, Trade):
                                return f"{symbol} traded at {event.price:,.6g}"
                            if isinstance(event, Subscribed):
                                is_granted = True
                                now = asyncio.get_running_loop().time()
                                deadline.reschedule(now + _TRADE_PATIENCE_S)
        if not is_granted:
            raise failures.invalid(name, f"no acceptance of a subscription to {symbol}")
        return f"subscribed; no trade of {symbol} within {_TRADE_PATIENCE_S} s"

    return Probe(f"{venue.name}/stream", "price_volume", ask)


PROBES = [_probe(venue) for venue in VENUES]
