"""The computations that scripts are made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapeline.core.series import Floats
from tapeline.indicators import Frame, Memory, Setup
from tapeline.indicators.memory import lag
from tapeline.indicators.rolling import shifted
from tapeline.language.evaluator import evaluate, on_every_bar
from tapeline.language.graph import Node, Step
from tapeline.language.inputs import Budget, FieldRef, Inputs, Other
from tapeline.language.opcodes import Op


@dataclass(frozen=True, slots=True)
class Constant(Step):
    value: float

    def compute(self, inputs: Inputs, budget: Budget, *args: Any) -> Floats:
        return np.array([self.value])

    @property
    def width(self) -> int:
        return 0


@dataclass(frozen=True, slots=True)
class Operator(Step):
    op: Op

    def compute(self, inputs: Inputs, budget: Budget, *args: Any) -> Floats:
        return self.apply(*args)

    def apply(self, *operands: Floats) -> Floats:
        second = operands[len(operands) > 1]
        return _operate()(int(self.op), operands[0], second, operands[-1])


@cache
def _operate() -> Callable[[int, Floats, Floats, Floats], Floats]:
    from tapeline.language.kernels import operate

    return operate  # type: ignore[no-any-return]


@dataclass(frozen=True, slots=True)
class Source(Step):
    name: str

    def compute(self, inputs: Inputs, budget: Budget, *args: Any) -> Floats:
        return Frame(inputs.bars, inputs.interval).source(self.name)


@dataclass(frozen=True, slots=True)
class Shift(Step):
    bars: int

    def compute(self, inputs: Inputs, budget: Budget, *args: Any) -> Floats:
        return shifted(on_every_bar(args[0], len(inputs.bars)), self.bars)

    @property
    def memory(self) -> Memory:
        return lag(self.bars)


@dataclass(frozen=True, slots=True)
class Forward(Step):
    looks_ahead = True
    bars: int

    def compute(self, inputs: Inputs, budget: Budget, *args: Any) -> Floats:
        return shifted(on_every_bar(args[0], len(inputs.bars))[::-1], self.bars)[::-1].copy()


@dataclass(frozen=True, slots=True)
class IndicatorCall(Step):
    """Its arguments are the indicator's inputs and then its fields."""

    name: str
    params: tuple[object, ...]
    setup: Setup = field(compare=False)

    def compute(self, inputs: Inputs, budget: Budget, *args: Any) -> dict[str, Floats]:
        count, indicator = len(inputs.bars.time), self.setup.indicator
        series = [on_every_bar(arg, count) for arg in args]
        frame = Frame(inputs.bars, inputs.interval, inputs.calendar)
        if indicator.fields:
            given = len(indicator.inputs)
            frame = frame._replace(fields=dict(zip(indicator.fields, series[given:], strict=True)))
            del series[given:]
        return self.setup.compute(frame, *series)

    @property
    def memory(self) -> Memory:
        return self.setup.memory

    @property
    def width(self) -> int:
        return len(self.setup.indicator.outputs) + len(self.setup.indicator.signals)


@dataclass(frozen=True, slots=True)
class Pick(Step):
    """One of the arrays of a step that gives several."""

    name: str | int

    def compute(self, inputs: Inputs, budget: Budget, *args: Any) -> Any:
        return args[0][self.name]


@dataclass(frozen=True, slots=True)
class FieldColumn(Step):
    """The latest reading published strictly before each bar's close."""

    ref: FieldRef
    column: str

    def compute(self, inputs: Inputs, budget: Budget, *args: Any) -> Floats:
        return self.seen(inputs)

    def seen(self, inputs: Inputs) -> Floats:
        readings = inputs.fields[self.ref]
        seen = readings.available.searchsorted(inputs.bars.available, side="left")
        return _latest(readings[self.column], seen)


@dataclass(frozen=True, slots=True)
class Elsewhere(Step):
    """`inner` on other bars: its value on the latest of them that has closed."""

    other: Other
    inner: Node

    def compute(self, inputs: Inputs, budget: Budget, *args: Any) -> Floats:
        there = inputs.others[self.other]
        seen = there.bars.available.searchsorted(inputs.bars.available, side="right")
        return _latest(evaluate([self.inner], there, budget)[0], seen)


def _latest(values: Floats, seen: NDArray[np.intp]) -> Floats:
    return np.concatenate([[np.nan], values])[seen]
