"""`tapeline sync`, and Binance's archive behind it."""

import json

import numpy as np
import pytest

from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, iso
from tests.support.bars import ms, random_bars
from tests.support.command import tapeline
from tests.support.exchange.replies import Reply
from tests.support.shared import shared_file

SPOT, PERPETUAL = "BINANCE:BTCUSDT", "BINANCE:BTCUSDT.P"
JANUARY = {"since": "2025-01-01", "until": "2025-02-01"}
BARS = random_bars(31 * 288, "5m", start="2025-01-01")
METRICS = (
    "create_time,symbol,sum_open_interest,sum_open_interest_value,count_toptrader_long_short_ratio,"
    "sum_toptrader_long_short_ratio,count_long_short_ratio,sum_taker_long_short_vol_ratio"
)


def sync(server, **arguments):
    steps = []
    while arguments:
        reply = server.http.post("/v1/sync", json=arguments)
        assert reply.status_code == 200, reply.text
        steps.append(reply.json()["step"])
        arguments = reply.json()["next"]
    return steps


def bars_file(bars, scale=1):
    names = (
        "open",
        "high",
        "low",
        "close",
        "volume",
        "open",
        "quote_volume",
        "trades",
        "buy_volume",
    )
    table = zip((bars.time * scale).tolist(), *(bars[name].tolist() for name in names), strict=True)
    return "\n".join(",".join(map(str, [*row, 0, 0])) for row in table)


@pytest.mark.parametrize(
    ("market", "folder", "scale", "header"),
    [(SPOT, "spot", 1000, ""), (PERPETUAL, "futures/um", 1, "open_time,open,high\n")],
)
def test_a_month_of_bars_is_one_file_and_its_holes_come_from_the_api(
    server, exchange, market, folder, scale, header
):
    exchange.add(market, "5m", BARS)
    lacking = BARS.take(BARS.time // DAY_MS != ms("2025-01-20") // DAY_MS)
    path = f"{folder}/monthly/klines/BTCUSDT/5m/BTCUSDT-5m-2025-01.zip"
    exchange.data["archive"] = {path: header + bars_file(lacking, scale)}
    (step,) = sync(server, symbol=market, timeframe="5m", data=["bars"], **JANUARY)
    assert step["rows"] == len(BARS) and exchange.count("interval=5m") == 1

    sync(server, symbol=market, timeframe="5m", data=["bars"], **JANUARY)
    asked = {"symbol": market, "timeframe": "5m", "limit": 1000, "until": "2025-01-21"}
    rows = server.http.get("/v1/klines/history", params=asked).json()["data"]
    expected = BARS.between(0, ms("2025-01-21") + 1).last(1000)
    for name in ("close", "buy_volume"):
        np.testing.assert_allclose([row[name] for row in rows], expected[name][::-1])
    assert (exchange.count(".zip"), exchange.count("interval=5m")) == (2, 1)


def test_a_month_with_no_file_comes_from_the_api(server, exchange):
    exchange.add(SPOT, "5m", BARS)
    (step,) = sync(server, symbol=SPOT, timeframe="5m", **JANUARY)
    assert step["rows"] == len(BARS)


@pytest.mark.parametrize(
    ("fault", "where", "code"),
    [
        (Reply("0" * 64), "CHECKSUM", "upstream_invalid"),
        ("html", ".zip", "upstream_invalid"),
        ("rate_limit", ".zip", "rate_limited"),
        (None, None, "upstream_invalid"),
    ],
)
def test_a_bad_file_is_refused(server, exchange, fault, where, code):
    exchange.add(SPOT, "5m", BARS)
    text = bars_file(BARS) if fault else "1735689600000,1,2"
    exchange.data["archive"] = {"spot/monthly/klines/BTCUSDT/5m/BTCUSDT-5m-2025-01.zip": text}
    if fault:
        exchange.fail(fault, where)
    reply = server.http.post("/v1/sync", json={"symbol": SPOT, "timeframe": "5m"} | JANUARY)
    assert reply.json()["error"]["code"] == code


def test_the_archives_own_example_row(server, exchange):
    exchange.add(SPOT)
    row = shared_file("responses/binance-bulk/spot_klines_us.csv").read_text()
    exchange.data["archive"] = {"spot/monthly/klines/BTCUSDT/15m/BTCUSDT-15m-2025-01.zip": row}
    sync(server, symbol=SPOT, timeframe="15m", **JANUARY)
    answer = server.call("get_market_data", symbol=SPOT, klines=True, timeframe="15m", **JANUARY)
    (bar,) = answer["data"]["klines@15m"]
    assert (bar["time"], bar["buy_volume"]) == ("2025-01-01T00:00:00.000Z", 401.82)


@pytest.mark.parametrize("shift_ms", [0, 5 * MINUTE_MS], ids=["stamped at start", "stamped at end"])
def test_open_interest_from_before_the_apis_thirty_days(server, exchange, shift_ms):
    exchange.add(PERPETUAL, "5m", BARS)
    day_ms = ms("2025-01-10")
    lines = [
        f"{iso(day_ms + n * 5 * MINUTE_MS + shift_ms)[:19].replace('T', ' ')},BTCUSDT,"
        f"{0 if n == 11 else 1000 + n},1,2.5,,1.5,1"
        for n in range(288)
    ]
    path = "futures/um/daily/metrics/BTCUSDT/BTCUSDT-metrics-2025-01-10.zip"
    exchange.data["archive"] = {path: "\n".join([METRICS, *lines])}
    window = {"symbol": PERPETUAL, "since": "2025-01-09", "until": "2025-01-12"}
    asked = window | {"timeframe": "1h", "oi": True, "long_short_ratio": True}
    assert (
        "tapeline sync" in server.call("get_market_data", **asked)["provenance"]["oi@1h"]["detail"]
    )

    sync(server, data=["open_interest"], **window)
    data = server.call("get_market_data", **asked)["data"]
    assert [(row["time"], row["oi"]) for row in data["oi@1h"]] == [
        (iso(day_ms + hour * HOUR_MS), 1011 + 12 * hour) for hour in range(23, 0, -1)
    ]
    ratios = data["long_short_ratio@1h"][0]
    assert (ratios["account_ratio"], ratios["top_account_ratio"]) == (1.5, 2.5)
    assert ratios["top_position_ratio"] is None


def test_the_command_stores_what_then_serves_offline(exchange):
    exchange.add(SPOT, "5m", BARS)
    exchange.add(PERPETUAL, funding=[(ms("2025-01-05"), 0.0001), (ms("2025-01-05T08:00"), 0.0002)])
    window = ("--since", "2024-06-01", "--until", "2025-02-01", "--data", "bars,funding")
    done = tapeline("sync", "BTCUSDT", *window, "--json", upstream_relay=exchange.url)
    held = {row["data"]: (row["market"], row["rows"]) for row in json.loads(done.stdout)["data"]}
    assert held == {"bars": (SPOT, 31 * 24), "funding": (PERPETUAL, 2)}
    asked = json.dumps({"symbol": SPOT, "funding_rate": True} | JANUARY)
    answer = json.loads(tapeline("call", "get_market_data", asked, "--offline").stdout)
    assert [row["rate_pct"] for row in answer["data"]["funding_rate"]] == [0.02, 0.01]
