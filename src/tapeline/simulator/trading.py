"""What one bar does to one market's order and position. The kernel compiles these."""

from math import floor, isnan, nan

from tapeline.simulator.fills import (
    after_limit_fill,
    bracket_fill,
    furthest,
    limit_fill,
    reached,
    slipped,
    stop_fill,
    trailed,
)
from tapeline.simulator.state import (
    BREAKEVEN,
    REVERSAL,
    RUIN,
    STOP,
    TARGET,
    TRAIL,
    Account,
    Order,
    Position,
)

TRADE_COLUMNS = (
    "market",
    "side",
    "quantity",
    "entry_time",
    "entry_price",
    "exit_time",
    "exit_price",
    "reason",
    "fees",
    "funding",
    "bars",
    "best",
    "worst",
    "pnl",
)
Trades = list[tuple[float, ...]]
_DUST = 1e-9


def trade_row(
    held: Position, share: float, price: float, reason: int, fee: float
) -> tuple[float, ...]:
    quantity, funding = held.quantity * share, held.funding * share
    fees = quantity * abs(held.entry_price) * held.fee + fee
    return (
        float(held.market),
        held.side,
        quantity,
        float(held.entry_time),
        held.entry_price,
        float(held.mark_time),
        price,
        float(reason),
        fees,
        funding,
        float(held.bars),
        furthest(held.side, held.best, price),
        furthest(-held.side, held.worst, price),
        held.side * quantity * (price - held.entry_price) - fees - funding,
    )


def leave(
    account: Account, held: Position, share: float, price: float, slips: bool, reason: int
) -> tuple[float, ...]:
    """Close a share of the position, and give the trade."""
    if held.quantity * (1 - share) < _DUST * held.first_quantity:
        share = 1.0
    quantity = held.quantity * share
    filled = slipped(-held.side, price, held.slippage if slips else 0.0)
    fee = quantity * abs(filled) * held.fee
    account.cash += held.side * quantity * (filled - held.entry_price) - fee
    account.slippage_paid += quantity * abs(filled - price)
    account.ruined |= reason == RUIN
    trade = trade_row(held, share, filled, reason, fee)
    held.quantity -= quantity
    held.funding *= 1 - share
    held.leaving = 0.0
    if share == 1:
        held.side = 0.0
    return trade


def enter(account: Account, held: Position, order: Order, price: float) -> None:
    filled = slipped(order.side, price, held.slippage if isnan(order.limit) else 0.0)
    account.cash -= order.quantity * abs(filled) * held.fee
    account.slippage_paid += order.quantity * abs(filled - price)
    held.side, order.side = order.side, 0.0
    held.quantity = held.first_quantity = order.quantity
    held.entry_time, held.entry_price = held.mark_time, filled
    held.best = held.worst = price
    held.bars, held.funding, held.leaving = 0, 0.0, 0.0
    held.stop, held.stop_reason, held.target = order.stop, STOP, order.target
    held.trail, held.breakeven = order.trail, order.breakeven
    held.max_bars, held.flat_at_close = order.max_bars, order.flat_at_close
    move_stop(held)


def move_stop(held: Position) -> None:
    side = held.side
    if not isnan(held.trail):
        stop = trailed(side, held.stop, held.best, held.trail)
        if stop != held.stop:
            held.stop, held.stop_reason = stop, TRAIL
    if reached(side, held.best, held.entry_price + side * held.breakeven):
        stop = furthest(side, held.stop, held.entry_price)
        if stop != held.stop:
            held.stop, held.stop_reason = stop, BREAKEVEN


def ruin_price(account: Account, held: Position) -> float:
    """Where an account that holds only this position has nothing left."""
    return held.entry_price - held.side * account.cash / held.quantity


def bracket_exit(
    account: Account,
    held: Position,
    order: Order,
    is_alone: bool,
    open_: float,
    high: float,
    low: float,
) -> tuple[float, bool, int]:
    """Where the bar ends the position, or NaN; whether that fill slips; and the reason."""
    side, stop, stop_reason, target_reason = held.side, held.stop, held.stop_reason, TARGET
    target = held.target
    if is_alone and not reached(side, stop, ruin_price(account, held)):
        stop, stop_reason = ruin_price(account, held), RUIN
    # An entry that waits on the other side ends the position too, if the price meets it first.
    if order.side == -side:
        if not isnan(order.stop_entry) and not reached(side, stop, order.stop_entry):
            stop, stop_reason = order.stop_entry, REVERSAL
        if not isnan(order.limit) and not reached(-side, target, order.limit):
            target, target_reason = order.limit, REVERSAL
    price, is_stop, is_ambiguous = bracket_fill(side, stop, target, open_, high, low)
    account.ambiguous_bars += is_ambiguous
    return price, is_stop, stop_reason if is_stop else target_reason


