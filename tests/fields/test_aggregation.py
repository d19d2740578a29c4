"""Figures across venues: one set of markets for all the rows, in one unit."""

from dataclasses import replace

import pytest

from tapeline.core.series import PRICE_COLUMNS
from tapeline.core.times import DAY_MS, HOUR_MS, iso
from tapeline.market import venues
from tests.fields import world
from tests.fields.world import BINANCE, BYBIT, HYPERLIQUID, NOW, OKX, SPOT, bar
from tests.support.bars import random_bars

THIS_HOUR = NOW // HOUR_MS * HOUR_MS


def read(server, field, count, symbol="BTCUSDT", **arguments):
    answer = server.call("get_market_data", symbol=symbol, **{field: count}, **arguments)
    ((key, rows),) = answer["data"].items()
    return rows, answer["provenance"][key]


@pytest.fixture
def steady(exchange):
    world.fill(exchange, [SPOT[0], BINANCE, BYBIT, OKX])
    for market, size in ((BINANCE, 100), (BYBIT, 20), (OKX, 3)):
        exchange.add(market, oi=lambda _, size=size: size)


@pytest.mark.parametrize(
    "lost",
    [lambda t: t > THIS_HOUR - 4 * HOUR_MS, lambda t: t < THIS_HOUR - 4 * HOUR_MS],
    ids=["it stops", "it starts"],
)
def test_a_venue_with_part_of_the_rows_is_in_none(server, exchange, steady, lost):
    exchange.add(BYBIT, oi=lambda time_ms: None if lost(time_ms) else 20)
    rows, said = read(server, "oi", 10)
    assert [row["oi"] for row in rows] == [103] * 10
    assert (said["venues"], list(said["left_out"])) == (["BINANCE", "OKX"], [BYBIT])


def test_a_hole_at_one_venue_is_unknown_and_no_fall(server, exchange, steady):
    exchange.add(BYBIT, oi=lambda time_ms: None if time_ms == THIS_HOUR - HOUR_MS else 20)
    rows, _ = read(server, "oi_change", 20, timeframe="1h")
    assert [row["oi"] for row in rows[:3]] == [123, None, 123]
    assert {row["oi_change"] for row in rows} == {None, 0}


def test_a_venue_that_fails_later_leaves_every_row(server, exchange, clock, steady):
    assert [row["oi"] for row in read(server, "oi", 3)[0]] == [123] * 3
    exchange.fail("unavailable", "bybit")
    clock.advance(3600)
    rows, said = read(server, "oi", 3)
    assert [row["oi"] for row in rows] == [103] * 3 and "HTTP 503" in said["left_out"][BYBIT]
    exchange.fail("unavailable")
    clock.advance(3600)
    rows, said = read(server, "oi", 3)
    assert rows[0]["time"] == iso(THIS_HOUR) and said["stale"] is True


def test_the_newest_row_waits_for_the_leading_venue(server, exchange, clock, steady):
    clock.set(THIS_HOUR + 20_000)
    exchange.add(BINANCE, oi=lambda time_ms: None if time_ms == THIS_HOUR else 100)
    rows, _ = read(server, "oi", 2)
    assert [(row["time"], row["oi"]) for row in rows] == [
        (iso(THIS_HOUR - n * HOUR_MS), 123) for n in (2, 3)
    ]


def test_a_window_beyond_one_venues_reach_keeps_its_length(server, steady):
    rows, said = read(server, "oi", 90, timeframe="1d")
    assert [row["oi"] for row in rows] == [23] * 90 and list(said["left_out"]) == [BINANCE]


def test_barred_venues_leave_the_rest(server, exchange, steady):
    exchange.as_seen_from_the_us()
    rows, said = read(server, "oi", 2)
    assert [row["oi"] for row in rows] == [3, 3]
    assert "does not serve this server's country" in said["left_out"]["binance-usdm"]
    assert "upstream_restricted" in server.refusal(
        "get_market_data", symbol="BTCUSDT", cvd=1, market="futures"
    )


def test_a_slow_venue_is_left_out(server, exchange, steady, monkeypatch):
    read(server, "oi", 1)
    monkeypatch.setattr(venues, "PATIENCE_S", 1.5)
    exchange.fail("timeout", "open-interest-history")
    rows, said = read(server, "oi", 1, timeframe="4h")
    assert rows[0]["oi"] <= 120 and "still being fetched" in said["left_out"][OKX]


def test_contracts_of_a_thousand_are_counted_in_coins(server, exchange):
    spot = world.minutes(SPOT[0])
    columns = {name: spot[name] * 1000 for name in PRICE_COLUMNS}
    columns |= {name: spot[name] for name in ("volume", "buy_volume", "trades")}
    exchange.add("BINANCE:PEPEUSDT", "1m", spot)
    exchange.add("BINANCE:1000PEPEUSDT.P", "1m", replace(spot, columns=columns), oi=lambda _: 7)
    exchange.add("OKX:PEPEUSDT.P", "1m", spot, oi=lambda _: 500)
    assert read(server, "oi", 1, "PEPEUSDT")[0][0]["oi"] == 7500
    (row,), _ = read(server, "klines", 1, "PEPEUSDT")
    assert row["volume_futures"] == pytest.approx(1001 * row["volume_spot"])
    assert read(server, "basis", 1, "PEPEUSDT")[0][0]["basis_pct"] == pytest.approx(0, abs=1e-9)


def test_another_coin_of_the_same_name_is_left_out(server, exchange):
    world.fill(exchange, [SPOT[0]])
    exchange.add(HYPERLIQUID, "1h", random_bars(200, start="2025-02-27", price=3))
    (row,), said = read(server, "klines", 1)
    assert row["volume"] == pytest.approx(bar(SPOT[0], THIS_HOUR - HOUR_MS)["volume"])
    assert "same coin" in said["left_out"][HYPERLIQUID]


def test_funding_older_than_open_interest_is_weighed_by_volume(server, exchange):
    world.fill(exchange, [BINANCE, HYPERLIQUID])
    start_ms = (NOW // DAY_MS - 50) * DAY_MS
    bars = random_bars(3, "8h", start=iso(start_ms))
    weights = {BINANCE: 3, HYPERLIQUID: 1}
    for market, weight in weights.items():
        exchange.add(
            market, "8h", replace(bars, columns={**bars.columns, "volume": bars["volume"] * weight})
        )
    (row,), said = read(server, "funding_rate", True, since_ms=start_ms, until_ms=start_ms)
    paid = sum(
        weights[market] / 4 * rate
        for market in weights
        for time, rate in world.funding(market)
        if start_ms < time <= start_ms + 8 * HOUR_MS
    )
    assert (row["rate_pct"], said["weighting"]) == (pytest.approx(100 * paid), "volume")


def test_a_value_in_another_quote_is_not_called_dollars(server, exchange):
    world.fill(exchange, [])
    exchange.add("BINANCE:ETHBTC", tape=[(NOW - 60_000, 0.03, 2, True)])
    row, _ = read(server, "trades_spot", True, "ETHBTC")
    assert (row["price"], row["value_usd"]) == (0.03, None)
    answer = server.call("get_market_data", symbol="ETHBTC", funding_rate=True)
    assert answer["unavailable"] == {"funding_rate": "not_applicable"}
