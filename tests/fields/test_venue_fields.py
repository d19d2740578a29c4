"""Each field of the crypto venues, against values worked out row by row from the stand-in's."""

from collections import Counter

import pytest

from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, iso
from tapeline.fields.field import catalogue
from tapeline.fields.recorder import Recorder
from tests.fields import world
from tests.fields.driver import assert_matches, check_field
from tests.fields.world import BINANCE, BYBIT, MARKETS, NOW, OKX, PERPETUALS, SPOT, bar
from tests.support.clock import ManualClock
from tests.support.exchange import Exchange
from tests.support.server import Server

PERIOD_MS = 8 * HOUR_MS
WITH_OI = [BINANCE, BYBIT, OKX]
WITH_SIDES = [SPOT[0], BINANCE]
BOOKS_SINCE_MS = NOW - 8 * HOUR_MS


@pytest.fixture(scope="module")
def venues(tmp_path_factory):
    """Every venue, and order books that were recorded once an hour."""
    clock = ManualClock(NOW)
    with Exchange(clock) as exchange:
        world.fill(exchange)
        clock.set(BOOKS_SINCE_MS)
        home = tmp_path_factory.mktemp("venues")
        with Server(clock, home=home, upstream_relay=exchange.url) as server:
            while clock.now_ms() < NOW:
                server.call("get_market_data", symbol="BTCUSDT", orderbook=True)
                clock.advance(3600)
            server.run(lambda parts: parts[Recorder].record())
            yield server


def total(markets, time, column):
    return sum(bar(market, time)[column] for market in markets)


def mean(pairs):
    pairs = list(pairs)
    return sum(value * weight for value, weight in pairs) / sum(weight for _, weight in pairs)


def klines(time):
    prices = {name: bar(SPOT[0], time)[name] for name in ("open", "high", "low", "close")}
    return prices | {
        "volume": total(MARKETS, time, "volume"),
        "volume_spot": total(SPOT, time, "volume"),
        "volume_futures": total(PERPETUALS, time, "volume"),
        "buy_volume": None,
        "buy_ratio": total(WITH_SIDES, time, "buy_volume") / total(WITH_SIDES, time, "volume"),
        "is_volume_estimated": False,
    }


def open_interest(at_ms):
    return sum(world.oi(market, at_ms) for market in WITH_OI)


def oi(time):
    coins = open_interest(time + HOUR_MS)
    return {"oi": coins, "oi_usd": coins * bar(SPOT[0], time)["close"]}


def change(before, now):
    moved = {"oi_change": now - before, "oi_change_pct": 100 * (now / before - 1)}
    return {"oi": now, "previous_oi": before} | moved


def oi_change(time):
    return change(open_interest(time), open_interest(time + HOUR_MS))


def long_short_ratio(time):
    share = world.longs(BINANCE, time + HOUR_MS)
    odds = share / (1 - share)
    return {"account_ratio": odds, "top_account_ratio": odds + 1, "top_position_ratio": odds + 2}


def rate_pct(start_ms):
    end_ms = start_ms + PERIOD_MS
    return 100 * mean(
        (sum(rate for t, rate in world.funding(m) if start_ms < t <= end_ms), world.oi(m, end_ms))
        for m in WITH_OI
    )


def funding_rate(time):
    ends = dict.fromkeys(("period_end_at", "settled_at"), iso(time + PERIOD_MS))
    return ends | {"rate_pct": rate_pct(time), "apr_pct": rate_pct(time) * 3 * 365}


def funding_cumulative(time):
    paid = sum(rate_pct(time - n * PERIOD_MS) for n in (1, 2, 3))
    window = {"window_start_at": iso(time - DAY_MS), "window_s": 86_400}
    return window | {"rolling_24h_rate_pct": paid, "apr_pct": 365 * paid}


def basis(time):
    futures = mean((bar(m, time)["close"], world.oi(m, time + HOUR_MS)) for m in WITH_OI)
    spot = mean((bar(m, time)["close"], bar(m, time)["volume"]) for m in SPOT)
    gap = {"basis_value": futures - spot, "basis_pct": 100 * (futures - spot) / spot}
    return {"futures_price": futures, "spot_price": spot} | gap


def liquidated(start_ms, end_ms):
    return [(p * q, is_long) for t, p, q, is_long in world.liquidations() if start_ms <= t < end_ms]


def liquidations_cumulative(time, length_ms=HOUR_MS):
    found = liquidated(time, time + length_ms)
    longs, shorts = (sum(usd for usd, is_long in found if is_long == s) for s in (True, False))
    return {"long_usd": float(longs), "short_usd": float(shorts), "total_usd": longs + shorts}


