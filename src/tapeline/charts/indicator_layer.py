"""An indicator's results as a layer, following its declared drawing."""

from collections.abc import Mapping

import numpy as np

from tapeline.charts.layer import (
    Band,
    Columns,
    Curve,
    Layer,
    Link,
    Marks,
    PriceLevel,
    Profile,
    Shape,
    marks_where,
)
from tapeline.charts.titles import title_of
from tapeline.core.series import PRICE_COLUMNS, Floats, Series
from tapeline.core.table import rounded
from tapeline.indicators import Frame
from tapeline.indicators.chart_names import Chosen
from tapeline.indicators.drawing import Divergence, Dots, Figure, Height, Line

_ON_PRICES: dict[str, tuple[Shape, int]] = {"up": ("up", -1), "down": ("down", 1)}
_SESSION_OPACITY = 0.3


def indicator_layer(
    chosen: Chosen, frame: Frame, results: Mapping[str, Floats], first_row: int
) -> Layer:
    """`results` are as long as the frame's bars, which are shown from `first_row` on."""
    drawing, count = chosen.setup.drawing, len(frame.bars) - first_row

    def drawn(height: Height, shift: int = 0) -> Floats:
        if not isinstance(height, str):
            return np.full(count, float(height))
        values = results[height] if height in results else frame.source(height)
        if shift:
            # A cloud far ahead would squeeze the bars out of the picture.
            unknown = np.full(abs(shift), np.nan)
            moved = (unknown, values) if shift > 0 else (values, unknown)
            values = np.concatenate(moved)[max(-shift, 0) :][: len(values) + count // 2]
        return values[first_row:]

    def curve(line: Line) -> Curve:
        values, rising = drawn(line.output, line.shift), drawn("up") if line.by_trend else None
        if line.signed:
            values, rising = np.abs(values), np.heaviside(values, 1)
        return Curve(line.label, values, line.color, line.style, rising, line.shift < 0)

    def marks(dots: Dots) -> Marks:
        found = marks_where(dots.signal, drawn(dots.signal), drawn(dots.at), dots.color)
        found = found._replace(size=dots.size, decorative=dots.decorative, ago=dots.ago)
        if not drawing.overlay:
            return found
        shape, side = _ON_PRICES.get(dots.color, ("diamond", -1))
        is_alone = not (drawing.lines or drawing.candles)
        in_legend = is_alone and len(found.rows) > 0
        return found._replace(shape=shape, side=side, in_legend=in_legend, stacks=is_alone)

    def links(one: Divergence) -> list[Link]:
        rows = np.flatnonzero(drawn(one.signal) == 1)
        starts, ends = rows - drawn(one.start_ago)[rows].astype(int), rows - one.end_ago
        values = results[one.output]
        return [
            Link(x1, values[first_row + x1], x2, values[first_row + x2], one.color, one.dashed)
            for x1, x2 in zip(starts.tolist(), ends.tolist(), strict=True)
        ]

    layer = Layer(
        title_of(chosen, drawing),
        drawing.overlay and "volume" not in (chosen.source or ""),
        curves=list(map(curve, drawing.lines)),
        bands=[
            Band(
                drawn(fill.first, fill.shift),
                drawn(fill.second, fill.shift),
                fill.color,
                fill.color_below,
                fill.opacity,
                fill.label,
            )
            for fill in drawing.fills
        ],
        columns=[Columns(one.label, drawn(one.output), one.coloring) for one in drawing.histograms],
        marks=list(map(marks, drawing.dots)),
        links=[link for one in drawing.divergences for link in links(one)],
        guides=drawing.levels,
        y_range=drawing.y_range,
        facts={"name": chosen.name, "params": chosen.params},
    )
    if results:
        layer.facts["last"] = {name: rounded(values[-1]) for name, values in results.items()}
    if drawing.candles:
        shown = frame.bars.last(count)
        layer.candles = Series(shown.time, shown.available, {x: drawn(x) for x in PRICE_COLUMNS})
    if any(line.style == "legs" for line in drawing.lines):
        layer.trails = _legs(results, first_row)
    _add_figure(layer, chosen, chosen.setup.figure(frame), first_row)
    layer.note = _note(layer, chosen, frame.bars.last(count))
    return layer


def _note(layer: Layer, chosen: Chosen, shown: Series) -> str:
    """Why there is nothing to see, or that what is seen was not known at the time."""
    if "volume" in chosen.setup.indicator.columns and not (shown["volume"] > 0).any():
        return "no volume"
    alone = [marks for marks in layer.marks if marks.stacks]
    if alone and not any(len(marks.rows) for marks in alone):
        return "none found"
    if ago := max((marks.ago for marks in alone), default=0):
        return f"known {ago} bar{'s' * (ago > 1)} later"
    return ""


def _legs(results: Mapping[str, Floats], first_row: int) -> list[Link]:
    """The last is dashed, since its end can still move."""
    trend, ago = results["trend"], results["bars_ago"]
    rows = np.flatnonzero(np.append(trend[1:] != trend[:-1], True) & np.isfinite(trend + ago))
    xs, ys = (rows - ago[rows].astype(int) - first_row).tolist(), results["value"][rows].tolist()
    return [
        Link(xs[at - 1], ys[at - 1], xs[at], ys[at], None, at == len(xs) - 1)
        for at in range(1, len(xs))
        if xs[at] >= 0
    ]


def _add_figure(layer: Layer, chosen: Chosen, figure: Figure, first_row: int) -> None:
    colors = {"POC": "gold", "HVN": "gold", "nPOC": "gold", "LVN": "purple"}
    for price, label in figure.levels:
        layer.levels.append(PriceLevel(price, label, colors.get(label, "blue")))
    for label, values in figure.lines:
        layer.curves.append(Curve(label, values[first_row:], colors.get(label, "blue"), "steps"))
    if figure.bars and figure.bars[0].rows:
        moved = (
            bar._replace(rows=(bar.rows[0] - first_row, bar.rows[1] - first_row))
            for bar in figure.bars
            if bar.rows and bar.rows[1] >= first_row
        )
        layer.profile = Profile(tuple(moved), True, _SESSION_OPACITY, {})
    elif figure.bars:
        params, usual = chosen.setup.params, chosen.setup.indicator.configure().params
        own = {
            role: params[name]
            for role in ("up", "down")
            if params.get(name := f"color_{role}") != usual.get(name)
        }
        layer.profile = Profile(figure.bars, params["side"] == "left", params["opacity"], own)
