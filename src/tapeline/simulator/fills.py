"""Where a bar fills an order. Backtests and paper trading both use these rules and no others.

A side is 1.0 for a buy or a long and -1.0 for a sell or a short. NaN is no level, or no fill.
Each function takes and gives plain numbers, so that the kernel can compile it.
"""

from math import isnan, nan

from tapeline.indicators.logic import TIE


def reached(direction: float, price: float, level: float) -> bool:
    """Whether a price moving up (1.0) or down (-1.0) has come to a level."""
    return direction * (price - level) >= -TIE * abs(level)


def furthest(direction: float, one: float, other: float) -> float:
    """The higher of two prices for 1.0, the lower for -1.0. A missing one does not count."""
    return other if isnan(one) or direction * (other - one) > 0 else one


def stop_fill(side: float, stop: float, open_: float, high: float, low: float) -> float:
    """A stop order fills at its price, or at the open after a gap. Slippage comes on top."""
    if reached(side, open_, stop):
        return open_
    return stop if reached(side, high if side > 0 else low, stop) else nan


def limit_fill(side: float, limit: float, open_: float, high: float, low: float) -> float:
    """A limit order fills when touched, or at a better open. It has no slippage."""
    return stop_fill(-side, limit, open_, high, low)


def slipped(side: float, price: float, slippage: float) -> float:
    """What a market or stop order gets. `slippage` is a share of the price."""
    return price + side * abs(price) * slippage


def bracket_fill(
    held: float, stop: float, target: float, open_: float, high: float, low: float
) -> tuple[float, bool, bool]:
    """Where a position leaves, whether at its stop, and whether the bar was ambiguous.

    A bar does not tell which of the two it touched first, so the stop is taken.
    """
    at_stop = stop_fill(-held, stop, open_, high, low)
    at_target = limit_fill(-held, target, open_, high, low)
    if isnan(at_stop) or (at_target == open_ and at_stop != open_):
        return at_target, False, False
    return at_stop, True, at_stop != open_ and not isnan(at_target)


def after_limit_fill(
    side: float, price: float, high: float, low: float, close: float
) -> tuple[float, float]:
    """The high and low left of a bar that filled a limit after its open.

    Its extreme in the trade's favour may have come before the fill, so only the close counts.
    """
    return (max(price, close), low) if side > 0 else (high, min(price, close))


def trailed(held: float, stop: float, best: float, distance: float) -> float:
    """A trailing stop, given the best price so far. Move it once a bar has closed."""
    return furthest(held, stop, best - held * distance)
