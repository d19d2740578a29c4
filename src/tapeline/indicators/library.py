"""Declares a TA-Lib function as an indicator, in a line or two."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tapeline.core.series import Floats
from tapeline.indicators.drawing import Drawing
from tapeline.indicators.engines import ta
from tapeline.indicators.indicator import Indicator, Input
from tapeline.indicators.library_drawings import Unit, usual_drawing
from tapeline.indicators.memory import Memory, exponential, wilder, window
from tapeline.indicators.params import Param, choice
from tapeline.indicators.rolling import denoised, is_flat


class Average(NamedTuple):
    code: int
    memory: Callable[[int], Memory]


AVERAGES = {
    "sma": Average(0, window),
    "ema": Average(1, exponential),
    "wma": Average(2, window),
    "dema": Average(3, lambda period: exponential(period) * 2),
    "tema": Average(4, lambda period: exponential(period) * 3),
    "trima": Average(5, window),
    "rma": Average(13, wilder),
}


def average_type(name: str, default: str) -> Param:
    return choice(name, *dict.fromkeys((default, *AVERAGES)))


def average(period: int, kind: str) -> Memory:
    return AVERAGES[kind].memory(period)


def declare(
    names: str,
    description: str,
    reads: tuple[Input, ...] | tuple[str, ...],
    unit: Unit,
    memory: Memory | Callable[..., Memory],
    *params: Param,
    outputs: str = "value",
    flat: Callable[..., int] | None = None,
    function: Callable[..., Any] | None = None,
    drawing: Drawing | None = None,
) -> None:
    """The first name is TA-Lib's, whose order the parameters follow, unless `function` is given.

    `flat` gives the bars over which the first series must have moved, or the high and low if it
    reads those. Where they have not, the result is unknown; TA-Lib would give 0 or 50.
    """
    name, *aliases = names.split()
    labels = outputs.split()
    columns = tuple(one for one in reads if isinstance(one, str))
    high, low = (columns.index("high"), columns.index("low")) if "high" in columns else (0, 0)

    def compute(*given: Any) -> tuple[Floats, ...]:
        series, settings = given[: len(reads)], given[len(reads) :]
        codes = (AVERAGES[value].code if isinstance(value, str) else value for value in settings)
        found = (function or getattr(ta, name.upper()))(*series, *codes)
        results = found if isinstance(found, tuple) else (found,)
        undefined = is_flat(series[high], series[low], flat(*settings)) if flat else False
        scale = {"difference": series[0], "ratio": 100}.get(unit)
        return tuple(_cleaned(values, undefined, scale) for values in results)

    Indicator(
        name,
        description,
        aliases=tuple(aliases),
        inputs=tuple(one for one in reads if isinstance(one, Input)),
        columns=columns,
        params=params,
        outputs=tuple(labels),
        memory=memory,
        drawing=drawing or usual_drawing(name, labels, unit),
    )(compute)


def _cleaned(values: Floats, undefined: Any, scale: Any) -> Floats:
    if scale is not None:
        values = denoised(values, scale)
    return np.where(undefined | np.isinf(values), np.nan, values)
