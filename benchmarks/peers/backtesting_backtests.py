# /// script
# requires-python = ">=3.11"
# dependencies = ["backtesting==0.6.6"]
# ///
"""backtesting.py: `time BARS.npz FAST SLOW`, or `trade BARS.npz STRATEGIES.json`."""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from backtesting import Backtest, Strategy

warnings.simplefilter("ignore")
bars = np.load(sys.argv[2])
frame = pd.DataFrame(
    {name.title(): bars[name] for name in ("open", "high", "low", "close")},
    pd.to_datetime(bars["time"], unit="ms"),
)


def mean(values, length):
    return pd.Series(values).rolling(length).mean().to_numpy()


def crossings(fast, slow):
    """1 where the fast average crosses above the slow one, -1 where below."""
    gap = np.round(mean(bars["close"], fast) / mean(bars["close"], slow) - 1, 10)
    before = np.concatenate([[np.nan], gap[:-1]])
    return 1 * ((gap > 0) & (before <= 0)) - 1 * ((gap < 0) & (before >= 0))


class Crossing(Strategy):
    def init(self):
        self.turns = self.I(crossings, int(sys.argv[3]), int(sys.argv[4]))

    def next(self):
        if self.turns[-1] > 0:
            self.buy()
        elif self.turns[-1] < 0:
            self.position.close()


class Generated(Strategy):
    """The strategy that benchmarks/agreement.py writes as a script, from the same parameters."""

    plan = None

    def init(self):
        self.entries, self.exits = (crossings(*self.plan[name]) for name in ("entry", "exit"))
        self.waiting, self.distance = None, None

    def next(self):
        plan, row, close = self.plan, len(self.data) - 1, self.data.Close[-1]
        if self.waiting in self.orders and row - self.placed >= plan["valid_bars"]:
            self.waiting.cancel()
        held, side = np.sign(self.position.size), self.entries[row]
        enters = side in plan["sides"] and side != held
        if held:
            trade = self.trades[0]
            is_late = row - trade.entry_bar + 1 >= plan.get("max_bars", np.inf)
            if enters or is_late or self.exits[row] == -held:
                trade.close()
            elif "trail" in plan:
                prices = self.data.High if held > 0 else -self.data.Low
                stop = prices[trade.entry_bar :].max() - self.distance
                trade.sl = held * max(stop, held * trade.sl)
        if enters:
            self.enter(side, close, row)

    def enter(self, side, close, row):
        def level(name, direction):
            return close * (1 + direction * side * plan[name]) if name in plan else None

        plan = self.plan
        if self.waiting in self.orders:
            self.waiting.cancel()
        limit, stop_entry, stop = level("limit", -1), level("stop_entry", 1), level("stop", -1)
        if "trail" in plan:
            # Its stop must be known when the order is placed, so the script has this one too.
            self.distance = close * plan["trail"]
        units = int(self.equity * 0.5 / (limit or stop_entry or close))
        order = self.buy if side > 0 else self.sell
        self.waiting = order(
            size=units, limit=limit, stop=stop_entry, sl=stop, tp=level("target", 1)
        )
        self.placed = row


def trades_of(plan):
    test = Backtest(frame, Generated, cash=1e6, commission=plan["fee_bps"] / 1e4, margin=0.1)
    trades = test.run(plan=plan)["_trades"]
    return trades[["Size", "EntryBar", "EntryPrice", "ExitBar", "ExitPrice", "PnL"]].values.tolist()


if sys.argv[1] == "trade":
    print(json.dumps([trades_of(plan) for plan in json.loads(Path(sys.argv[3]).read_text())]))
else:
    started = time.process_time()
    figures = Backtest(frame, Crossing, cash=1e12, commission=1e-4, finalize_trades=True).run()
    seconds = time.process_time() - started
    print(json.dumps({"seconds": seconds, "trade_count": int(figures["# Trades"])}))
