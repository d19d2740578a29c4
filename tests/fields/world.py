"""One pair on every venue, as plain lists and formulas that tests can work from by hand."""

import math
import random
from functools import cache

import numpy as np

from tapeline.core.series import PRICE_COLUMNS, Series
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS
from tests.support.bars import ms, random_bars

NOW = ms("2025-03-03T12:30:20")
SPOT = [f"{venue}:BTCUSDT" for venue in ("BINANCE", "COINBASE", "BYBIT", "OKX", "KRAKEN")]
BINANCE, HYPERLIQUID, BYBIT, OKX = PERPETUALS = [
    "BINANCE:BTCUSDT.P",
    "HYPERLIQUID:BTC",
    "BYBIT:BTCUSDT.P",
    "OKX:BTCUSDT.P",
]
MARKETS = SPOT + PERPETUALS
FUNDING_HOURS = {BINANCE: 8, HYPERLIQUID: 1, BYBIT: 4, OKX: 8}


def seed(market):
    return MARKETS.index(market) + 1


@cache
def minutes(market):
    """The same walk on every venue, each at its own premium and with its own volume."""
    count = 4 * 1440
    walk, own = (random_bars(count, "1m", start="2025-02-28", seed=n) for n in (0, seed(market)))
    prices = {name: np.round(500 * walk[name] + 7 * seed(market), 2) for name in PRICE_COLUMNS}
    return Series(own.time, own.available, {**own.columns, **prices})


def bar(market, start_ms, length_ms=HOUR_MS):
    part = minutes(market).between(start_ms, start_ms + length_ms)
    sums = {name: math.fsum(part[name]) for name in ("volume", "buy_volume", "trades")}
    ends = {"open": float(part["open"][0]), "close": float(part["close"][-1])}
    return sums | ends | {"high": float(max(part["high"])), "low": float(min(part["low"]))}


def oi(market, time_ms):
    return round(1000 * seed(market) + 90 * math.sin(time_ms / HOUR_MS / 3 + seed(market)), 3)


def longs(market, time_ms):
    return round(0.5 + 0.2 * math.sin(time_ms / HOUR_MS + seed(market)), 4)


@cache
def funding(market):
    step, draw = FUNDING_HOURS[market] * HOUR_MS, random.Random(seed(market))
    times = range((NOW - 500 * DAY_MS) // DAY_MS * DAY_MS, NOW + DAY_MS, step)
    return [(time, round(draw.uniform(-1, 3) * step / HOUR_MS * 1e-5, 8)) for time in times]


def coming(market):
    return seed(market) * 1e-5, FUNDING_HOURS[market]


def events(market, count, every_ms):
    """Time, price, quantity and side. No two markets share a millisecond."""
    draw = random.Random(seed(market))
    return [
        (
            NOW - n * every_ms - seed(market),
            round(draw.uniform(49_900, 50_100), 2),
            round(draw.expovariate(1), 3) + 0.001,
            draw.random() < 0.5,
        )
        for n in reversed(range(count))
    ]


@cache
def tape(market):
    return events(market, 2500, 100) if market.startswith("BINANCE") else events(market, 600, 700)


@cache
def liquidations():
    return events(OKX, 400, 3 * MINUTE_MS)


@cache
def book(market):
    """Levels 0.1 % apart; Binance's spot book reaches 6 %, and the others 1.5 %."""
    depth = 60 if market == SPOT[0] else 15
    return tuple(
        [(50_000 + sign * (50 * n + 20), seed(market) + n + (sign > 0)) for n in range(depth)]
        for sign in (-1, 1)
    )


def fill(exchange, markets=MARKETS):
    exchange.clock.set(NOW)
    for market in MARKETS:
        exchange.add(market.replace("BTC", "XYZ"))  # A venue with an empty listing has failed.
    for market in markets:
        exchange.add(market, "1m", minutes(market), book=book(market), tape=tape(market))
        if market in PERPETUALS:
            exchange.add(
                market,
                funding=funding(market),
                coming=coming(market),
                oi=lambda time_ms, market=market: oi(market, time_ms),
                longs=lambda time_ms, market=market: longs(market, time_ms),
                liquidations=liquidations(),
            )
