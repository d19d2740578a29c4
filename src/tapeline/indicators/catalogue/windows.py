"""Helpers for rules: crossings, extremes and what happened when."""

import numpy as np

from tapeline.core.series import Floats
from tapeline.indicators import rolling
from tapeline.indicators.drawing import Dots, Drawing, overlay, pane
from tapeline.indicators.engines import kernel
from tapeline.indicators.indicator import CLOSE, HL, Indicator, Input
from tapeline.indicators.logic import (
    TIE,
    above,
    at_least,
    crossing,
    crossings,
    known_as,
)
from tapeline.indicators.memory import UNBOUNDED, lag, window
from tapeline.indicators.params import period, whole
from tapeline.indicators.rolling import latest_row, ratio, shifted, taken, total

HIGH, LOW = (Input("source", "high"),), (Input("source", "low"),)
CONDITION = Input("condition", is_condition=True)
PAIR = (Input("a"), Input("b"))


def _crossing(name: str, description: str) -> Indicator:
    return Indicator(
        name,
        description,
        inputs=PAIR,
        outputs=(),
        signals=("value",),
        memory=lag(1),
        sees_gaps=True,
    )


_crossing("crossover", "a is above b, and was not on the bar before")(
    lambda a, b: crossing(a, b, 1.0)
)
_crossing("crossunder", "a is below b, and was not on the bar before")(
    lambda a, b: crossing(a, b, -1.0)
)
_crossing("cross", "a crosses b in either direction")(lambda a, b: np.add(*crossings(a, b)))

Indicator(
    "highest",
    "Highest value of a window, the current bar included",
    inputs=HIGH,
    params=(period(20),),
    memory=window,
    drawing=overlay("Highest"),
)(rolling.highest)

Indicator(
    "lowest",
    "Lowest value of a window, the current bar included",
    inputs=LOW,
    params=(period(20),),
    memory=window,
    drawing=overlay("Lowest"),
)(rolling.lowest)


@kernel
def _age_of_highest(values: Floats, period: int) -> Floats:
    ages = np.full(len(values), np.nan)
    # Rows that can still become the highest, in falling order of value.
    queue = np.empty(len(values), np.int64)
    head = tail = 0
    for row in range(len(values)):
        while tail > head and values[queue[tail - 1]] < values[row] - TIE * abs(values[row]):
            tail -= 1
        queue[tail] = row
        tail += 1
        if queue[head] <= row - period:
            head += 1
        if row >= period - 1:
            ages[row] = row - queue[head]
    return ages


Indicator(
    "highest_bars",
    "Bars since a window's highest value, the earliest on a tie (Pine's is negative)",
    inputs=HIGH,
    params=(period(20),),
    memory=window,
    drawing=pane("Bars since high"),
)(_age_of_highest)

Indicator(
    "lowest_bars",
    "Bars since a window's lowest value, the earliest on a tie (Pine's is negative)",
    inputs=LOW,
    params=(period(20),),
    memory=window,
    drawing=pane("Bars since low"),
)(lambda source, period: _age_of_highest(-source, period))


@Indicator(
    "change",
    "The value less the one so many bars ago",
    aliases=("diff",),
    inputs=CLOSE,
    params=(period(1),),
    memory=lag,
    drawing=pane("Change", 0),
    sees_gaps=True,
)
def change(source: Floats, period: int) -> Floats:
    return rolling.difference(source, shifted(source, period))


Indicator(
    "pct_change",
    "The change as a fraction, as in pandas: 0.05 is 5%. roc gives percent",
    aliases=("rocp",),
    inputs=CLOSE,
    params=(period(1),),
    memory=lag,
    drawing=pane("Relative change", 0),
    sees_gaps=True,
)(lambda source, period: ratio(change(source, period), shifted(source, period)))


def _run(name: str, description: str) -> Indicator:
    return Indicator(
        name,
        description,
        inputs=CLOSE,
        params=(period(1),),
        outputs=(),
        signals=("value",),
        memory=lag,
        drawing=Drawing(overlay=True, dots=(Dots("value", "low", "gold", size="small"),)),
    )


@_run("rising", "The value rose on each of the last so many bars")
def rising(source: Floats, period: int) -> Floats:
    rises = total(above(source, shifted(source)), period)
    return known_as(rises == period, rises)


