"""Made-up daily series for the publishers' stand-ins, by a formula that a test can also call.

`exchange.data[name] = {day_ms: value}` puts other rows in a series' place.
"""

import math
from zlib import crc32

from tapeline.core.times import DAY_MS, iso
from tests.support.bars import ms

FIRST_MS = ms("2024-01-01")
LEVELS = {
    "fng": (50, 0.7),
    "cmc-fng": (50, 0.7),
    "season": (50, 0.6),
    "WALCL": (6.8e6, 0.01),
    "WTREGEN": (7e5, 0.2),
    "RRPONTSYD": (150, 0.4),
    "M2SL": (21_500, 0.002),
    "RSAFS": (7e5, 0.01),
    "VIXCLS": (19, 0.2),
    "DTWEXBGS": (125, 0.01),
    "SP500": (5900, 0.04),
    "T10Y2Y": (0.3, 0.3),
    "btc/CapMVRVCur": (2.2, 0.6),
    "btc/CapMrktCurUSD": (1.7e12, 0.1),
    "btc/PriceUSD": (80_000, 0.1),
    "eth/PriceUSD": (3000, 0.1),
    "eth/CapMrktCurUSD": (3.3e11, 0.1),
    "eth/SplyCur": (1.2e8, 2e-5),
    "eth/IssTotNtv": (2600, 0.02),
    "estimated-transaction-volume-usd": (1.6e10, 0.4),
    "n-unique-addresses": (600_000, 0.2),
    "miners-revenue": (4e7, 0.4),
    "difficulty": (1.1e14, 0.02),
    "tvl": (5e10, 0.15),
    "dex": (2e9, 0.4),
    "base-fee": (4, 0.5),
    "staked": (3.4e7, 0.01),
}


def value(name, day_ms):
    level, swing = LEVELS.get(name, (100, 0.1))
    turn = day_ms / DAY_MS + crc32(name.encode()) % 100
    exact = level * (1 + swing * (math.sin(turn / 9) + math.sin(turn * 1.7) / 4))
    return round(exact) if level in (50, 600_000) else round(exact, 4)


def days(exchange, name, lag_ms=0):
    """The rows that are out by the stand-in's clock, oldest first."""
    last_ms = exchange.clock.now_ms() - lag_ms
    rows = exchange.data.get(name)
    if rows is None:
        rows = {day: value(name, day) for day in range(FIRST_MS, last_ms + 1, DAY_MS)}
    return {day: each for day, each in rows.items() if day <= last_ms}


def date(day_ms):
    return iso(day_ms)[:10]
