"""Values for the nodes of a compiled script, on whole arrays. Call it off the event loop."""

from collections.abc import Container, Iterable
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from tapeline.core.series import Floats
from tapeline.language import limits
from tapeline.language.graph import Node, ordered
from tapeline.language.inputs import Budget, Inputs, over_limit


class _Task(NamedTuple):
    node: Node
    width: int
    is_unbounded: bool
    spent: tuple[Node, ...]
    """The arguments that nothing later reads."""


class Plan:
    """The order in which to compute some nodes. Make it once and run it on any inputs."""

    def __init__(self, roots: Iterable[Node], given: Container[Node] = ()) -> None:
        """The values of the `given` nodes must be in the memo of the inputs."""
        self.roots = tuple(roots)
        nodes = ordered(self.roots, lambda each: each not in given)
        last_reader = {arg: each for each in nodes if each not in given for arg in each.args}
        for root in self.roots:
            last_reader.pop(root, None)
        self._tasks = []
        self._most_arrays = held = 0
        for each in nodes:
            spent = tuple({arg for arg in each.args if last_reader.get(arg) is each})
            self._tasks.append(_Task(each, each.step.width, each.step.memory.unbounded, spent))
            held += each.step.width
            self._most_arrays = max(self._most_arrays, held)
            held -= sum(arg.step.width for arg in spent)

    def __len__(self) -> int:
        return len(self._tasks) + 1

    def run(self, inputs: Inputs, budget: Budget | None = None) -> list[Floats]:
        """An array as long as the bars for each root. The arrays are shared: never write to one."""
        count, memo = len(inputs.bars.time), inputs.memo
        if 8 * count * self._most_arrays > limits.MEMORY_BYTES:
            fix = f"It holds {self._most_arrays} series at once: use fewer bars or outputs."
            raise over_limit(f"{limits.MEMORY_BYTES >> 20} MB for {count:,} bars", fix)
        budget = budget or Budget()
        values: dict[Node, Any] = {}
        for node, width, is_unbounded, spent in self._tasks:
            value = memo.get(node)
            if value is None:
                args = [values[arg] for arg in node.args]
                if is_unbounded and inputs.origin:
                    value = _from_origin(node, inputs, budget, args)
                else:
                    value = node.step.compute(inputs, budget, *args)
                if inputs.memo_room >= (size := 8 * count * width):
                    memo[node] = value
                    inputs.memo_room -= size
                if count > _UNTIMED_BARS:
                    budget.check_time()
            values[node] = value
            for arg in spent:
                del values[arg]
        return [on_every_bar(values[root], count) for root in self.roots]


# Reading the clock costs as much as an operation on this few bars, and no script is slow on them.
_UNTIMED_BARS = 500


@cached(LRUCache(200_000, getsizeof=len), key=lambda roots: roots, lock=Lock())
def _plan(roots: tuple[Node, ...]) -> Plan:
    return Plan(roots)


def evaluate(nodes: Iterable[Node], inputs: Inputs, budget: Budget | None = None) -> list[Floats]:
    return _plan(tuple(nodes)).run(inputs, budget)


def on_every_bar(values: Floats, count: int) -> Floats:
    """A constant is held as a single value until something needs it for each bar."""
    return values if len(values) == count else np.full(count, values[0])


def _from_origin(node: Node, inputs: Inputs, budget: Budget, args: list[Floats]) -> Any:
    count, rows = len(inputs.bars), slice(inputs.origin, None)
    later = Inputs(inputs.bars.take(rows), inputs.interval, inputs.calendar)
    results = node.step.compute(later, budget, *(on_every_bar(arg, count)[rows] for arg in args))
    before = np.full(count - len(later.bars), np.nan)
    return {name: np.concatenate([before, values]) for name, values in results.items()}
