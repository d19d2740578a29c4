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
from tapeline.indicators import Frame
from tapeline.language.graph import Node, Step, ordered
from tapeline.language.inputs import Budget, Inputs, over_limit
from tapeline.language.latest import Latest, lags_of
from tapeline.language.steps import Constant, IndicatorCall, Pick
from tapeline.language.tails import is_plain, sources_of

_MOST_CELLS = 16_000_000


class _Layer(NamedTuple):
    steps: tuple[Step, ...]
    """One, or a call and the pick of its result."""
    args: NDArray[np.intp]
    """For each argument, the slot that each node reads."""
    first_slot: int


class _Plain:
    """Indicators straight on the bars. With hundreds, finding out how to call them is the cost."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        picks: defaultdict[Node, list[tuple[int, str]]] = defaultdict(list)
        for slot, node in enumerate(nodes):
            assert isinstance(node.step, Pick)
            picks[node.args[0]].append((slot, str(node.step.name)))
        self._calls = [
            (call.step.setup, call.step.memory.settled, sources_of(call), outputs)
            for call, outputs in picks.items()
            if isinstance(call.step, IndicatorCall)
        ]
        self._depth = max((depth for _, depth, _, _ in self._calls), default=0)
        self._sources = {name for _, _, names, _ in self._calls for name in names}

    def fill(self, table: Floats, inputs: Inputs, budget: Budget) -> None:
        span = table.shape[1]
        frame = Frame(inputs.bars.last(self._depth + span), inputs.interval)
        series = {name: frame.source(name)[None] for name in self._sources}
        is_short = len(frame.bars) < self._depth + span
        if is_short or not all(np.isfinite(each).all() for each in series.values()):
            table[:] = Latest(self.nodes, span).run([inputs], budget)[:, 0]
            return
        for setup, depth, names, outputs in self._calls:
            tails = setup.last_of_each(span, *[series[name][:, -depth - span :] for name in names])
            for slot, name in outputs:
                table[slot] = tails[name]
        budget.check_time()


class Stacked:
    """Make it once and run it on any inputs, off the event loop."""

    def __init__(self, roots: Iterable[Node]) -> None:
        self.roots = tuple(roots)
        lags = lags_of(self.roots)
        self._lag = max((lags.get(root, 0) for root in self.roots), default=0)
        nodes = ordered(self.roots, lags.__contains__)
        below = [node for node in nodes if node not in lags]
        plain = [node for node in below if node.args and is_plain(node)]
        rest = [node for node in below if not (node.args and is_plain(node))]
        constants = {node: node.step.value for node in nodes if isinstance(node.step, Constant)}
        slots = {node: slot for slot, node in enumerate([*plain, *rest, *constants])}
        self._layers = []
        for steps, members in _alike(node for node in nodes if node not in slots):
            args = np.array([[slots[arg] for arg in _operands(node)] for node in members]).T
            self._layers.append(_Layer(steps, args.copy(), len(slots)))
            slots.update({node: slot for slot, node in enumerate(members, len(slots))})
        self._plain, self._rest = _Plain(plain), Latest(rest, 1 + self._lag)
        self._constants = np.array([*constants.values()])
        self._slots, self._root_slots = len(slots), np.array([slots[it] for it in self.roots], int)

    def run(self, inputs: Inputs, rows: int = 1) -> Floats:
        """Indexed by root and row."""
        span, budget = rows + self._lag, Budget()
        if self._slots * span > _MOST_CELLS:
            raise over_limit(f"{_MOST_CELLS:,} values at once", "Use a shorter script.")
        if len(inputs.bars) < span:
            return Latest(self.roots, rows).run([inputs], budget)[:, 0]
        rest = self._rest if rows == 1 else Latest(self._rest.roots, span)
        table, plain = np.empty((self._slots, span)), len(self._plain.nodes)
        given = plain + len(rest.roots)
        self._plain.fill(table[:plain], inputs, budget)
        table[plain:given] = rest.run([inputs], budget)[:, 0]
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
