"""Small bars and the trades that they must give. Each runs as Python and compiled."""

import numpy as np
import pytest

from tapeline.core.calendar import calendar_named
from tapeline.core.series import Series
from tapeline.core.times import HOUR_MS
from tapeline.simulator import (
    REASONS,
    Costs,
    Market,
    Rule,
    Signals,
    Simulation,
    Size,
    Tape,
    kernel,
    simulation,
)
from tests.support.bars import ms

QUIET = (100, 101, 99, 100)
FREE, WHOLE = Costs(), Size()


@pytest.fixture(autouse=True, params=["python", "compiled"])
def _engine(request, monkeypatch):
    walk = kernel.walk if request.param == "python" else kernel.compiled()
    monkeypatch.setattr(simulation, "_walk_for", lambda _rows: walk)


def bars_of(rows, start=0):
    time = start + HOUR_MS * np.arange(len(rows), dtype=np.int64)
    columns = zip(("open", "high", "low", "close"), np.array(rows, float).T, strict=True)
    return Series(time, time + HOUR_MS, dict(columns))


def on(side, *signal_rows, **arguments):
    return side, signal_rows, arguments


class Result:
    """Prices are given for a long; with `side=-1` all are mirrored about 100."""

    def __init__(self, rows, *orders, side=1, costs=FREE, size=WHOLE, start=0, **market):
        def mirrored(price):
            return 100 + side * (price - 100)

        if side < 0:
            rows = [tuple(map(mirrored, (o, low, high, c))) for o, high, low, c in rows]
        rules, when, levels = [], [], []
        for order_side, signal_rows, arguments in orders:
            arguments = dict(arguments)
            for name in {"stop", "target", "trail", "breakeven", "limit", "stop_entry"} & {
                *arguments
            }:
                is_distance = name in ("trail", "breakeven")
                value = arguments[name] if is_distance else mirrored(arguments[name])
                levels.append(np.full(len(rows), float(value)))
                arguments[name] = len(levels) - 1
            rules.append(Rule(float(order_side * side), **arguments))
            when.append(np.isin(np.arange(len(rows)), signal_rows).astype(float))
        run = Simulation.start(10_000, size, [costs])
        tape = Tape.of([Market(bars_of(rows, start), **market)])
        ended, self.equity = run.advance(tape, rules, [Signals(when, levels)])
        self.account, self.table = run.account, run.with_open_trades(ended)
        self.trades = list(
            zip(
                (self.table["entry_time"] - start) // HOUR_MS,
                mirrored(self.table["entry_price"]).round(6),
                (self.table["exit_time"] - start) // HOUR_MS,
                mirrored(self.table["exit_price"]).round(6),
                [REASONS[int(reason)] for reason in self.table["reason"]],
                strict=True,
            )
        )
        assert self.equity[-1] == pytest.approx(10_000 + self.table["pnl"].sum(), abs=1e-6)


