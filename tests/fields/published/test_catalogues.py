"""`get_system_info`, its routes, and the built-in watchlists."""

import pytest

from tapeline.core.errors import TapelineError
from tapeline.core.times import iso
from tapeline.research.watchlists import Watchlists
from tests.fields.driver import assert_matches
from tests.fields.published.expected import NOW, TODAY, Options, ago
from tests.support.bars import ms, random_bars
from tests.support.exchange.daily import value
from tests.support.exchange.replies import Reply


def catalogue(server, name, route, **arguments):
    answer = server.call("get_system_info", catalogs=[name], **arguments)
    assert server.http.get(route, params=arguments).json()["data"] == answer["catalogs"][name]
    return answer["catalogs"][name]


def test_macro_series(server, exchange):
    exchange.fail("unavailable", "id=M2SL")
    rows = catalogue(server, "macro_series", "/v1/macro/series", category="Liquidity")
    assert [row["series"] for row in rows] == ["WALCL", "WTREGEN", "RRPONTSYD", "M2SL"]
    latest = {"latest_value": value("WALCL", ago(5)), "latest_date": "2025-02-26"}
    assert_matches(rows[0], latest | {"frequency": "weekly", "units": "millions of USD"})
    assert_matches(rows[3], {"latest_value": None, "error": "service_unavailable"})
    assert exchange.count("fredgraph") == 5


def test_every_macro_series_can_be_asked_for(server):
    listed = [row["series"] for row in server.http.get("/v1/macro/series").json()["data"]]
    answer = server.call("get_market_data", macro=True)
    assert [row["series"] for row in answer["data"]["macro"]] == listed
    assert answer["scopes"] == {"market": ["macro"]}


def test_macro_intraday_series(server):
    server.call("get_market_data", macro_intraday=3, series="paxgusdt", timeframe="1d")
    rows = catalogue(server, "macro_intraday_series", "/v1/macro/intraday/series")
    dollar, gold = rows[:2]
    assert_matches(dollar, {"series": "DXY_ICE", "volume_kind": "none", "last_candle_at": None})
    assert_matches(gold, {"last_candle_at": iso(ago(1))})
    assert gold["history_start_date"] <= "2025-02-28"
    assert gold["timeframes"] == ["1m", "5m", "15m", "1h", "4h", "1d"]


def test_options_expiries(server):
    rows, chain = (
        catalogue(server, "options_expiries", "/v1/options/expiry", asset="btc"),
        Options(NOW),
    )
    assert_matches(rows, [chain.max_pain(expiry) for expiry in chain.expiries])
    tops = {
        "top_call_strike_usd": 86_000,
        "top_put_strike_usd": 76_000,
        "put_call_label": "bullish",
    }
    assert_matches(rows[0], tops | {"iv_atm_pct": chain.smile(chain.expiries[0])["iv_atm_pct"]})


def test_symbol_capabilities(server, exchange):
    exchange.add("BINANCE:BTCUSDT.P", "1h", random_bars(10))
    server.call("get_market_data", symbol="BINANCE:BTCUSDT", klines=1, timeframe="1d")

    def of(symbol):
        said = catalogue(server, "symbol_capabilities", "/v1/capabilities", symbol=symbol)
        return said, set(said["computed_metrics_available"])

    bitcoin, available = of("BTCUSDT")
    assert {"oi", "basis", "cvd", "options_iv", "tokenomics", "etf_fundamentals"} <= available
    assert bitcoin["computed_metrics_not_applicable"] == [
        "days_to_earnings",
        "spread_interexchange",
    ]
    assert (bitcoin["asset_class"], bitcoin["feeds_active_last_24h"]) == (
        "crypto",
        ["BINANCE:BTCUSDT"],
    )
    assert not of("PAXGUSDT")[1] & {"oi", "trades_futures", "options_iv"}
    assert of("AAPL")[1] == {"klines", "price_change", "days_to_earnings"}


