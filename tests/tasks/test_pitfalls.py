"""Mistakes that users of similar software have met, seen from a client's seat."""

import csv
import json

import pytest

from tapeline.core.times import HOUR_MS, iso
from tests.support.alerts import Stream, firings, wait_until_watched
from tests.support.bars import ms, random_bars, session_bars
from tests.support.exchange.replies import Reply
from tests.support.runs import finished
from tests.support.server import ACCEPT_BOTH, http_client


def candles(server, symbol, timeframe, count=1, **more):
    answer = server.call(
        "get_market_data", symbol=symbol, timeframe=timeframe, klines=count, **more
    )
    return answer, answer["data"][f"klines@{timeframe}"]


def add_stock(exchange, ticker, calendar="XNYS", seed=0, **facts):
    bars = session_bars(calendar, "1d", "2023-01-01", "2025-03-01", seed=seed)
    exchange.add(f"YAHOO:{ticker}", "1d", bars, calendar=calendar, facts=facts)
    return bars


def test_the_newest_closed_bar_is_the_same_whether_or_not_a_venue_sends_the_forming_one(
    server, exchange
):
    bars = random_bars(13, start="2025-03-03")
    exchange.add("BINANCE:BTCUSDT", "1h", bars)
    exchange.add("BYBIT:BTCUSDT", "1h", bars.take(slice(12)))
    for venue in ("BINANCE", "BYBIT"):
        [row] = candles(server, f"{venue}:BTCUSDT", "1h")[1]
        assert (row["time"], row["close"]) == ("2025-03-03T11:00:00.000Z", bars["close"][11])


def test_twelve_hours_of_kraken_never_pass_for_seventy_two(server, exchange, clock):
    exchange.add("KRAKEN:BTCUSD", "1m", random_bars(6000, "1m", start="2025-02-27T12:00"))
    since_ms = clock.now_ms() - 72 * HOUR_MS
    asked = {"symbol": "KRAKEN:BTCUSD", "timeframe": "1m", "klines": "true", "since_ms": since_ms}
    answer = server.http.get("/v1/snapshot", params=asked).json()
    covered = answer["ranges"]["klines@1m"]
    assert covered["points"] <= 720 and not covered["truncated"]
    assert covered["first"] >= iso(clock.now_ms() - 12 * HOUR_MS)
    run = finished(
        server,
        source="plot(close)",
        instrument="KRAKEN:BTCUSD",
        timeframe="1m",
        window={"last": "3d"},
    )
    assert run["summary"]["window"]["from"] == covered["first"]
    assert covered["first"] in " ".join(run["summary"]["warnings"])
    assert exchange.count("OHLC") < 6


def test_share_classes_have_two_spellings_and_a_london_listing_has_one(server, exchange):
    add_stock(exchange, "BRK-B")
    add_stock(exchange, "VOD", seed=1)
    london = add_stock(exchange, "VOD.L", "XLON", seed=2, exchangeName="LSE")
    assert candles(server, "BRK.B", "1d", 5)[1] == candles(server, "BRK-B", "1d", 5)[1]
    answer, [row] = candles(server, "VOD.L", "1d")
    assert (answer["instrument"], row["close"]) == ("YAHOO:VOD.L", london["close"][-1])
    assert "invalid_symbol" in server.refusal("get_market_data", symbol="BRK.Q", klines=1)


def test_a_rate_limit_says_how_long_to_wait_and_then_the_symbol_works(server, exchange, clock):
    bars = add_stock(exchange, "MSFT")
    exchange.fail(Reply("Too Many Requests", 429), "MSFT", times=1)
    text = server.refusal("get_market_data", symbol="MSFT", timeframe="1d", klines=1)
    assert "60 s" in text and text.endswith("[code: rate_limited]")
    clock.advance(60)
    assert candles(server, "MSFT", "1d")[1][0]["close"] == bars["close"][-1]


