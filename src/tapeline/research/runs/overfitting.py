"""How much of the best of many settings is luck."""

from math import e, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from tapeline.core.series import Floats
from tapeline.simulator.statistics import mean_and_deviation

_NORMAL = NormalDist()


class Deflated(NamedTuple):
    probability: float
    """That the best setting's true Sharpe ratio is above what luck would pick."""
    luck: float
    """The Sharpe ratio, for one step, that the best of so many settings with no edge would show."""


def sharpe_per_step(sums: Floats) -> Floats:
    """From `Curve.sums`. A curve that never moved has NaN."""
    mean, deviation = mean_and_deviation(sums)
    return np.divide(mean, deviation, out=np.full_like(mean, np.nan), where=deviation > 0)


def deflated_sharpe(best_returns: Floats, sharpes: Floats) -> Deflated | None:
    """After Bailey and López de Prado (2014). `sharpes` has one for each trial."""
    count, tried, known = len(best_returns), len(sharpes), sharpes[np.isfinite(sharpes)]
    if count < 4 or not best_returns.std() > 0:
        return None
    luck = 0.0
    if len(known) > 1:
        first, second = _NORMAL.inv_cdf(1 - 1 / tried), _NORMAL.inv_cdf(1 - 1 / (tried * e))
        luck = float(known.std(ddof=1)) * ((1 - np.euler_gamma) * first + np.euler_gamma * second)
    sharpe = float(best_returns.mean() / best_returns.std(ddof=1))
    scores = (best_returns - best_returns.mean()) / best_returns.std()
    squares = scores * scores
    skew, kurtosis = float((squares * scores).mean()), float((squares * squares).mean())
    # Under 1, the paper's variance makes one lucky bar significant: its skew vouches for itself.
    variance = max(1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2, 1) / (count - 1)
    return Deflated(_NORMAL.cdf((sharpe - luck) / sqrt(variance)), luck)


def walk_forward_choices(sums: Floats) -> list[int | None]:
    """For each part after the first, the setting that was best over all the parts before it.

    `sums` has `Curve.sums` for each setting. None if no setting had traded by then.
    """
    so_far = sharpe_per_step(sums.cumsum(axis=1))[:, :-1]
    return [None if np.isnan(each).all() else int(np.nanargmax(each)) for each in so_far.T]