def liquidations_big_small_ratio(time):
    values = [usd for usd, _ in liquidated(time, time + HOUR_MS)]
    big, small = [v for v in values if v >= 1e5], [v for v in values if v < 1e5]
    sums = {"big_usd": float(sum(big)), "small_usd": sum(small)}
    counts = {"big_count": len(big), "small_count": len(small)}
    return sums | counts | {"big_small_ratio": sum(big) / sum(small)}


def heatmap_clusters(time):
    first_ms = int(world.minutes(BINANCE).time[0])
    bars = [bar(BINANCE, at) for at in range(first_ms, time + 1, HOUR_MS)]
    close, row = bars[-1]["close"], {}
    for side, sign in (("up", 1), ("down", -1)):
        sizes, moments = Counter(), Counter()
        for n, one in enumerate(bars):
            for leverage in (10, 25, 50, 100):
                entry = (one["high"] + one["low"] + one["close"]) / 3
                level = entry * (1 + sign / leverage - sign * 0.004)
                later = [each["high" if sign > 0 else "low"] for each in bars[n + 1 :]]
                away = sign * (level - close) / close
                if away < 0.5 and all(sign * price < sign * level for price in [close, *later]):
                    sizes[int(away / 0.0025)] += one["volume"]
                    moments[int(away / 0.0025)] += one["volume"] * away
        band = min(sizes, key=lambda band: (-round(sizes[band], 6), band))
        density = 100 * sizes[band] / 4 / sum(one["volume"] for one in bars)
        away = moments[band] / sizes[band]
        row |= {f"density_{side}": density, f"dist_{side}_ratio": away}
        row[f"attraction_{side}"] = density / away**2
    return row


def orderbook(time, markets=MARKETS):
    ranges = []
    for pct in (0.25, 0.5, 0.75, 1, 2, 3, 5):
        bids, asks = (
            [
                (p, q)
                for m in markets
                for p, q in world.book(m)[side]
                if abs(p - 50_000) <= 500 * pct
            ]
            for side in (0, 1)
        )
        bought, sold = (float(sum(p * q for p, q in side)) for side in (bids, asks))
        ranges.append(
            {"range_pct": pct, "bids_usd": bought, "asks_usd": sold, "is_partial": pct > 1}
            | {"bids_quantity": sum(q for _, q in bids), "asks_quantity": sum(q for _, q in asks)}
            | {"imbalance_ratio": (bought - sold) / (bought + sold)}
        )
    return {"ranges": [*ranges, {"range_pct": 10, "bids_usd": None, "imbalance_ratio": None}]}


def sides(markets, time):
    bought = total(markets, time, "buy_volume")
    return {"buy_volume": bought, "sell_volume": total(markets, time, "volume") - bought}


def cvd(time, markets=WITH_SIDES, among=MARKETS):
    so_far = [
        sum(
            2 * b["buy_volume"] - b["volume"]
            for b in (bar(m, time, n * MINUTE_MS) for m in markets)
        )
        for n in range(1, 61)
    ]
    coverage = total(markets, time, "volume") / total(among, time, "volume")
    running = {"net_volume": so_far[-1], "cvd_series": so_far}
    return sides(markets, time) | running | {"buy_sell_coverage_ratio": coverage}


def buy_sell_ratio(time):
    share = total(WITH_SIDES, time, "buy_volume") / total(WITH_SIDES, time, "volume")
    return sides(WITH_SIDES, time) | {"buy_ratio": share}


def trades_avg_size(time, markets=(*WITH_SIDES, "KRAKEN:BTCUSDT", "HYPERLIQUID:BTC")):
    volume, count = total(markets, time, "volume"), total(markets, time, "trades")
    return {"volume": volume, "trade_count": int(count), "avg_trade_size": volume / count}


def trades_kline(time, markets=WITH_SIDES):
    row = trades_avg_size(time, markets) | sides(markets, time)
    net = row["buy_volume"] - row["sell_volume"]
    return row | {"net_volume": net, "trade_rate": row["trade_count"] / 3600}


def trades_kline_spot(time):
    return trades_kline(time, SPOT[:1])


def trades_kline_futures(time):
    return trades_kline(time, [BINANCE])


def spread_interexchange(time):
    prices = {market.split(":")[0].lower(): bar(market, time)["close"] for market in PERPETUALS}
    middle = mean((bar(m, time)["close"], bar(m, time)["volume"]) for m in PERPETUALS)
    return {
        "ref_price": middle,
        "weighting": "volume",
        "high_venue": "okx",
        "high_price": prices["okx"],
        "low_venue": "binance",
        "low_price": prices["binance"],
        "max_spread_bps": 1e4 * (prices["okx"] - prices["binance"]) / middle,
        "venues": [
            {"venue": venue, "price": price, "premium_bps": 1e4 * (price - middle) / middle}
            for venue, price in prices.items()
        ],
    }


