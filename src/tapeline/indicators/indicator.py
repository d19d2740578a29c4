"""What an indicator declares, and how a declaration is run."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tapeline.core.series import Floats
from tapeline.indicators.drawing import Drawing, Figure
from tapeline.indicators.frame import Frame, Timeline
from tapeline.indicators.gaps import ALL, known_rows, spread
from tapeline.indicators.memory import Memory
from tapeline.indicators.params import Param, check

Function = TypeVar("Function", bound=Callable[..., Any])
_NOTHING: Mapping[str, Any] = MappingProxyType({})

INDICATORS: dict[str, "Indicator"] = {}
"""By name and by alias."""


class Input(NamedTuple):
    """A series that a script passes, before the parameters."""

    name: str
    default: str | None = None
    """One of `SOURCES`; None if the series must be given."""
    is_condition: bool = False


CLOSE = (Input("source", "close"),)
HLC3 = (Input("source", "hlc3"),)
HL = ("high", "low")
HLC = (*HL, "close")
HLCV = (*HLC, "volume")
OHLC = ("open", *HLC)


@dataclass(frozen=True, eq=False)
class Indicator:
    """A declaration. Used as a decorator, it registers itself with the function that computes it.

    The function takes, by position: a `Timeline` if `timed`, the inputs, the columns, the fields
    and the parameters. It returns the outputs and then the signals: one array, or a tuple.
    """

    name: str
    description: str
    _: KW_ONLY
    memory: Memory | Callable[..., Memory]
    """A function takes the parameters by position."""
    drawing: Drawing | Callable[..., Drawing] = Drawing()  # noqa: RUF009
    figure: Callable[..., Figure] | None = None
    """Drawn besides. Takes the frame and the parameters."""
    aliases: tuple[str, ...] = ()
    inputs: tuple[Input, ...] = ()
    columns: tuple[str, ...] = ()
    """The `SOURCES` that it reads without being passed them."""
    fields: tuple[str, ...] = ()
    """Series from outside the bars, like `oi.oi`, that the caller puts in `Frame.fields`."""
    params: tuple[Param, ...] = ()
    outputs: tuple[str, ...] = ("value",)
    signals: tuple[str, ...] = ()
    """Outputs that are 1, 0 or unknown."""
    synonyms: Mapping[str, str] = field(default_factory=dict)
    """Other names of outputs and signals. Results hold only the names that they stand for."""
    timed: bool = False
    sees_gaps: bool = False
    """The function takes unknown values as they are, and applies the rule for gaps itself."""

    def __call__(self, function: Function) -> Function:
        for name in (self.name, *self.aliases):
            if INDICATORS.setdefault(name, self) is not self:
                raise ValueError(f"two indicators are called {name}")
        _FUNCTIONS[self.name] = function
        return function

    @property
    def main(self) -> str:
        """What a call stands for when no output is named."""
        return (self.outputs or self.signals)[0]

    def configure(self, params: Mapping[str, object] = _NOTHING) -> "Setup":
        """Raises InvalidArguments, whose `details["problems"]` name each parameter at fault."""
        return Setup(self, check(self.name, self.params, params))


_FUNCTIONS: dict[str, Callable[..., Any]] = {}


class Setup:
    """An indicator with checked parameters. Make it once and run it on any number of markets."""

    __slots__ = ("_arguments", "_function", "_names", "_reach", "indicator", "memory", "params")

    def __init__(self, indicator: Indicator, params: Mapping[str, Any]) -> None:
        self.indicator, self.params = indicator, params
        self._arguments = tuple(params.values())
        self._function = _FUNCTIONS[indicator.name]
        self._names = indicator.outputs + indicator.signals
        memory = indicator.memory
        self.memory = memory if isinstance(memory, Memory) else memory(*self._arguments)
        self._reach = self.memory.first if self.memory.is_finite else 0

    @property
    def drawing(self) -> Drawing:
        drawing = self.indicator.drawing
        return drawing if isinstance(drawing, Drawing) else drawing(*self._arguments)

    @property
    def is_only_a_figure(self) -> bool:
        """A chart then has no need of its value on each bar."""
        return self.indicator.figure is not None and not self.drawing.lines

    @np.errstate(all="ignore")
    def figure(self, frame: Frame) -> Figure:
        draw = self.indicator.figure
        return draw(frame, *self._arguments) if draw and len(frame.bars) else Figure()

    @np.errstate(all="ignore")
    def compute(self, frame: Frame, *inputs: Floats) -> dict[str, Floats]:
        """Every output and signal. Inputs are as long as the bars; the last may be left to default.

        A result may share memory with an input, so neither is written to.
        """
        indicator, length = self.indicator, len(frame.bars.time)
        series = list(inputs)
        for left_out in indicator.inputs[len(inputs) :]:
            assert left_out.default, f"{indicator.name} needs {left_out.name}"
            series.append(frame.source(left_out.default))
        series += map(frame.source, indicator.columns)
        series += map(frame.fields.__getitem__, indicator.fields)
        rows = ALL if indicator.sees_gaps or not length else known_rows(series)
        if rows is not ALL:
            series = [values[rows] for values in series]
        if not len(series[0]):
            return dict.fromkeys(self._names, np.full(length, np.nan))
        if indicator.timed:
            timeline = Timeline(frame.bars.time[rows], frame.interval, frame.calendar)
            results = self._function(timeline, *series, *self._arguments)
        else:
            results = self._function(*series, *self._arguments)
        if type(results) is not tuple:
            return {self._names[0]: spread(results, rows, length, self._reach)}
        if rows is not ALL:
            results = [spread(values, rows, length, self._reach) for values in results]
        return dict(zip(self._names, results, strict=True))

    @np.errstate(all="ignore")
    def last_of_each(self, rows: int, *tables: Floats) -> dict[str, Floats]:
        """The last values for many markets. Tables hold the inputs and then the columns, with a
        row for each market. They have no unknown value, and the indicator is not `timed`."""
        results = [self._function(*each, *self._arguments) for each in zip(*tables, strict=True)]
        outputs = zip(*results, strict=True) if type(results[0]) is tuple else [results]
        tails = (np.array([values[-rows:] for values in each]) for each in outputs)
        return dict(zip(self._names, tails, strict=True))
