"""Turns bars and layers into the shapes of one pane."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

from tapeline.charts.layer import Band, Columns, Curve, Layer, Link, Marks, Profile
from tapeline.charts.readout import PROFILE_WIDTH
from tapeline.charts.scales import Scale
from tapeline.charts.scene import Area, Markers, Rect, Shape, Stroke, boxes
from tapeline.charts.theme import Theme
from tapeline.charts.time_axis import Slots
from tapeline.core.series import Flags, Floats, Series
from tapeline.indicators.rolling import shifted

VOLUME_SHARE = 0.13
RADII = {"small": 0.16, "medium": 0.28, "large": 0.42}
"""In font sizes."""
_MARKER_STEP = 1.7
"""From a marker's height to its centre, in radii."""


@dataclass(slots=True)
class Plot:
    rect: Rect
    x: Slots
    y: Scale
    theme: Theme
    font: int

    @property
    def line_width(self) -> float:
        return max(1.0, self.font / (10 if self.x.merged == 1 else 16))

    @property
    def hairline(self) -> int:
        return max(1, round(self.font / 20))

    def grid(self, xs: Floats, ys: Floats) -> Iterator[Shape]:
        (left, top, right, bottom), width, color = self.rect, self.hairline, self.theme("grid")
        xs, ys = np.floor(xs) - width // 2, np.rint(ys) - width // 2
        yield boxes("grid", (xs, top, xs + width, bottom), color)
        yield boxes("grid", (left, ys, right, ys + width), color)

    def candles(self, bars: Series) -> Iterator[Shape]:
        firsts, lasts = self.x.groups()
        opens, closes = self.y(bars["open"][firsts]), self.y(bars["close"][lasts])
        highs = self.y(np.fmax.reduceat(bars["high"], firsts))
        lows = self.y(np.fmin.reduceat(bars["low"], firsts))
        left, body, wick = self._candle_sides()
        tops, bottoms = np.fmin(opens, closes), np.fmax(opens, closes)
        for role, rows in _sides(~(closes > opens)):
            x, inset, color = left[rows], (body - wick) // 2, self.theme(role)
            yield boxes(
                f"wicks {role}", (x + inset, highs[rows], x + inset + wick, lows[rows]), color
            )
            yield boxes(f"bodies {role}", (x, tops[rows], x + body, bottoms[rows]), color)

    def volume(self, bars: Series) -> Iterator[Shape]:
        firsts, lasts = self.x.groups()
        volume = np.add.reduceat(np.nan_to_num(bars["volume"], posinf=0), firsts)
        if not volume.max() > 0:
            return
        floor, (left, body, _) = self.rect.bottom, self._candle_sides()
        heights = volume / volume.max() * VOLUME_SHARE * (floor - self.rect.top)
        tops = np.where(volume > 0, floor - np.maximum(heights, 1), np.nan)
        for role, rows in _sides(~(bars["close"][lasts] < bars["open"][firsts])):
            edges = left[rows], tops[rows], left[rows] + body, floor
            yield boxes(f"volume {role}", edges, self.theme.faded(role, 0.28 if body > 1 else 0.5))

    def behind(self, layer: Layer) -> Iterator[Shape]:
        """What the candles are drawn over."""
        for band in layer.bands:
            yield from self._band(band)
        if layer.profile:
            yield from self._profile(layer.profile)
        for columns in layer.columns:
            yield from self._columns(columns)
        for guide in layer.guides:
            yield self.rule("guide", guide, self.theme.faded("neutral", 0.55))

    def lines(self, layer: Layer) -> Iterator[Shape]:
        for level in layer.levels:
            color = self.theme(level.color or "neutral")
            yield self.rule(f"level {level.label}", level.price, color, self.line_width * 0.75)
        for curve in reversed(layer.curves):
            if curve.style != "legs":
                yield from self._curve(curve)
        yield from self._links(layer.links + layer.trails)

    def markers(self, layer: Layer) -> Iterator[Shape]:
        for marks in sorted(layer.marks, key=lambda one: RADII[one.size]):
            yield self._marks(marks)

    def rule(self, role: str, value: float, color: str, width: float = 0) -> Stroke:
        ends, width = np.array([self.rect.left, self.rect.right], float), width or self.hairline
        return Stroke(role, ends, np.full(2, np.floor(self.y(value)) + 0.5), color, width, True)

    def _candle_sides(self) -> tuple[Floats, int, int]:
        """Each body's left edge, its width and the wick's, such that the wick is centred."""
        pitch = self.x.pitch * self.x.merged
        wick = max(1, min(round(self.font / 12), int(pitch / 3)))
        body = wick + 2 * max(0, int((min(0.82 * pitch, pitch - 1) - wick) / 2))
        if body == 1 and pitch >= 2.8:
            body = wick = 2
        centres = self.x(self.x.groups()[1] - (self.x.merged - 1) / 2)
        return np.floor(centres - body / 2 + 0.5), body, wick

    def _columns(self, columns: Columns) -> Iterator[Shape]:
        (left, body, _), firsts, zero = self._candle_sides(), self.x.groups()[0], self.y(0.0)
        for sign, extreme in ((1, np.fmax), (-1, np.fmin)):
            values = extreme.reduceat(columns.values, firsts)
            ends, is_fading = self.y(values), sign * values < sign * shifted(values)
            for fades, rows in ((False, ~is_fading), (True, is_fading)):
                rows &= sign * values > 0
                role = columns.color(is_above=sign > 0, is_fading=fades)
                strength = 0.45 if fades and columns.coloring == "momentum" else 0.8
                top, bottom = np.minimum(ends[rows], zero), np.maximum(ends[rows], zero)
                edges = left[rows], top, left[rows] + body, bottom
                yield boxes(f"columns {role}", edges, self.theme.faded(role, strength))

    def _curve(self, curve: Curve) -> Iterator[Shape]:
        role, parts = f"curve {curve.label}", {curve.color or "text": curve.values}
        if curve.rising is not None:
            parts = {
                way: np.where(rows, curve.values, np.nan) for way, rows in _sides(curve.rising == 1)
            }
        for name, values in parts.items():
            color, (x, y) = self.theme(name), self._thinned(values)
            width = self.line_width * (0.6 if curve.style == "thin" else 1)
            if curve.style == "steps" and self.x.merged == 1:
                yield Stroke(role, *_stairs(x, y, self.x.pitch), color, width)
                continue
            # A point with no neighbour makes no line.
            dots = known = np.isfinite(y)
            if curve.style != "dots":
                yield Stroke(role, x, y, color, width)
                if len(y) > 1 and known.all():
                    continue
                dots = known & ~np.append(known[1:], False) & ~np.append(False, known[:-1])
            if dots.any():
                yield Markers(role, x[dots], y[dots], "circle", 1.2 * width, color)

    def _thinned(self, values: Floats) -> tuple[Floats, Floats]:
        """Points in pixels. Of many bars in one pixel, only the lowest and the highest show."""
        each = ceil(1 / self.x.pitch)
        if each <= 2:
            return self.x(np.arange(len(values))), self.y(values)
        firsts = np.arange(0, len(values), each)
        lasts = np.minimum(firsts + each, len(values)) - 1
        low, high = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
        in_order = np.where(values[firsts] > values[lasts], (high, low), (low, high))
        return self.x(np.column_stack((firsts, lasts)).ravel()), self.y(in_order.T.ravel())

    def _band(self, band: Band) -> Iterator[Shape]:
        rows = np.arange(0, len(band.first), ceil(1 / self.x.pitch))
        x, first, second = self.x(rows), self.y(band.first[rows]), self.y(band.second[rows])
        color = self.theme(band.color or "neutral")
        is_known = np.concatenate(([False], np.isfinite(first + second), [False]))
        for start, end in np.flatnonzero(is_known[1:] != is_known[:-1]).reshape(-1, 2).tolist():
            run = x[start:end], first[start:end], second[start:end]
            if band.color_below is None:
                yield Area("band", *run, color, band.opacity)
                continue
            at, a, b = _with_crossings(*run)
            yield Area("band above", at, np.minimum(a, b), b, color, band.opacity)
            below = self.theme(band.color_below)
            yield Area("band below", at, np.maximum(a, b), b, below, band.opacity)

    def _profile(self, profile: Profile) -> Iterator[Shape]:
        rect = self.rect
        for role in dict.fromkeys(bar.color for bar in profile.bars):
            bars = [bar for bar in profile.bars if bar.color == role]
            price, height, share, offset = np.array([bar[:4] for bar in bars]).T
            base, full = rect.left, PROFILE_WIDTH * (rect.right - rect.left)
            if bars[0].rows:
                first, last = np.array([bar.rows for bar in bars]).T
                base, full = self.x(first - 0.5), 0.7 * self.x.pitch * (last + 1 - first)
            elif not profile.left:
                base, full = rect.right, -full
            left, right = np.sort([base + full * offset, base + full * (offset + share)], axis=0)
            edges = left, self.y(price + height / 2) + 1, right, self.y(price - height / 2)
            color = self.theme(profile.colors.get(role, role))
            yield boxes("profile", edges, color, profile.opacity)

    def _links(self, links: list[Link]) -> Iterator[Shape]:
        for color, dashed in dict.fromkeys(link[4:] for link in links):
            ends = np.array([link[:4] for link in links if link[4:] == (color, dashed)], float)
            broken = np.column_stack((ends, np.full((len(ends), 2), np.nan))).reshape(-1, 2)
            x, y = self.x(broken[:, 0]), self.y(broken[:, 1])
            yield Stroke("links", x, y, self.theme(color or "text"), self.line_width, dashed)

    def _marks(self, marks: Marks) -> Shape:
        radius = max(1.5, _radius(marks) * self.font * (1 if self.x.merged == 1 else 0.65))
        rows = marks.rows - marks.ago
        # Those of a state that lasts would lie on each other and on the candles.
        if marks.stacks and np.count_nonzero(np.diff(rows) == 1) > max(3, len(rows) / 3):
            radius = min(radius, max(0.2 * self.font, self.x.pitch / 2))
        y = self.y(marks.heights) - marks.side * _MARKER_STEP * radius
        x, y = self.x(rows)[rows >= 0], y[rows >= 0]
        if self.x.merged > 1:
            x, y = np.unique(2 * np.rint(np.array([x, y]) / 2), axis=1)
        x, y = np.floor(x) + 0.5, np.floor(y) + 0.5
        rim = None if marks.size == "small" else self.theme("background")
        color = self.theme(marks.color or "text")
        return Markers(f"marks {marks.label}", x, y, marks.shape, radius, color, rim)


