"""Levels that start afresh with each day, week or month."""

import numpy as np

from tapeline.core.series import Flags, Floats
from tapeline.indicators.catalogue.volatility import STD
from tapeline.indicators.catalogue.windows import CONDITION
from tapeline.indicators.drawing import Color, Drawing, Fill, Line, lines, overlay
from tapeline.indicators.engines import kernel
from tapeline.indicators.frame import Timeline
from tapeline.indicators.indicator import HLC3, OHLC, Indicator
from tapeline.indicators.memory import UNBOUNDED, sessions
from tapeline.indicators.params import anchor, choice
from tapeline.indicators.rolling import taken

_VWAP_OUTPUTS = ("value", "upper", "lower")
_LEVELS = ("pivot", "r1", "s1", "r2", "s2", "r3", "s3", "r4", "s4")
_COLORS: dict[str, Color] = {"p": "gold", "r": "pink", "s": "blue"}


@kernel
def _weighted_moments(source: Floats, weights: Floats, starts: Flags) -> tuple[Floats, Floats]:
    """The mean and variance since the latest start, by West's update, which does not cancel."""
    means, variances = np.full(len(source), np.nan), np.full(len(source), np.nan)
    weight = mean = squares = np.nan
    for row in range(len(source)):
        if starts[row]:
            weight = mean = squares = 0.0
        if weights[row] > 0 and np.isfinite(source[row]):
            share = weights[row] / (weight + weights[row])
            step = source[row] - mean
            squares += weight * share * step * step
            mean += share * step
            weight += weights[row]
        if weight > 0 and np.isfinite(source[row] + weights[row]):
            means[row], variances[row] = mean, squares / weight
    return means, variances


def _vwap(starts: Flags, source: Floats, volume: Floats, std: float) -> tuple[Floats, ...]:
    mean, variance = _weighted_moments(source, volume, starts)
    reach = std * np.sqrt(variance)
    return mean, mean + reach, mean - reach


def _session_vwap(name: str, description: str, drawing: Drawing) -> None:
    Indicator(
        name,
        description,
        inputs=HLC3,
        columns=("volume",),
        params=(anchor("anchor", "session"), STD),
        outputs=_VWAP_OUTPUTS,
        synonyms={"vwap": "value", "middle": "value"},
        memory=lambda anchor, _: sessions(anchor),
        drawing=drawing,
        timed=True,
    )(lambda timeline, source, volume, at, std: _vwap(timeline.opens(at), source, volume, std))


_session_vwap("vwap", "Volume-weighted average price of the session so far", overlay("VWAP"))
_session_vwap(
    "vwap_bands",
    "The session's VWAP, with bands of its standard deviation",
    Drawing(
        overlay=True,
        lines=lines(upper="VWAP Upper", value="VWAP", lower="VWAP Lower"),
        fills=(Fill("upper", "lower"),),
    ),
)

Indicator(
    "anchored_vwap",
    "VWAP since a condition last held",
    inputs=(CONDITION, *HLC3),
    columns=("volume",),
    params=(STD,),
    outputs=_VWAP_OUTPUTS,
    memory=UNBOUNDED,
    drawing=overlay("AVWAP"),
    sees_gaps=True,
)(lambda condition, source, volume, std: _vwap(np.abs(condition) > 0, source, volume, std))


def _pivot_levels(
    method: str, opens: Floats, high: Floats, low: Floats, close: Floats, next_open: Floats
) -> tuple[Floats, list[tuple[Floats, Floats]]]:
    """The pivot, and each resistance with its support."""
    span, pivot = high - low, (high + low + close) / 3
    if method == "fibonacci":
        return pivot, [(pivot + k * span, pivot - k * span) for k in (0.382, 0.618, 1)]
    if method == "camarilla":
        return pivot, [(close + 1.1 * span / k, close - 1.1 * span / k) for k in (12, 6, 4, 2)]
    if method == "demark":
        doubled = np.select([close > opens, close < opens], [high, low], close)
        pivot = (high + low + close + doubled) / 4
    elif method == "woodie":
        pivot = (high + low + 2 * next_open) / 4
    first = (2 * pivot - low, 2 * pivot - high)
    if method == "demark":
        return pivot, [first]
    if method == "classic":
        return pivot, [first, *((pivot + k * span, pivot - k * span) for k in (1, 2, 3))]
    third = (high + 2 * (pivot - low), low - 2 * (high - pivot))
    outward = (span, span) if method == "woodie" else (pivot - low, high - pivot)
    fourth = (third[0] + outward[0], third[1] - outward[1])
    return pivot, [first, (pivot + span, pivot - span), third, fourth]


@Indicator(
    "pivot",
    "Pivot points from the previous day, or another period",
    aliases=("pivot_points",),
    columns=OHLC,
    params=(
        anchor("anchor", "session"),
        choice("method", "traditional", "fibonacci", "woodie", "classic", "demark", "camarilla"),
    ),
    outputs=_LEVELS,
    memory=lambda anchor, _: sessions(anchor, 2),
    drawing=Drawing(
        overlay=True, lines=tuple(Line(x, x.title(), _COLORS[x[0]], "steps") for x in _LEVELS[:5])
    ),
    timed=True,
)
def pivot(
    timeline: Timeline,
    opens: Floats,
    high: Floats,
    low: Floats,
    close: Floats,
    anchor: str,
    method: str,
) -> tuple[Floats, ...]:
    first = timeline.opens(anchor)
    starts = np.flatnonzero(first)
    centre, pairs = _pivot_levels(
        method,
        opens[starts[:-1]],
        np.maximum.reduceat(high, starts)[:-1],
        np.minimum.reduceat(low, starts)[:-1],
        close[starts[1:] - 1],
        opens[starts[1:]],
    )
    previous = first.cumsum() - 2
    levels = [taken(level, previous) for level in (centre, *(x for pair in pairs for x in pair))]
    return *levels, *[np.full(len(close), np.nan)] * (len(_LEVELS) - len(levels))
