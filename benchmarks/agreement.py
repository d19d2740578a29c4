"""Generated strategies are traded here and by backtesting.py, and each closed trade is compared:
side, quantity, bars, prices and result after fees. They have longs and shorts, reversals, exits,
stops, targets, trails, `max_bars`, and limit and stop entries, on bars with gaps. Left out is where
its rules are not ours: a stop or target on the bar where a resting entry fills.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import peer
from benchmarks.report import Row
from tapeline.core.interval import HOUR
from tapeline.core.series import Series
from tapeline.language import Inputs, compile_script, evaluate
from tapeline.research.runs.strategy import Strategy
from tapeline.simulator import Costs, Market, Simulation, Size, Tape
from tests.support.bars import random_bars

STRATEGIES = 200
BARS = 3000


def _bars_with_gaps():
    bars = random_bars(BARS, seed=11)
    jumps = np.exp(np.cumsum(np.random.default_rng(1).normal(0, 0.003, BARS)))
    prices = {name: bars[name] * jumps for name in ("open", "high", "low", "close")}
    return Series(bars.time, bars.available, prices)


def _plan(rng):
    def lengths():
        fast = int(rng.integers(2, 15))
        return [fast, fast + int(rng.integers(3, 40))]

    plan = {"entry": lengths(), "exit": lengths(), "fee_bps": int(rng.choice([0, 10]))}
    plan |= {"sides": [[1], [-1], [1, -1]][rng.integers(3)], "valid_bars": 1}
    if rng.random() < 0.3:
        plan["max_bars"] = int(rng.integers(1, 20))
    if rng.random() < 0.25:
        resting = {str(rng.choice(["limit", "stop_entry"])): rng.uniform(0.002, 0.02)}
        return plan | resting | {"sides": plan["sides"][:1], "valid_bars": int(rng.integers(1, 5))}
    plan |= {name: rng.uniform(0.02, 0.06) for name in ("stop", "target") if rng.random() < 0.6}
    if "stop" in plan and rng.random() < 0.4:
        plan["trail"] = plan["stop"] + 0.02
    return plan


def _script(plan):
    lines = []
    for side in plan["sides"]:
        name, towards, away = [
            ("short", "crossunder", "crossover"),
            ("long", "crossover", "crossunder"),
        ][side > 0]
        directions = {"stop": -side, "target": side, "limit": -side, "stop_entry": side}
        given = [
            f"{k}=close * (1 + {way * plan[k]!r})" for k, way in directions.items() if k in plan
        ]
        given += [f"trail=close * {plan['trail']!r}"] if "trail" in plan else []
        given += [
            f"{k}={plan[k]}"
            for k in ("max_bars", "valid_bars")
            if plan.get(k, 0) > (k == "valid_bars")
        ]
        entry, leave = (
            "(sma(close, {}), sma(close, {}))".format(*plan[k]) for k in ("entry", "exit")
        )
        lines += [
            f"enter_{name}({', '.join([towards + entry, *given])})",
            f"exit_{name}({away}{leave})",
        ]
    return "\n".join(lines)


def _our_trades(plan, bars):
    strategy, inputs = Strategy(compile_script(_script(plan))), Inputs(bars, HOUR)
    simulation = Simulation.start(1e6, Size(50), [Costs(plan["fee_bps"], 0, lot=1)])
    signals = strategy.signals(lambda nodes: evaluate(nodes, inputs))
    trades, _ = simulation.advance(Tape.of([Market(bars)]), strategy.rules, [signals])
    entered, left = (bars.time.searchsorted(trades[f"{end}_time"]) for end in ("entry", "exit"))
    size = trades["side"] * trades["quantity"]
    return np.column_stack(
        [size, entered, trades["entry_price"], left, trades["exit_price"], trades["pnl"]]
    )


def rows():
    bars, rng = _bars_with_gaps(), np.random.default_rng(0)
    plans = [_plan(rng) for _ in range(STRATEGIES)]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "bars.npz"), time=bars.time, **bars.columns)
        Path(folder, "plans.json").write_text(json.dumps(plans))
        files = Path(folder, "bars.npz"), Path(folder, "plans.json")
        theirs = peer("backtesting_backtests.py", "trade", *files)
    for plan, their_trades in zip(plans, theirs, strict=True):
        ours = _our_trades(plan, bars)
        np.testing.assert_allclose(ours, their_trades, rtol=1e-9, atol=1e-6, err_msg=_script(plan))
    job = f"Trades that are the same in backtesting.py, of {STRATEGIES} strategies: all"
    yield Row(job, sum(map(len, theirs)), "trades")