def marker_room(layers: Iterable[Layer]) -> tuple[float, float]:
    """How far markers reach above and below their heights, in font sizes."""
    above = below = 0.0
    for marks in (one for layer in layers for one in layer.marks if len(one.rows)):
        above = max(above, _radius(marks) * (_MARKER_STEP * np.max(marks.side) + 1.4))
        below = max(below, _radius(marks) * (1.4 - _MARKER_STEP * np.min(marks.side)))
    return above, below


def _radius(marks: Marks) -> float:
    return RADII[marks.size] * (1 if marks.shape == "circle" else 1.2)


def _sides(is_up: Flags) -> tuple[tuple[str, Flags], ...]:
    return ("up", is_up), ("down", ~is_up)


def _stairs(x: Floats, y: Floats, pitch: float) -> tuple[Floats, Floats]:
    """One level stretch for each run of equal values."""
    starts = np.flatnonzero(np.append(True, y[1:] != y[:-1]))
    ends, gaps = np.append(starts[1:], len(y)) - 1, np.full(len(starts), np.nan)
    sides = np.column_stack((x[starts] - pitch / 2, x[ends] + pitch / 2, gaps))
    return sides.ravel(), np.column_stack((y[starts], y[starts], gaps)).ravel()


def _with_crossings(x: Floats, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
    gap = a - b
    before = np.flatnonzero(gap[:-1] * gap[1:] < 0)
    crossings = x[before] + (x[before + 1] - x[before]) * gap[before] / (
        gap[before] - gap[before + 1]
    )
    at = np.sort(np.concatenate((x, crossings)))
    return at, np.interp(at, x, a), np.interp(at, x, b)