HOURLY = [
    klines,
    oi,
    oi_change,
    long_short_ratio,
    basis,
    liquidations_cumulative,
    liquidations_big_small_ratio,
    heatmap_clusters,
    orderbook,
    cvd,
    buy_sell_ratio,
    trades_avg_size,
    trades_kline,
    trades_kline_spot,
    trades_kline_futures,
    spread_interexchange,
]
LAST_HOUR = NOW // HOUR_MS * HOUR_MS - HOUR_MS
LAST_SETTLEMENT = NOW // PERIOD_MS * PERIOD_MS
SERIES = [
    *((row, LAST_HOUR, HOUR_MS) for row in HOURLY),
    (funding_rate, LAST_SETTLEMENT - PERIOD_MS, PERIOD_MS),
    (funding_cumulative, LAST_SETTLEMENT, PERIOD_MS),
]


@pytest.mark.parametrize("mode", ["latest", "history", "as_of"])
@pytest.mark.parametrize(
    ("row", "newest_ms", "step_ms"), SERIES, ids=[s[0].__name__ for s in SERIES]
)
def test_series(venues, row, newest_ms, step_ms, mode):
    arguments = {"symbol": "BTCUSDT"} | ({"timeframe": "1h"} if step_ms == HOUR_MS else {})
    if mode != "latest":
        newest_ms -= 2 * step_ms
    if mode == "history":
        arguments |= {"since_ms": newest_ms - 2 * step_ms, "until_ms": newest_ms}
    elif mode == "as_of":
        arguments["as_of"] = iso(NOW - 2 * step_ms)
    times = [newest_ms - n * step_ms for n in range(3)]
    expected = [{"time": iso(time)} | row(time) for time in times]
    check_field(venues, row.__name__, True if mode == "history" else 3, expected, **arguments)


def trade_rows(tapes, flag="side", words=("sell", "buy")):
    return [
        {"time": iso(t), "price": p, "quantity": q, "value_usd": p * q, flag: words[side]}
        for t, p, q, side in sorted((trade for tape in tapes for trade in tape), reverse=True)
    ]


