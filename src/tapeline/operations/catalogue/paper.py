"""Paper trading: orders, positions, balances and books."""

import asyncio
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from tapeline.alerts.watcher import Watcher
from tapeline.core.errors import Problem
from tapeline.operations.arguments import Arguments, Offset, Symbol, checked
from tapeline.operations.fitting import fit_list
from tapeline.operations.paging import numbered
from tapeline.operations.registry import Call, operation
from tapeline.operations.run_requests import CostArguments, SizeArguments
from tapeline.paper.amounts import exact
from tapeline.paper.desk import Desk
from tapeline.paper.names import MAIN, book_name
from tapeline.paper.statements import Statements, staleness
from tapeline.paper.tickets import Ticket
from tapeline.paper.views import entry_view, labels, order_view
from tapeline.research.runs.request import DEFAULT_CAPITAL, Terms

_NOBODY_WATCHES = (
    "No server is running, so resting orders are settled late, from bars, when the book is next "
    "read. Keep `tapeline serve` running for live fills."
)
_SIZES = ("quantity", "value", "risk_pct")
_AMOUNTS = (*_SIZES, "price", "stop_price", "stop_loss", "take_profit", "trail", "leverage")
_LARGEST = 1e15


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _number(value: Any) -> Any:
    return repr(value) if isinstance(value, bool) else value  # Or true would buy 1.


BookName = Annotated[str, checked(lambda text, _: book_name(text))]
Amount = Annotated[float, BeforeValidator(_number), Field(gt=0)]
OrderId = Annotated[str, Field(min_length=1, max_length=100)]


class OneBook(Arguments):
    book: BookName = MAIN


class NewOrder(Arguments):
    symbol: Symbol
    side: Annotated[Literal["buy", "sell"], BeforeValidator(_lower)]
    type: Annotated[Literal["market", "limit", "stop", "trailing"], BeforeValidator(_lower)]
    quantity: Amount | None = None
    value: Amount | None = Field(None, description="Or the size in USD")
    risk_pct: Amount | None = Field(None, description="Or % of equity lost at stop_loss")
    price: Amount | None = Field(None, description="Of a limit")
    stop_price: Amount | None = None
    stop_loss: Amount | None = None
    take_profit: Amount | None = None
    trail: Amount | None = Field(None, description="A trailing stop's distance in price")
    leverage: float | None = Field(None, ge=1, le=100, description="Perpetuals only")
    reduce_only: bool = Field(False, description="With no size: the whole position")
    client_order_id: OrderId | None = Field(None, description="Makes a repeat harmless")
    replaces: OrderId | None = Field(None, description="An open order's id")
    notify: bool = Field(False, description="Send its fills as alerts are")
    book: BookName = Field(MAIN, description="A new name starts with 100,000 USD")

    def problems(self, now_ms: int) -> Iterable[Problem]:
        sizes = [name for name in _SIZES if getattr(self, name)]
        if len(sizes) > 1:
            yield Problem(sizes[1], "Give only one of `quantity`, `value` and `risk_pct`.")
        if not (sizes or self.reduce_only or self.replaces):
            yield _missing("quantity", "Give `quantity`, `value` or `risk_pct`.")
        if self.risk_pct and not (self.stop_loss or self.trail):
            yield _missing("stop_loss", "`risk_pct` is what is lost at `stop_loss` or `trail`.")
        if self.risk_pct and self.risk_pct > 100:
            yield Problem("risk_pct", "It is a percentage of the equity, so 100 at most.")
        if self.type == "limit" and not self.price:
            yield _missing("price", "A limit order needs it.")
        if self.type != "limit" and self.price:
            instead = "has none" if self.type == "market" else "takes `stop_price`"
            yield Problem("price", f"It is for limit orders. A {self.type} order {instead}.")
        if self.type == "stop" and not (self.stop_price or self.trail):
            yield _missing("stop_price", "A stop order needs it, or `trail`.")
        if self.type == "trailing" and not self.trail:
            yield _missing("trail", "A trailing order needs it.")
        if self.type in ("market", "limit") and self.stop_price:
            yield Problem("stop_price", "It is for stop orders. `stop_loss` protects an entry.")
        for name in _AMOUNTS:
            if not 1 / _LARGEST <= (getattr(self, name) or 1) <= _LARGEST:
                yield Problem(name, f"It must be between {1 / _LARGEST:g} and {_LARGEST:g}.")

    def ticket(self) -> Ticket:
        amounts = {name: exact(given) for name in _AMOUNTS if (given := getattr(self, name))}
        same = self.model_dump(include={"reduce_only", "notify", "client_order_id", "replaces"})
        same |= amounts
        side = 1 if self.side == "buy" else -1
        return Ticket(symbol=self.symbol.strip(), side=side, type=self.type, **same)


class OneOrder(Arguments):
    order_id: OrderId


class BookPage(OneBook):
    limit: int = Field(100, ge=1, le=1000)
    cursor: Offset = 0


class OrderList(BookPage):
    filter: Annotated[Literal["all", "open"], BeforeValidator(_lower)] = "all"


class FreshBook(OneBook):
    capital: float = Field(DEFAULT_CAPITAL, ge=1, le=1e12)
    size: SizeArguments = Field(
        default_factory=SizeArguments.model_construct, description="Of a strategy's entries"
    )
    costs: CostArguments = Field(default_factory=CostArguments.model_construct)


def _missing(name: str, message: str) -> Problem:
    return Problem(name, message, "missing_parameter")


