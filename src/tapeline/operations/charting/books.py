"""A paper book's fills, position and resting orders on the prices."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import groupby

import numpy as np

from tapeline.charts.layer import Layer, Marks, PriceLevel
from tapeline.charts.scales import compact
from tapeline.core.errors import TapelineError, quoted
from tapeline.operations.charting.market import Market
from tapeline.operations.charting.runs import TIP
from tapeline.operations.registry import Call
from tapeline.paper.amounts import ZERO
from tapeline.paper.statements import Drawn, Statements

_LINES_SEARCHED = 100
_MOST_LEVELS = 20
_ROLES = {"stop_loss": ("Stop", "down"), "take_profit": ("Target", "up")}


async def latest_market(call: Call, book: str) -> str:
    """The one on which the book last had an order or a fill."""
    statements = call.parts[Statements]
    orders = await statements.orders(call.account, book, only_open=False, before=0, limit=1)
    ledger = await statements.ledger(call.account, book, before=0, limit=_LINES_SEARCHED)
    for row in (*orders.rows, *ledger.rows):
        if row.instrument:
            return str(row.instrument)
    raise TapelineError("not_found", f"The paper book {quoted(book)} has no order yet.")


async def add_book(call: Call, book: str, market: Market, *, is_now: bool) -> None:
    """What is open now is left off a chart of the past."""
    bars = market.bars
    end_ms = call.now_ms() + 1 if is_now else int(bars.available[-1])
    drawn = await call.parts[Statements].drawn(
        call.account, book, market.instrument.id, int(bars.time[0]), end_ms
    )
    table = np.array(list(_whole_fills(drawn)), float).reshape(-1, 3)
    times, prices, quantities = table[:, 0], table[:, 1], table[:, 2]
    rows, is_shown = bars.time.searchsorted(times, side="right") - 1, times < bars.available[-1]
    buys, sells = is_shown & (quantities > 0), is_shown & (quantities < 0)
    layer = Layer(f"Book {book}", overlay=True)
    layer.marks = [
        Marks(
            "buy", rows[buys], prices[buys], "light_blue", "up", "large", side=-TIP, in_legend=True
        ),
        Marks(
            "sell", rows[sells], prices[sells], "purple", "down", "large", side=TIP, in_legend=True
        ),
    ]
    if later := np.count_nonzero(~is_shown):
        layer.note = f"{later} more after the last bar"
    if is_now:
        levels = sorted(_levels(drawn), key=lambda level: abs(level.price - bars["close"][-1]))
        layer.levels = levels[:_MOST_LEVELS]
    if is_now and (held := drawn.position):
        side, entry = "long" if held.side > 0 else "short", held.cost / held.quantity
        layer.label += f": {side} {compact(float(abs(held.quantity)))}"
        layer.levels.insert(0, PriceLevel(float(entry), side.title(), "light_blue"))
    layer.facts["paper"] = True
    market.add({"book": layer})
    market.caveats.append("PAPER")


def _whole_fills(drawn: Drawn) -> Iterator[tuple[int, Decimal, Decimal]]:
    """Time, mean price and quantity. An order that walked the book has an entry for each level."""
    for (_, time_ms), group in groupby(drawn.fills, lambda one: (one.order_id, one.time_ms)):
        parts = [(one.price or ZERO, one.quantity) for one in group]
        if quantity := sum((size for _, size in parts), ZERO):
            yield time_ms, sum(price * size for price, size in parts) / quantity, quantity


def _levels(drawn: Drawn) -> Iterator[PriceLevel]:
    for order in drawn.open_orders:
        if order.price is not None:
            plain = f"{'Buy' if order.side > 0 else 'Sell'} {order.type}", "neutral"
            yield PriceLevel(float(order.price), *_ROLES.get(order.role or "", plain))
    for role, price in drawn.strategy_levels.items():
        yield PriceLevel(price, *_ROLES.get(role, (role.title(), "neutral")))
    if drawn.position and (price_lost := drawn.position.liquidation_price):
        yield PriceLevel(float(price_lost), "Liq.", "orange")
