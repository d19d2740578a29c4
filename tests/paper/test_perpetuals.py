"""Leverage, liquidation and funding."""

import pytest

from tests.support.bars import ms
from tests.support.paper import FREE, PERP, audit, has, ledger

SETTLES_MS = ms("2025-03-03T16:00:00")


def funding_paid(pit, book="main"):
    return [it["funding"] for it in ledger(pit.server, book) if it["kind"] == "funding"]


@pytest.mark.parametrize(
    ("side", "safe", "fatal", "level"),
    [("buy", 90.46, 90.45, 90 / 0.995), ("sell", 109.45, 109.46, 110 / 1.005)],
)
def test_a_position_is_liquidated_at_its_price_and_loses_its_margin(pit, side, safe, fatal, level):
    pit.reset(costs=FREE)
    pit.order(side, 100, symbol=PERP, leverage=10, take_profit=200 if side == "buy" else 50)
    assert has(pit.positions()[0], margin=1000, leverage=10, liquidation_price=level)
    pit.trade(safe, market=PERP)
    assert len(pit.positions()) == 1
    pit.trade(fatal, market=PERP)
    assert has(pit.balance(), equity=99_000, positions=0, open_orders=0)
    [told] = pit.server.call("get_notifications")
    assert has(told, role="liquidation", fill_price=fatal)
    audit(pit.server)


def test_a_jump_past_both_the_stop_and_the_margin_costs_the_margin_alone(pit):
    pit.reset(costs=FREE)
    [stop] = pit.order("buy", 100, symbol=PERP, leverage=10, stop_loss=95)["exit_order_ids"]
    pit.trade(60, market=PERP)
    assert has(pit.find(stop), state="Cancelled", reason="Its position was liquidated.")
    assert has(pit.balance(), equity=99_000, realized_pnl=-1000)


def test_a_stop_beyond_the_liquidation_price_is_pointed_out(pit):
    notes = pit.order("buy", 1, symbol=PERP, leverage=50, stop_loss=90)["notes"]
    assert "before its stop_loss" in notes[-1]


def test_in_a_bar_the_nearer_of_a_stop_and_the_liquidation_comes_first(pit):
    pit.reset(costs=FREE)
    pit.order("buy", 100, symbol=PERP, leverage=10, stop_loss=95)
    pit.server.stop()
    pit.pass_unheard((100, 101, 70, 99), market=PERP)
    pit.server.start()
    assert has(pit.balance(), equity=99_500, positions=0)


def test_funding_is_paid_once_by_longs_to_shorts_on_what_was_held_then(database_url, pit):
    pit.exchange.add(PERP, funding=[(SETTLES_MS, 0.001)])
    pit.order("buy", 10, symbol=PERP)
    pit.order("sell", 4, symbol=PERP, book="short")
    pit.order("buy", 1, symbol=PERP, book="gone")
    pit.order("sell", 1, symbol=PERP, book="gone")
    pit.clock.set(SETTLES_MS - 30_000)
    pit.trade(110, market=PERP)
    # The venue publishes the rate only after the long has been closed.
    pit.exchange.add(PERP, funding=[])
    pit.clock.set(SETTLES_MS + 5000)
    pit.trade(120, market=PERP)
    pit.order("sell", 10, symbol=PERP)
    pit.order("buy", 3, symbol=PERP, book="gone")
    assert funding_paid(pit) == []
    pit.exchange.add(PERP, funding=[(SETTLES_MS, 0.001)])
    for _ in range(2):
        pit.clock.advance(20)
        pit.server.restart()
        paid = [list(map(float, funding_paid(pit, book))) for book in ("main", "short", "gone")]
        assert paid == [[10 * 110 * 0.001], [-4 * 110 * 0.001], []]
    audit(pit.server)


def test_funding_that_the_cash_cannot_cover_comes_out_of_the_margin(pit):
    pit.reset(capital=1000, costs=FREE)
    pit.exchange.add(PERP, funding=[(SETTLES_MS, 0.01)])
    pit.order("buy", 99, symbol=PERP, leverage=10)
    pit.clock.set(SETTLES_MS + 60_000)
    pit.trade(100, market=PERP)
    assert has(pit.balance(), funding=99, cash=0, margin=901)
    assert pit.positions()[0]["liquidation_price"] == pytest.approx((9900 - 901) / 99 / 0.995)
