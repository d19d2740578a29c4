"""The walk through the bars. As Python it works on the state's classes; compiled, on records.

A step is the bars that close at one instant, one for each market at most. The walk can stop after
any step and go on later, which is how a strategy runs forward.
"""

from collections.abc import Sequence
from functools import cache
from math import inf, isnan, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapeline.core.series import Flags, Floats, Times
from tapeline.indicators.logic import TIE
from tapeline.simulator.fills import furthest
from tapeline.simulator.state import (
    MAX_BARS,
    NO_LEVEL,
    RUIN,
    SESSION_CLOSE,
    SIGNAL,
    Account,
    Order,
    Position,
    Rule,
)
from tapeline.simulator.trading import TRADE_COLUMNS, leave, ruin_price, size_order, trade_bar

_NO_TRADE = (0.0,) * len(TRADE_COLUMNS)


def walk(
    time: Times,
    open_: Floats,
    high: Floats,
    low: Floats,
    close: Floats,
    funding: Floats,
    ends_session: Flags,
    market: NDArray[np.int64],
    step_ends: NDArray[np.int64],
    signals: NDArray[np.int64],
    levels: Floats,
    rules: Sequence[Rule],
    accounts: Sequence[Account],
    positions: Sequence[Position],
    orders: Sequence[Order],
    equity: Floats,
) -> Floats:
    """Fills `equity`, a value for each step, and gives the trades that ended, a row each.

    Bit n of a row's `signals` is set if rule n holds at its close. `funding` and `ends_session`
    are empty where they play no part, and `market` and `step_ends` if there is one market.
    """
    account, is_alone = accounts[0], len(positions) == 1
    trades = [_NO_TRADE for _ in range(0)]
    step = first = 0
    while step < len(equity) and not account.ruined:
        if is_alone and orders[0].side == 0:
            wanted = _rules_that_matter(rules, positions[0].side)
            step = first = _coast(
                account, positions[0], step, wanted, signals, high, low, close, funding, equity
            )
        end = step + 1 if is_alone else step_ends[step]
        bars_before = account.bars_held
        for row in range(first, end):
            index = 0 if is_alone else market[row]
            held, order = positions[index], orders[index]
            held.mark, held.mark_time = close[row], time[row]
            if held.side != 0 or order.side != 0:
                trade_bar(
                    account,
                    held,
                    order,
                    trades,
                    is_alone,
                    open_[row],
                    high[row],
                    low[row],
                    held.mark,
                )
            if held.side != 0 and held.flat_at_close and ends_session[row]:
                trades.append(leave(account, held, 1.0, held.mark, True, SESSION_CLOSE))
            if held.side != 0 and len(funding):
                paid = held.side * held.quantity * held.mark * funding[row]
                held.funding += paid
                account.funding_paid += paid
                account.cash -= paid
        marked = account.cash
        for index in range(len(positions)):
            held = positions[index]
            if held.side != 0:
                marked += held.side * held.quantity * (held.mark - held.entry_price)
        account.steps_in_market += account.bars_held > bars_before
        if not is_alone and _runs_out(marked, positions, market, first, end, open_, high, low):
            account.ruined = True
        if marked <= 0 or account.ruined:
            for index in range(len(positions)):
                held, orders[index].side = positions[index], 0.0
                if held.side != 0:
                    trades.append(leave(account, held, 1.0, held.mark, True, RUIN))
            account.ruined = True
            break
        equity[step] = marked
        for row in range(first, end):
            index = 0 if is_alone else market[row]
            held = positions[index]
            if held.side != 0 and held.bars >= held.max_bars:
                held.leaving, held.leaving_reason = 1.0, MAX_BARS
            if signals[row]:
                _decide_exits(held, rules, signals[row])
        # After every exit, so that what those free is there for any market's entry.
        for row in range(first, end):
            index = 0 if is_alone else market[row]
            held, order = positions[index], orders[index]
            number = _first_entry(rules, signals[row])
            if number < 0 or rules[number].side == held.side:
                continue
            if _write_order(order, rules[number], levels, row):
                size_order(account, held, order, marked, _held_elsewhere(positions, orders, index))
            else:
                account.skipped_unknown += 1
        step, first = step + 1, end
    equity[step:] = account.cash
    table = np.empty((len(trades), len(_NO_TRADE)))
    for index in range(len(trades)):
        for column in range(len(_NO_TRADE)):
            table[index, column] = trades[index][column]
    return table


def _runs_out(
    marked: float,
    positions: Sequence[Position],
    market: NDArray[np.int64],
    first: int,
    end: int,
    open_: Floats,
    high: Floats,
    low: Floats,
) -> bool:
    """Whether the step's worst prices, taken to come together as in a crash, leave no equity.

    If so, each position is marked where it ran out, on the way there from the open.
    """
    at_open = at_worst = marked
    for row in range(first, end):
        held = positions[market[row]]
        if held.side != 0:
            start, worst = _worst_path(held, open_[row], high[row], low[row])
            at_open += held.side * held.quantity * (start - held.mark)
            at_worst += held.side * held.quantity * (worst - held.mark)
    if at_worst > 0:
        return False
    share = at_open / (at_open - at_worst) if at_open > 0 else 0.0
    for row in range(first, end):
        held = positions[market[row]]
        if held.side != 0:
            start, worst = _worst_path(held, open_[row], high[row], low[row])
            held.mark = start + share * (worst - start)
    return True


