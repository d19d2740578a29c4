"""Random numbers addressed by name and time, so that any window draws the same ones."""

from itertools import accumulate
from zlib import crc32

import numpy as np

from tapeline.core.series import Floats, Times


def uniform(name: str, times: Times) -> Floats:
    """Strictly between 0 and 1, by the SplitMix64 mix."""
    state = (times.astype(np.uint64) + np.uint64(crc32(name.encode()) << 32)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return ((state >> np.uint64(12)) + 0.5) / 2.0**52


def shocks(name: str, times: Times) -> Floats:
    """Mean 0 and variance 1. Logistic, because returns have heavier tails than a normal's."""
    drawn = uniform(name, times)
    return np.log(drawn / (1 - drawn)) * (3**0.5 / np.pi)


def fading_sum(steps: Floats, memory: float) -> Floats:
    """A running sum that forgets over about `memory` steps, and so stays near 0."""
    keep = 1 - 1 / memory
    return np.array(list(accumulate(steps.tolist(), lambda total, step: keep * total + step)))
