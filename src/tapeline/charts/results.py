"""Pictures of a run that have no time axis: a study's forward path, and a sweep's heat map."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from tapeline.charts import lettering
from tapeline.charts.chart import Look, badges, does_not_fit
from tapeline.charts.layer import Band, Curve, Layer
from tapeline.charts.legend import Entry, Legend, Word
from tapeline.charts.plot import Plot
from tapeline.charts.scales import UNKNOWN, Scale, extent, percent, round_step, tick_format
from tapeline.charts.scene import Rect, Scene, Shape, Text, boxes
from tapeline.charts.theme import THEMES
from tapeline.charts.time_axis import Slots
from tapeline.core.series import Floats, Series


class Heading(NamedTuple):
    title: str
    details: Sequence[str]
    caveats: Sequence[str]


class Axis(NamedTuple):
    name: str
    values: Sequence[object]


class _Sheet:
    """A scene with its heading, and the room that is left under it."""

    def __init__(self, look: Look, heading: Heading, key: Sequence[Entry]) -> None:
        self.font, self.theme = look.font, THEMES[look.theme]
        self.margin = round(0.6 * self.font)
        self.scene = Scene(look.width, look.height, self.theme("background"))
        self.shapes = self.scene.group()
        details = ([Word(text, "neutral")] for text in heading.details)
        self.top = self.margin // 2
        for entries in (
            [[Word(heading.title, bold=True)], *badges(heading.caveats), *details],
            key,
        ):
            legend = Legend.wrapped(entries, look.width - 2 * self.margin, self.font, 99)
            self.shapes += legend.shapes("header", self.margin, self.top, self.theme)
            self.top += legend.height
        self.top += self.margin
        self.bottom = look.height - round(3.2 * self.font)
        if self.bottom - self.top < 4 * self.font:
            raise does_not_fit(look)

    def centred(self, role: str, text: str, x: float, y: float, color: str = "neutral") -> Shape:
        left = round(x - lettering.width(text, self.font) / 2)
        return Text(role, left, round(y), text, self.font, self.theme(color))

    def caption(self, text: str, left: int, right: int) -> None:
        text, y = lettering.fitted(text, right - left, self.font), self.bottom + 2.3 * self.font
        self.shapes.append(self.centred("caption", text, (left + right) / 2, y, "text"))


def forward_path(path: Series, heading: Heading, look: Look) -> Scene:
    """`path.time` counts bars ahead."""
    steps = np.arange(path.time[-1] + 1)
    mean, low, high, baseline = (
        np.interp(steps, np.append(0, path.time), np.append(0, path[f"{name}_pct"]))
        for name in ("mean", "low", "high", "baseline")
    )
    has_band = np.isfinite(low[1:]).any()
    key = [
        [Word(f"Mean return after the event: {percent(mean[-1])}", "gold")],
        [Word("Shaded: its 95% band" if has_band else "Too few events for a band", "neutral")],
        [Word(f"After any bar: {percent(baseline[-1])}", "blue")],
    ]
    sheet = _Sheet(look, heading, key)
    font, theme, margin, top, bottom = (
        sheet.font,
        sheet.theme,
        sheet.margin,
        sheet.top,
        sheet.bottom,
    )
    scale = Scale.around(*extent((mean, low, high, baseline)), top + font, bottom - font)
    ticks = scale.ticks(2.4 * font)
    labels = [f"{text}%" for text in map(tick_format(ticks, shorten=True), ticks)]
    right = look.width - max(lettering.width(text, font) for text in labels) - 2 * margin
    slots = Slots(len(steps), 2 * margin, (right - 4 * margin) / steps[-1])
    marked = steps[:: ceil(round_step(max(1, 4 * font / slots.pitch)))]
    xs, ys = slots(marked), scale(np.array(ticks))
    for label, y in zip(labels, ys.tolist(), strict=True):
        sheet.shapes.append(Text("tick", right + margin, round(y), label, font, theme("neutral")))
    for step, x in zip(marked.tolist(), xs.tolist(), strict=True):
        sheet.shapes.append(sheet.centred("step", f"{step:,}", x, bottom + 0.9 * font))
    sheet.caption("Bars after the event", 0, right)

    plot = Plot(Rect(0, top, right, bottom), slots, scale, theme, font)
    curves = [Curve("mean", mean, "gold"), Curve("baseline", baseline, "blue")]
    layer = Layer("", curves=curves, bands=[Band(high, low, "gold", opacity=0.18)], guides=(0,))
    sheet.scene.group(plot.rect).extend(
        (*plot.grid(xs, ys), *plot.behind(layer), *plot.lines(layer))
    )
    return sheet.scene


def heat_map(
    sharpe: Floats, across: Axis, down: Axis | None, heading: Heading, look: Look
) -> Scene:
    """`sharpe` has a row for each value of `down`, and a column for each of `across`."""
    least, most = extent([sharpe.ravel()])
    key = [[Word("Sharpe ratio", bold=True), Word(f"from {_figure(least)} to {_figure(most)}")]]
    key += [[Word("■ above 0", "up"), Word("■ below 0", "down"), Word("□ best")]]
    if down:
        key.append([Word(f"Rows: {down.name}")])
    sheet = _Sheet(look, heading, key)
    font, theme, shapes = sheet.font, sheet.theme, sheet.shapes
    columns, rows = (
        [lettering.fitted(str(value), 6 * font, font) for value in axis.values] if axis else [""]
        for axis in (across, down)
    )
    left = max(lettering.width(text, font) for text in rows) + 2 * sheet.margin
    right = look.width - 2 * sheet.margin
    xs = np.linspace(left, right, len(columns) + 1)
    ys = np.linspace(sheet.bottom, sheet.top, len(rows) + 1)
    width, height = xs[1] - xs[0], ys[0] - ys[1]
    widest = max(lettering.width(text, font) for text in columns) + font
    for at in range(0, len(columns), ceil(widest / width)):
        x = xs[at] + width / 2
        if widest - font <= 2 * min(x, look.width - x):
            shapes.append(sheet.centred("column", columns[at], x, sheet.bottom + 0.9 * font))
    for at in range(0, len(rows), ceil(1.3 * font / height)):
        shapes.append(sheet.centred("row", rows[at], left / 2, ys[at] - height / 2))
    sheet.caption(across.name, left, right)

    gap, largest = int(min(width, height) > 8), max(abs(least), abs(most)) or 1
    if gap:
        xs, ys = np.rint(xs), np.rint(ys)
    shades = np.rint(32 * sharpe / largest)
    for shade in np.unique(shades):
        row, column = np.nonzero(np.isnan(shades) if np.isnan(shade) else shades == shade)
        way, strength = "down" if shade < 0 else "up", 0.08 + 0.6 * abs(shade) / 32
        color = theme("grid") if np.isnan(shade) else theme.faded(way, strength)
        edges = (
            xs[column],
            ys[row + 1],
            np.maximum(xs[column + 1] - gap, xs[column] + 1),
            ys[row] - gap,
        )
        shapes.append(boxes("cells", edges, color))
    needed = max(lettering.width(_figure(value), font) for value in (least, most)) + font / 2
    if width >= needed and height >= 1.2 * font:
        for (row, column), value in np.ndenumerate(sharpe):
            centre = xs[column] + width / 2, ys[row] - height / 2
            shapes.append(sheet.centred("cell", _figure(value), *centre, "text"))
    if not np.isnan(most):
        row, column = np.argwhere(sharpe == most)[0]
        (a, c), (d, b), rim = xs[column : column + 2], ys[row : row + 2], max(2, font // 7)
        sides = [a, a, a, c - rim], [b, d - rim, b, b], [c, c, a + rim, c], [b + rim, d, d, d]
        shapes.append(boxes("best", sides, theme("text")))
    return sheet.scene


def _figure(value: float) -> str:
    return UNKNOWN if np.isnan(value) else f"{value:z.2f}"
