"""Market hours, whole shares, polled prices and splits."""

import pytest

from tapeline.core.series import Series
from tapeline.core.times import DAY_MS
from tests.support.bars import ms
from tests.support.paper import (
    FREE,
    Pit,
    audit,
    bars_of,
    has,
    is_settled,
    ledger,
    wait_until_traded,
)
from tests.support.server import eventually

ACME = "YAHOO:ACME"
FRIDAY, MONDAY, TUESDAY = (ms(f"2025-{day}T14:30:00") for day in ("02-28", "03-03", "03-04"))


class Floor(Pit):
    """It is Monday, two hours before the open. ACME closed at 400 on Friday."""

    def sessions(self, monday, tuesday=(), split=None):
        """Each day's first bars; its last one repeats to the close."""
        days = {FRIDAY: [(400,) * 4], MONDAY: list(monday), TUESDAY: list(tuesday)}
        bars = [
            bars_of(at, *rows, *[(rows[-1][3],) * 4] * (390 - len(rows)))
            for at, rows in days.items()
            if rows
        ]
        splits = [(TUESDAY // DAY_MS * DAY_MS, split)] if split else []
        self.exchange.add(
            ACME, "1m", Series.joined(bars), calendar="XNYS", facts={"splits": splits}
        )
        self.reset(costs=FREE)

    def go_to(self, time_ms):
        self.clock.set(time_ms)
        heard_ms = time_ms // 60_000 * 60_000
        eventually(lambda: self.server.run(lambda parts: is_settled(parts, ACME, heard_ms)))


@pytest.fixture
def floor(server, exchange):
    return Floor(server, exchange)


def test_orders_wait_for_the_open_and_fill_at_its_price(floor):
    floor.sessions([(390, 391, 389, 390)])
    market = floor.order("buy", 10.7, symbol="ACME")
    limit = floor.order("buy", 1, "limit", ACME, price=405)
    assert has(market, status="Pending", quantity=10) and limit["status"] == "Open"
    assert "Nothing fills before 2025-03-03T14:30:00.000Z" in market["notes"][-1]
    assert "under the minimum" in floor.refusal("buy", 0.5, symbol=ACME)
    floor.go_to(MONDAY + 5000)
    for order in (market, limit):
        assert has(floor.find(order), state="Filled", fill_price=390)


@pytest.mark.parametrize("is_down", [False, True])
def test_a_polled_low_fills_a_stop_at_its_price_and_not_at_the_low(floor, is_down):
    """After downtime, the low's bar is first seen as the end of a gap."""
    floor.sessions([(400,) * 4, (400, 401, 380, 402)])
    floor.clock.set(MONDAY + 30_000)
    [stop] = floor.order("buy", 1, symbol=ACME, stop_loss=395)["exit_order_ids"]
    if is_down:
        floor.server.stop()
        floor.clock.set(MONDAY + 65_000)
        floor.server.start()
    for seconds in (65, 125):
        floor.go_to(MONDAY + seconds * 1000)
    assert has(floor.find(stop), state="Filled", fill_price=395, late=False, priced_by="trade")


def test_a_short_is_bought_back_when_too_little_covers_it(floor):
    floor.sessions([(400,) * 4], [(700,) * 4])
    floor.clock.set(MONDAY + 30_000)
    floor.order("sell", 10, symbol=ACME)
    assert has(floor.positions()[0], margin=4000, liquidation_price=800 / 1.3)
    floor.go_to(TUESDAY + 5000)
    assert has(floor.balance(), positions=0, equity=97_000)


@pytest.mark.parametrize("is_down", [False, True])
def test_a_split_changes_units_and_sets_nothing_off(floor, is_down):
    floor.sessions([(400,) * 4], [(101,) * 4, (101, 111, 101, 110)], split=4)
    floor.clock.set(MONDAY + 30_000)
    floor.order("buy", 10, symbol=ACME, stop_loss=380, take_profit=440)
    dip = floor.order("buy", 5, "limit", ACME, price=360)
    floor.go_to(MONDAY + 35_000)
    if is_down:
        floor.server.stop()
        floor.clock.set(TUESDAY + 5000)
        floor.server.start()
    floor.go_to(TUESDAY + 5000)
    [position] = floor.positions()
    assert has(position, quantity=40, entry_price=100, unrealized_pnl=40)
    assert has(position, stop_loss=95, take_profit=110)
    assert has(floor.find(dip), state="Open", quantity=20, price=90)
    floor.server.restart()
    floor.go_to(TUESDAY + 125_000)
    assert has(floor.balance(), realized_pnl=400, positions=0, max_drawdown_pct=0)
    assert [it["kind"] for it in ledger(floor.server)] == ["deposit", "fill", "split", "fill"]
    audit(floor.server)


def test_a_reverse_split_leaves_a_fraction_that_can_be_sold(floor):
    floor.sessions([(400,) * 4], [(4000,) * 4], split=0.1)
    floor.clock.set(MONDAY + 30_000)
    floor.order("buy", 25, symbol=ACME)
    small = floor.order("buy", 5, "limit", ACME, price=360)
    floor.go_to(TUESDAY + 5000)
    assert has(floor.positions()[0], quantity=2.5, entry_price=4000)
    assert floor.find(small)["state"] == "Cancelled"
    assert has(floor.order("sell", 2.5, symbol=ACME), status="Filled", quantity=2.5)
    assert has(floor.balance(), equity=100_000, positions=0)


def test_a_split_after_the_sale_does_not_show_as_a_drawdown(floor):
    floor.sessions([(400,) * 4], [(100,) * 4], split=4)
    for minutes, side in ((1, "buy"), (30, "sell")):
        floor.clock.set(MONDAY + minutes * 60_000 + 5000)
        floor.order(side, 100, symbol=ACME)
    floor.clock.set(TUESDAY + 65_000)
    assert has(floor.balance(), equity=100_000, max_drawdown_pct=0)


def test_a_strategy_holds_through_a_split(floor):
    floor.sessions([(400,) * 4], [(101,) * 4], split=4)
    floor.clock.set(MONDAY + 30_000)
    script = "enter_long(close > 0, stop=close * 0.9)"
    floor.server.call(
        "set_alert", symbol=ACME, interval="15m", condition={"script": script}, book="main"
    )
    floor.clock.set(MONDAY + 8 * 3_600_000)
    wait_until_traded(floor.server, MONDAY + 390 * 60_000)
    floor.clock.set(TUESDAY + 65_000)
    assert has(floor.balance(), equity=101_000, drawdown_pct=0)
    floor.clock.set(TUESDAY + 40 * 60_000)
    wait_until_traded(floor.server, TUESDAY + 30 * 60_000)
    assert has(floor.positions()[0], quantity=1000, entry_price=100, stop_loss=90)
    assert has(floor.balance(), equity=101_000, max_drawdown_pct=0)
    assert len(audit(floor.server)) == 1