_run("falling", "The value fell on each of the last so many bars")(
    lambda source, period: rising(-source, period)
)


@Indicator(
    "bars_since",
    "Bars since a condition last held: 0 if it holds now, unknown if it never has",
    aliases=("barssince",),
    inputs=(CONDITION,),
    memory=UNBOUNDED,
    drawing=pane("Bars since"),
    sees_gaps=True,
)
def bars_since(condition: Floats) -> Floats:
    rows = np.arange(len(condition), dtype=float)
    return rows - taken(rows, latest_row(np.abs(condition) > 0))


@Indicator(
    "value_when",
    "The source when a condition last held; occurrence 1 is the time before that",
    aliases=("valuewhen",),
    inputs=(CONDITION, *CLOSE),
    params=(whole("occurrence", 0, 0),),
    memory=UNBOUNDED,
    drawing=overlay("Value when"),
    sees_gaps=True,
)
def value_when(condition: Floats, source: Floats, occurrence: int) -> Floats:
    held = np.abs(condition) > 0
    return taken(source[held], held.cumsum() - 1 - occurrence)


Indicator(
    "ffill",
    "The last known value",
    aliases=("fixnan",),
    inputs=(Input("source"),),
    memory=UNBOUNDED,
    drawing=overlay("Last known"),
    sees_gaps=True,
)(lambda source: taken(source, latest_row(np.isfinite(source))))

Indicator(
    "sum",
    "Sum of a window; of a condition, the number of bars on which it held",
    inputs=(Input("source"),),
    params=(period(20),),
    memory=window,
    drawing=pane("Sum"),
)(total)

Indicator(
    "cum",
    "Running total since the origin",
    aliases=("cumsum",),
    inputs=(Input("source"),),
    memory=UNBOUNDED,
    drawing=pane("Total"),
)(np.cumsum)

Indicator(
    "cummax",
    "Highest value since the origin",
    inputs=HIGH,
    memory=UNBOUNDED,
    drawing=overlay("Running high"),
)(np.maximum.accumulate)

Indicator(
    "cummin",
    "Lowest value since the origin",
    inputs=LOW,
    memory=UNBOUNDED,
    drawing=overlay("Running low"),
)(np.minimum.accumulate)


def _pivot(kind: str, inputs: tuple[Input, ...]) -> Indicator:
    return Indicator(
        f"pivot_{kind}",
        f"A swing {kind}, given `right` bars later when it is confirmed; unknown on other bars",
        aliases=(f"pivot{kind}",),
        inputs=inputs,
        params=(whole("left", 5), whole("right", 5)),
        signals=("found",),
        memory=lambda left, right: lag(left + right),
        drawing=lambda _, right: Drawing(
            overlay=True,
            dots=(Dots("found", "value", "down" if kind == "high" else "up", ago=right),),
        ),
    )


@_pivot("high", HIGH)
def pivot_high(source: Floats, left: int, right: int) -> tuple[Floats, Floats]:
    """Of equal highs, the last is the pivot."""
    peak = shifted(source, right)
    found = at_least(peak, shifted(rolling.highest(source, left), right + 1))
    found *= above(peak, rolling.highest(source, right))
    return np.where(found == 1, peak, np.nan), found


@_pivot("low", LOW)
def pivot_low(source: Floats, left: int, right: int) -> tuple[Floats, Floats]:
    trough, found = pivot_high(-source, left, right)
    return -trough, found


@Indicator(
    "fractal",
    "Williams fractals, on the bar that confirms one",
    columns=HL,
    params=(whole("left", 2), whole("right", 2)),
    outputs=("swing_high", "swing_low"),
    signals=("high", "low"),
    memory=lambda left, right: lag(left + right),
    drawing=lambda _, right: Drawing(
        overlay=True,
        dots=(
            Dots("high", "swing_high", "down", ago=right),
            Dots("low", "swing_low", "up", ago=right),
        ),
    ),
)
def fractal(high: Floats, low: Floats, left: int, right: int) -> tuple[Floats, ...]:
    (peak, is_high), (trough, is_low) = pivot_high(high, left, right), pivot_low(low, left, right)
    return peak, trough, is_high, is_low
