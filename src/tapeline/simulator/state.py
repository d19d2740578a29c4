"""What the kernel reads and keeps. Every field is a number, so each class is also a record type."""

from collections.abc import Sequence
from functools import cache
from math import inf, nan
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

REASONS = (
    "signal",
    "reversal",
    "stop",
    "target",
    "trail",
    "breakeven",
    "max_bars",
    "session_close",
    "ruin",
    "open",
)
"""Why a trade ended. Stored results hold the position in this list: only add to its end."""
SIGNAL, REVERSAL, STOP, TARGET, TRAIL, BREAKEVEN, MAX_BARS, SESSION_CLOSE, RUIN, OPEN = range(10)
NO_LEVEL = -1
NEVER = 2**62


class Rule(msgspec.Struct):
    """One `enter_*` or `exit_*`. Prices and distances are rows of the levels beside the signals."""

    side: float
    fraction: float = 0.0
    """The share of the position that an exit takes; 0 for an entry."""
    stop: int = NO_LEVEL
    target: int = NO_LEVEL
    trail: int = NO_LEVEL
    breakeven: int = NO_LEVEL
    limit: int = NO_LEVEL
    stop_entry: int = NO_LEVEL
    valid_bars: int = 1
    max_bars: int = NEVER
    flat_at_close: bool = False


class Order(msgspec.Struct):
    """The entry that waits in one market, if its side is not 0."""

    side: float = 0.0
    quantity: float = 0.0
    limit: float = nan
    stop_entry: float = nan
    bars_left: int = 0
    stop: float = nan
    target: float = nan
    trail: float = nan
    breakeven: float = nan
    max_bars: int = NEVER
    flat_at_close: bool = False


class Position(msgspec.Struct):
    """One market's terms, and what is held there if the side is not 0."""

    fee: float = 0.0
    """Like `slippage`, a share of the value traded."""
    slippage: float = 0.0
    lot: float = 0.0
    """Entries are rounded down to a multiple of this; 0 allows any quantity."""
    market: int = 0
    mark: float = nan
    mark_time: int = 0
    side: float = 0.0
    quantity: float = 0.0
    first_quantity: float = 0.0
    entry_time: int = 0
    entry_price: float = nan
    bars: int = 0
    best: float = nan
    worst: float = nan
    funding: float = 0.0
    """Paid so far on the quantity still held."""
    stop: float = nan
    stop_reason: int = STOP
    target: float = nan
    trail: float = nan
    breakeven: float = nan
    max_bars: int = NEVER
    flat_at_close: bool = False
    leaving: float = 0.0
    """The share to sell or buy back at the next open."""
    leaving_reason: int = SIGNAL


class Account(msgspec.Struct):
    cash: float
    """The capital and all that has been realised or paid. Open gains come on top."""
    equity_share: float = 1.0
    risk_share: float = 0.0
    """If not 0, the share of equity lost at the stop decides the size."""
    max_leverage: float = inf
    ruined: bool = False
    peak_leverage: float = 0.0
    slippage_paid: float = 0.0
    funding_paid: float = 0.0
    bars_held: int = 0
    steps_in_market: int = 0
    ambiguous_bars: int = 0
    skipped_unknown: int = 0
    skipped_wrong_side: int = 0
    skipped_no_room: int = 0
    expired_orders: int = 0
    capped_entries: int = 0


State = TypeVar("State", Rule, Order, Position, Account)


def as_records(items: Sequence[State]) -> NDArray[Any]:
    return np.array([msgspec.structs.astuple(each) for each in items], _dtype(type(items[0])))


def from_records(kind: type[State], records: NDArray[Any]) -> list[State]:
    return [kind(*values) for values in records.tolist()]


@cache
def _dtype(kind: type[State]) -> np.dtype[Any]:
    return np.dtype([(each.name, each.type) for each in msgspec.structs.fields(kind)], align=True)
