"""A long history, paged to its end, gives each row once."""

import numpy as np
import pytest

from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, HOUR_MS, iso
from tapeline.fields.buckets import newest
from tapeline.fields.field import Reading, catalogue
from tests.fields import world
from tests.fields.world import BYBIT, NOW, PERPETUALS
from tests.support.bars import ms, random_bars


def followed(server, path, **params):
    page = server.http.get(path, params=params).json()
    rows = page["data"]
    while page["next"]:
        page = server.http.get(page["next"]).json()
        rows += page["data"]
    return rows


@pytest.mark.parametrize("market", PERPETUALS)
def test_each_venues_funding_to_its_first_period(server, exchange, market):
    world.fill(exchange, [market])
    days = {"OKX:BTCUSDT.P": 80, "HYPERLIQUID:BTC": 70}.get(market, 400)
    first_ms = (NOW // DAY_MS - days) * DAY_MS
    paid = [(time, rate) for time, rate in world.funding(market) if time > first_ms]
    exchange.add(market, funding=paid)
    limit = 400 if days > 100 else 70
    rows = followed(server, "/v1/funding/rate/history", symbol=market, limit=limit)
    starts = range(first_ms, NOW - 8 * HOUR_MS, 8 * HOUR_MS)
    assert [row["time"] for row in rows] == [iso(start) for start in reversed(starts)]
    settled = sum(rate for time, rate in paid if time <= starts[-1] + 8 * HOUR_MS)
    assert sum(row["rate_pct"] for row in rows) == pytest.approx(100 * settled)


@pytest.mark.parametrize("order", ["desc", "asc"])
@pytest.mark.parametrize(("hole", "limit"), [(range(240, 320), 250), (range(30, 650), 20)])
def test_open_interest_across_a_hole(server, exchange, order, hole, limit):
    world.fill(exchange, [BYBIT])
    exchange.add(BYBIT, "1d", random_bars(40, "1d", start=iso((NOW // DAY_MS - 39) * DAY_MS)))
    end_ms = NOW // HOUR_MS * HOUR_MS
    ends = [end_ms - n * HOUR_MS for n in range(700) if n not in hole]
    exchange.add(BYBIT, oi=lambda time_ms: 5.0 if time_ms in ends else None)
    asked = {"symbol": BYBIT, "timeframe": "1h", "limit": limit, "since_ms": NOW - 40 * DAY_MS}
    times = [row["time"] for row in followed(server, "/v1/oi/history", order=order, **asked)]
    assert times == sorted((iso(end - HOUR_MS) for end in ends), reverse=order == "desc")


@pytest.mark.parametrize(
    "field", ["klines", "oi_change", "cvd", "basis", "heatmap_clusters", "liquidations_cumulative"]
)
def test_the_tool_pages_by_next_until_ms(demo, field):
    start_ms, until_ms = ms("2025-02-24"), ms("2025-03-02T23:00")
    arguments = {"symbol": "BTCUSDT", "timeframe": "1h", "since_ms": start_ms, field: 50}
    times, covered = [], {"next_until_ms": until_ms, "truncated": True}
    while covered["truncated"]:
        answer = demo.call("get_market_data", **arguments, until_ms=covered["next_until_ms"])
        times += [row["time"] for row in answer["data"][f"{field}@1h"]]
        covered = answer["ranges"][f"{field}@1h"]
    assert times == [iso(time) for time in range(until_ms, start_ms - 1, -HOUR_MS)]


def test_oldest_first_from_long_before_the_listing_fetches_little(server, exchange):
    exchange.add("BINANCE:BTCUSDT", "5m", random_bars(60_000, "5m", start="2024-07-01"))
    asked = {"symbol": "BINANCE:BTCUSDT", "timeframe": "5m", "since_ms": 0, "order": "asc"}
    rows = server.http.get("/v1/klines/history", params=asked).json()["data"]
    assert [row["time"] for row in rows] == [
        iso(ms("2024-07-01") + n * 300_000) for n in range(100)
    ]
    assert exchange.count("klines") < 45


def test_an_answer_cut_for_size_continues_within_its_relative_window(demo):
    arguments, times = {"symbol": "BTCUSDT", "klines": True, "last": "40h"}, []
    while True:
        answer = demo.call("get_market_data", **arguments)
        times += [row["time"] for row in answer["data"]["klines@5m"]]
        if "truncated" not in answer:
            break
        arguments |= answer["truncated"]["lists"]["data.klines@5m"]["next"]
    assert len(times) == len(set(times)) == 480
    latest = demo.call("get_market_data", symbol="BTCUSDT", klines=1000)
    assert "until_ms" in latest["truncated"]["lists"]["data.klines@1h"]["next"]


@pytest.mark.parametrize("order", ["desc", "asc"])
@pytest.mark.parametrize("limit", [1, 4, 7])
def test_rows_that_share_a_time(demo, limit, order):
    times = ms("2025-02-01") + DAY_MS * np.repeat(np.arange(6), [1, 5, 2, 9, 1, 3])
    series = Series(times, times, {"n": np.arange(len(times), dtype=float)})

    async def read(query):
        return Reading(newest(query, series), {})

    field = catalogue()["funding_rate"]
    own = field.read
    object.__setattr__(field, "read", read)
    try:
        asked = {"symbol": "BTCUSDT", "limit": limit, "order": order, "since": "2025-01-20"}
        rows = followed(demo, "/v1/funding/rate/history", **asked)
    finally:
        object.__setattr__(field, "read", own)
    assert [row["n"] for row in rows] == sorted(range(len(times)), reverse=order == "desc")