CASES = {
    "decided at the close and filled at the next open": (
        [QUIET, (102, 104, 101, 103), (103, 105, 102, 104), (106, 107, 105, 106)],
        [on(1, 0), on(1, 2, fraction=1.0)],
        [(1, 102, 3, 106, "signal")],
    ),
    "a signal on the last bar is no trade": ([QUIET, QUIET], [on(1, 1)], []),
    "the other side reverses, the same is ignored, and the last is valued at the close": (
        [QUIET, QUIET, QUIET, (98, 99, 96, 97)],
        [on(1, 0, 1), on(-1, 2)],
        [(1, 100, 3, 98, "reversal"), (3, 98, 3, 97, "open")],
    ),
    "stop and target together take the stop": (
        [QUIET, QUIET, QUIET, (100, 106, 94, 105)],
        [on(1, 0, stop=95, target=105)],
        [(1, 100, 3, 95, "stop")],
    ),
    "a gap past the stop fills at the open": (
        [QUIET, QUIET, QUIET, (85, 86, 84, 85), QUIET],
        [on(1, 0, stop=97.5)],
        [(1, 100, 3, 85, "stop")],
    ),
    "a gap past the target came before the stop": (
        [QUIET, QUIET, (107, 108, 94, 95)],
        [on(1, 0, stop=95, target=105)],
        [(1, 100, 2, 107, "target")],
    ),
    "the stop holds on the bar of the entry": (
        [QUIET, (100, 101, 94, 99), QUIET],
        [on(1, 0, stop=95)],
        [(1, 100, 1, 95, "stop")],
    ),
    "a level that is touched but for rounding is touched": (
        [QUIET, QUIET, (100, 100, 95, 99), QUIET],
        [on(1, 0, stop=95 - 1e-12)],
        [(1, 100, 2, 95, "stop")],
    ),
    "a trail follows the best price from the next bar": (
        [QUIET, (100, 110, 99, 109), (109, 112, 108, 108), (108, 109, 100, 101)],
        [on(1, 0, trail=5)],
        [(1, 100, 3, 107, "trail")],
    ),
    "breakeven moves the stop to the entry": (
        [QUIET, (100, 102, 98, 101), (101, 103, 99, 102), (102, 102, 90, 91)],
        [on(1, 0, stop=95, breakeven=3)],
        [(1, 100, 3, 100, "breakeven")],
    ),
    "a limit is good for one bar": ([QUIET, QUIET, (100, 100, 90, 95)], [on(1, 0, limit=96)], []),
    "or for valid_bars": (
        [QUIET, QUIET, (100, 100, 90, 95)],
        [on(1, 0, limit=96, valid_bars=2)],
        [(2, 96, 2, 95, "open")],
    ),
    "a high that may have come before a limit's fill is no target": (
        [QUIET, (100, 106, 95, 98), QUIET],
        [on(1, 0, limit=96, target=105)],
        [(1, 96, 2, 100, "open")],
    ),
    "a stop entry gaps to the open": (
        [QUIET, (104, 106, 103, 105)],
        [on(1, 0, stop_entry=102)],
        [(1, 104, 1, 105, "open")],
    ),
    "a resting entry reverses where it fills": (
        [QUIET, QUIET, (100, 100, 90, 92)],
        [on(1, 0, stop=95), on(-1, 1, stop_entry=97)],
        [(1, 100, 2, 97, "reversal"), (2, 97, 2, 92, "open")],
    ),
    "unless the stop comes first": (
        [QUIET, QUIET, (100, 100, 90, 92)],
        [on(1, 0, stop=95), on(-1, 1, stop_entry=93)],
        [(1, 100, 2, 95, "stop"), (2, 93, 2, 92, "open")],
    ),
    "max_bars": (
        [QUIET, QUIET, QUIET, QUIET, (103, 104, 102, 103), QUIET],
        [on(1, 0, max_bars=3)],
        [(1, 100, 4, 103, "max_bars")],
    ),
    "a stop on the wrong side or unknown is no entry": (
        [QUIET, QUIET, QUIET],
        [on(1, 0, stop=101), on(1, 1, stop=np.nan)],
        [],
    ),
}


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("case", CASES)
def test_bars_give_these_trades(case, side):
    rows, orders, trades = CASES[case]
    assert Result(rows, *orders, side=side).trades == trades


def test_only_bars_whose_order_is_unknown_are_counted_as_ambiguous():
    counted = {
        name: Result(rows, *orders).account.ambiguous_bars
        for name, (rows, orders, _) in CASES.items()
    }
    assert {name: count for name, count in counted.items() if count} == {
        "stop and target together take the stop": 1,
        "a high that may have come before a limit's fill is no target": 1,
    }


def test_the_last_of_64_rules_counts():
    assert Result([QUIET] * 3, *[on(1)] * 63, on(1, 0)).trades == [(1, 100, 2, 100, "open")]


def test_fractions_take_from_what_is_left():
    result = Result([QUIET] * 5, on(1, 0), on(1, 1, 2, fraction=0.5))
    assert result.table["quantity"].tolist() == [50, 25, 25]


