"""Each venue's order flow under a rate limit, an empty page and a changed shape."""

import gzip
import json

import pytest

from tapeline.core.times import DAY_MS, HOUR_MS, iso
from tests.fields import world
from tests.fields.world import BINANCE, BYBIT, HYPERLIQUID, MARKETS, NOW, OKX, PERPETUALS, SPOT
from tests.support.clock import ManualClock
from tests.support.exchange import Exchange
from tests.support.exchange.replies import Reply
from tests.support.server import Server
from tests.support.shared import shared_file

ROUTES = [
    *((market, "orderbook") for market in MARKETS),
    *((market, "trades_spot") for market in SPOT),
    *(
        (m, field)
        for m in PERPETUALS
        for field in ("trades_futures", "funding_rate", "funding_next")
    ),
    *((m, field) for m in (BINANCE, BYBIT, OKX) for field in ("oi_change", "long_short_ratio")),
    (OKX, "liquidations_events"),
]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    clock = ManualClock(NOW)
    with Exchange(clock) as exchange:
        world.fill(exchange)
        with Server(
            clock, home=tmp_path_factory.mktemp("flow"), upstream_relay=exchange.url
        ) as one:
            one.call("get_market_data", symbol="BTCUSDT", klines=1)
            yield one, exchange


def ask(server, market, field, **arguments):
    if field == "orderbook":
        arguments["market"] = "spot" if market in SPOT else "futures"
    return server.http.get("/v1/snapshot", params={"symbol": market, field: 1} | arguments).json()


@pytest.mark.parametrize(("market", "field"), ROUTES)
def test_a_failure_is_named_and_nothing_of_it_is_kept(running, market, field):
    server, exchange = running
    exchange.heal()
    server.clock.advance(61)
    exchange.fail("shape")
    assert ask(server, market, field)["error"]["code"] == "upstream_invalid"

    exchange.heal()
    exchange.fail("rate_limit", seconds=2)
    assert ask(server, market, field)["error"]["code"] == "rate_limited"
    exchange.heal()
    assert ask(server, market, field)["error"]["code"] == "rate_limited"

    server.clock.advance(3)
    answer = ask(server, market, field)
    assert answer["data"] and not any(said.get("stale") for said in answer["provenance"].values())


def test_an_empty_page_is_no_data(server, exchange):
    for market in MARKETS:
        exchange.add(market)
    for market, field in ROUTES:
        if field != "funding_next":
            answer = ask(server, market, field)
            assert list(answer["unavailable"].values()) == ["no_data"], (market, field, answer)


