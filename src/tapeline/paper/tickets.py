"""An order as a caller asks for it, and finding the one that it became."""

from decimal import Decimal
from hashlib import sha256
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, select

from tapeline.core.errors import TapelineError, quoted
from tapeline.core.instrument import Instrument
from tapeline.paper.records import Order, OrderType, read_order
from tapeline.store.tables.paper import books, orders

_OF_ACCOUNT = (
    select(orders.c.body, orders.c.book_id, books.c.name)
    .join(books)
    .where(books.c.account == bindparam("account"))
)
_BY_ID = _OF_ACCOUNT.where(orders.c.id == bindparam("id"))
_BY_CLIENT_ID = _OF_ACCOUNT.where(
    books.c.name == bindparam("name"), orders.c.client_order_id == bindparam("client_id")
)


class Ticket(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    symbol: str
    side: int
    type: OrderType
    quantity: Decimal | None = None
    value: Decimal | None = None
    risk_pct: Decimal | None = None
    price: Decimal | None = None
    stop_price: Decimal | None = None
    stop_loss: Decimal | None = None
    take_profit: Decimal | None = None
    trail: Decimal | None = None
    leverage: Decimal | None = None
    reduce_only: bool = False
    notify: bool = False
    client_order_id: str | None = None
    replaces: str | None = None

    def fingerprint(self, instrument: Instrument) -> str:
        same = msgspec.structs.replace(self, symbol=instrument.ticker)
        return sha256(msgspec.json.encode(same)).hexdigest()[:16]


class Placed(NamedTuple):
    order: Order
    notes: list[str]
    is_repeat: bool = False


class Found(NamedTuple):
    order: Order
    book_id: str
    book_name: str


def find_order(connection: Connection, account: str, order_id: str) -> Found:
    if row := connection.execute(_BY_ID, {"account": account, "id": order_id.strip()}).first():
        return Found(read_order(row.body), row.book_id, row.name)
    raise TapelineError("not_found", f"No paper order {quoted(order_id)}. get_orders has them all.")


def repeated(
    connection: Connection, account: str, name: str, ticket: Ticket, instrument: Instrument
) -> Placed | None:
    """The order that this ticket placed when it was first sent."""
    key = {"account": account, "name": name, "client_id": ticket.client_order_id}
    if not ticket.client_order_id or not (body := connection.scalar(_BY_CLIENT_ID, key)):
        return None
    order = read_order(body)
    if order.fingerprint != ticket.fingerprint(instrument):
        raise TapelineError(
            "conflict",
            f"client_order_id {quoted(ticket.client_order_id)} belongs to a different paper order, "
            f"{order.id}. Give each order an id of its own.",
        )
    return Placed(order, [], is_repeat=True)
