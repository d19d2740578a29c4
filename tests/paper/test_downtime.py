"""What happened while nothing was listening is settled from bars, by the backtester's rules."""

import json

import numpy as np
import pytest

from tapeline.simulator import Costs, Market, Rule, Signals, Simulation, Size, Tape
from tests.support.command import tapeline
from tests.support.paper import FREE, PERP, SPOT, audit, bars_of, has
from tests.support.server import eventually


def while_down(pit, *rows, market=SPOT):
    pit.server.stop()
    pit.pass_unheard(*rows, market=market)
    pit.server.start()


def test_an_order_that_was_reached_meanwhile_fills_late_with_nobody_asking(database_url, pit):
    placed = pit.order("buy", 1, "limit", price=95, take_profit=104, notify=True)
    while_down(pit, (100, 106, 99, 99), (99, 99, 94, 96), (96, 103, 96, 100))
    [told] = eventually(lambda: pit.server.call("get_notifications"))
    assert has(told, order_id=placed["order_id"], fill_price=95, late=True, priced_by="bar")
    assert told["filled_at"] == "2025-03-03T12:32:00.000Z"
    pit.server.restart()
    assert has(pit.balance(), positions=1, open_orders=1)
    assert len(audit(pit.server)) == 1


@pytest.mark.parametrize(
    ("bar", "price"),
    [((100, 106, 94, 105), 95), ((85, 110, 80, 100), 85), ((107, 108, 90, 91), 107)],
    ids=["both touched", "gap past the stop", "gap past the target"],
)
def test_stop_and_target(pit, bar, price):
    pit.reset(costs=FREE)
    pit.order("buy", 1, stop_loss=95, take_profit=105)
    while_down(pit, bar)
    assert [fill["price"] for fill in audit(pit.server)] == [100, price]


def test_a_price_from_before_the_order_does_not_fill_it(pit):
    pit.exchange.live.trade(SPOT, 80.0, 100.0)
    pit.clock.advance(2)
    placed = pit.order("buy", 1, "limit", price=90)
    while_down(pit, (100, 101, 99, 100))
    assert pit.find(placed)["state"] == "Open"


def test_a_trailing_stop_keeps_the_best_price_of_before_the_restart(pit):
    pit.reset(costs=FREE)
    pit.order("buy", 1, trail=5)
    pit.trade(110, 108)
    while_down(pit, (108, 109, 100, 101))
    assert [fill["price"] for fill in audit(pit.server)] == [100, 105]


def test_an_order_cannot_be_cancelled_once_the_market_has_been_there(pit):
    placed = pit.order("buy", 1, "limit", price=95)
    while_down(pit, (100, 100, 90, 100))
    assert "already Filled" in pit.server.refusal("cancel_order", order_id=placed["order_id"])


def test_with_the_source_away_answers_say_that_they_are_stale(pit):
    pit.order("buy", 1, stop_loss=95)
    pit.exchange.fail("drop")
    while_down(pit, (100, 100, 90, 100))
    balance = pit.balance()
    assert has(balance, stale=True, equity=None, unrealized_pnl=None, drawdown_pct=None)
    assert "is not settled up to now" in balance["warnings"][0]
    assert has(pit.positions()[0], stale=True, current_price=None)
    assert pit.server.call("get_orders", filter="open")[0]["stale"]
    pit.exchange.heal()
    pit.clock.advance(60)
    assert eventually(lambda: pit.positions() == [])


def test_drawdown_counts_a_peak_and_a_trough_that_nobody_saw(pit):
    pit.reset(costs=FREE)
    pit.order("buy", 500)
    while_down(pit, (100, 120, 100, 120), (120, 120, 76, 76), (76, 109, 76, 109))
    expected = {"equity": 104_500, "drawdown_pct": 5, "max_drawdown_pct": 20}
    assert has(pit.balance(), **expected)
    pit.trade(109)
    pit.order("sell", 500)
    while_down(pit, (109, 109, 10, 10))
    assert has(pit.balance(), **expected)


def test_entries_with_exits_fill_where_a_backtest_of_the_same_bars_does(pit):
    """Each book has one generated entry. Prices are whole, so that ticks round nothing."""
    rng, cases = np.random.default_rng(3), {}
    closes = 100 + np.cumsum(rng.integers(-2, 3, 40))
    opens = np.append(100, closes[:-1]) + rng.integers(-3, 4, 40) * (rng.random(40) < 0.3)
    highs = np.maximum(opens, closes) + rng.integers(0, 4, 40)
    lows = np.minimum(opens, closes) - rng.integers(0, 4, 40)
    rows = list(zip(opens, highs, lows, closes, strict=True))
    for number in range(60):
        side, is_limit = int(rng.choice([1, -1])), bool(number % 2)
        price = 100 + (-side if is_limit else side) * int(rng.integers(1, 7))
        levels = {"stop": price - side * rng.integers(1, 8), "trail": rng.integers(2, 9)}
        levels["target"] = price + side * rng.integers(1, 9)
        levels = {name: int(level) for name, level in levels.items() if rng.random() < 0.7}
        cases[f"b{number}"] = side, levels | {"limit" if is_limit else "stop_entry": price}
        pit.reset(f"b{number}", costs=FREE)
        pit.order(
            "buy" if side > 0 else "sell",
            1,
            "limit" if is_limit else "stop",
            PERP,
            **{"price" if is_limit else "stop_price": price},
            stop_loss=levels.get("stop"),
            take_profit=levels.get("target"),
            trail=levels.get("trail"),
            book=f"b{number}",
        )
    bars = bars_of(pit.clock.now_ms() // 60_000 * 60_000, (100,) * 4, *rows)
    while_down(pit, *rows, market=PERP)
    exits = 0
    for book, (side, levels) in cases.items():
        rule = Rule(float(side), valid_bars=99, **{name: n for n, name in enumerate(levels)})
        when = np.append(1.0, np.zeros(40))
        signals = Signals([when], [np.full(41, float(level)) for level in levels.values()])
        tested = Simulation.start(1000, Size(10), [Costs()])
        fills = tested.step(Tape.of([Market(bars)]), [rule], [signals])
        ours = pit.server.http.get(f"/v1/books/{book}/ledger").json()["data"][-2::-1]
        times = (np.array([it["time"][:-1] for it in ours], "M8[ms]").astype(int)).tolist()
        assert list(zip(times, (it["price"] for it in ours), strict=True)) == [
            (fill.time_ms, fill.price) for fill in fills
        ], (side, levels)
        exits += len(fills) == 2
    assert exits > 30


def test_the_command_line_trades_with_no_server():
    def paper(*arguments, **more):
        return tapeline("paper", *arguments, "--demo", **more)

    placed = json.loads(
        paper("buy", "BTCUSDT", "--value", "900", "--stop-loss", "9", "--json").stdout
    )
    assert placed["status"] == "Filled" and "No server is running" in placed["notes"][0]
    listed = paper("orders", "--open").stdout
    assert "Paper book main, on simulated markets" in listed and "stop@9" in listed
