"""What each publisher's bad replies come to: a named error, stale rows, and never a number."""

from typing import NamedTuple

import pytest

from tapeline.core.times import DAY_MS
from tests.fields.published.conftest import CONTACT, add_markets
from tests.fields.published.expected import NOW, ago
from tests.support.clock import ManualClock
from tests.support.exchange import Exchange
from tests.support.exchange.replies import Reply
from tests.support.exchange.venues.onchain import ETHERSCAN_KEY
from tests.support.server import Server

OK = {"status": {"error_code": 0}}
BTC = {"asset": "BTC"}


class Route(NamedTuple):
    title: str
    where: str
    field: str
    empty: object
    changed: object
    """Still well formed, but with a key renamed or a unit changed."""
    arguments: dict = {}  # noqa: RUF012


def mood(**changed):
    row = {"value": "50", "value_classification": "Neutral", "timestamp": str(NOW // 1000)}
    return {"data": [row | changed], "metadata": {"error": None}}


ROUTES = [
    Route("alternative.me", "fng", "fear_greed", mood() | {"data": []}, mood(timestamp=str(NOW))),
    Route(
        "FRED",
        "fredgraph",
        "macro",
        "observation_date,WALCL\n",
        "observation_date,WALCL\n2025-02-26,6766.1\n",
        {"series": "WALCL"},
    ),
    Route(
        "Coin Metrics",
        "asset-metrics",
        "btc_mvrv",
        {"data": []},
        {"data": [{"asset": "btc", "time": "2025-03-01T00:00:00Z", "MVRV": "2.1"}]},
    ),
    Route(
        "blockchain.com",
        "charts",
        "btc_active_addresses",
        {"period": "day", "values": []},
        {"period": "hour", "values": [{"x": ago(2) // 1000, "y": 30_000}]},
    ),
    Route("DefiLlama", "ChainTvl", "eth_defi", [], [{"date": ago(2), "tvl": 5e10}]),
    Route(
        "The Ethereum node",
        "eth_feeHistory",
        "eth_gas",
        {"result": {"baseFeePerGas": [], "gasUsedRatio": [], "reward": []}},
        {"error": {"code": -32601, "message": "the method does not exist"}},
    ),
    Route(
        "ultrasound.money",
        "base-fee",
        "eth_gas_momentum",
        {"since_burn": []},
        {"since_burn": [{"timestamp": "2025-03-01T00:00:00Z", "gwei": 2}]},
    ),
    Route(
        "validatorqueue.com",
        "historical_data",
        "eth_staking",
        [],
        [{"date": "2025-03-01", "staked": 3.4e7, "supply": 1.2e8}],
    ),
    Route(
        "mempool.space",
        "difficulty-adjustment",
        "btc_network",
        {},
        {
            "progressPercent": 25,
            "difficultyChange": 1,
            "remainingBlocks": 1512,
            "remainingTime": 907_200,
            "nextRetargetHeight": 887_040,
        },
    ),
    Route(
        "CoinGecko",
        "v3/global",
        "global_market",
        {"data": {}},
        {
            "data": {
                "active_cryptocurrencies": 1,
                "total_market_cap": {"usd": 3e12},
                "total_volume": {"usd": 1e11},
                "market_cap_percentage": {"btc": 0.58, "eth": 0.09},
            }
        },
    ),
    Route(
        "CoinMarketCap",
        "cmc100",
        "cmc100",
        OK | {"data": []},
        {"status": {"error_code": "500", "error_message": "The system is busy"}},
    ),
    Route(
        "SEC EDGAR",
        "companyfacts",
        "etf_fundamentals",
        {"facts": {}},
        {"facts": {"us-gaap": {"AssetsNet": {"units": {"USD": [{"end": "2024-12-31", "v": 1}]}}}}},
        BTC | {"ticker": "IBIT"},
    ),
    Route(
        "Deribit",
        "book_summary",
        "options_summary",
        {"result": []},
        {"result": [{"instrument_name": "BTC-28MAR25-80000-C", "oi": 5}]},
        BTC,
    ),
    Route(
        "Yahoo Finance",
        "quoteSummary",
        "days_to_earnings",
        {"quoteSummary": {"result": [{}]}},
        {"quoteSummary": {"result": [{"calendarEvents": {"earnings": {"earningsDate": [NOW]}}}]}},
        {"symbol": "AAPL"},
    ),
]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """One server for all, since each test has a publisher of its own."""
    clock, home = ManualClock(NOW), tmp_path_factory.mktemp("failures")
    with Exchange(clock) as exchange:
        add_markets(exchange)
        settings = {"upstream_relay": exchange.url, "sec_contact": CONTACT, "venues": ["BINANCE"]}
        with Server(clock, home=home, **settings) as server:
            yield server, exchange


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.title)
def test_a_bad_reply_is_a_named_error_and_then_stored_rows_are_marked_stale(world, route):
    server, exchange = world
    asked = {route.field: True, **route.arguments}

    def refusal(fault):
        exchange.heal()
        exchange.fail(fault, route.where)
        message = server.refusal("get_market_data", **asked)
        assert route.title in message
        return message

    for fault in (Reply(route.empty), Reply(route.changed), "shape", "html", "cut"):
        assert refusal(fault).endswith("[code: upstream_invalid]")
    assert refusal("rate_limit").endswith("Try again in 30 s. [code: rate_limited]")
    exchange.heal()
    sent = exchange.count(route.where)
    assert "rate_limited" in server.refusal("get_market_data", **asked)
    assert exchange.count(route.where) == sent

    server.clock.advance(30)
    fresh = server.call("get_market_data", **asked)
    assert "warnings" not in fresh
    if route.field == "cmc100":
        server.call("get_market_data", cmc100=2)  # Its daily rows are what can stand in.
    exchange.fail("unavailable", route.where)
    server.clock.advance(13 * 3600)
    stale = server.call("get_market_data", **asked)
    said = stale["provenance"][route.field]
    assert (said["stale"], said["stale_cause"]["code"]) == (True, "service_unavailable")
    assert said["age_s"] == 13 * 3600
    feeds = {feed["feed"]: feed for feed in server.call("get_system_info")["status"]["feeds"]}
    assert feeds[route.title]["is_stale"], feeds[route.title]
    exchange.heal()


@pytest.mark.parametrize(
    ("where", "reply", "asked"),
    [
        (
            "deribit",
            Reply({"error": {"code": 10028, "message": "too_many"}}, 400),
            {"options_iv": 1, **BTC},
        ),
        ("cmc20", Reply({"status": {"error_code": 1008}}), {"cmc20": True}),
        ("eth_fee", Reply({"error": {"code": -32005, "message": "limit"}}), {"eth_gas": True}),
        (
            "sec.gov",
            Reply("<html>Request Rate Threshold Exceeded</html>", 403),
            {"etf_fundamentals": True, **BTC},
        ),
    ],
)
def test_a_rate_limit_in_a_publishers_own_words(server, exchange, where, reply, asked):
    exchange.fail(reply, where)
    assert "[code: rate_limited]" in server.refusal("get_market_data", **asked)


def test_dvol_is_paged_kept_and_checked(server, exchange):
    asked = {"options_iv_klines": True, "timeframe": "4h", "detail": "summary", **BTC}
    fractions = {"result": {"data": [[ago(1), 0.5, 0.6, 0.4, 0.5]], "continuation": None}}
    for fault, code in ((Reply(fractions), "upstream_invalid"), ("shape", "upstream_invalid")):
        exchange.fail(fault, "volatility", times=1)
        assert code in server.refusal("get_market_data", **asked, last="1d")
    answer = server.call("get_market_data", **asked, last="100d")
    assert answer["summary"]["options_iv_klines@4h"]["points"] == 600
    assert answer["provenance"]["options_iv_klines@4h"]["estimated"]
    sent = exchange.count("volatility")
    server.call("get_market_data", **asked, last="90d")
    assert exchange.count("volatility") == sent
    exchange.fail(Reply({"result": {"data": [], "continuation": None}}), "volatility")
    empty = server.call("get_market_data", **asked, since="2022-01-01", until="2022-01-02")
    assert empty["unavailable"] == {"options_iv_klines@4h": "no_data"}


def test_one_failing_input_costs_only_its_own_part(server, exchange):
    exchange.fail("unavailable", "id=VIXCLS")
    exchange.fail("unavailable", "CIK0001980994")
    exchange.fail("unavailable", "alternative.me")
    asked = {"macro_risk": True, "macro": True, "etf_fundamentals": True, "fear_greed": True}
    answer = server.call("get_market_data", **asked, **BTC)
    risk, said = answer["data"]["macro_risk"], answer["provenance"]
    assert (risk["signals"]["vix"]["is_risk_on"], risk["available_signal_count"]) == (None, 4)
    assert [
        list(said[name]["missing"]) for name in ("macro_risk", "macro", "etf_fundamentals")
    ] == [
        ["vix"],
        ["VIXCLS"],
        ["IBIT"],
    ]
    assert len(answer["data"]["etf_fundamentals"]) == 10
    assert (list(answer["errors"]), answer["partial"]) == (["fear_greed"], True)
    exchange.heal()
    again = server.call("get_market_data", **asked, **BTC)
    assert again["data"]["macro_risk"]["available_signal_count"] == 5


def test_a_source_that_has_stopped_publishing_is_said_to(server, exchange):
    exchange.data["base-fee"] = dict.fromkeys(range(ago(60), ago(20), DAY_MS), 3)
    said = server.call("get_market_data", eth_gas_momentum=2)["provenance"]["eth_gas_momentum"]
    assert said["stale"]
    assert "since 2025-02-10" in said["stale_cause"]["reason"]
    assert "warnings" not in server.call("get_market_data", eth_gas_momentum=2, until_ms=ago(25))


def test_only_what_has_no_keyless_source_asks_for_a_setting(exchange, serve):
    server = serve(upstream_relay=exchange.url)
    answer = server.call("get_market_data", etf_fundamentals=True, eth_supply=True, **BTC)
    assert answer["unavailable"] == {"etf_fundamentals": "no_api_key"}
    assert "TAPELINE_SEC_CONTACT" in answer["provenance"]["etf_fundamentals"]["detail"]
    assert "TAPELINE_ETHERSCAN_API_KEY" in answer["provenance"]["eth_supply"]["no_api_key"]
    assert answer["data"]["eth_supply"]["total_supply"] > 1e8
    assert exchange.count("sec.gov") == exchange.count("etherscan") == 0


def test_a_contact_that_is_no_address_is_not_sent(exchange, serve):
    server = serve(upstream_relay=exchange.url, sec_contact="Zoë")
    assert "e-mail" in server.refusal("get_market_data", etf_fundamentals=True, **BTC)
    assert exchange.count("sec.gov") == 0


def test_etherscan_adds_the_cumulative_columns(exchange, serve):
    server = serve(upstream_relay=exchange.url, etherscan_api_key=ETHERSCAN_KEY)
    for fault in (Reply({"result": []}), "shape", Reply({"result": "Max rate limit reached"})):
        exchange.fail(fault, "etherscan", times=1)
        answer = server.call("get_market_data", eth_supply=True)
        assert answer["data"]["eth_supply"]["burnt_fees_cumulative"] is None
        assert "Etherscan" in answer["provenance"]["eth_supply"]["missing"]["cumulative"]
    server.clock.advance(60)
    newest, earlier = server.call("get_market_data", eth_supply=2)["data"]["eth_supply"]
    assert [newest[name] for name in newest if name.endswith("_cumulative")] == [
        122e6,
        2.5e6,
        4.5e6,
        7e6,
    ]
    assert earlier["withdrawn_cumulative"] is None


def test_a_refused_key_is_not_repeated_to_callers(exchange, serve):
    server = serve(upstream_relay=exchange.url, etherscan_api_key="SECRET")
    said = str(server.call("get_market_data", eth_supply=True))
    assert "Invalid API Key" in said
    assert "SECRET" not in said


def test_wrong_targets_are_refused_together_before_any_fetch(server, exchange):
    message = server.refusal(
        "get_market_data",
        options_max_pain=True,
        macro=True,
        btc_mining=True,
        macro_risk=True,
        asset="SOL",
        series="DGS1O",
        dataset="pools",
        last="7d",
    )
    for part in ("BTC or ETH", "Did you mean DGS10", "fee_rates", "expiry: Needed", "no history"):
        assert part in message
    assert "[code:" not in message
    assert "IBIT" in server.refusal("get_market_data", etf_fundamentals=True, ticker="ETHA", **BTC)
    assert "series: Needed" in server.refusal("get_market_data", macro=True, last="7d")
    assert not exchange.requests


def test_fields_that_mean_nothing_for_a_target(server, exchange):
    exchange.add("BINANCE:NEWUSDT")
    asked = {"tokenomics": True, "days_to_earnings": True}
    answer = server.call("get_market_data", symbol="AAPL,NEWUSDT", **asked)
    assert answer["unavailable"] == {
        "AAPL/tokenomics": "not_applicable",
        "NEWUSDT/tokenomics": "no_data",
        "NEWUSDT/days_to_earnings": "not_applicable",
    }
    answer = server.call("get_market_data", options_chain=True, expiry="2025-03-29", **BTC)
    assert "2025-03-28, 2025-04-25" in answer["provenance"]["options_chain"]["detail"]