def test_two_years_of_five_stocks_fit_and_say_how_to_get_the_rest(server, exchange):
    tickers = ["AAPL", "MSFT", "NVDA", "JPM", "KO"]
    held = {name: add_stock(exchange, name, seed=seed) for seed, name in enumerate(tickers)}
    asked = {"symbol": ",".join(tickers), "timeframe": "1d", "klines": True, "since": "2023-03-01"}
    text = server.result("get_market_data", **asked).content[0].text
    assert len(text.encode()) <= 40_000
    answer, days = json.loads(text), len(held["KO"].between(ms("2023-03-01"), ms("2026-01-01")))
    for name, bars in held.items():
        rows = answer["data"][f"{name}/klines@1d"]
        cut = answer["truncated"]["lists"][f"data.{name}/klines@1d"]
        assert (cut["shown"], cut["of"]) == (len(rows), days)
        assert rows[-1]["close"] == bars["close"][-len(rows)]
    following = server.call("get_market_data", **asked | cut["next"])["data"]["KO/klines@1d"]
    assert following[0]["close"] == held["KO"]["close"][-len(rows) - 1]
    with http_client() as nobody:
        whole = nobody.get(answer["truncated"]["link"]).text
    assert len(list(csv.DictReader(whole.splitlines()))) == 5 * days


def test_undefined_figures_are_null_for_a_strict_parser(demo):
    asked = {"source": "enter_long(close > 1e9)\nplot(close / 0)", "instrument": "BTCUSDT"}
    run = finished(demo, **asked)["id"]
    texts = demo.result("get_run", run=run).content[0].text, demo.http.get(f"/v1/runs/{run}").text
    for text in texts:
        summary = json.loads(text, parse_constant=pytest.fail)["summary"]
        assert (summary["win_rate_pct"], summary["profit_factor"]) == (None, None)
    page = demo.call("get_run", run=run, csv=True)
    assert (page["total"], page["csv"], page["next_cursor"]) == (0, "", None)


def test_a_price_that_stays_past_its_level_fires_once_even_with_repeat(server, exchange):
    market = exchange.add("BINANCE:BTCUSDT").id
    exchange.live.close_bars(market, "1m", [99.0])
    exchange.live.trade(market, 99.0)
    for condition in ({"price_above": 100}, {"price_below": 90}):
        server.call("set_alert", symbol="BTCUSDT", condition=condition, repeat=True)
    server.call("subscribe_notifications", alert_types=["price_below"])
    wait_until_watched(server)
    with Stream(server) as stream:
        exchange.live.trade(market, 101.0, 102.0, 103.0, 89.0)
        assert stream.params(1)[0]["condition"] == {"type": "price_below", "threshold": 90}
    assert [row["value"] for row in firings(server, 2)] == [101, 89]


def test_a_series_is_its_own_scope_and_a_market_is_a_routes_suffix(demo):
    answer = demo.call(
        "get_market_data", symbol="BTCUSDT", series="dgs10", macro=1, cvd=1, market="spot"
    )
    assert answer["scopes"] == {"series:DGS10": ["macro"], "symbol:BTCUSDT": ["cvd@1h"]}

    def net(path):
        rows = demo.http.get(path, params={"symbol": "BTCUSDT", "limit": 1}).json()["data"]
        return rows[0]["net_volume"]

    assert answer["data"]["cvd@1h"][0]["net_volume"] == net("/v1/cvd/spot") != net("/v1/cvd")


@pytest.mark.parametrize("path", ["/mcp", "/v1/mcp"])
def test_an_id_may_be_text_and_a_result_is_one_compact_text(demo, path):
    params = {"name": "list_instruments", "arguments": {"q": "bitcoin", "limit": 1}}
    message = {"jsonrpc": "2.0", "id": "call-2", "method": "tools/call", "params": params}
    reply = demo.http.post(path, json=message, headers={"accept": ACCEPT_BOTH}).json()
    [item] = reply["result"]["content"]
    assert (reply["id"], item["type"]) == ("call-2", "text")
    assert item["text"] == json.dumps(json.loads(item["text"]), separators=(",", ":"))
