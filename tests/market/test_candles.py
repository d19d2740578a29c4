import asyncio

import httpx2
import pytest

from tapeline.core.series import PRICE_COLUMNS
from tapeline.core.times import HOUR_MS
from tests.support.bars import ms, random_bars
from tests.support.server import http_client
from tests.support.shared import real_bars


def test_candles_reach_a_client_and_survive_a_restart(server, exchange, database_url):
    bars = random_bars(1356)  # The last one closes half an hour before the clock's time.
    exchange.add("BINANCE:BTCUSDT", "1h", bars)
    asked = {"symbol": "BINANCE:BTCUSDT", "timeframe": "1h", "klines": 3}
    first = server.call("get_market_data", **asked)
    assert [row["close"] for row in first["data"]["klines@1h"]] == list(bars["close"][:-4:-1])
    fetches = exchange.count()
    server.restart()
    assert server.call("get_market_data", **asked) == first
    assert exchange.count() == fetches


def klines(server, timeframe, since, until, symbol="BINANCE:BTCUSDT"):
    """Every row of a window, oldest first, paged as a REST client would."""
    query = {"symbol": symbol, "timeframe": timeframe, "since_ms": since, "until_ms": until}
    rows = []
    while page := server.http.get("/v1/klines", params=query | {"limit": 1000}).json()["data"]:
        rows += page
        if len(page) < 1000:
            break
        query["until_ms"] = ms(page[-1]["time"]) - 1
    return rows[::-1]


@pytest.fixture
def hours(exchange, clock):
    bars = real_bars("binance_BTCUSDT_1h", "1h")
    clock.set(int(bars.available[-1]) + HOUR_MS)
    exchange.add("BINANCE:BTCUSDT", "1h", bars)
    return bars


def test_real_hours_come_through_exactly_and_are_fetched_once(server, exchange, hours):
    window = int(hours.time[0]), int(hours.time[-1])
    rows = klines(server, "1h", *window)
    assert len(rows) == 37_919
    assert [ms(row["time"]) for row in rows] == hours.time.tolist()
    for name in ("open", "high", "low", "close", "volume", "buy_volume"):
        assert [row[name] for row in rows] == hours[name].tolist()
    fetches = exchange.count()
    server.restart()
    assert klines(server, "1h", *window) == rows
    assert exchange.count() == fetches


@pytest.mark.parametrize("timeframe", ["1d", "1w", "1mo"])
def test_resampled_hours_equal_the_exchanges_own_bars(serve, exchange, hours, timeframe):
    online = serve(upstream_relay=exchange.url)
    klines(online, "1h", int(hours.time[0]), int(hours.available[-1]))
    # Offline, only the hours are there to make longer bars from.
    rows = klines(serve(), timeframe, int(hours.time[0]), int(hours.time[-1]))
    made, own = (
        {ms(row["time"]): row for row in rows},
        real_bars(f"binance_BTCUSDT_{timeframe}", timeframe),
    )
    whole = [
        (row, int(time))
        for row, (time, close) in enumerate(zip(own.time, own.available, strict=True))
        if len(hours.between(time, close)) * HOUR_MS == close - time
    ]
    assert len(whole) == {"1d": 1579, "1w": 224, "1mo": 50}[timeframe]
    for row, time in whole:
        assert [made[time][name] for name in PRICE_COLUMNS] == [own[n][row] for n in PRICE_COLUMNS]
        assert made[time]["volume"] == pytest.approx(own["volume"][row], rel=1e-9)


async def test_a_hundred_cold_callers_cause_one_fetch(server, exchange):
    exchange.add("BINANCE:BTCUSDT", "1h", random_bars(1356))
    exchange.fail("delay", "klines", seconds=0.3)
    async with http_client(httpx2.AsyncClient, server.key, base_url=server.url) as client:
        asked = "/v1/klines?symbol=BINANCE:BTCUSDT&timeframe=1h&limit=100"
        replies = await asyncio.gather(*(client.get(asked) for _ in range(100)))
    assert {len(reply.json()["data"]) for reply in replies} == {100}
    assert (exchange.count("klines"), exchange.count("exchangeInfo")) == (1, 1)


def test_a_forming_bar_is_shown_only_if_asked_for_and_never_kept(server, exchange, clock):
    bars = random_bars(1400)
    exchange.add("BINANCE:BTCUSDT", "1h", bars)

    def newest(**more):
        asked = {"symbol": "BINANCE:BTCUSDT", "timeframe": "1h", "klines": 1}
        [row] = server.call("get_market_data", **asked, **more)["data"]["klines@1h"]
        return row["time"][11:16], row["is_closed"], row["close"]

    assert newest() == ("11:00", True, bars["close"][1355])
    assert newest(live=True)[:2] == ("12:00", False)
    clock.advance(3600)
    assert newest() == ("12:00", True, bars["close"][1356])
    assert newest(as_of="2025-03-03T12:59:59Z")[0] == "11:00"


@pytest.mark.parametrize(("timeframe", "opens"), [("1w", "2024-09-02"), ("1mo", "2024-09-01")])
def test_weeks_and_months_follow_the_calendar(demo, timeframe, opens):
    asked = {"symbol": "BTCUSDT", "timeframe": timeframe, "until_ms": ms("2024-09-04"), "klines": 1}
    [row] = demo.call("get_market_data", **asked)["data"][f"klines@{timeframe}"]
    assert row["time"].startswith(opens)


def test_any_multiple_is_served(server, exchange):
    bars = random_bars(1356)
    exchange.add("BINANCE:BTCUSDT", "1h", bars)
    [row] = klines(server, "3h", ms("2025-03-03T09:00"), ms("2025-03-03T12:00"))
    assert (row["open"], row["high"]) == (bars["open"][-3], max(bars["high"][-3:]))
    assert row["volume"] == pytest.approx(sum(bars["volume"][-3:]))