def entry_price(order: Order, open_: float, high: float, low: float) -> float:
    if not isnan(order.limit):
        return limit_fill(order.side, order.limit, open_, high, low)
    if not isnan(order.stop_entry):
        return stop_fill(order.side, order.stop_entry, open_, high, low)
    return open_


def trade_bar(
    account: Account,
    held: Position,
    order: Order,
    trades: Trades,
    is_alone: bool,
    open_: float,
    high: float,
    low: float,
    close: float,
) -> None:
    """From a bar's open to its close: what was decided before it, then stops and targets."""
    if held.side != 0 and order.side != 0 and entry_price(order, open_, open_, open_) == open_:
        trades.append(leave(account, held, 1.0, open_, isnan(order.limit), REVERSAL))
    elif held.leaving > 0:
        trades.append(leave(account, held, held.leaving, open_, True, held.leaving_reason))
    if held.side != 0:
        hold(account, held, order, trades, is_alone, open_, high, low)
    if order.side == 0:
        return
    is_broke = account.ruined or (is_alone and account.cash <= 0)
    price = nan if held.side != 0 or is_broke else entry_price(order, open_, high, low)
    if isnan(price):
        order.bars_left -= 1
        if order.bars_left <= 0:
            order.side = 0.0
            account.expired_orders += 1
        return
    enter(account, held, order, price)
    side, unsure = held.side, False
    if price != open_ and isnan(order.limit):
        # The bar may have been at the stop before it came to the entry.
        touched = reached(-side, low if side > 0 else high, held.stop)
        unsure = touched and not reached(-side, close, held.stop)
    elif price != open_:
        touched = reached(side, high if side > 0 else low, held.target)
        unsure = touched and not reached(side, close, held.target)
        high, low = after_limit_fill(side, price, high, low, close)
    counted = account.ambiguous_bars
    hold(account, held, order, trades, is_alone, price, high, low)
    account.ambiguous_bars = max(account.ambiguous_bars, counted + unsure)


def hold(
    account: Account,
    held: Position,
    order: Order,
    trades: Trades,
    is_alone: bool,
    open_: float,
    high: float,
    low: float,
) -> None:
    held.bars += 1
    account.bars_held += 1
    side = held.side
    price, slips, reason = bracket_exit(account, held, order, is_alone, open_, high, low)
    if isnan(price):
        held.best = furthest(side, held.best, high if side > 0 else low)
        held.worst = furthest(-side, held.worst, low if side > 0 else high)
        move_stop(held)
    else:
        trades.append(leave(account, held, 1.0, price, slips, reason))


def size_order(
    account: Account, held: Position, order: Order, equity: float, held_elsewhere: float
) -> None:
    """Give a new order its quantity at the signal's close, or drop it and count why."""
    # An order that the price has passed already fills at the market, not at its own level.
    side, price = order.side, entry_price(order, held.mark, held.mark, held.mark)
    if isnan(price):
        price = order.stop_entry if isnan(order.limit) else order.limit
    stop = trailed(side, order.stop, price, order.trail)
    is_past = reached(side, stop, price) or reached(side, price, order.target)
    if price <= 0 or is_past or order.breakeven < 0:
        order.side = 0.0
        account.skipped_wrong_side += 1
        return
    if account.risk_share > 0:
        wanted = equity * account.risk_share / abs(price - stop)
    else:
        wanted = equity * account.equity_share / price
    quantity = min(wanted, (equity * account.max_leverage - held_elsewhere) / price)
    is_capped = quantity < wanted * (1 - _DUST)
    if held.lot > 0 and quantity > 0:
        quantity = floor(quantity / held.lot + _DUST) * held.lot
    if quantity * price > _DUST * equity:
        order.quantity = quantity
        account.capped_entries += is_capped
        leverage = (held_elsewhere + quantity * price) / equity
        account.peak_leverage = max(account.peak_leverage, leverage)
    else:
        order.side = 0.0
        account.skipped_no_room += 1
        if held.side != 0:  # Closing the other side takes no room.
            held.leaving, held.leaving_reason = 1.0, REVERSAL
