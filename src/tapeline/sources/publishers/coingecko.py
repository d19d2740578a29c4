"""CoinGecko: the whole market, and each coin's supply."""

from datetime import datetime
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import quote

from msgspec import Struct

from tapeline.core.series import Series
from tapeline.core.times import HOUR_MS, MINUTE_MS, to_ms
from tapeline.net.network import Rate
from tapeline.sources.datasets import Dataset, Gauge, Publisher, Taken, Web, after, day_of, rows_of

T = TypeVar("T")
COINGECKO = Publisher(
    "CoinGecko", "tokenomics", Rate(6, 0.15), ("global_market", "tokenomics"), "credit CoinGecko"
)
STABLECOINS = frozenset(
    {
        "USDT",
        "USDC",
        "DAI",
        "USDS",
        "USDE",
        "FDUSD",
        "TUSD",
        "PYUSD",
        "USD1",
        "RLUSD",
        "USDG",
        "USDP",
    }
)
_FREE_DAYS = 365


class UnknownCoin(Exception):
    """CoinGecko lists no coin with this symbol."""


async def _get(web: Web, path: str, shape: type[T], **query: Any) -> T:
    key = web.settings.coingecko_api_key
    url = f"https://api.coingecko.com/api/v3/{path}"
    headers = {"x-cg-demo-api-key": key} if key else None
    return await COINGECKO.get(web, url, shape, params=query, headers=headers)


class _Global(Struct):
    active_cryptocurrencies: int
    total_market_cap: dict[str, float]
    total_volume: dict[str, float]
    market_cap_percentage: dict[str, float]


class _GlobalReply(Struct):
    data: _Global


async def _global(web: Web) -> Taken:
    market = (await _get(web, "global", _GlobalReply)).data
    btc, eth = market.market_cap_percentage["btc"], market.market_cap_percentage["eth"]
    if not 1 < btc + eth < 100:
        raise COINGECKO.invalid("shares of the market that are not percentages")
    return Taken(
        {
            "market_cap_total_usd": market.total_market_cap["usd"],
            "volume_total_usd": market.total_volume["usd"],
            "btc_dominance_pct": btc,
            "eth_dominance_pct": eth,
            "others_dominance_pct": 100 - btc - eth,
            "active_cryptocurrency_count": market.active_cryptocurrencies,
        }
    )


GLOBAL = Gauge(
    name="coingecko/global",
    publisher=COINGECKO,
    take=_global,
    typical={
        "market_cap_total_usd": 2.4e12,
        "volume_total_usd": 9e10,
        "btc_dominance_pct": 55,
        "eth_dominance_pct": 14,
        "others_dominance_pct": 31,
        "active_cryptocurrency_count": 17_000,
    },
    every_ms=5 * MINUTE_MS,
)


class Coin(Struct):
    id: str
    symbol: str
    name: str
    current_price: float | None
    circulating_supply: float | None
    total_supply: float | None
    max_supply: float | None
    last_updated: datetime | None


async def _markets(web: Web, **query: Any) -> list[Coin]:
    return await _get(web, "coins/markets", list[Coin], vs_currency="usd", **query)


async def by_volume(web: Web) -> list[Coin]:
    """The most traded coins of the last 24 hours, most first."""
    return await _markets(web, order="volume_desc", per_page=250)


async def _coin(web: Web, symbol: str) -> Coin:
    """Of the coins that share a symbol, the largest."""
    coins = await _markets(web, symbols=symbol.lower(), order="market_cap_desc")
    if not coins:
        raise UnknownCoin(symbol)
    if coins[0].symbol.upper() != symbol:
        raise COINGECKO.invalid(f"{coins[0].symbol[:20]!r} when asked for {symbol}")
    return coins[0]


_TYPICAL_COIN = {
    "circulating_supply": 1.9e7,
    "total_supply": 2e7,
    "max_supply": 2.1e7,
    "price_usd": 65_000.0,
}


@lru_cache(maxsize=4096)
def supply(symbol: str) -> Gauge:
    async def take(web: Web) -> Taken:
        coin = await _coin(web, symbol)
        numbers = {
            # It writes 0 for a supply that it has not verified.
            "circulating_supply": coin.circulating_supply or None,
            "total_supply": coin.total_supply or None,
            "max_supply": coin.max_supply or None,
            "price_usd": coin.current_price,
            "priced_at": to_ms(coin.last_updated) if coin.last_updated else None,
        }
        return Taken(numbers, {"coin_id": coin.id, "name": coin.name})

    return Gauge(
        name=f"coingecko/{symbol}/now",
        publisher=COINGECKO,
        take=take,
        typical=_TYPICAL_COIN,
        every_ms=5 * MINUTE_MS,
    )


class _Chart(Struct):
    prices: list[tuple[int, float | None]]
    market_caps: list[tuple[int, float | None]]


@lru_cache(maxsize=4096)
def supply_history(symbol: str) -> Dataset:
    async def fetch(web: Web, _held_ms: int | None) -> Series:
        coin = await _coin(web, symbol)
        path = f"coins/{quote(coin.id, safe='')}/market_chart"
        chart = await _get(web, path, _Chart, vs_currency="usd", days=_FREE_DAYS, interval="daily")
        caps, today_ms = dict(chart.market_caps), day_of(web.now_ms())
        # The chart has neither limit, so each is kept only with the day on which it was read.
        limits = {today_ms: (coin.total_supply or None, coin.max_supply or None)}
        return rows_of(
            tuple(_TYPICAL_COIN),
            [
                (ms, (caps.get(ms) or 0) / price or None, *limits.get(ms, (None, None)), price)
                for ms, price in chart.prices
                if price and ms == day_of(ms)
            ],
        )

    return Dataset(
        name=f"coingecko/{symbol}/daily",
        publisher=COINGECKO,
        fetch=fetch,
        typical=_TYPICAL_COIN,
        published=after(HOUR_MS),
        settles_ms=0,
        refresh_ms=6 * HOUR_MS,
    )


PROBES = [GLOBAL.probe, supply_history("BTC").probe]
