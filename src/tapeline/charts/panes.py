"""What each pane of a chart holds: its layers in their colours, its range and its legend."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import numpy as np

from tapeline.charts.layer import Layer, Marks
from tapeline.charts.legend import Entry, Word
from tapeline.charts.plot import RADII
from tapeline.charts.scales import Format, extent, value_format
from tapeline.charts.theme import CYCLE
from tapeline.core.series import Floats, Series

_SYMBOLS = {"circle": "●", "up": "▲", "down": "▼", "diamond": "◆", "square": "■"}
_OVERLAY_REACH = 0.75
"""How far the scale grows for an overlay, on each side, in ranges of the prices."""


class Pane(NamedTuple):
    layers: list[Layer]
    low: float
    high: float
    entries: list[Entry]
    weight: float
    is_whole: bool = False
    """Its values are counts, or 0 and 1."""


def price_pane(bars: Series, layers: Sequence[Layer], write: Format, log: bool) -> Pane:
    layers = _stacked(_colored(layers), len(bars))
    candles = [layer.candles for layer in layers if layer.candles]
    prices = (each[name] for each in (bars, *candles) for name in ("open", "high", "low", "close"))
    low, high = extent(prices)
    if log:
        factor = np.power(high / low, _OVERLAY_REACH)
        least, most = low / factor, high * factor
    else:
        least, most = low - _OVERLAY_REACH * (high - low), high + _OVERLAY_REACH * (high - low)
    heights = [np.array([low, high])]
    for layer in layers:
        for values in _heights(layer):
            is_near = (least <= values) & (values <= most)
            heights.append(values if layer.in_view else values[is_near])
    low, high = extent(values[values > 0] if log else values for values in heights)

    def reading(value: float) -> str:
        return write(value) + off_scale(value, low, high)

    return Pane(layers, low, high, [_entry(one, len(bars), reading) for one in layers], 2.8)


def own_pane(layer: Layer, count: int) -> Pane:
    [layer] = _colored([layer])
    fixed = np.array([*(layer.y_range or ()), *[0] * len(layer.columns)], float)
    heights = np.concatenate([*_heights(layer)])
    known = heights[np.isfinite(heights)]
    low, high = extent([fixed, known]) if len(known) or layer.y_range else (np.nan, np.nan)
    # A guide is kept in view unless it is so far that the lines would be flat beside it.
    guides = np.array(layer.guides, float)
    is_near = np.abs(guides - (low + high) / 2) <= 3 * (high - low)
    low, high = extent([np.array([low, high]), guides[is_near]])
    is_whole = high > low and bool((known == np.rint(known)).all())
    entry = _entry(layer, count, value_format(low, high, is_whole=is_whole))
    weight = 1.4 if layer.tall or len(layer.curves) > 3 else 1
    return Pane([layer], low, high, [entry], weight, is_whole)


def off_scale(value: float, low: float, high: float) -> str:
    """An arrow, if the value lies outside the pane."""
    return " ↑" if value > high else " ↓" if value < low else ""


def _heights(layer: Layer) -> Iterator[Floats]:
    yield from (one.values for one in layer.curves)
    yield from (one.values for one in layer.columns)
    yield from (values for band in layer.bands for values in (band.first, band.second))
    yield from (marks.heights for marks in layer.marks)
    yield np.array([level.price for level in layer.levels])


def _colored(layers: Sequence[Layer]) -> list[Layer]:
    """With a colour for everything that names none; lines take those that are not yet in use."""
    named = {curve.color for layer in layers for curve in layer.curves}
    colors = cycle([color for color in CYCLE if color not in named] or CYCLE)
    # With two patterns, only a colour of its own says which a marker is; its shape gives the way.
    patterns = [one for one in layers if "name" in one.facts and _are_listed(one.marks)]

    def colored(layer: Layer) -> Layer:
        # A channel is one thing, in one colour.
        shared = next(colors) if any(band.color is None for band in layer.bands) else None
        own = next(colors) if len(patterns) > 1 and any(layer is x for x in patterns) else None
        curves = [
            one
            if one.color or one.rising is not None
            else one._replace(color=shared or next(colors))
            for one in layer.curves
        ]
        return replace(
            layer,
            curves=curves,
            trails=[x if x.color else x._replace(color=curves[0].color) for x in layer.trails],
            bands=[one._replace(color=one.color or shared) for one in layer.bands],
            marks=[one._replace(color=own or one.color or next(colors)) for one in layer.marks],
        )

    return list(map(colored, layers))


def _are_listed(marks: Sequence[Marks]) -> bool:
    return any(one.in_legend for one in marks)


def _stacked(layers: list[Layer], count: int) -> list[Layer]:
    """Markers of one bar stand clear of each other."""
    taken = {True: np.zeros(count), False: np.zeros(count)}

    def stacked(marks: Marks) -> Marks:
        if not marks.stacks:
            return marks
        rows, levels = np.maximum(marks.rows - marks.ago, 0), taken[bool(np.all(marks.side > 0))]
        size = RADII[marks.size]
        side = marks.side * (1 + levels[rows] / size)
        levels[rows] += 1.5 * size
        return marks._replace(side=side)

    return [replace(one, marks=list(map(stacked, one.marks))) for one in layers]


def _entry(layer: Layer, count: int, write: Format) -> Entry:
    words = [Word(layer.label, bold=True)] if layer.label else []
    if layer.note:
        words.append(Word(f"({layer.note})", "gold"))
    if layer.candles:
        return words
    title = layer.label.partition("(")[0].strip()

    is_one_indicator_line = "name" in layer.facts and len(layer.curves) + len(layer.columns) == 1

    def reading(label: str, value: str, color: str) -> Word:
        is_said = label.lower() in (title.lower(), layer.label.lower())
        is_said |= is_one_indicator_line and not layer.overlay
        name = "" if is_said else label.removeprefix(f"{title} ")
        return Word(f"{name}: {value}" if name else value, color)

    for curve in layer.curves:
        color = curve.color or "text"
        if curve.rising is not None:
            color = "up" if curve.rising[count - 1] == 1 else "down"
        if curve.hindsight:
            words.append(Word(curve.label, color))
        else:
            words.append(
                reading(curve.label, curve.reading or write(curve.values[count - 1]), color)
            )
    for band in layer.bands:
        if band.label:
            value = band.first[count - 1]
            color = (band.color_below if value < band.second[count - 1] else band.color) or "text"
            words.append(reading(band.label, write(value), color))
    for columns in layer.columns:
        before, value = columns.values[[max(count - 2, 0), count - 1]]
        is_fading = np.sign(value) * (value - before) < 0
        color = columns.color(is_above=not value < 0, is_fading=bool(is_fading))
        words.append(reading(columns.label, write(value), color))
    for marks in layer.marks:
        if marks.in_legend:
            name = "found" if marks.label == "value" and "name" in layer.facts else marks.label
            shown = f": {np.count_nonzero(marks.rows >= marks.ago):,}" * marks.counted
            words.append(Word(f"{_SYMBOLS[marks.shape]} {name}{shown}", marks.color or "text"))
    return words
