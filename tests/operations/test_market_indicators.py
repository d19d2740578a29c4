"""`get_market_indicators`, through the real server."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tapeline.core.series import Series
from tapeline.core.times import HOUR_MS, iso
from tapeline.indicators.market_types import TYPES
from tests.indicators.harness import bars_of
from tests.indicators.reference import sheet
from tests.support.bars import ms, random_bars

ALL_TYPES = [{"id": name, "type": name} for name in TYPES]
# The type, its parameters, a file of independent values, and that file's column for each output.
INDEPENDENT = [
    ("sma", {"period": 10}, "tradingview/ma.csv", {"value": "ta.sma(close, 10)"}),
    ("ema", {}, "tradingview/ma.csv", {"value": "ta.ema(close, 20)"}),
    ("rsi", {}, "tradingview/btc_1d_ma_rsi_cmf.csv.gz", {"value": "RSI"}),
    (
        "macd",
        {},
        "tradingview/macd.csv",
        {
            name: f"ta.macd(close, 12, 26, 9).{name.removesuffix('ogram')}"
            for name in ("macd", "signal", "histogram")
        },
    ),
    (
        "bb",
        {},
        "tradingview/bb.csv",
        {x: f"ta.bb(close, 20, 2).{x}" for x in ("upper", "lower")}
        | {"middle": "ta.bb(close, 20, 2).base"},
    ),
    ("atr", {}, "tradingview/tr.csv", {"value": "ta.atr(14)"}),
    ("adx", {}, "stockcharts/adx.csv.gz", {"value": "ADX"}),
    ("stoch", {}, "stockcharts/soo.csv", {"k": "SO_SIG"}),
    ("cci", {}, "stockcharts/cci.csv", {"value": "CCI"}),
    ("willr", {"period": 20}, "tradingview/wpr.csv", {"value": "ta.wpr(20)"}),
    ("mfi", {}, "stockcharts/mfi.csv", {"value": "MFI"}),
    ("sar", {}, "tradingview/sar.csv", {"value": "ta.sar(0.02, 0.02, 0.2)"}),
    ("obv", {}, "tradingview/iii_nvi_obv.csv", {"value": "ta.obv"}),
    ("ad", {}, "tradingview/accdist_pvi_pvt_wad_wvad.csv", {"value": "ta.accdist"}),
    (
        "ichimoku",
        {},
        "skender/ichimoku.csv.gz",
        {"tenkan_sen": "tenkanSen", "kijun_sen": "kijunSen"}
        | {"senkou_a": "senkouSpanA", "senkou_b": "senkouSpanB"},
    ),
]
BANDS = {"upper": "upperBand", "middle": "centerline", "lower": "lowerBand"}


@pytest.fixture
def served(server, exchange, clock):
    """`served(bars, type)`: the outputs for those bars, listed as hours that end now."""
    tickers = iter(f"BINANCE:COIN{letter}USDT" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ")

    def listed(bars):
        time = (clock.now_ms() // HOUR_MS - np.arange(len(bars), 0, -1)) * HOUR_MS
        close = np.where(np.isnan(bars["close"]), bars["high"], bars["close"])
        columns = {"open": close, "volume": np.ones(len(bars)), **bars.columns, "close": close}
        exchange.add(symbol := next(tickers), "1h", Series(time, time + HOUR_MS, columns))
        return symbol

    def values(bars, kind, **params):
        asked = {"symbol": listed(bars), "limit": 1000, "indicators": [{"type": kind, **params}]}
        reply = server.http.post("/v1/indicators", json=asked)
        assert reply.status_code == 200, reply.text
        rows = reply.json()["data"]["indicators"][kind]["values"][::-1]
        return {name: np.array([row[name] for row in rows], float) for name in TYPES[kind].outputs}

    return values


@pytest.mark.parametrize(("kind", "params", "file", "columns"), INDEPENDENT)
def test_a_type_gives_the_independent_values(served, kind, params, file, columns):
    bars = sheet("skender/quotes.csv" if "skender" in file else file).bars
    found = served(bars, kind, **params)
    for name, title in columns.items():
        expected = sheet(file)[title]
        known = np.isfinite(expected)
        assert known.sum() > 10
        printed = 5e-5 if "stockcharts" in file else 0
        assert_allclose(found[name][known], expected[known], rtol=1e-8, atol=printed)


def test_keltner_gives_skenders_values_once_the_seeds_have_faded(served):
    found = served(sheet("skender/quotes.csv").bars, "keltner")
    for name, title in BANDS.items():
        assert_allclose(found[name][200:], sheet("skender/keltner.csv.gz")[title][200:], rtol=1e-10)


def test_donchian_gives_skenders_values_a_bar_sooner(served):
    found = served(sheet("skender/quotes.csv").bars, "donchian")
    for name, title in BANDS.items():
        assert_allclose(found[name][:-1], sheet("skender/donchian.csv.gz")[title][1:], rtol=1e-10)


def test_roc_is_the_percent_change_of_tradingviews_closes(served):
    close = sheet("tradingview/ma.csv")["close"]
    found = served(sheet("tradingview/ma.csv").bars, "roc")["value"]
    assert_allclose(found[10:], 100 * (close[10:] / close[:-10] - 1), rtol=1e-9)


def test_adosc_is_the_difference_of_two_emas_of_tradingviews_line(served):
    def ema(values, period):
        result = [values[0]]
        for value in values[1:]:
            result.append(result[-1] + 2 / (period + 1) * (value - result[-1]))
        return np.array(result)

    table = sheet("tradingview/accdist_pvi_pvt_wad_wvad.csv")
    expected = ema(table["ta.accdist"], 3) - ema(table["ta.accdist"], 10)
    assert_allclose(served(table.bars, "adosc")["value"][100:], expected[100:], rtol=1e-6)


def test_rsi_is_wilders(served):
    close = [10, 11, 12, 11, 13]
    found = served(bars_of(high=close, low=close, close=close), "rsi", period=3)["value"]
    assert_allclose(found, [np.nan] * 3 + [66.67, 83.33], atol=0.005)


def test_no_value_depends_on_the_limit(demo):
    def rows(limit):
        asked = {"symbol": "BTCUSDT", "limit": limit, "indicators": ALL_TYPES}
        found = demo.http.post("/v1/indicators", json=asked).json()["data"]["indicators"]
        return {name: one["values"] for name, one in found.items()}

    most = rows(1000)
    assert len(most) == 19
    assert not any(None in row.values() for values in most.values() for row in values)
    for limit in (1, 7, 500):
        assert rows(limit) == {name: values[:limit] for name, values in most.items()}


def test_values_stay_the_same_as_bars_arrive_and_after_a_restart(server, exchange, clock):
    exchange.add("BINANCE:BTCUSDT", "1h", random_bars(8000, start="2024-06-01"))
    asked = {"symbol": "BTCUSDT", "indicators": ALL_TYPES}
    before = server.call("get_market_indicators", **asked)["data"]["indicators"]
    clock.advance(9 * 3600)
    server.restart()
    after = server.call("get_market_indicators", **asked, limit=10)["data"]["indicators"]
    for name, one in before.items():
        then, now = one["values"][0], after[name]["values"][-1]
        assert now.pop("time") == then.pop("time")
        assert now == pytest.approx(then, rel=1e-8)


def test_the_request_on_bytnodes_page(demo):
    indicators = [
        {"id": "rsi_7", "type": "rsi", "period": 7},
        {"id": "rsi_21", "type": "rsi", "period": 21},
        {"id": "macd", "type": "macd", "fast": 12, "slow": 26, "signal": 9},
        {"id": "adx_14", "type": "adx", "period": 14},
    ]
    asked = {"symbol": "BTCUSDT", "timeframe": "1h", "limit": 60}
    answer = demo.call("get_market_indicators", **asked, indicators=indicators)
    found = answer["data"]["indicators"]
    assert list(found) == ["rsi_7", "rsi_21", "macd", "adx_14"]
    hours = [iso(ms("2025-03-03T11:00") - back * HOUR_MS) for back in range(60)]
    for one in found.values():
        assert [row["time"] for row in one["values"]] == hours
    assert list(found["macd"]["values"][0]) == ["time", "macd", "signal", "histogram"]
    assert list(found["adx_14"]["values"][0]) == ["time", "value"]
    assert found["rsi_7"]["values"] != found["rsi_21"]["values"]
    assert answer["provenance"]["simulated"]
    assert demo.call("get_market_indicators", **asked, indicators=json.dumps(indicators)) == answer


def test_short_history_is_said_and_its_warm_up_is_null(server, exchange):
    exchange.add("BINANCE:BTCUSDT", "1h", random_bars(20, start="2025-03-02T16:00"))
    answer = server.call("get_market_indicators", symbol="BTCUSDT", limit=50, indicators=["rsi"])
    values = [row["value"] for row in answer["data"]["indicators"]["rsi"]["values"]]
    assert [value is None for value in values] == [False] * 6 + [True] * 14
    assert "needed to settle" in answer["provenance"]["unsettled"]


def test_a_long_answer_is_cut_and_continues_where_it_stopped(demo):
    asked = {"symbol": "BTCUSDT", "limit": 1000, "indicators": ["rsi", "macd"]}
    whole = demo.http.post("/v1/indicators", json=asked).json()["data"]["indicators"]["rsi"]
    first = demo.call("get_market_indicators", **asked)
    cut = first["truncated"]["lists"]["data.indicators.rsi.values"]
    second = demo.call("get_market_indicators", **asked, **cut["next"])
    assert second["data"]["indicators"]["rsi"]["values"][0] == whole["values"][cut["shown"]]


def test_a_stablecoin_pair_is_not_applicable(server, exchange):
    exchange.add("BINANCE:USDCUSDT", "1h", random_bars(50))
    answer = server.call("get_market_indicators", symbol="USDCUSDT", indicators=["rsi"])
    assert answer["unavailable"] == {"rsi": "not_applicable"}


def test_every_problem_is_in_one_refusal(demo):
    indicators = [
        {"id": "a", "type": "rsii"},
        {"id": "b", "type": "rsi", "period": 1},
        {"id": "c", "type": "bb", "stdd": 2},
        {"id": "d e", "type": "sma"},
        {"type": "supertrend"},
        *[{"id": "f", "type": "ema"}] * 2,
    ]
    message = demo.refusal(
        "get_market_indicators", symbol="BTCUSDT", indicators=indicators, limit=0
    )
    for part in (
        "indicators[0].type: unknown type 'rsii'. Did you mean rsi?",
        "indicators[1].period: must be a whole number from 2",
        "indicators[2].stdd: bb has no such parameter. Did you mean std?",
        "indicators[3].id",
        "'supertrend' is served by get_indicators",
        "'f' is used twice",
        "limit",
    ):
        assert part in message


@pytest.mark.parametrize("count", [0, 51])
def test_the_number_of_indicators_is_limited(demo, count):
    indicators = [{"id": f"i{n}", "type": "sma"} for n in range(count)]
    assert "1 to 50" in demo.refusal("get_market_indicators", symbol="BTC", indicators=indicators)
