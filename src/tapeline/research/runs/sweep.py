"""A strategy under every combination of some settings, and what its best result is worth."""

import asyncio
from functools import partial
from math import prod, sqrt
from typing import Any

import numpy as np

from tapeline.core.compute import Compute
from tapeline.core.errors import TapelineError
from tapeline.core.series import Floats, Series
from tapeline.core.times import iso
from tapeline.research.runs.backtest import Backtester, Traded
from tapeline.research.runs.overfitting import (
    deflated_sharpe,
    sharpe_per_step,
    walk_forward_choices,
)
from tapeline.research.runs.request import MOST_SETTINGS, MOST_SWEEP_BARS
from tapeline.research.runs.rows import SETTING
from tapeline.research.runs.variants import Grid, Variants, combinations
from tapeline.research.runs.work import Progress, Result, tidy
from tapeline.simulator import Signals, Trials
from tapeline.simulator.statistics import Curve

PARTS = 5
CONFIDENCE = 0.95
_TOP_SHOWN = 5
_BATCH_BARS = 2_000_000
"""The work of one turn in the pool, so that other calls get theirs while a sweep runs."""
_FIGURES = ("return_pct", "max_drawdown_pct", "trade_count", "win_rate_pct")


def check_sweep_size(sweep: Grid, bars: int = 0, plans_limit: int | None = None) -> None:
    count, ours = (
        prod(map(len, sweep.values())),
        min(MOST_SETTINGS, MOST_SWEEP_BARS // max(bars, 1)),
    )
    most = ours if plans_limit is None else min(ours, plans_limit)
    if sweep and count > most:
        over = f" over {bars:,} bars" if bars else ""
        raise TapelineError(
            "too_large" if most == ours else "plan_limit",
            f"This sweep has {count:,} settings, and may have {most:,}{over}. What fits: "
            f"{int(most ** (1 / len(sweep)) + 1e-9)} values of each input.",
            limit=most,
        )


class Sweep:
    def __init__(self, backtester: Backtester, sweep: Grid, variants: Variants) -> None:
        self._backtester, self._sweep, self._variants = backtester, sweep, variants
        self._settings, self._capital = combinations(sweep), backtester.terms.capital
        steps = len(backtester.closes_at)
        self._part_ends = np.arange(1, PARTS + 1, dtype=np.int64) * steps // PARTS
        self._sums = np.empty((len(self._settings), PARTS, 4))
        self._figures = np.empty((len(self._settings), len(_FIGURES)))
        self._yearly = sqrt(backtester.steps_per_year)

    async def run(self, compute: Compute, progress: Progress) -> Result:
        count, bars = len(self._settings), self._backtester.data.bar_count
        size = max(1, min(_BATCH_BARS // bars, count // compute.workers))
        starts = iter(range(0, count, size))

        async def take_turns() -> None:
            for start in starts:
                progress.reach("computing", start / count)
                await compute.run(partial(self._try, range(start, min(start + size, count))))

        await asyncio.gather(*(take_turns() for _ in range(compute.workers)))
        return await compute.run(self._result)

    def _try(self, batch: range) -> None:
        trials = Trials(self._backtester.fresh(), self._backtester.tape)
        for number in batch:
            trades, wins, equity = trials.trade(self._variants.rules(number), self._signals(number))
            curve = Curve.of(equity[self._backtester.measured], self._capital, self._part_ends)
            self._sums[number] = curve.sums
            won = 100 * wins / trades if trades else np.nan
            self._figures[number] = 100 * (curve.growth - 1), 100 * curve.max_drawdown, trades, won

    def _signals(self, number: int) -> list[Signals]:
        return [self._variants.signals(number, each) for each in self._backtester.data.markets]

    def _traded(self, number: int) -> Traded:
        return self._backtester.trade(self._variants.rules(number), self._signals(number))

    def _result(self) -> Result:
        figures = dict(zip(_FIGURES, self._figures.T, strict=True))
        sharpes = sharpe_per_step(self._sums.sum(axis=1))
        sharpes[figures["return_pct"] <= -100 + 1e-9] = np.nan
        figures["sharpe"] = sharpes * self._yearly
        ranked = np.lexsort((-figures["return_pct"], -sharpes))
        best = int(ranked[0])
        traded = self._traded(best)
        result = self._backtester.result(traded)
        top = [
            {"settings": self._settings[row]}
            | tidy({name: float(each[row]) for name, each in figures.items()}, 6)
            | {"trade_count": int(figures["trade_count"][row])}
            for row in ranked[:_TOP_SHOWN]
        ]
        result.summary["sweep"] = {
            "settings_tried": len(sharpes),
            "best": self._settings[best],
            "chosen_by": "sharpe",
            **self._significance(traded, sharpes, best),
            "profitable_pct": tidy(100 * float((figures["return_pct"] > 0).mean()), 6),
            "walk_forward": self._walk_forward(),
            "top": top,
        }
        result.warnings.insert(
            0,
            f"The figures are those of the best of {len(sharpes):,} settings, chosen with "
            "hindsight. sweep.walk_forward shows what choosing as time went on would have made.",
        )
        positions = np.unravel_index(ranked, [len(values) for values in self._sweep.values()])
        columns = {
            SETTING + name: at.astype(np.float64)
            for name, at in zip(self._sweep, positions, strict=True)
        }
        ranks = np.arange(1, len(ranked) + 1, dtype=np.int64)
        columns |= {name: each[ranked] for name, each in figures.items()}
        result.tables["grid"] = Series(ranks, ranks, columns)
        result.layout["sweep"] = dict(self._sweep)
        return result

    def _significance(self, traded: Traded, sharpes: Floats, best: int) -> dict[str, Any]:
        returns = self._returns(traded.equity)
        deflated = None if np.isnan(sharpes[best]) else deflated_sharpe(returns, sharpes)
        if deflated is None:
            verdict = "No setting both traded and survived, so there is nothing to judge."
            return {"deflated_sharpe": None, "significant": False, "verdict": verdict}
        is_significant, luck = deflated.probability >= CONFIDENCE, deflated.luck * self._yearly
        return {
            "deflated_sharpe": tidy(deflated.probability, 4),
            "significant": is_significant,
            "sharpe_expected_by_luck": tidy(luck, 4),
            "verdict": (
                f"The best Sharpe ratio, {sharpes[best] * self._yearly:.2f}, is "
                f"{'' if is_significant else 'not '}significant: the best of {len(sharpes):,} such "
                f"settings with no edge would show about {luck:.2f}, and the chance that this one "
                f"is truly above that is {min(deflated.probability, 0.999):.1%} "
                f"({CONFIDENCE:.0%} is needed)."
            ),
        }

    def _walk_forward(self) -> dict[str, Any] | None:
        ends, closes = self._part_ends.tolist(), self._backtester.closes_at
        if ends[0] < 2:
            return None
        choices = walk_forward_choices(self._sums)
        returns = {
            choice: self._returns(self._traded(choice).equity)
            for choice in set(choices)
            if choice is not None
        }
        folds, unseen = [], []
        for choice, start, end in zip(choices, ends, ends[1:], strict=False):
            unseen.append(np.zeros(end - start) if choice is None else returns[choice][start:end])
            folds.append(
                {
                    "from": iso(closes[start - 1]),
                    "to": iso(closes[end - 1]),
                    "settings": None if choice is None else self._settings[choice],
                    "return_pct": tidy(100 * (float(np.prod(1 + unseen[-1])) - 1), 6),
                }
            )
        curve = Curve.of(np.cumprod(1 + np.concatenate(unseen), dtype=np.float64), 1.0)
        figures = curve.figures(self._backtester.steps_per_year, years=0)
        names = ("return_pct", "sharpe", "max_drawdown_pct")
        return {"out_of_sample": tidy({name: figures[name] for name in names}, 6), "folds": folds}

    def _returns(self, equity: Floats) -> Floats:
        left = np.maximum(equity, 0)
        before = np.concatenate([[self._capital], left[:-1]])
        growth: Floats = np.divide(left, before, out=np.ones(len(left)), where=before > 0)
        return growth - 1
