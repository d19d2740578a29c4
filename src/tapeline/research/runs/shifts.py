"""What chance alone would give: the events' own pattern, slid to every other place in history.

A circular shift keeps the events' clustering and the overlap of their outcomes, which a t-test
ignores. Instruments move together, so their correlation is kept too. All shifts take one FFT.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tapeline.core.series import Flags, Floats

Spectrum = NDArray[np.complex128]
FEWEST_EVENTS = 3
_FEWEST_PLACEMENTS = 200
_MOST_SHUFFLED_VALUES = 20_000_000


class Shifts:
    """One outcome at each step of each market (a row each); NaN where it is unknown."""

    def __init__(self, outcomes: Floats, horizon: int) -> None:
        is_known = np.isfinite(outcomes)
        self._steps = np.flatnonzero(is_known.any(axis=0))
        self._known: Flags = is_known[:, self._steps]
        values = outcomes[:, self._steps]
        self._baseline = float(values[self._known].mean()) if len(self._steps) else np.nan
        self._excess = np.where(self._known, values - self._baseline, 0.0)
        self._horizon, self._count = horizon, len(self._steps)
        # Padded, because an FFT of an awkward length takes many times as long.
        self._size = _smooth_length(2 * self._count)
        self._spectra = self._spectra_of(slice(None))

    def interval(self, events: Flags) -> tuple[float, float, float] | None:
        """The 95 % interval of the events' mean less the baseline's, and a two-sided p-value."""
        mask = events[:, self._steps] & self._known
        if (count := int(mask.sum())) < FEWEST_EVENTS or count == self._known.sum():
            return None
        seen = float(self._excess[mask].mean())
        pattern = np.fft.rfft(mask.astype(np.float64), self._size).conj()
        chance = np.concatenate(
            [self._means(pattern, count, *each) for each in self._histories(mask)]
        )
        low, high = np.quantile(chance, [0.025, 0.975])
        tie = 1e-9 * float(np.abs(chance).max())
        rarer = min(int((chance >= seen - tie).sum()), int((chance <= seen + tie).sum()))
        return seen - float(high), seen - float(low), min(1.0, 2 * max(rarer, 1) / len(chance))

    def _histories(self, mask: Flags) -> Iterator[tuple[Spectrum, Spectrum | None]]:
        """History as it was; or, for events that repeat, several shuffles of its stretches.

        Events at nine every day have only 24 different shifts, too few for a 95 % interval.
        """
        period = _period(np.logical_or.reduce(mask))
        if period is None:
            yield self._spectra
            return
        rng = np.random.default_rng(0)
        stretches = max(2, self._count // max(10 * self._horizon, 50))
        affordable = max(2, _MOST_SHUFFLED_VALUES // self._excess.size)
        for _ in range(min(affordable, -(-4 * _FEWEST_PLACEMENTS // period))):
            cuts = np.sort(rng.integers(0, self._count, min(stretches, 200)))
            pieces = np.split(np.arange(self._count), cuts)
            yield self._spectra_of(
                np.concatenate([pieces[n] for n in rng.permutation(len(pieces))])
            )

    def _spectra_of(self, order: slice | NDArray[np.intp]) -> tuple[Spectrum, Spectrum | None]:
        sums = np.fft.rfft(self._excess[:, order], self._size)
        if self._known.all():
            return sums, None
        return sums, np.fft.rfft(self._known[:, order].astype(np.float64), self._size)

    def _means(
        self, pattern: Spectrum, count: int, sums: Spectrum, known: Spectrum | None
    ) -> Floats:
        totals = self._slid(pattern, sums)
        if known is None:
            return totals / count
        counts = np.rint(self._slid(pattern, known))
        enough = counts >= max(1, count / 4)
        return totals[enough] / counts[enough]

    def _slid(self, pattern: Spectrum, spectrum: Spectrum) -> Floats:
        lags = np.fft.irfft((pattern * spectrum).sum(axis=0), self._size)
        return lags[: self._count] + lags[-self._count :]


def _period(mask: Flags) -> int | None:
    """The few steps after which nearly all events come again, as they do for an hour of the day."""
    rows = np.flatnonzero(mask if mask.mean() <= 0.5 else ~mask)[:2000]
    if len(rows) < 8:
        return None
    lags = np.arange(1, min(_FEWEST_PLACEMENTS, len(mask) // 4) + 1)
    again = (mask[np.minimum(rows[:, None] + lags, len(mask) - 1)] == mask[rows[0]]).mean(axis=0)
    # A long run of events comes again at once, without being periodic: look past the first dip.
    repeats = np.flatnonzero((again > 0.8) & np.logical_or.accumulate(again < 0.55))
    return int(lags[repeats[0]]) if len(repeats) else None


def _smooth_length(least: int) -> int:
    return min(base << (-(-max(least, 1) // base) - 1).bit_length() for base in (1, 3, 5, 9, 15))