def _worst_path(held: Position, open_: float, high: float, low: float) -> tuple[float, float]:
    start = held.entry_price if held.entry_time == held.mark_time else open_
    return start, low if held.side > 0 else high


def _coast(
    account: Account,
    held: Position,
    first: int,
    wanted: int,
    signals: NDArray[np.int64],
    high: Floats,
    low: Floats,
    close: Floats,
    funding: Floats,
    equity: Floats,
) -> int:
    """Mark the bars on which nothing can happen, which are most, and give the first other one.

    The last bar is always left to the walk, which records the price and time that it ended on.
    """
    last, cash, side = len(equity) - 1, account.cash, held.side
    if side == 0:
        end = last
        for row in _rows(first, last):
            if signals[row] & wanted:
                end = int(np.int64(row))
                break
            equity[row] = cash
        return end
    if held.leaving > 0 or held.flat_at_close or not (isnan(held.trail) and isnan(held.breakeven)):
        return first
    stop = furthest(side, held.stop, ruin_price(account, held))
    target = side * inf if isnan(held.target) else held.target
    floor, ceiling = (stop, target) if side > 0 else (target, stop)
    floor, ceiling = max(floor, 0.0) * (1 + 2 * TIE), ceiling * (1 - 2 * TIE)
    highest, lowest = max(held.best, held.worst), min(held.best, held.worst)
    size, entry, pays = side * held.quantity, held.entry_price, len(funding) > 0
    end = first + max(0, min(last - first, held.max_bars - held.bars - 1))
    for row in _rows(first, end):
        top, bottom = high[row], low[row]
        if signals[row] & wanted or bottom <= floor or top >= ceiling or (pays and funding[row]):
            end = int(np.int64(row))
            break
        highest = top if top > highest else highest
        lowest = bottom if bottom < lowest else lowest
        equity[row] = cash + size * (close[row] - entry)
    held.best, held.worst = (highest, lowest) if side > 0 else (lowest, highest)
    held.bars += end - first
    account.bars_held += end - first
    account.steps_in_market += end - first
    return end


def _rows(first: int, end: int) -> range:
    """Unsigned, which spares compiled code a check for a negative index on every read."""
    return range(np.uint64(first), np.uint64(end))


def _rules_that_matter(rules: Sequence[Rule], side: float) -> Any:
    wanted: Any = 0
    for number in range(len(rules)):
        if (rules[number].fraction > 0) == (rules[number].side == side):
            wanted |= np.int64(1) << number
    return wanted


def _decide_exits(held: Position, rules: Sequence[Rule], signals: int) -> None:
    """Each exit that holds takes its fraction of what the earlier ones leave."""
    for number in range(len(rules)):
        rule = rules[number]
        if signals >> number & 1 and rule.fraction > 0 and rule.side == held.side:
            held.leaving = 1 - (1 - held.leaving) * (1 - rule.fraction)
            if held.bars < held.max_bars or rule.fraction == 1:
                held.leaving_reason = SIGNAL


def _first_entry(rules: Sequence[Rule], signals: int) -> int:
    for number in range(len(rules)):
        if signals >> number & 1 and rules[number].fraction == 0:
            return number
    return -1


def _write_order(order: Order, rule: Rule, levels: Floats, row: int) -> bool:
    """False, with the waiting order left as it is, if a level that the rule names is unknown."""
    for level in (rule.stop, rule.target, rule.trail, rule.breakeven, rule.limit, rule.stop_entry):
        if level != NO_LEVEL and not abs(levels[level, row]) < inf:
            return False
    order.side, order.bars_left = rule.side, rule.valid_bars
    order.max_bars, order.flat_at_close = rule.max_bars, rule.flat_at_close
    order.stop = nan if rule.stop == NO_LEVEL else levels[rule.stop, row]
    order.target = nan if rule.target == NO_LEVEL else levels[rule.target, row]
    order.trail = nan if rule.trail == NO_LEVEL else levels[rule.trail, row]
    order.breakeven = nan if rule.breakeven == NO_LEVEL else levels[rule.breakeven, row]
    order.limit = nan if rule.limit == NO_LEVEL else levels[rule.limit, row]
    order.stop_entry = nan if rule.stop_entry == NO_LEVEL else levels[rule.stop_entry, row]
    return True


def _held_elsewhere(positions: Sequence[Position], orders: Sequence[Order], market: int) -> float:
    """The value that the other markets will hold once their orders fill."""
    value = 0.0
    for index in range(len(positions)):
        held, order = positions[index], orders[index]
        if index != market and order.side != 0:
            value += order.quantity * held.mark
        elif index != market and held.side != 0:
            value += held.quantity * (1 - held.leaving) * held.mark
    return value


@cache
def compiled() -> Any:
    """`walk` as machine code. Loading it takes most of a second, and building it several."""
    from inspect import getmembers, getsource, isfunction
    from zlib import crc32

    import numba
    from numba.extending import register_jitable

    from tapeline.simulator import fills, kernel, state, trading

    for module in (fills, trading, kernel):
        for _, function in getmembers(module, isfunction):
            if function.__module__ == module.__name__ and function is not walk:
                # Counting references costs more than most of these do, and only a list needs it.
                counts = "trades" in function.__annotations__
                register_jitable(error_model="numpy", forceinline=True, _nrt=counts)(function)
    # numba's cache notices a change of this file alone, but keeps other names apart.
    others = "".join(map(getsource, (fills, state, trading)))
    walk.__qualname__ = f"walk_{crc32(others.encode()):x}"
    return numba.njit(cache=True, nogil=True, error_model="numpy")(walk)
