"""Where leveraged positions would be liquidated, estimated from a perpetual's bars.

Each of the last `LOOKBACK` bars opens its volume at its typical price, half long and half short,
in equal parts at each leverage. A level that a later bar has touched is gone. What is left is
added up in bands of distance from the close, and the fullest band on each side is the cluster.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tapeline.core.series import Floats, Series

LOOKBACK = 168
MAX_ROWS = 200_000
COLUMNS = (
    "density_up",
    "density_down",
    "dist_up_ratio",
    "dist_down_ratio",
    "attraction_up",
    "attraction_down",
)
_LEVERAGES = np.array([10, 25, 50, 100])
_MAINTENANCE_MARGIN = 0.004
_BAND = 0.0025
_BANDS = 200
_ROWS_AT_ONCE = 256


def clusters(bars: Series, count: int) -> Series:
    """For the newest `count` bars. A density is a percentage of all that its side opened."""
    shown = bars.take(slice(len(bars) - count, None))
    columns = {name: np.full(count, np.nan) for name in COLUMNS}
    typical = (bars["high"] + bars["low"] + bars["close"]) / 3
    for side, sign, extreme in (("up", 1, bars["high"]), ("down", -1, bars["low"])):
        inputs = (_windows(column, count) for column in (typical, bars["volume"], sign * extreme))
        entries, volumes, extremes = inputs
        for first in range(0, count, _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            found = _strongest(
                entries[rows], volumes[rows], extremes[rows], shown["close"][rows], sign
            )
            columns[f"density_{side}"][rows], columns[f"dist_{side}_ratio"][rows] = found
        columns[f"attraction_{side}"] = (
            columns[f"density_{side}"] / columns[f"dist_{side}_ratio"] ** 2
        )
    return Series(shown.time, shown.available, columns)


def _windows(column: Floats, count: int) -> Floats:
    """Each bar's lookback, newest first, and unknown before the first bar."""
    padded = np.concatenate([np.full(LOOKBACK, np.nan), column])
    return sliding_window_view(padded, LOOKBACK)[len(column) + 1 - count :, ::-1]


def _strongest(
    entries: Floats, volumes: Floats, extremes: Floats, closes: Floats, sign: int
) -> tuple[Floats, Floats]:
    reached = np.column_stack([sign * closes, np.fmax.accumulate(extremes, axis=1)[:, :-1]])
    levels = entries[..., None] * (1 + sign * (1 / _LEVERAGES - _MAINTENANCE_MARGIN))
    distances = sign * (levels / closes[:, None, None] - 1)
    is_open = (sign * levels > reached[..., None]) & (distances > 0) & (distances < _BAND * _BANDS)
    rows, ages, _ = np.nonzero(is_open)
    distances, sizes = distances[is_open], volumes[rows, ages]
    places, shape = rows * _BANDS + (distances / _BAND).astype(int), (len(closes), _BANDS)
    size, moment = (
        np.bincount(places, weights, shape[0] * _BANDS).reshape(shape)
        for weights in (sizes, sizes * distances)
    )
    fullest = np.arange(len(closes)), size.argmax(axis=1)
    held = np.where(size[fullest] > 0, size[fullest], np.nan)
    return 100 * held / (len(_LEVERAGES) * np.nansum(volumes, axis=1)), moment[fullest] / held
