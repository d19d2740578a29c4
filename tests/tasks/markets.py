"""One afternoon's markets on the stand-in exchange: real where there is real data, or all seeded.

Real: Binance's daily bars of seven coins, hourly bars of BTC and ETH, their funding from 2020 to
2023, Deribit's option chain of that afternoon, and Fear & Greed. Stood in for: 43 coins and stocks
(seeded), the perpetuals' bars (spot's), later funding (that of four years before), minute bars
(straight lines), open interest and FRED (formulas).
"""

import gzip
import json
import math

import numpy as np
import pandas as pd

from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS
from tests.support.bars import ms, random_bars, session_bars
from tests.support.exchange.venues import deribit
from tests.support.shared import real_bars, shared_file

NOW = ms("2026-03-13T19:00:30")
BEFORE_THE_CRASH = ms("2025-10-10T20:00:00")
REAL_COINS = ("BTC", "ETH", "SOL", "BNB", "XRP", "DOGE", "ADA")
COINS = (*REAL_COINS, *(f"COIN{number}" for number in range(37)))
STOCKS = ("AAPL", "MSFT", "NVDA", "JPM", "BRK-B", "SPY")
SYMBOLS = [*(f"{coin}USDT" for coin in COINS), *STOCKS]
FOUR_YEARS_MS = 1461 * DAY_MS


def open_interest(time_ms):
    return round(80_000 + 4000 * math.sin(time_ms / DAY_MS), 3)


def fill(exchange, *, real):
    for seed, coin in enumerate(COINS):
        is_real = real and coin in REAL_COINS
        seeded = random_bars(900, "1d", start="2023-10-01", seed=seed)
        bars = real_bars(f"binance_{coin}USDT_1d", "1d") if is_real else seeded
        if coin not in ("BTC", "ETH") or real:
            exchange.add(f"BINANCE:{coin}USDT", "1d", bars)
    for seed, stock in enumerate(STOCKS, 100):
        bars = session_bars("XNYS", "1d", "2023-01-01", "2026-03-20", seed=seed)
        exchange.add(f"YAHOO:{stock}", "1d", bars, calendar="XNYS")
    for seed, coin in enumerate(("BTC", "ETH")):
        seeded = random_bars(37_000, start="2022-01-01", seed=seed, price=50_000)
        bars = real_bars(f"binance_{coin}USDT_1h", "1h") if real else seeded
        funding = _real_funding(coin) if real else _seeded_funding(seed)
        exchange.add(f"BINANCE:{coin}USDT", "1h", bars)
        exchange.add(f"BINANCE:{coin}USDT", "1m", _minutes_within(bars))
        exchange.add(f"BINANCE:{coin}USDT.P", "1h", bars, funding=funding, oi=open_interest)
    summary = "www.deribit.com/api/v2/public/get_book_summary_by_currency"
    exchange.routes[summary] = lambda *_: real_option_chain() if real else _made_up_chain()
    if real:
        moods = pd.read_csv(shared_file("flow/fear_greed.csv.gz")).sort_values("timestamp")
        exchange.data["fng"] = dict(
            zip((moods.timestamp * 1000).tolist(), moods.value.tolist(), strict=True)
        )


def real_option_chain():
    with gzip.open(shared_file("flow/deribit_btc_book_summary.json.gz")) as file:
        return json.load(file)


def _made_up_chain():
    """The stand-in's own, whose expiries are a year too early."""
    rows = deribit.options("BTC", NOW)
    for row in rows:
        row["instrument_name"] = row["instrument_name"].replace("25-", "26-", 1)
    return {"result": rows}


def _minutes_within(hours):
    """Straight lines from each hour's close to the next, for eight days before both moments."""
    spans = [
        (end - 8 * DAY_MS, end + HOUR_MS) for end in (BEFORE_THE_CRASH, NOW // HOUR_MS * HOUR_MS)
    ]
    time = np.concatenate([np.arange(*span, MINUTE_MS) for span in spans])
    opens, closes = (
        np.interp(at, hours.available, hours["close"]).round(2) for at in (time, time + MINUTE_MS)
    )
    columns = {"open": opens, "high": np.fmax(opens, closes), "low": np.fmin(opens, closes)}
    return Series(time, time + MINUTE_MS, columns | {"close": closes, "volume": np.ones(len(time))})


def _real_funding(coin):
    table = pd.read_csv(shared_file(f"flow/binance_{coin}USDT_funding.csv.gz"))
    paid = list(
        zip((table.funding_time // HOUR_MS * HOUR_MS).tolist(), table.funding_rate, strict=True)
    )
    return paid + [(time + FOUR_YEARS_MS, rate) for time, rate in paid]


def _seeded_funding(seed):
    times = range(ms("2021-12-01"), ms("2026-04-01"), 8 * HOUR_MS)
    rates = np.random.default_rng(seed).normal(5e-5, 1e-4, len(times)).round(8)
    return list(zip(times, rates.tolist(), strict=True))
