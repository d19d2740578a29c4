"""Fills for the notification log."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, select

from tapeline.core.instrument import is_simulated_id
from tapeline.core.times import iso
from tapeline.notify.entries import Extras, Notice
from tapeline.notify.subscriptions import Subscription
from tapeline.paper.amounts import dollars, exact, text
from tapeline.paper.book import Book
from tapeline.paper.records import Order
from tapeline.paper.views import order_view
from tapeline.store.tables.notify import subscriptions

_SUBSCRIPTIONS = select(subscriptions).filter_by(account=bindparam("account"))


def asked_for(connection: Connection, book: Book) -> list[Notice]:
    """Unasked, a fill stays out of the log: older clients read all that is there as an alert."""
    filled = list(book.filled.values())
    if not all(order.notify for order in filled) and not _is_subscribed(connection, book.account):
        filled = [order for order in filled if order.notify]
    return [fill_notice(book, order, None if order.notify else ()) for order in filled]


def fill_notice(book: Book, order: Order, deliver_to: Sequence[str] | None) -> Notice:
    price = exact(order.filled_value / order.filled)
    what = f"{'bought' if order.side > 0 else 'sold'} {text(order.filled)} {order.symbol}"
    why = f" ({order.role.replace('_', ' ')})" if order.role else ""
    lines = [f"Book {book.name}. Fee {dollars(order.fee)}. Filled at {iso(order.filled_ms or 0)}."]
    if order.late:
        lines.append("Late: this was found afterwards, in bars.")
    if is_simulated_id(order.instrument):
        lines.append("The market is simulated.")
    params = {"order_id": order.id, **order_view(order, book.name), "late": order.late}
    return Notice(
        book.account,
        f"order:{order.id}:{text(order.filled)}",
        "order_filled",
        order.instrument,
        params | ({"alert_id": book.running_alert} if book.running_alert else {}),
        Extras(f"Paper: {what} at {text(price)}{why}", " ".join(lines)),
        deliver_to,
    )


def _is_subscribed(connection: Connection, account: str) -> bool:
    found = map(Subscription.of_row, connection.execute(_SUBSCRIPTIONS, {"account": account}))
    return any(each.filters and "order_filled" in each.filters[-1].kinds for each in found)