@pytest.mark.parametrize(
    ("field", "route", "body"),
    [
        ("funding_rate", "fundingRate", [{"fundingTime": NOW // 1000, "fundingRate": "0.0001"}]),
        ("funding_rate", "fundingRate", [{"fundingTime": NOW, "fundingRate": "1.25"}]),
        ("funding_rate", "fundingRate", [{"fundingTime": NOW, "fundingRate": ""}]),
        ("oi", "openInterestHist", [{"timestamp": NOW - HOUR_MS, "sumOpenInterest": "5"}]),
        ("oi", "openInterestHist", [{"timestamp": NOW - NOW % DAY_MS, "sumOpenInterest": "nan"}]),
        ("orderbook", "depth", {"bids": [["1", "1"], ["2", "1"]], "asks": [["3", "1"]]}),
        ("orderbook", "depth", {"bids": [["2", "-1"]], "asks": [["3", "1"]]}),
        (
            "trades_futures",
            "aggTrades",
            [{"a": 1, "p": "1", "q": "1", "f": 1, "l": 1, "T": NOW, "m": "sell"}],
        ),
    ],
)
def test_a_changed_unit_or_word_is_an_error_and_no_number(server, exchange, field, route, body):
    world.fill(exchange, [BINANCE])
    exchange.fail(Reply(body), route)
    assert ask(server, BINANCE, field)["error"]["code"] == "upstream_invalid"


def recorded(name):
    return json.loads(shared_file(f"responses/{name}.json").read_text())


def replay(server, exchange, market, field, route, reply, at_ms, count=1):
    exchange.add(market)
    exchange.clock.set(at_ms)
    exchange.fail(Reply(reply), route)
    (rows,) = ask(server, market, field, **{field: count})["data"].values()
    return rows


@pytest.mark.parametrize(
    ("market", "route", "name", "pick"),
    [
        (
            BINANCE,
            "aggTrades",
            "binance-usdm/aggTrades",
            lambda r: (r[-1]["T"], r[-1]["p"], r[-1]["q"], not r[-1]["m"]),
        ),
        (
            SPOT[0],
            "aggTrades",
            "binance-spot/aggTrades",
            lambda r: (r[-1]["T"], r[-1]["p"], r[-1]["q"], not r[-1]["m"]),
        ),
        (
            "BYBIT:BTCUSDT",
            "recent-trade",
            "bybit/recent-trade",
            lambda _: (1672052955758, 16618.49, 0.00012, True),
        ),
    ],
)
def test_recorded_trades(server, exchange, market, route, name, pick):
    time_ms, price, quantity, is_buy = pick(recorded(name))
    field = "trades_futures" if market == BINANCE else "trades_spot"
    (row,) = replay(server, exchange, market, field, route, recorded(name), time_ms + 1)
    assert (row["time"], row["price"], row["quantity"]) == (
        iso(time_ms),
        float(price),
        float(quantity),
    )
    assert row["side"] == ("buy" if is_buy else "sell")


def test_recorded_kraken_trades(server, exchange):
    listed = recorded("kraken/Trades")["result"]["XBTUSDT"]
    reply = {"error": [], "result": {"XXBTUSDT": listed}}
    rows = replay(
        server, exchange, "KRAKEN:BTCUSDT", "trades_spot", "Trades", reply, NOW + 400 * DAY_MS, 1000
    )
    bought = sum(float(row[1]) for row in listed if row[3] == "b")
    assert sum(row["quantity"] for row in rows if row["side"] == "buy") == pytest.approx(bought)


@pytest.mark.parametrize(
    ("market", "route", "name", "sides"),
    [
        (SPOT[0], "depth", "binance-spot/depth", lambda r: (r["bids"], r["asks"])),
        (BINANCE, "depth", "binance-usdm/depth", lambda r: (r["bids"], r["asks"])),
        (
            HYPERLIQUID,
            "l2Book",
            "hyperliquid/l2Book",
            lambda r: [[(level["px"], level["sz"]) for level in side] for side in r["levels"]],
        ),
    ],
)
def test_recorded_books(server, exchange, market, route, name, sides):
    bids, asks = ([tuple(map(float, level)) for level in side] for side in sides(recorded(name)))
    middle = (bids[0][0] + asks[0][0]) / 2
    (row,) = replay(server, exchange, market, "orderbook", route, recorded(name), NOW)
    band = row["ranges"][3]
    assert band["bids_usd"] == pytest.approx(sum(p * q for p, q in bids if p >= 0.99 * middle))
    assert band["asks_quantity"] == pytest.approx(sum(q for p, q in asks if p <= 1.01 * middle))


@pytest.mark.parametrize(
    ("market", "route", "name", "at_ms", "rate_pct"),
    [
        (BINANCE, "fundingRate", "binance-usdm/fundingRate", 1600156800010, -0.002796),
        (BYBIT, "funding/history", "bybit/history-fund-rate", 1672041600000, 0.01),
        (OKX, "funding-rate-history", "okx/funding-rate-history", 1703059200000, 0.00746572360545),
    ],
)
def test_recorded_funding(server, exchange, market, route, name, at_ms, rate_pct):
    (row,) = replay(
        server, exchange, market, "funding_rate", route, recorded(name), at_ms + HOUR_MS
    )
    assert (row["settled_at"], row["rate_pct"]) == (
        iso(at_ms // 1000 * 1000),
        pytest.approx(rate_pct),
    )


def test_recorded_hourly_funding_adds_up_to_eight_hours(server, exchange):
    listed = recorded("hyperliquid/fundingHistory")[-100:]
    end_ms = listed[-1]["time"] // (8 * HOUR_MS) * 8 * HOUR_MS
    paid = [
        float(row["fundingRate"]) for row in listed if -7 <= (row["time"] - end_ms) // HOUR_MS <= 0
    ]
    (row,) = replay(
        server, exchange, HYPERLIQUID, "funding_rate", "fundingHistory", listed, end_ms + HOUR_MS
    )
    assert len(paid) == 8 and row["rate_pct"] == pytest.approx(100 * sum(paid))


def test_recorded_coming_funding_is_weighed_by_one_side_of_open_interest(server, exchange):
    for market in (BINANCE, BYBIT, OKX):
        exchange.add(market)
    for route, name in {
        "premiumIndex": "binance-usdm/premiumIndex",
        "fundingInfo": "binance-usdm/fundingInfo",
        "v1/openInterest": "binance-usdm/openInterest",
        "tickers": "bybit/tickers",
        "public/funding-rate": "okx/funding-rate",
        "public/open-interest": "okx/open-interest",
    }.items():
        exchange.fail(Reply(recorded(name)), route)
    exchange.clock.set(1792199630896)
    (row,) = ask(server, "BTCUSDT", "funding_next")["data"]["funding_next"]
    sizes, rates = (83782.317, 29667.35, 30377.6588), (0.01, 0.008215, 0.01)
    expected = sum(size * rate for size, rate in zip(sizes, rates, strict=True)) / sum(sizes)
    assert (row["time"], row["estimated_rate_pct"]) == (iso(1792224000000), pytest.approx(expected))


@pytest.mark.parametrize(
    ("market", "route", "name", "at_ms", "coins"),
    [
        (BINANCE, "openInterestHist", "binance-usdm/openInterestHist", 1602201600000, 300147.752),
        (BYBIT, "open-interest", "bybit/open-interest", 1780704000000, 31971156),
    ],
)
def test_recorded_open_interest_ends_the_day_before(
    server, exchange, market, route, name, at_ms, coins
):
    exchange.add(market)
    exchange.clock.set(at_ms + HOUR_MS)
    exchange.fail(Reply(recorded(name)), route)
    (row,) = ask(server, market, "oi", timeframe="1d")["data"]["oi@1d"]
    assert (row["time"], row["oi"]) == (iso(at_ms - DAY_MS), coins)


def test_four_years_of_real_funding(server, exchange):
    with gzip.open(shared_file("flow/binance_BTCUSDT_funding.csv.gz"), "rt") as file:
        paid = [
            (int(time), float(rate)) for time, rate in (line.split(",") for line in list(file)[1:])
        ]
    exchange.add(BINANCE, funding=paid)
    rows, path = [], f"/v1/funding/rate/history?symbol={BINANCE}&limit=1000&until=2024-01-01"
    while path:
        page = server.http.get(path).json()
        rows, path = rows + page["data"], page["next"]
    assert [row["rate_pct"] for row in rows] == pytest.approx(
        [100 * rate for _, rate in paid[::-1]]
    )


def test_the_doctor_asks_each_route_through_its_parser(server, exchange):
    world.fill(exchange)
    for market in ("COINBASE:BTCUSD", "KRAKEN:BTCUSD"):
        exchange.add(market, book=world.book(OKX), tape=world.tape(OKX))
    exchange.fail("shape", "books-full")
    only = "/book,/trades,/funding,/open_interest,okx-swap/liq,bybit-linear/liq"
    checks = server.http.get("/v1/doctor", params={"only": only}).json()["data"]
    failed = {check["check"]: check["state"] for check in checks if check["state"] != "ok"}
    assert len(checks) == 28 and failed == {"okx-spot/book": "changed", "okx-swap/book": "changed"}
