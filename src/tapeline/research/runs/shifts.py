"""What chance alone would give: the events' own pattern, slid to every other place in history.

A circular shift keeps the events' clustering and the overlap of their outcomes, which a t-test
ignores. Instruments move together, so their correlation is kept too. All shifts take one FFT.

Each shift's mean is measured against the size of its own outcomes. Otherwise events that come in
wild times, as most do, are compared with calm ones, and a fifth of them look significant.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tapeline.core.series import Flags, Floats

Spectra = NDArray[np.complex128]
FEWEST_EVENTS = 5
_FEWEST_PLACEMENTS = 200
_MOST_SHUFFLED_VALUES = 20_000_000
_ROUNDING = 1e-9


class Shifts:
    """One outcome at each step of each market (a row each); NaN where it is unknown."""

    def __init__(self, outcomes: Floats, horizon: int) -> None:
        is_known = np.isfinite(outcomes)
        self._steps = np.flatnonzero(is_known.any(axis=0))
        self._known: Flags = is_known[:, self._steps]
        values = outcomes[:, self._steps]
        baseline = values[self._known].mean() if len(self._steps) else 0.0
        self._excess = np.where(self._known, values - baseline, 0.0)
        self._horizon, self._count = horizon, len(self._steps)
        # Padded, because an FFT of an awkward length takes many times as long.
        self._size = _smooth_length(2 * self._count)
        self._spectra = self._spectra_of(slice(None))

    def interval(self, events: Flags) -> tuple[float, float, float] | None:
        """The 95 % interval of the events' mean less the baseline's, and a two-sided p-value."""
        mask = events[:, self._steps] & self._known
        own = self._excess[mask]
        if len(own) < FEWEST_EVENTS or len(own) == self._known.sum() or not own.any():
            return None
        seen, size = float(own.mean()), float(np.sqrt((own * own).mean()))
        pattern = np.fft.rfft(mask.astype(np.float64), self._size).conj()
        scores = [self._scores(pattern * each, len(own)) for each in self._histories(mask)]
        chance = size * np.concatenate(scores)
        low, high = np.quantile(chance, [0.025, 0.975])
        tie = _ROUNDING * size
        rarer = min(int((chance >= seen - tie).sum()), int((chance <= seen + tie).sum()))
        return seen - float(high), seen - float(low), min(1.0, 2 * max(rarer, 1) / len(chance))

    def _histories(self, mask: Flags) -> Iterator[Spectra]:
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

    def _spectra_of(self, order: slice | NDArray[np.intp]) -> Spectra:
        """Of the outcomes, their squares and, if there are holes, where they are known."""
        excess = self._excess[:, order]
        known = [] if self._known.all() else [self._known[:, order]]
        return np.fft.rfft(np.array([excess, excess * excess, *known]), self._size)

    def _scores(self, products: Spectra, count: int) -> Floats:
        """For each shift, the mean of its outcomes over their root mean square."""
        lags = np.fft.irfft(products.sum(axis=1), self._size)
        sums, squares, *known = lags[:, : self._count] + lags[:, -self._count :]
        counts = np.rint(known[0]) if known else np.full(self._count, count)
        usable = (counts >= count / 4) & (squares > _ROUNDING**1.5 * squares.max())
        scores: Floats = sums[usable] / np.sqrt(squares[usable] * counts[usable])
        return scores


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
