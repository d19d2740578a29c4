"""A compiled script is a graph of nodes. Equal computations are one node, in every script."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal
from weakref import WeakValueDictionary

from tapeline.indicators import Memory
from tapeline.indicators.memory import NONE

if TYPE_CHECKING:
    from tapeline.language.inputs import Budget, Inputs

Kind = Literal["number", "condition", "either"]
"""A condition is 1, 0 or NaN. `either` is a number that may stand for one: true unless 0."""


@dataclass(frozen=True, slots=True)
class Step:
    """How a node's values follow from those of its arguments."""

    looks_ahead: ClassVar[bool] = False
    per_bar: ClassVar[bool] = False

    def compute(self, inputs: "Inputs", budget: "Budget", *args: Any) -> Any:
        """An array with a value for each bar, or a dict of such arrays."""
        raise NotImplementedError

    @property
    def memory(self) -> Memory:
        return NONE

    @property
    def width(self) -> int:
        """How many arrays it gives."""
        return 1


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """Made by `node` alone, so that identity is equality and hashing costs nothing."""

    step: Step
    args: tuple["Node", ...]
    kind: Kind
    looks_ahead: bool
    """It depends on `forward`."""
    per_bar: bool
    """It depends on a variable of an `@each_bar` function, so only the machine can compute it."""


_NODES: WeakValueDictionary[tuple[Step, tuple[Node, ...], Kind], Node] = WeakValueDictionary()


def node(step: Step, *args: Node, kind: Kind = "number") -> Node:
    key = (step, args, kind)
    if known := _NODES.get(key):
        return known
    looks_ahead = step.looks_ahead or any(arg.looks_ahead for arg in args)
    per_bar = step.per_bar or any(arg.per_bar for arg in args)
    return _NODES.setdefault(key, Node(step, args, kind, looks_ahead, per_bar))


def ordered(roots: Iterable[Node], enter: Callable[[Node], bool] = lambda _: True) -> list[Node]:
    """Each node once, after its arguments. The arguments of nodes not entered are left out."""
    done: dict[Node, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        current, is_ready = stack.pop()
        if is_ready:
            done[current] = None
        elif current not in done:
            stack.append((current, True))
            if enter(current):
                stack.extend((arg, False) for arg in reversed(current.args))
    return list(done)
