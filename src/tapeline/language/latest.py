"""The last few values of many nodes on many markets: what scans and alerts ask for.

Indicators need each market's whole warm-up. The arithmetic, comparisons and crossings above them
need a few rows, and are done once, on the last rows of all markets laid end to end.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from tapeline.core.series import Floats, Series
from tapeline.language.evaluator import Plan
from tapeline.language.graph import Node, ordered
from tapeline.language.inputs import Budget, Inputs
from tapeline.language.steps import Constant, IndicatorCall, Operator, Pick, Shift
from tapeline.language.tails import is_plain, plain_tails

_CROSSINGS = ("crossover", "crossunder", "cross")
_MOST_LAG = 16
_MOST_CELLS = 8_000_000
"""Values held at once. More markets than that allows are done in turns."""


class Latest:
    """Make it once and run it on any inputs, off the event loop."""

    def __init__(self, roots: Iterable[Node], rows: int = 1) -> None:
        self.roots, self.rows = tuple(roots), rows
        lags = lags_of(self.roots)
        self._span = rows + max((lags.get(root, 0) for root in self.roots), default=0)
        below = [each for each in ordered(self.roots, lags.__contains__) if each not in lags]
        self._plain = [each for each in below if is_plain(each)]
        self._rest = Plan(each for each in below if not is_plain(each))
        self._above = Plan(self.roots, given=set(below))

    @cached_property
    def _whole(self) -> Plan:
        return Plan(self.roots)

    def run(self, markets: Sequence[Inputs], budget: Budget | None = None) -> Floats:
        """Indexed by root, market and row. Rows before a market's first bar are unknown."""
        budget, span = budget or Budget(), self._span
        result = np.empty((len(self.roots), len(markets), self.rows))
        if not result.size:
            return result
        if len(markets) > 1 and len(self._above) * len(markets) * span > _MOST_CELLS:
            halves = markets[: len(markets) // 2], markets[len(markets) // 2 :]
            return np.concatenate([self.run(half, budget) for half in halves], axis=1)
        plain, is_whole = plain_tails(self._plain, markets, span, budget)
        rest = np.full((len(self._rest.roots), len(markets), span), np.nan)
        for index in np.flatnonzero(is_whole).tolist() if self._rest.roots else ():
            rest[:, index] = [values[-span:] for values in self._rest.run(markets[index], budget)]
            budget.check_time()
        times = np.zeros(len(markets) * span, np.int64)
        joined = Inputs(Series(times, times, {}), markets[0].interval)
        joined.memo_room = 0
        below = (*self._plain, *self._rest.roots)
        joined.memo.update(zip(below, map(np.ravel, (*plain, *rest)), strict=True))
        above = np.array(self._above.run(joined, budget))
        result[:] = above.reshape(len(self.roots), len(markets), span)[..., -self.rows :]
        for index in np.flatnonzero(~is_whole).tolist():
            count = min(self.rows, len(markets[index].bars))
            result[:, index] = np.nan
            for root, values in enumerate(self._whole.run(markets[index], budget)):
                result[root, index, self.rows - count :] = values[len(values) - count :]
            budget.check_time()
        return result


def lags_of(roots: Iterable[Node]) -> dict[Node, int]:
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