def test_a_plan_blocks_fields_and_catalogues(exchange, serve):
    exchange.add("BINANCE:BTCUSDT")
    plans = {"free": {"families": ["price_volume"]}}
    bob = serve(
        upstream_relay=exchange.url, venues=["BINANCE"], plans=plans, default_plan="free"
    ).user("bob")
    said = bob.http.get("/v1/capabilities", params={"symbol": "BTCUSDT"}).json()["data"]
    assert said["blocked_by"]["options_iv"] == "plan_family"
    assert "plan_family" in bob.refusal(
        "get_system_info", catalogs=["options_expiries"], asset="BTC"
    )
    assert exchange.count("deribit") == 0


def test_the_state_of_each_source(server, exchange):
    server.call("get_market_data", fear_greed=True)
    server.clock.advance(90)
    answer = server.call("get_system_info")
    feeds = {feed["feed"]: feed for feed in answer["status"]["feeds"]}
    assert_matches(
        feeds["alternative.me"], {"age_s": 90, "threshold_s": 900, "routes": ["/v1/fear-greed"]}
    )
    assert_matches(feeds["Etherscan"], {"age_s": None, "needs": "TAPELINE_ETHERSCAN_API_KEY"})
    assert answer["pairs"] == server.http.get("/v1/symbols").json()["data"]
    assert_matches(
        answer["pairs"][0], {"symbol": "BTCUSDT", "name": "Bitcoin", "markets": ["spot"]}
    )
    exchange.fail("unavailable", "deribit")
    failed = server.call("get_system_info", catalogs=["options_expiries", "fields"], asset="BTC")
    assert (list(failed["errors"]), list(failed["catalogs"])) == (["options_expiries"], ["fields"])
    assert failed["status"]["state"] == "degraded"


def test_all_problems_come_in_one_message_before_any_fetch(server, exchange):
    catalogs = ["symbol_capabilities", "options_expiries", "macro_series"]
    message = server.refusal("get_system_info", catalogs=catalogs, asset="SOL", category="fun")
    for part in ("symbol: Needed", "BTC or ETH", "rates, inflation"):
        assert part in message
    assert not exchange.requests


def members(server, name, as_of=None):
    return server.run(lambda parts: parts[Watchlists].find("owner", name, as_of and ms(as_of)))


def test_a_stock_index_has_the_members_of_its_month(server, exchange):
    now, then = members(server, "sp500"), members(server, "NASDAQ100", "2024-06-01T12:00")
    assert now.members[:3] == ("YAHOO:AAPL", "YAHOO:BRK-B", "YAHOO:M202503")
    assert (len(now.members), now.dated_ms, now.is_built_in) == (503, ms("2025-03-01"), True)
    assert (len(then.members), then.members[2]) == (101, "YAHOO:M202405")
    with pytest.raises(TapelineError, match="2023-07-02"):
        members(server, "sp500", "2020-01-01")
    server.restart()
    assert members(server, "sp500") == now
    assert exchange.count("sp500") == 1


def test_a_list_that_cannot_be_had_is_the_last_one_and_says_so(server, exchange):
    exchange.data["newest_list"] = "2025-01"
    assert members(server, "sp500").dated_ms == ms("2025-01-01")
    for fault in (Reply("Symbol,Name\n"), Reply("Ticker\nAAPL\n"), "html", "rate_limit"):
        server.clock.advance(3600)
        exchange.fail(fault, "constituents", times=2)
        assert members(server, "sp500").provenance["stale"]
        with pytest.raises(TapelineError, match="index-constituents"):
            members(server, "nasdaq100")


def test_the_top_coins_are_listed_markets_and_dated_by_the_day(server, exchange):
    for pair in ("USDTUSDC", "WBTCUSDT", "SOLUSDC"):
        exchange.add(f"BINANCE:{pair}", "1d", random_bars(70, "1d"))
    first = members(server, "top100")
    assert first.members == ("BINANCE:BTCUSDT", "BINANCE:ETHUSDT", "BINANCE:SOLUSDC")
    server.clock.advance(5 * 86_400)
    assert members(server, "top100", "2025-03-05").dated_ms == first.dated_ms == TODAY
    assert members(server, "top100").dated_ms == ms("2025-03-08")
    with pytest.raises(TapelineError, match="first day on which this server read it"):
        members(server, "top100", "2025-03-02")
    scan = server.call("scan_markets", watchlist="top100", timeframe="1d", columns=["close"])
    assert [row["symbol"] for row in scan["rows"]] == list(first.members)