@operation(
    route="POST /v1/orders",
    scope="paper:write",
    toolset="paper",
    effect="create",
    open_world=True,
    example={"symbol": "BTCUSDT", "side": "buy", "type": "limit", "quantity": 0.01, "price": 1000},
)
async def place_order(call: Call, args: NewOrder) -> dict[str, Any]:
    """Place a paper order on spot, a perpetual (BTCUSDT.P) or a stock; no real order is sent. It
    fills at live prices, with fees. stop_loss, take_profit and trail attach exits that cancel
    each other. Manual: read_docs paper."""
    order, notes, is_repeat = await call.parts[Desk].place(call.account, args.book, args.ticket())
    if (order.is_open or order.exits) and not await call.parts[Watcher].watched_by():
        notes.append(_NOBODY_WATCHES)
    view = order_view(order, args.book)
    answer = {"order_id": view.pop("id"), "status": view.pop("state"), **view}
    return answer | ({"duplicate": True} if is_repeat else {}) | ({"notes": notes} if notes else {})


@operation(
    route="DELETE /v1/orders/{order_id}",
    scope="paper:write",
    toolset="paper",
    effect="destroy",
    open_world=True,
    example={"order_id": "{place_order.order_id}"},
)
async def cancel_order(call: Call, args: OneOrder) -> dict[str, Any]:
    """Cancel a paper order, or what is left of it."""
    order, _, book = await call.parts[Desk].cancel(call.account, args.order_id)
    filled = {"filled_quantity": order.filled} if order.filled else {}
    return {"ok": True, **filled, **labels(book, order.instrument)}


@operation(route="GET /v1/orders", scope="paper:read", toolset="paper", open_world=True, example={})
async def get_orders(call: Call, args: OrderList) -> list[dict[str, Any]]:
    """Paper orders and their fills, newest first. If the last has `next_cursor`, there are more."""
    statements = call.parts[Statements]
    warnings = await statements.settle(call.account, args.book)
    page, total = await statements.orders(
        call.account,
        args.book,
        only_open=args.filter == "open",
        before=args.cursor,
        limit=args.limit,
    )
    rows = (
        (
            order.number,
            order_view(order, args.book) | staleness(order.instrument, warnings * order.is_open),
        )
        for order in page
    )
    return fit_list(rows, total)


@operation(
    route="GET /v1/orders/{order_id}",
    scope="paper:read",
    open_world=True,
    example={"order_id": "{place_order.order_id}"},
)
async def get_order(call: Call, args: OneOrder) -> dict[str, Any]:
    """One paper order."""
    order, _, book = await call.parts[Desk].settled_order(call.account, args.order_id)
    return order_view(order, book)


@operation(
    route="GET /v1/positions", scope="paper:read", toolset="paper", open_world=True, example={}
)
async def get_positions(call: Call, args: OneBook) -> list[dict[str, Any]]:
    """Open paper positions at the last price, with their stops and liquidation prices."""
    return await call.parts[Statements].positions(call.account, args.book)


@operation(
    route="GET /v1/balance", scope="paper:read", toolset="paper", open_world=True, example={}
)
async def get_balance(call: Call, args: OneBook) -> dict[str, Any]:
    """A paper book's cash, equity, results, fees and drawdown. If a strategy runs in it (set_alert
    with `book`), its forward record beside its backtest."""
    return await call.parts[Statements].balance(call.account, args.book)


@operation(route="GET /v1/books", scope="paper:read", open_world=True, example={})
async def list_books(call: Call, args: Arguments) -> dict[str, Any]:
    """The balance of each paper book."""
    statements = call.parts[Statements]
    names = sorted({MAIN, *await statements.names(call.account)})
    found = await asyncio.gather(*(statements.balance(call.account, name) for name in names))
    return {"data": found, "paper": True}


@operation(
    route="GET /v1/books/{book}/ledger", scope="paper:read", open_world=True, example={"book": MAIN}
)
async def get_ledger(call: Call, args: BookPage) -> dict[str, Any]:
    """A paper book's deposit, fills, funding and splits, newest first."""
    statements = call.parts[Statements]
    warnings = await statements.settle(call.account, args.book)
    page, total = await statements.ledger(
        call.account, args.book, before=args.cursor, limit=args.limit
    )
    answer = numbered(list(map(entry_view, page)), [each.number for each in page], total)
    answer |= labels(args.book, *(each.instrument or "" for each in page))
    return answer | ({"stale": True, "warnings": warnings} if warnings else {})


@operation(
    route="PUT /v1/books/{book}",
    scope="paper:write",
    effect="destroy",
    example={"book": "practice", "capital": 10000},
)
async def reset_book(call: Call, args: FreshBook) -> dict[str, Any]:
    """Start a paper book afresh. Its orders, positions and ledger are deleted."""
    terms = Terms(args.capital, **args.size.model_dump(), **args.costs.model_dump())
    await call.parts[Desk].reset(call.account, args.book, terms)
    return await call.parts[Statements].balance(call.account, args.book)


@operation(
    route="DELETE /v1/books/{book}",
    scope="paper:write",
    effect="destroy",
    example={"book": "{reset_book.book}"},
)
async def delete_book(call: Call, args: OneBook) -> dict[str, Any]:
    """Delete a paper book, with its orders, positions and ledger."""
    await call.parts[Desk].delete(call.account, args.book)
    return {"deleted": True, **labels(args.book)}