def price_change():
    def close(at_ms):
        return float(world.minutes(SPOT[0]).known_at(at_ms)["close"][-1])

    forming = bar(SPOT[0], NOW // MINUTE_MS * MINUTE_MS, MINUTE_MS)
    price = (forming["open"] + forming["close"]) / 2
    spans = {"1m": 1, "5m": 5, "1h": 60, "1d": 1440}
    changes = {name: 100 * (price / close(NOW - n * MINUTE_MS) - 1) for name, n in spans.items()}
    return {"price": price, "changes_pct": changes | {"1w": None}}


def funding_next():
    rates = {m: world.coming(m)[0] * 8 / world.FUNDING_HOURS[m] for m in PERPETUALS}
    rate = 100 * mean((rates[m], world.oi(m, NOW)) for m in PERPETUALS)
    coming = {"time": iso(LAST_SETTLEMENT + PERIOD_MS), "is_past": False}
    return coming | {"estimated_rate_pct": rate, "apr_pct": 1095 * rate}


def seconds():
    rows = []
    for time in range(NOW - 2000, NOW - 5000, -1000):
        found = [
            (m, q, b) for m in PERPETUALS for t, _, q, b in world.tape(m) if 0 <= t - time < 1000
        ]
        volume, bought = sum(q for _, q, _ in found), sum(q for _, q, is_buy in found if is_buy)
        count = sum(2 if market == BINANCE else 1 for market, _, _ in found)
        rows.append(
            {"time": iso(time), "trade_count": count, "volume": volume, "buy_volume": bought}
        )
    return rows


def tapes(markets):
    return trade_rows(map(world.tape, markets))


def large(least):
    served = dict(zip(PERPETUALS, (2500, 10, 600, 500), strict=True))
    rows = trade_rows(world.tape(market)[-count:] for market, count in served.items())
    return [row for row in rows if row["value_usd"] >= least]


def latest_liquidations():
    heard = [event for event in world.liquidations() if event[0] < NOW - 5000]
    return trade_rows([heard], words=("short", "long"))


MINUTE_START = NOW // MINUTE_MS * MINUTE_MS
CURRENT = {
    "price_change": (True, price_change),
    "funding_next": (True, funding_next),
    "trades_spot": (40, lambda: tapes(SPOT)[:40]),
    "trades_futures": (40, lambda: tapes(PERPETUALS)[:40]),
    "trades_large": (60, lambda: large(100_000)[:60]),
    "trades_kline_futures_seconds": (3, seconds),
    "liquidations_events": (150, lambda: latest_liquidations()[:150]),
    "oi_change": (
        True,
        lambda: (
            change(open_interest(MINUTE_START - 5 * MINUTE_MS), open_interest(NOW))
            | {"time": iso(NOW), "window_s": 320}
        ),
    ),
    "liquidations_cumulative": (
        True,
        lambda: (
            liquidations_cumulative(MINUTE_START - 5 * MINUTE_MS, 5 * MINUTE_MS)
            | {"time": iso(MINUTE_START), "window_s": 300}
        ),
    ),
    "orderbook": (True, lambda: [orderbook(NOW) | {"is_closed": False}]),
    "funding_rate": (True, lambda: funding_rate(LAST_SETTLEMENT - PERIOD_MS)),
}


@pytest.mark.parametrize("name", CURRENT)
def test_current_value(venues, name):
    count, expected = CURRENT[name]
    check_field(venues, name, count, expected(), symbol="BTCUSDT")


def test_the_tables_have_every_field_of_the_venues():
    families = ("derivatives", "microstructure", "trades")
    names = {name for name, field in catalogue().items() if field.family in families}
    assert names <= {row.__name__ for row, _, _ in SERIES} | set(CURRENT)


@pytest.mark.parametrize(
    ("market", "sided", "among"), [("spot", SPOT[:1], SPOT), ("futures", [BINANCE], PERPETUALS)]
)
def test_market_narrows_a_field(venues, market, sided, among):
    check_field(venues, "cvd", 1, [cvd(LAST_HOUR, sided, among)], symbol="BTCUSDT", market=market)


def test_a_least_value_narrows_trades_and_liquidations(venues):
    check_field(venues, "trades_large", 5, large(250_000)[:5], symbol="BTCUSDT", min_usd=250_000)
    big = [row for row in latest_liquidations() if row["value_usd"] >= 150_000]
    check_field(venues, "liquidations_events", 9, big[:9], symbol="BTCUSDT", min_usd=150_000)


def test_a_named_venue_stands_alone(venues):
    answer = venues.call("get_market_data", symbol="OKX:BTCUSDT", oi=1, klines=1, cvd=1)
    expected = {
        "oi@1h": [{"oi": world.oi(OKX, LAST_HOUR + HOUR_MS)}],
        "klines@1h": [{"volume": bar("OKX:BTCUSDT", LAST_HOUR)["volume"]}],
    }
    assert_matches(answer["data"], expected)
    assert answer["unavailable"] == {"cvd@1h": "not_applicable"}
    assert answer["provenance"]["oi@1h"]["markets"] == [OKX]


def test_a_venue_whose_trades_end_too_soon_is_left_out_of_the_whole_list(venues):
    reply = venues.http.get(
        "/v1/trades/futures", params={"symbol": "BTCUSDT", "limit": 2000}
    ).json()
    assert_matches(reply["data"], tapes(WITH_OI)[:2000])
    assert list(reply["provenance"]["left_out"]) == ["HYPERLIQUID:BTC"]
    ids = {row["id"] for row in reply["data"]}
    assert len(ids) == 2000 and all(len(bytes.fromhex(each)) == 8 for each in ids)


def test_past_trades_come_from_the_venue_that_pages(venues):
    at_ms = NOW - 200_000
    expected = trade_rows([[trade for trade in world.tape(BINANCE) if trade[0] <= at_ms]])[:20]
    check_field(venues, "trades_futures", 20, expected, symbol=BINANCE, as_of=iso(at_ms))


def test_the_running_net_counts_only_the_rows_shown(venues):
    arguments = {"symbol": "BTCUSDT", "timeframe": "1h", "last": "12h"}
    rows = venues.call("get_market_data", cvd=4, **arguments)["data"]["cvd@1h"]
    assert rows[0]["cumulative_net_volume"] == pytest.approx(sum(r["net_volume"] for r in rows))


def test_live_adds_the_forming_bucket(venues):
    answer = venues.call("get_market_data", symbol="BTCUSDT", cvd=2, trades_kline=2, live=True)
    assert answer["live"] is True
    for rows in answer["data"].values():
        assert [(row["time"], row["is_closed"]) for row in rows] == [
            (iso(LAST_HOUR + HOUR_MS), False),
            (iso(LAST_HOUR), True),
        ]
    forming = answer["data"]["trades_kline@1h"][0]
    assert forming["trade_rate"] == pytest.approx(forming["trade_count"] / (30 * 60 + 20))
    assert len(answer["data"]["cvd@1h"][0]["cvd_series"]) == 31
