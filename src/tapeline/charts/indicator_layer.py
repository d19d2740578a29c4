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
from tapeline.core.series import PRICE_COLUMNS, Floats, Series
from tapeline.core.table import rounded
from tapeline.indicators import Frame
from tapeline.indicators.chart_names import Chosen
from tapeline.indicators.drawing import Divergence, Dots, Drawing, Figure, Height

_TITLES = {
    "bbands": "BB",
    "ema_stack": "EMA",
    "histvol": "HV",
    "williams_r": "Williams %R",
    "stoch_rsi": "Stoch RSI",
    "sqzmom": "Squeeze",
    "rsi_mfi_stoch": "RSI MFI Stoch",
    "wavetrend": "WaveTrend",
    "heikin_ashi": "Heikin-Ashi",
    "vwap_bands": "VWAP Bands",
    "session_vp": "Session Profile",
    "naked_poc": "Naked POC",
    "hvn_lvn": "Volume Nodes",
    "funding": "Funding, % per 8h",
    "oi": "Open Interest",
    "long_short": "Long/Short",
    "fear_greed": "Fear & Greed",
}
_ON_PRICES: dict[str, tuple[Shape, int]] = {"up": ("up", -1), "down": ("down", 1)}
_LONGEST_ACRONYM = 5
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

    def marks(dots: Dots) -> Marks:
        found = marks_where(dots.signal, drawn(dots.signal), drawn(dots.at), dots.color)
        found = found._replace(size=dots.size, decorative=dots.decorative, ago=dots.ago)
        if not drawing.overlay:
            return found
        shape, side = _ON_PRICES.get(dots.color, ("diamond", -1))
        return found._replace(shape=shape, side=side, in_legend=not drawing.lines)

    def links(one: Divergence) -> list[Link]:
        rows = np.flatnonzero(drawn(one.signal) == 1)
        starts, ends = rows - drawn(one.start_ago)[rows].astype(int), rows - one.end_ago
        values = results[one.output]
        return [
            Link(x1, values[first_row + x1], x2, values[first_row + x2], one.color, one.dashed)
            for x1, x2 in zip(starts.tolist(), ends.tolist(), strict=True)
        ]

    layer = Layer(
        _label(chosen, drawing),
        drawing.overlay and "volume" not in (chosen.source or ""),
        curves=[
            Curve(
                line.label,
                drawn(line.output, line.shift),
                line.color,
                line.style,
                drawn("up") if line.by_trend else None,
                hindsight=line.shift < 0,
            )
            for line in drawing.lines
        ],
        bands=[
            Band(
                drawn(fill.first, fill.shift),
                drawn(fill.second, fill.shift),
                fill.color,
                fill.color_below,
                fill.opacity,
            )
            for fill in drawing.fills
        ],
        columns=[Columns(one.label, drawn(one.output)) for one in drawing.histograms],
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
    _add_figure(layer, chosen, chosen.setup.figure(frame), first_row)
    return layer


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


def _label(chosen: Chosen, drawing: Drawing) -> str:
    """With its settings, so that two of one indicator can be told apart."""
    name, params = chosen.name, chosen.params
    title = name.removeprefix("cdl_").replace("_", " ").title()
    if len(name) <= _LONGEST_ACRONYM and name not in ("pivot", "stoch", "aroon", "gator"):
        title = name.upper()
    if [line.output for line in drawing.lines] == ["value"]:
        title = drawing.lines[0].label
    title = _TITLES.get(name, title)
    if name == "vwap":  # Its bands are not drawn.
        params = {"anchor": params["anchor"]}
    numbers = [x for x in params.values() if type(x) in (int, float)]
    lists_numbers = len(numbers) <= 3 and not chosen.setup.indicator.figure
    settings = [chosen.source] if chosen.source else []
    for param, value in params.items():
        text = f"{value:g}" if isinstance(value, float) else str(value).lower()
        if lists_numbers and type(value) in (int, float):
            settings.append(text)
        elif value != chosen.defaults[param]:
            settings.append(f"{param}={text}")
    return f"{title}({', '.join(settings)})" if settings else title
