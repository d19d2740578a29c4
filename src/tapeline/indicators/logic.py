"""Comparisons and logic with three values: 1, 0 and NaN for unknown.

Values within 1e-9 of each other, relatively, are equal. Otherwise rounding, which depends on
where a calculation started, would decide ties on a coarse tick.
"""

import numpy as np

from tapeline.core.series import Flags, Floats
from tapeline.indicators.engines import LONG, kernel

TIE = 1e-9
Operand = Floats | float


def _slack(value: Operand) -> Operand:
    return TIE * (np.abs(value) if isinstance(value, np.ndarray) else abs(value))


def order(a: Operand, b: Operand) -> Floats:
    """1 where a is above b, -1 where it is below, 0 on a tie."""
    gap = np.subtract(a, b)
    result: Floats = np.sign(gap) * (np.abs(gap) >= _slack(b))
    return result


def above(a: Operand, b: Operand) -> Floats:
    return np.heaviside(np.subtract(a, b + _slack(b)), 0.0)


def at_least(a: Operand, b: Operand) -> Floats:
    return np.heaviside(np.subtract(a, b - _slack(b)), 1.0)


def below(a: Operand, b: Operand) -> Floats:
    return np.heaviside(np.subtract(b - _slack(b), a), 0.0)


def at_most(a: Operand, b: Operand) -> Floats:
    return np.heaviside(np.subtract(b + _slack(b), a), 1.0)


def equal(a: Operand, b: Operand) -> Floats:
    return 1 - np.abs(order(a, b))


def known_as(flags: Flags, values: Floats) -> Floats:
    """Flags as a signal that is unknown where `values` are."""
    return np.where(np.isnan(values), np.nan, flags)


def crossings(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Up and down. As in Pine, up is above now and not above on the bar before."""
    return crossing(a, b, 1.0), crossing(a, b, -1.0)


def crossing(a: Floats, b: Floats, side: float) -> Floats:
    """Up if `side` is 1, and down if it is -1."""
    if len(a) >= LONG:
        return _crossing(a, b, side)
    return turns_true(above(a, b) if side > 0 else below(a, b))


@kernel
def _crossing(a: Floats, b: Floats, side: float) -> Floats:
    result, before = np.empty(len(a)), np.nan
    for row in range(len(a)):
        now = side * (a[row] - (b[row] + side * TIE * abs(b[row])))
        result[row] = np.nan if np.isnan(now) | np.isnan(before) else (now > 0) & (before <= 0)
        before = now
    return result


def turns_true(state: Floats) -> Floats:
    result = np.empty(len(state))
    result[:1] = np.nan
    np.multiply(state[1:], 1 - state[:-1], out=result[1:])
    return result
