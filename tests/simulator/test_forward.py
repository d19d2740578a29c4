"""A strategy fed a bar at a time, saved and restored between bars, against its backtest."""

import numpy as np
import pytest

from tapeline.core.series import Series
from tapeline.simulator import Costs, Market, Rule, Signals, Simulation, Size, Tape, simulation
from tapeline.simulator.kernel import compiled
from tests.support.bars import random_bars

BARS = 150


def random_strategy(rng, markets):
    rules, distances = [], []
    for side in (1.0, -1.0):
        named = {"stop": -side, "target": side, "trail": None, "breakeven": None}
        named |= [{"limit": -side / 4}, {"stop_entry": side / 4}][rng.integers(2)]
        rule = Rule(side, valid_bars=int(rng.integers(1, 4)), flat_at_close=rng.random() < 0.2)
        if rng.random() < 0.3:
            rule.max_bars = int(rng.integers(1, 9))
        for name, direction in named.items():
            if rng.random() < 0.4:
                setattr(rule, name, len(distances))
                distances.append((direction, rng.uniform(0.01, 0.04)))
        rules += [rule, Rule(side, fraction=float(rng.choice([0.4, 1])))]
    signals = []
    for close in (market.bars["close"] for market in markets):
        levels = [close * (share if way is None else 1 + way * share) for way, share in distances]
        signals.append(Signals([(rng.random(BARS) < 0.08).astype(float) for _ in rules], levels))
    return rules, signals


@pytest.mark.parametrize("seed", range(24))
def test_a_bar_at_a_time_gives_the_backtest_and_a_ledger_that_balances(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    markets = []
    for number in range(1 + seed % 3 // 2):
        bars = random_bars(BARS, seed=seed + 100 * number)
        times = bars.available[7::8]
        funding = Series(times, times, {"rate": rng.normal(0, 1e-3, len(times))})
        markets.append(Market(bars, funding=funding if seed % 2 else None))
    rules, signals = random_strategy(rng, markets)
    terms = 1000, Size(rng.choice([50, 300])), [Costs(8, 3)] * len(markets)
    whole = Simulation.start(*terms)
    with monkeypatch.context() as patch:
        patch.setattr(simulation, "_walk_for", lambda _rows: compiled())
        ended, equity = whole.advance(Tape.of(markets), rules, signals)
    assert len(ended) > 2
    assert equity[-1] == pytest.approx(1000 + whole.with_open_trades(ended)["pnl"].sum())

    saved, fills = Simulation.start(*terms).to_json(), []
    for rows in (slice(row, row + 1) for row in range(BARS)):
        forward = Simulation.from_json(saved)
        tape = Tape.of([market._replace(bars=market.bars.take(rows)) for market in markets])
        now = [Signals([w[rows] for w in s.when], [v[rows] for v in s.levels]) for s in signals]
        fills += forward.step(tape, rules, now)
        saved = forward.to_json()
    assert saved == whole.to_json()
    exits = [(f.time_ms, f.price, f.quantity) for f in fills if f.reason != "entry"]
    assert exits == list(
        zip(ended["exit_time"], ended["exit_price"], ended["quantity"], strict=True)
    )
    closes = [market.bars["close"][-1] for market in markets]
    ledger = sum(f.side * f.quantity * (closes[f.market] - f.price) - f.fee for f in fills)
    assert 1000 + ledger - forward.account.funding_paid == pytest.approx(equity[-1])
