"""What chance alone would give: the events' own pattern, slid to every other place in history.

A circular shift keeps the events' clustering and the overlap of their outcomes, which a t-test
ignores. Instruments move together, so their correlation is kept too. All shifts take one FFT.

Each shift's mean is measured against the size of its own outcomes. Otherwise events that come in
wild times, as most do, are compared with calm ones, and a fifth of them look significant.

A long history is slid in strides, to a few thousand places. That is many short FFTs, which fit in
the processor's cache.
"""

from collections.abc import Iterator
from itertools import count
from math import gcd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapeline.core.series import Flags, Floats

Spectra = NDArray[np.complex128]
FEWEST_EVENTS = 5
_FEWEST_PLACEMENTS = 200
_MOST_SHUFFLED_VALUES = 20_000_000
_ROUNDING = 1e-9
_STRIDES = 8192
_LONG = 16 * _STRIDES


class Shifts:
    """One outcome at each step of each market (a row each); NaN where it is unknown."""

    def __init__(self, outcomes: Floats, horizon: int) -> None:
        is_known = np.isfinite(outcomes)
        self._steps = _where(np.logical_or.reduce(is_known))
        self._known: Flags = is_known[:, self._steps]
        self._excess = np.where(self._known, outcomes[:, self._steps], 0.0)
        # Each market's own, or events would get the credit for being on the one that rose most.
        self._baselines = self._excess.sum(axis=1) / np.maximum(_counts(self._known), 1)
        np.subtract(self._excess, self._baselines[:, None], out=self._excess, where=self._known)
        self._horizon, self._count = horizon, self._known.shape[1]
        # Padded, because an FFT of an awkward length takes many times as long.
        self._places, self._stride, self._size = self._count, 1, _smooth_length(2 * self._count)
        if self._count > _LONG:
            # A stride that divides a day or a week would keep events at their own hour.
            strides = count(-(-self._count // _STRIDES))
            self._stride = next(each for each in strides if gcd(each, 2 * 3 * 5 * 7 * 13) == 1)
            self._places = self._size = _STRIDES
        self._spectra = self._spectra_of(slice(None))

    def baseline(self, events: Flags) -> float:
        """The mean of every step, with each market weighted by its share of these events."""
        weights = _counts(events[:, self._steps] & self._known)
        weights = weights if weights.any() else _counts(self._known)
        return float(np.average(self._baselines, weights=weights)) if weights.any() else np.nan

    def interval(self, events: Flags) -> tuple[float, float, float] | None:
        """The 95 % interval of the events' mean less the baseline's, and a two-sided p-value."""
        mask = events[:, self._steps] & self._known
        own = self._excess[mask]
        if len(own) < FEWEST_EVENTS or len(own) == np.count_nonzero(self._known) or not own.any():
            return None
        seen, size = float(own.mean()), float(np.sqrt((own * own).mean()))
        pattern = self._transformed(mask, "constant").conj()
        scores = [self._scores(pattern, each, len(own)) for each in self._histories(mask)]
        chance = size * np.concatenate(scores)
        low, high = np.quantile(chance, [0.025, 0.975])
        tie = _ROUNDING * size
        rarer = min(int((chance >= seen - tie).sum()), int((chance <= seen + tie).sum()))
        return seen - float(high), seen - float(low), min(1.0, 2 * max(rarer, 1) / len(chance))

    def _histories(self, mask: Flags) -> Iterator[list[Spectra]]:
        """History as it was; or, for events that repeat, several shuffles of its stretches.

        Events at nine every day have only 24 different shifts, too few for a 95 % interval.
        """
        period = _period(np.logical_or.reduce(mask))
        if period is None:
            yield self._spectra
            return
        rng = np.random.default_rng(0)
        cuts = min(200, max(2, self._count // max(10 * self._horizon, 50)))
        affordable = max(2, _MOST_SHUFFLED_VALUES // self._excess.size)
        for _ in range(min(affordable, -(-2 * _FEWEST_PLACEMENTS // period))):
            pieces = np.split(np.arange(self._count), np.sort(rng.integers(0, self._count, cuts)))
            shuffled = [pieces[number] for number in rng.permutation(len(pieces))]
            yield self._spectra_of(np.concatenate(shuffled))

    def _spectra_of(self, order: slice | NDArray[np.intp]) -> list[Spectra]:
        """Of the outcomes, their squares and, if there are holes, where they are known."""
        excess = self._excess[:, order]
        known = [] if self._known.all() else [self._known[:, order]]
        return [self._transformed(each, "wrap") for each in (excess, excess * excess, *known)]

    def _transformed(self, values: NDArray[Any], padding: Any) -> Spectra:
        """By market, frequency, and offset within a stride."""
        if spare := self._places * self._stride - self._count:
            values = np.pad(values, [(0, 0), (0, spare)], padding)
        strides = values.reshape(len(values), self._places, self._stride)
        return np.fft.rfft(strides.astype(np.float64, copy=False), self._size, axis=1)

    def _scores(self, pattern: Spectra, history: list[Spectra], events: int) -> Floats:
        """For each shift, the mean of its outcomes over their root mean square."""
        products = [np.einsum("mfo,mfo->f", pattern, each) for each in history]
        lags = np.fft.irfft(products, self._size)
        if self._size > self._places:
            lags = lags[:, : self._places] + lags[:, -self._places :]
        sums, squares, *known = lags
        counts = np.rint(known[0]) if known else np.full(self._places, events)
        usable = (counts >= events / 4) & (squares > _ROUNDING**1.5 * squares.max())
        scores: Floats = sums[usable] / np.sqrt(squares[usable] * counts[usable])
        return scores


def _where(flags: Flags) -> slice | NDArray[np.intp]:
    """A slice if they are all together, as they usually are, which saves a copy."""
    together = slice(first := int(flags.argmax()), first + np.count_nonzero(flags))
    return together if flags[together].all() else np.flatnonzero(flags)


def _counts(flags: Flags) -> NDArray[np.intp]:
    return np.array([np.count_nonzero(row) for row in flags])


def _period(mask: Flags) -> int | None:
    """The few steps after which nearly all events come again, as they do for an hour of the day."""
    rows = np.flatnonzero(mask if 2 * np.count_nonzero(mask) <= len(mask) else ~mask)[:2000]
    if len(rows) < 8:
        return None
    lags = np.arange(1, min(_FEWEST_PLACEMENTS, len(mask) // 4) + 1)
    again = (mask[np.minimum(rows[:, None] + lags, len(mask) - 1)] == mask[rows[0]]).mean(axis=0)
    # A long run of events comes again at once, without being periodic: look past the first dip.
    repeats = np.flatnonzero((again > 0.8) & np.logical_or.accumulate(again < 0.55))
    return int(lags[repeats[0]]) if len(repeats) else None


def _smooth_length(least: int) -> int:
    return min(base << (-(-max(least, 1) // base) - 1).bit_length() for base in (1, 3, 5, 9, 15))
