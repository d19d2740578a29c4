"""The last few values of thousands of scripts on one market.

`Latest` lays markets end to end. Here it is the nodes that are: all that apply the same operation
at the same depth, in whichever script, are computed by one call.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapeline.core.series import Floats, Series
from tapeline.language.graph import Node, Step, ordered
from tapeline.language.inputs import Budget, Inputs, over_limit
from tapeline.language.latest import Latest, _lags
from tapeline.language.steps import Constant, IndicatorCall, Pick

_MOST_CELLS = 16_000_000


class _Layer(NamedTuple):
    steps: tuple[Step, ...]
    """One, or a call and the pick of its result."""
    args: NDArray[np.intp]
    """For each argument, the slot that each node reads."""
    first_slot: int


class Stacked:
    """Make it once and run it on any inputs, off the event loop."""

    def __init__(self, roots: Iterable[Node]) -> None:
        self.roots = tuple(roots)
        lags = _lags(self.roots)
        self._lag = max((lags.get(root, 0) for root in self.roots), default=0)
        nodes = ordered(self.roots, lags.__contains__)
        below = [node for node in nodes if node not in lags]
        constants = {node: node.step.value for node in nodes if isinstance(node.step, Constant)}
        slots = {node: slot for slot, node in enumerate([*below, *constants])}
        self._layers = []
        for steps, members in _alike(node for node in nodes if node not in slots):
            args = np.array([[slots[arg] for arg in _operands(node)] for node in members]).T
            self._layers.append(_Layer(steps, args.copy(), len(slots)))
            slots.update({node: slot for slot, node in enumerate(members, len(slots))})
        self._below, self._constants = Latest(below, 1 + self._lag), np.array([*constants.values()])
        self._slots, self._root_slots = len(slots), np.array([slots[it] for it in self.roots], int)

    def run(self, inputs: Inputs, rows: int = 1) -> Floats:
        """Indexed by root and row."""
        span, budget = rows + self._lag, Budget()
        if self._slots * span > _MOST_CELLS:
            raise over_limit(f"{_MOST_CELLS:,} values at once", "Use a shorter script.")
        if len(inputs.bars) < span:
            return Latest(self.roots, rows).run([inputs], budget)[:, 0]
        below = self._below if rows == 1 else Latest(self._below.roots, span)
        table, given = np.empty((self._slots, span)), len(below.roots)
        table[:given] = below.run([inputs], budget)[:, 0]
        table[given : given + len(self._constants)] = self._constants[:, None]
        for steps, args, first_slot in self._layers:
            count = args.shape[1]
            times = np.zeros(count * span, np.int64)
            joined = Inputs(Series(times, times, {}), inputs.interval)
            values = [table.take(slots, axis=0).ravel() for slots in args]
            for step in steps:
                values = [step.compute(joined, budget, *values)]
            table[first_slot : first_slot + count] = values[0].reshape(count, span)
        return table[self._root_slots, -rows:]


def _operands(node: Node) -> tuple[Node, ...]:
    return node.args[0].args if isinstance(node.step, Pick) else node.args


def _alike(nodes: Iterable[Node]) -> list[tuple[tuple[Step, ...], list[Node]]]:
    """Groups of nodes that do the same, each after all that it reads."""
    depths: dict[Node, int] = {}
    groups: defaultdict[tuple[int, tuple[Step, ...]], list[Node]] = defaultdict(list)
    for node in nodes:
        if not isinstance(node.step, IndicatorCall):  # It is computed along with its pick.
            depths[node] = 1 + max(depths.get(arg, 0) for arg in _operands(node))
            steps = (node.args[0].step, node.step) if isinstance(node.step, Pick) else (node.step,)
            groups[depths[node], steps].append(node)
    return [(steps, groups[depth, steps]) for depth, steps in sorted(groups, key=lambda k: k[0])]
