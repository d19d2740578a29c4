"""A chart of bars, laid out as a scene."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np

from tapeline.charts import lettering
from tapeline.charts.layer import Layer, PriceLevel
from tapeline.charts.legend import Entry, Legend, Word
from tapeline.charts.panes import Pane, off_scale, own_pane, price_pane
from tapeline.charts.plot import VOLUME_SHARE, Plot, marker_room
from tapeline.charts.scales import Format, Scale, compact, percent, price_format
from tapeline.charts.scene import Rect, Scene, Shape, Text, boxes
from tapeline.charts.theme import THEMES
from tapeline.charts.time_axis import Slots, date_text, time_ticks
from tapeline.charts.value_axis import pane_ticks, price_ticks, value_axis
from tapeline.core.calendar import ALWAYS_OPEN, Calendar
from tapeline.core.errors import TapelineError
from tapeline.core.interval import Interval
from tapeline.core.series import PRICE_COLUMNS, Floats, Series

MAX_PANES = 8
"""Below the prices."""
_SMALLEST_FONT = 9


class Look(NamedTuple):
    width: int = 1920
    height: int = 1080
    theme: str = "dark"

    @property
    def font(self) -> int:
        """In step with the image, so that text is as legible whatever it is scaled to."""
        return max(11, round(min(sqrt(self.width * self.height) / 68, self.width / 45)))


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    bars: Series
    interval: Interval
    layers: Sequence[Layer] = ()
    calendar: Calendar = ALWAYS_OPEN
    caveats: Sequence[str] = ()
    """Shown where they cannot be missed."""
    log: bool = False

    @np.errstate(all="ignore")
    def scene(self, look: Look) -> Scene:
        below = [layer for layer in self.layers if not layer.overlay]
        check_pane_count(len(below))
        if self.log and np.fmin.reduce(self.bars["low"]) <= 0:
            raise TapelineError("invalid_parameter", "log: a log scale needs prices above zero.")
        overlays = [layer for layer in self.layers if layer.overlay]
        given = [level.price for layer in overlays if layer.in_view for level in layer.levels]
        write = price_format(np.concatenate([given, *(self.bars[x][-50:] for x in PRICE_COLUMNS)]))
        panes = [price_pane(self.bars, overlays, write, self.log)]
        panes += [own_pane(layer, len(self.bars)) for layer in below]
        for font in range(look.font, _SMALLEST_FONT - 1, -1):
            if scene := _Layout(self, look, font, panes, write).scene():
                return scene
        raise does_not_fit(look)


def does_not_fit(look: Look) -> TapelineError:
    return TapelineError(
        "too_large",
        f"This chart does not fit in {look.width} by {look.height} pixels. "
        "Make it larger, or draw less on it.",
    )


def check_pane_count(count: int) -> None:
    if count > MAX_PANES:
        message = f"A chart has at most {MAX_PANES} panes below the prices; this one has {count}."
        raise TapelineError("too_large", message)


def badges(caveats: Sequence[str]) -> list[Entry]:
    return [[Word(caveat, "gold", bold=True, is_badge=True)] for caveat in caveats]


class _Layout:
    def __init__(
        self, chart: Chart, look: Look, font: int, panes: list[Pane], write: Format
    ) -> None:
        self._chart, self._look, self._panes, self._write = chart, look, panes, write
        self._font, self._margin, self._theme = font, round(0.6 * font), THEMES[look.theme]
        bars = chart.bars
        is_intraday = chart.interval.is_intraday
        self._clock = chart.calendar.local_times(bars.time) if is_intraday else bars.time
        lengths = (len(curve.values) for layer in chart.layers for curve in layer.curves)
        self._ahead = max(lengths, default=len(bars)) - len(bars)

    def scene(self) -> Scene | None:
        """None if the panes do not fit with text of this size."""
        look, font, margin, panes = self._look, self._font, self._margin, self._panes
        room, most_lines = look.width - 2 * margin, max(1, look.height // (9 * font))
        legends = [Legend.wrapped(pane.entries, room, font, most_lines) for pane in panes]
        tags = self._tags()
        # The axis is about this wide; only its ticks, which need the heights, can widen it.
        right = look.width - max(self._tag_width(tag.label) for tag in tags)
        slots = self._slots(right)
        header = Legend.wrapped(self._header(slots.merged), room, font, 99)
        floor = look.height - round(1.8 * font)
        spare = floor - margin - header.height - sum(legend.height for legend in legends)
        weights = [panes[0].weight + 0.2 * (len(panes) - 1), *(pane.weight for pane in panes[1:])]
        # Text gives up a quarter of its size before a pane gets low, and the rest only if it must.
        lowest = 5 * font if font > max(11, 0.75 * look.font) else 3 * font
        if spare * min(weights) / sum(weights) < lowest:
            return None

        spans, top = [], margin + header.height
        for legend, weight in zip(legends, weights, strict=True):
            top += legend.height
            spans.append((top, min(floor, top + round(spare * weight / sum(weights)))))
            top = spans[-1][1]
        scales = [self._scale(pane, *span) for pane, span in zip(panes, spans, strict=True)]
        ticks = [
            self._ticks(pane, scale, *span)
            for pane, scale, span in zip(panes, scales, spans, strict=True)
        ]
        labels = (label for each in ticks for label in each.values())
        right = min(right, look.width - max(map(self._tag_width, labels), default=0))
        if right < look.width / 2:
            return None
        if self._slots(right).merged != slots.merged:
            slots = self._slots(right)
            header = Legend.wrapped(self._header(slots.merged), room, font, 99)
        slots = self._slots(right)

        scene = Scene(look.width, look.height, self._theme("background"))
        frame = scene.group()
        frame += header.shapes("header", margin, margin // 2, self._theme)
        grid_x = self._time_axis(frame, slots, floor)
        for pane, legend, (top, bottom), scale, values in zip(
            panes, legends, spans, scales, ticks, strict=True
        ):
            plot = Plot(Rect(0, top, right, bottom), slots, scale, self._theme, font)
            is_prices = pane is panes[0]
            frame += legend.shapes("legend", margin, top - legend.height, self._theme)
            frame += value_axis(plot, values, tags if is_prices else [], margin, look.width)
            edges = 0, bottom, look.width, bottom + plot.hairline
            frame.append(boxes("border", edges, self._theme("border")))
            shapes = scene.group(plot.rect)
            shapes += plot.grid(grid_x, scale(np.array([*values], float)))
            shapes += self._contents(plot, pane, tags[0] if is_prices else None)
        return scene

    def _contents(self, plot: Plot, pane: Pane, last: PriceLevel | None) -> Iterator[Shape]:
        bars = self._chart.bars
        if last:
            yield from plot.volume(bars)
        for layer in pane.layers:
            yield from plot.behind(layer)
        # Lines would hide candles as thin as they are.
        lines = [shape for layer in pane.layers for shape in plot.lines(layer)]
        is_thin = plot.x.merged > 1
        yield from lines * is_thin
        if last:
            yield plot.rule("last price", last.price, self._theme.faded(last.color or "", 0.7))
            others = (layer.candles for layer in pane.layers if layer.candles)
            yield from plot.candles(next(others, bars))
        yield from lines * (not is_thin)
        for layer in pane.layers:
            yield from plot.markers(layer)

    def _slots(self, right: int) -> Slots:
        return Slots.within(
            self._margin // 2, right, len(self._chart.bars), self._ahead, 2 * self._font
        )

    def _scale(self, pane: Pane, top: int, bottom: int) -> Scale:
        if pane is not self._panes[0]:
            return Scale.around(pane.low, pane.high, top + self._margin, bottom - self._margin)
        font, height = self._font, bottom - top
        above, below = (min(font * each, height / 4) for each in marker_room(pane.layers))
        if (self._chart.bars["volume"] > 0).any():
            # A wick that touched its column of volume would seem to go on down.
            below = VOLUME_SHARE * height + max(below, font / 3)
        above, below = max(above, font), max(below, font)
        return Scale.around(pane.low, pane.high, top + above, bottom - below, self._chart.log)

    def _ticks(self, pane: Pane, scale: Scale, top: int, bottom: int) -> dict[float, str]:
        if not pane.low <= pane.high:
            return {}
        if pane is self._panes[0]:
            return price_ticks(scale, top, bottom, self._font)
        return pane_ticks(pane, scale, top, bottom, self._font)

    def _header(self, merged: int) -> list[Entry]:
        chart, write = self._chart, self._write
        bars, interval = chart.bars, chart.interval
        close, before = bars["close"][-1], bars["close"][-2] if len(bars) > 1 else bars["open"][0]
        color = "down" if close < bars["open"][-1] else "up"
        when = date_text(int(self._clock[-1]), interval.is_intraday)
        if interval.is_intraday:
            when += " " + chart.calendar.zone.rpartition("/")[2].replace("_", " ")
        prices = [Word(f"{x[0].upper()} {write(bars[x][-1])}", color) for x in PRICE_COLUMNS]
        if before > 0:
            prices.append(
                Word(percent(100 * (close / before - 1)), "down" if close < before else "up")
            )
        if np.isfinite(bars["volume"][-1]):
            prices.append(Word(f"Vol {compact(bars['volume'][-1])}", "neutral"))
        notes = ["log scale"] * chart.log + [f"{merged:,} bars a candle"] * (merged > 1)
        return [
            [Word(chart.title, bold=True), Word(str(interval), bold=True)],
            *badges(chart.caveats),
            [Word(when, "neutral")],
            prices,
            *([Word(note, "neutral")] for note in notes),
        ]

    def _tags(self) -> list[PriceLevel]:
        """The last price, then each level, with the text that the axis shows."""
        bars, font = self._chart.bars, self._font
        close = float(bars["close"][-1])
        tags = [PriceLevel(close, self._write(close), "down" if close < bars["open"][-1] else "up")]
        pane, room = self._panes[0], min(9 * font, self._look.width / 6)
        # Where not all fit, those that the caller gave are kept.
        for layer in sorted(pane.layers, key=lambda one: not one.in_view):
            for level in layer.levels:
                name, price = lettering.fitted(level.label, room, font), self._write(level.price)
                arrow = off_scale(level.price, pane.low, pane.high)
                tags.append(level._replace(label=f"{name} {price}{arrow}".strip()))
        return tags

    def _tag_width(self, label: str) -> int:
        return lettering.width(label, self._font) + 2 * self._margin

    def _time_axis(self, shapes: list[Shape], slots: Slots, floor: int) -> Floats:
        font, theme = self._font, self._theme
        ticks = time_ticks(self._clock, slots.pitch, 5.8 * font)
        for row, label, is_major in ticks:
            width = lettering.width(label, font, is_major)
            left, middle = round(slots(row) - width / 2), (floor + self._look.height) // 2
            if left >= 0:
                color = theme("text" if is_major else "neutral")
                shapes.append(Text("time", left, middle, label, font, color, is_major))
        return np.floor([slots(tick.row) for tick in ticks])
