"""From values to pixels, with round ticks and numbers that read well."""

from collections.abc import Callable, Iterable
from math import ceil, floor, isfinite, log10
from typing import Any, NamedTuple

import numpy as np

from tapeline.core.series import Floats

Format = Callable[[float], str]
UNKNOWN = "n/a"
_UNITS = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "K"))
_MOST_DECIMALS = 13
"""Past this, a number is written with an exponent."""
_FAR_PIXELS = 100_000
_LARGEST = 1e300


class Scale(NamedTuple):
    low: float
    high: float
    top: float
    bottom: float
    log: bool = False

    @staticmethod
    def around(low: float, high: float, top: float, bottom: float, log: bool = False) -> "Scale":
        """A flat or unknown range is opened up."""
        if not low <= high:
            low, high = 0, 1
        if high - low <= max(1e-9 * abs(high), 1 / _LARGEST):
            room = 0.01 * abs(high) if abs(high) > 1 / _LARGEST else 1
            low, high = low - room, high + room
        return Scale(max(low, -_LARGEST), min(high, _LARGEST), top, bottom, log)

    def __call__(self, values: Any) -> Any:
        low, high = self.low, self.high
        if self.log:
            # What is not above zero lies far below.
            values, low, high = np.log10(np.maximum(values, 1 / _LARGEST)), log10(low), log10(high)
        pixels = self.bottom + (values - low) / (high - low) * (self.top - self.bottom)
        if isinstance(pixels, float):  # NumPy takes ten times as long over one number.
            return min(max(pixels, -_FAR_PIXELS), _FAR_PIXELS)
        return np.minimum(np.maximum(pixels, -_FAR_PIXELS), _FAR_PIXELS)

    def between(self, top: float, bottom: float) -> "Scale":
        """The same scale, over other pixels."""
        along = np.log10([self.low, self.high]) if self.log else np.array([self.low, self.high])
        shares = (np.array([bottom, top]) - self.bottom) / (self.top - self.bottom)
        ends = along[0] + shares * (along[1] - along[0])
        low, high = (np.maximum(10**ends, 1 / _LARGEST) if self.log else ends).tolist()
        return Scale.around(low, high, top, bottom, self.log)

    def ticks(self, spacing: float) -> list[float]:
        """Round values that lie at least this many pixels apart."""
        count = max(1.5, abs(self.bottom - self.top) / spacing)
        if not self.log or self.high < 4 * self.low:
            count *= (self.low / self.high) ** 0.3 if self.log else 1
            ticks = self._multiples(count)
            # One tick alone gives no scale.
            return ticks if len(ticks) > 1 else [min(finer := self._multiples(10)), max(finer)]
        decade = count / log10(self.high / self.low)
        leads = (1, 1.5, 2, 3, 5, 7) if decade > 8 else (1, 2, 5) if decade > 2.6 else (1,)
        powers = range(floor(log10(self.low)), floor(log10(self.high)) + 1, ceil(1 / decade))
        ticks = [lead * 10.0**power for power in powers for lead in leads]
        return [tick for tick in ticks if self.low <= tick <= self.high]

    def _multiples(self, most: float) -> list[float]:
        step = round_step((self.high - self.low) / most)
        return [n * step for n in range(ceil(self.low / step), floor(self.high / step) + 1)]


def round_step(least: float) -> float:
    power = 10.0 ** floor(log10(least))
    leads = (1, 2, 2.5, 5, 10) if power >= 10 else (1, 2, 5, 10)
    return next(lead * power for lead in leads if lead * power >= least)


def extent(series: Iterable[Floats]) -> tuple[float, float]:
    """The least and the greatest known value; NaN if there is none."""
    values = np.concatenate([np.empty(0), *series])
    known = values[np.isfinite(values)]
    return (float(known.min()), float(known.max())) if len(known) else (np.nan, np.nan)


def price_format(prices: Floats) -> Format:
    """With the decimals that these prices have, up to six digits in all."""
    known = prices[np.isfinite(prices) & (prices != 0)]
    most = max(2, 5 - floor(log10(abs(known[-1])))) if len(known) else 2
    return _fixed(_decimals(known, most, 2e-7))


def value_format(low: float, high: float, *, is_whole: bool = False) -> Format:
    """About four digits for the largest."""
    size = max(abs(low), abs(high))
    if size >= 1e5:
        return compact
    if is_whole:
        return _fixed(0)
    return _fixed(max(3 - floor(log10(size)), 2 * (size < 1e3), 0) if size > 0 else 2)


def tick_format(ticks: list[float], *, shorten: bool) -> Format:
    size = max(map(abs, ticks), default=0)
    unit, suffix = next(((x, y) for x, y in _UNITS if shorten and size >= max(x, 1e5)), (1, ""))
    write = _fixed(_decimals(np.array(ticks) / unit, _MOST_DECIMALS + 1, 1e-12))
    return lambda value: (
        write(value / unit) + suffix if value and abs(value) < 1e15 else f"{value + 0:g}"
    )


def compact(value: float) -> str:
    unit, suffix = next(((x, y) for x, y in _UNITS if x <= abs(value) < 1e15), (1, ""))
    return f"{value / unit:.4g}{suffix}" if isfinite(value) else UNKNOWN


def percent(value: float) -> str:
    if abs(value) < 0.005:
        return "0.00%"
    return f"{value:+,.2f}%" if isfinite(value) else UNKNOWN


def _decimals(values: Floats, most: int, slack: float) -> int:
    scaled = values * 10.0 ** np.arange(min(most, _MOST_DECIMALS + 1))[:, None]
    # However large a price is, its cents are not rounding noise.
    noise = np.minimum(slack * np.abs(scaled), 0.005)
    is_whole = (np.abs(scaled - np.rint(scaled)) <= noise).all(axis=1)
    return int(is_whole.argmax()) if is_whole.any() else most


def _fixed(decimals: int) -> Format:
    def write(value: float) -> str:
        if not isfinite(value):
            return UNKNOWN
        return (
            f"{value:z,.{decimals}f}"
            if decimals <= _MOST_DECIMALS and abs(value) < 1e15
            else f"{value:.4g}"
        )

    return write