def test_market_orders_and_stops_slip_and_limits_and_targets_do_not():
    rows, costs = [QUIET, (100, 101, 96, 100), (100, 106, 99, 104)], Costs(10, 50)
    slips = Result(rows, on(1, 0, stop=97), costs=costs)
    assert slips.trades == [(1, 100.5, 1, 96.515, "stop")]
    assert slips.table["fees"][0] == pytest.approx(100 * (100.5 + 96.515) / 1000)
    assert slips.account.slippage_paid == pytest.approx(100 * (0.5 + 0.485))
    assert Result(rows, on(1, 0, limit=97, target=105), costs=costs).trades == [
        (1, 97, 2, 105, "target")
    ]


def test_risk_sizing_loses_that_share_at_the_stop():
    rows = [QUIET, QUIET, (100, 100, 90, 91)]
    assert Result(rows, on(1, 0, stop=98), size=Size(risk_pct=1)).equity[-1] == 9_900
    capped = Result(rows, on(1, 0, stop=98), size=Size(risk_pct=10, max_leverage=2))
    assert capped.table["quantity"].tolist() == [200]


def test_a_reversal_is_sized_from_marked_equity():
    rows = [QUIET, (100, 125, 100, 125), (120, 121, 119, 120)]
    result = Result(rows, on(1, 0), on(-1, 1), size=Size(equity_pct=50))
    assert result.table["quantity"].tolist() == [50, 11_250 / 2 / 125]


@pytest.mark.parametrize("side", [1, -1])
def test_longs_pay_funding_and_shorts_get_it_while_they_are_held(side):
    times = HOUR_MS * np.arange(1, 6)
    funding = Series(times, times, {"rate": np.array([0.1, 0.001, 0.002, 0.1, 0.1])})
    result = Result([QUIET] * 5, on(1, 0), on(1, 2, fraction=1.0), side=side, funding=funding)
    assert result.table["funding"][0] == pytest.approx(side * 30)


def test_an_account_that_runs_out_inside_a_bar_stays_ruined():
    rows = [QUIET, QUIET, (100, 130, 70, 120), QUIET, QUIET]
    result = Result(rows, on(1, 0, 3), size=Size(equity_pct=500))
    assert result.trades == [(1, 100, 2, 80, "ruin")]
    assert result.equity.tolist() == [10_000, 10_000, 0, 0, 0]


def test_flat_at_close_leaves_at_the_last_close_of_the_local_day():
    rows = [QUIET, QUIET, (100, 104, 99, 103), QUIET]
    market = {"calendar": calendar_named("24/7 Asia/Tokyo"), "start": ms("2025-01-06T12:00")}
    result = Result(rows, on(1, 0, flat_at_close=True), **market)
    assert result.trades == [(1, 100, 2, 103, "session_close")]


@pytest.mark.parametrize(("open_", "price", "left"), [(100, 80, 0), (75, 75, -2500)])
def test_a_wick_in_several_markets_ruins_the_account_that_holds_them(open_, price, left):
    tape = Tape.of([Market(bars_of([QUIET, QUIET, (open_, 100, 70, 100), QUIET]))] * 2)
    run = Simulation.start(10_000, Size(250), [FREE, FREE])
    ended, equity = run.advance(tape, [Rule(1.0)], [Signals([np.ones(4)])] * 2)
    assert ended["exit_price"] == pytest.approx([price, price])
    assert equity == pytest.approx([10_000, 10_000, left, left])


def test_markets_share_one_equity_and_one_limit_on_leverage():
    doubles, flat = [QUIET, (100, 200, 100, 200), (200,) * 4], [QUIET] * 3
    tape = Tape.of([Market(bars_of(doubles)), Market(bars_of(flat))])
    signals = [Signals([np.array([1.0, 0, 0])]), Signals([np.array([0, 1.0, 0])])]
    for leverage, quantity in ((np.inf, 75), (1, 50)):
        run = Simulation.start(10_000, Size(50, max_leverage=leverage), [FREE, FREE])
        ended, equity = run.advance(tape, [Rule(1.0)], signals)
        assert run.with_open_trades(ended)["quantity"].tolist() == [50, quantity]
        assert equity.tolist() == [10_000, 15_000, 15_000]
