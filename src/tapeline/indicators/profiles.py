"""How much traded at each price: the bins of a profile, and what is read from them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapeline.core.errors import TapelineError
from tapeline.core.series import Flags, Floats
from tapeline.indicators.engines import kernel
from tapeline.indicators.logic import TIE

Rows = NDArray[np.intp]

VALUE_AREA = 0.7
MAX_STEPS = 3_000_000_000
"""A step is one bin of one bar, at most. This many take a few seconds."""
_CELLS_AT_ONCE = 500_000


class Profiles(NamedTuple):
    """One profile a row, each of equal bins from its lowest low to its highest high."""

    weights: Floats
    floor: Floats
    bin_height: Floats
    ends: Rows
    """The last row of the bars that each profile covers."""

    def price(self, bins: Floats | Rows) -> Floats:
        """The price that lies so many bins above each profile's floor."""
        return self.floor + bins * self.bin_height

    def centres(self) -> Floats:
        middles = np.arange(self.weights.shape[1]) + 0.5
        return self.floor[:, None] + middles * self.bin_height[:, None]

    def value_area(self) -> tuple[Floats, Floats, Floats]:
        """The point of control, and the value area's high and low."""
        fullest, top, bottom = _value_area(self.weights.size, self.weights)
        return self.price(fullest + 0.5), self.price(top + 1), self.price(bottom)

    def prominence(self, neighborhood: int, least: float) -> tuple[Floats, Floats]:
        """By how much each high node, and each low node, stands out; 0 for other bins."""
        weights = self.weights
        fullest_near, emptiest_near = np.zeros_like(weights), np.full_like(weights, np.inf)
        for gap in range(1, min(neighborhood, weights.shape[1] - 1) + 1):
            for here, there in (
                (np.s_[:, gap:], np.s_[:, :-gap]),
                (np.s_[:, :-gap], np.s_[:, gap:]),
            ):
                np.maximum(fullest_near[here], weights[there], out=fullest_near[here])
                np.minimum(emptiest_near[here], weights[there], out=emptiest_near[here])
        fullest = weights.max(axis=1, keepdims=True)
        rise, slack = weights - fullest_near, TIE * fullest
        stands_out = np.abs(rise) >= least * fullest - slack
        is_high, is_low = rise > slack, weights < emptiest_near - slack
        return rise * (is_high & stands_out), -rise * (is_low & stands_out)


def profiles(
    high: Floats, low: Floats, weight: Floats, starts: Rows, ends: Rows, bins: int
) -> Iterator[Profiles]:
    """The profile of rows `start` to `end` inclusive for each pair, some thousands at a time."""
    floor, ceiling = _ranges(len(high), high, low, starts, ends)
    # A profile that only adds bars to the one before, within its range, continues it.
    afresh = np.ones(len(ends), np.bool_)
    afresh[1:] = (np.diff(starts) != 0) | (np.diff(floor) != 0) | (np.diff(ceiling) != 0)
    at_once = _CELLS_AT_ONCE // bins
    afresh[::at_once] = True
    firsts = np.where(afresh, starts, np.roll(ends, 1) + 1)
    # Each bar is spread over its bins; the profile is then copied and read a few times.
    steps = (ends + 1 - firsts + 10) * bins
    if steps.sum() > MAX_STEPS:
        raise TapelineError(
            "too_large",
            f"A profile of {bins} bins for each of {len(ends):,} bars is too much work for one "
            "call. Use fewer bars or bins, or a shorter range.",
        )
    heights = (ceiling - floor) / bins
    for at in range(0, len(ends), at_once):
        part = slice(at, at + at_once)
        shape = firsts[part], ends[part], afresh[part], floor[part], heights[part]
        weights = _fill(int(steps[part].sum()) // 4, high, low, weight, *shape, bins)
        yield Profiles(weights, floor[part], heights[part], ends[part])


@kernel
def _ranges(_: int, high: Floats, low: Floats, starts: Rows, ends: Rows) -> tuple[Floats, Floats]:
    floors, ceilings = np.empty(len(ends)), np.empty(len(ends))
    lowest = highest = -1
    for profile in range(len(ends)):
        first = ends[profile - 1] + 1
        if min(lowest, highest) < starts[profile]:
            first = lowest = highest = starts[profile]
        for row in range(first, ends[profile] + 1):
            lowest = row if low[row] <= low[lowest] else lowest
            highest = row if high[row] >= high[highest] else highest
        floors[profile], ceilings[profile] = low[lowest], high[highest]
    return floors, ceilings


@kernel
def _fill(
    _: int,
    high: Floats,
    low: Floats,
    weight: Floats,
    firsts: Rows,
    ends: Rows,
    afresh: Flags,
    floors: Floats,
    heights: Floats,
    bins: int,
) -> Floats:
    weights = np.zeros((len(ends), bins))
    for profile in range(len(ends)):
        if not afresh[profile]:
            weights[profile] = weights[profile - 1]
        scale = 1 / heights[profile] if heights[profile] > 0 else 0.0
        for row in range(firsts[profile], ends[profile] + 1):
            bottom, top = (
                (low[row] - floors[profile]) * scale,
                (high[row] - floors[profile]) * scale,
            )
            first = int(max(0.0, min(bins - 1.0, bottom + TIE)))
            if not top > bottom:
                weights[profile, first] += weight[row]
                continue
            density = weight[row] / (top - bottom)
            for cell in range(first, int(max(0.0, min(bins - 1.0, top - TIE))) + 1):
                weights[profile, cell] += density * (min(top, cell + 1.0) - max(bottom, cell))
    return weights


@kernel
def _value_area(_: int, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The fullest bin, and the value area's top and bottom ones. The lower bin wins a tie."""
    count, bins = weights.shape
    found = np.full((3, count), np.nan)
    for profile in range(count):
        cells = weights[profile]
        whole, fullest = cells.sum(), 0
        if not whole > 0:
            continue
        slack = TIE * whole
        for cell in range(bins):
            fullest = cell if cells[cell] > cells[fullest] + slack else fullest
        top, bottom, held = fullest, fullest, cells[fullest]
        while held < VALUE_AREA * whole - slack and top - bottom < bins - 1:
            if bottom == 0 or (top < bins - 1 and cells[top + 1] > cells[bottom - 1] + slack):
                top += 1
                held += cells[top]
            else:
                bottom -= 1
                held += cells[bottom]
        found[0, profile], found[1, profile], found[2, profile] = fullest, top, bottom
    return found[0], found[1], found[2]
