"""The last few values of many nodes on many markets: what scans and alerts ask for.

Indicators need each market's whole warm-up. The arithmetic, comparisons and crossings above them
need a few rows, and are done once, on the last rows of all markets laid end to end.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from tapeline.core.series import Floats, Series
from tapeline.language.evaluator import Plan
from tapeline.language.graph import Node, ordered
from tapeline.language.inputs import Budget, Inputs
from tapeline.language.steps import Constant, IndicatorCall, Operator, Pick, Shift

_CROSSINGS = ("crossover", "crossunder", "cross")
_MOST_LAG = 16


class Latest:
    """Make it once and run it on any inputs, off the event loop."""

    def __init__(self, roots: Iterable[Node], rows: int = 1) -> None:
        self.roots, self.rows = tuple(roots), rows
        lags = _lags(self.roots)
        self._span = rows + max((lags.get(root, 0) for root in self.roots), default=0)
        below = [each for each in ordered(self.roots, lags.__contains__) if each not in lags]
        self._below, self._above = Plan(below), Plan(self.roots, given=set(below))

    def run(self, markets: Sequence[Inputs], budget: Budget | None = None) -> Floats:
        """Indexed by root, market and row. Rows before a market's first bar are unknown."""
        budget, span = budget or Budget(), self._span
        tails = np.full((len(self._below.roots), len(markets), span), np.nan)
        short = []
        for index, inputs in enumerate(markets):
            if len(inputs.bars.time) < span:
                short.append(index)
            elif self._below.roots:
                tails[:, index] = [values[-span:] for values in self._below.run(inputs, budget)]
                budget.check_time()
        result = np.empty((len(self.roots), len(markets), self.rows))
        if result.size:
            above = np.array(self._above.run(self._joined(tails, markets[0]), budget))
            result[:] = above.reshape(len(self.roots), len(markets), span)[..., -self.rows :]
        for index in short:
            count = min(self.rows, len(markets[index].bars))
            result[:, index] = np.nan
            for root, values in enumerate(Plan(self.roots).run(markets[index], budget)):
                result[root, index, self.rows - count :] = values[len(values) - count :]
        return result

    def _joined(self, tails: Floats, like: Inputs) -> Inputs:
        times = np.zeros(tails.shape[1] * tails.shape[2], np.int64)
        joined = Inputs(Series(times, times, {}), like.interval)
        joined.memo.update(zip(self._below.roots, map(np.ravel, tails), strict=True))
        joined.memo_room = 0
        return joined


def _lags(roots: Iterable[Node]) -> dict[Node, int]:
    """For the nodes that read only a few rows of their arguments: how many before the current."""
    lags: dict[Node, int] = {}
    for node in ordered(roots):
        step = node.step
        if isinstance(step, Pick):
            is_local = node.args[0] in lags
        elif isinstance(step, IndicatorCall):
            is_local = step.name in _CROSSINGS
        else:
            is_local = isinstance(step, Constant | Operator | Shift)
        lag = step.memory.settled + max((lags.get(arg, 0) for arg in node.args), default=0)
        if is_local and lag <= _MOST_LAG:
            lags[node] = lag
    return lags
