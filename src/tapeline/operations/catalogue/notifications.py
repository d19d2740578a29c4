"""Reading the notification log, and having it pushed."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, NamedTuple

from pydantic import Field
from sqlalchemy import Connection

from tapeline.access.places import Places
from tapeline.core.errors import TapelineError
from tapeline.core.times import parse_instant
from tapeline.market.directory import pair_key
from tapeline.market.symbols import Symbols
from tapeline.notify import log
from tapeline.notify.entries import KindName, kinds_for
from tapeline.notify.hub import Hub
from tapeline.notify.subscriptions import Subscriptions
from tapeline.operations.arguments import Arguments, Symbol, checked
from tapeline.operations.dispatch import MAX_WAIT_S
from tapeline.operations.fitting import MAX_TEXT_BYTES
from tapeline.operations.registry import Call, Resource, Resources, operation
from tapeline.store.database import Database

NOTIFICATIONS_URI = "tapeline://notifications"
_ROOM_BYTES = MAX_TEXT_BYTES - 100
_LOOK_AGAIN_S = 1


class Since(NamedTuple):
    seq: int = 0
    logged_ms: int = 0


def _since(text: str, now_ms: int) -> Since:
    if text.isascii() and text.isdigit() and len(text) < 12:
        return Since(seq=int(text))
    return Since(logged_ms=parse_instant(text, now_ms))


class Poll(Arguments):
    wait: float = Field(0, ge=0, description="Seconds to wait for one, up to 24")
    since: Annotated[Since, checked(_since)] | None = Field(
        None, description="A notification_id, ISO time or span (24h): read again, drain nothing"
    )
    limit: int = Field(1000, ge=1, le=1000)


class Recent(Arguments):
    limit: int = Field(50, ge=1, le=1000)


class Filters(Arguments):
    symbols: list[Symbol] = Field([], max_length=500)
    alert_types: list[KindName] = Field([], max_length=20)


@operation(
    route="GET /v1/notifications",
    scope="alerts:read",
    toolset="alerts",
    effect="drain",
    example={},
)
async def get_notifications(call: Call, args: Poll) -> list[dict[str, Any]]:
    """Alerts that fired and were not read yet, pushed or not, oldest first. Marks them read.
    If the last has `more`, call again."""
    database, since = call.parts[Database], args.since or Since()
    where = (
        log.COLUMNS.account == call.account,
        log.COLUMNS.kind.in_(kinds_for(call.caller)),
        log.COLUMNS.seq > since.seq,
        log.COLUMNS.logged_ms >= since.logged_ms,
    )

    async def poll() -> list[dict[str, Any]]:
        drain = args.since is None
        unread = log.ENTRIES.where(*where, log.COLUMNS.is_read.is_(False)).limit(1)
        if drain and not await database.read(lambda db: db.execute(unread).first()):
            return []
        return await (database.write if drain else database.read)(
            lambda db: log.oldest(db, *where, limit=args.limit, max_bytes=_ROOM_BYTES, drain=drain)
        )

    if (rows := await poll()) or not args.wait:
        return rows
    loop = asyncio.get_running_loop()
    async with (
        call.parts[Places].waiting(call.caller, min(args.wait, MAX_WAIT_S - 1)) as wait_s,
        call.parts[Hub].ringing(call.account) as bell,
    ):
        until_s = loop.time() + wait_s
        while not (rows := await poll()) and (left_s := until_s - loop.time()) > 0:
            with suppress(TimeoutError):
                # A command has no background work to tell it of other processes' writes.
                async with asyncio.timeout(min(left_s, _LOOK_AGAIN_S)):
                    await bell.wait()
            bell.clear()
    return rows


async def _the_resource(_call: Call) -> Sequence[Resource]:
    return [Resource(NOTIFICATIONS_URI, "notifications", "The newest alerts that fired")]


@operation(
    route="GET /v1/notifications/recent",
    scope="alerts:read",
    example={},
    resources=(Resources(NOTIFICATIONS_URI, _the_resource),),
)
async def recent_notifications(call: Call, args: Recent) -> dict[str, Any]:
    """The newest notifications, read or not, newest first. It marks nothing as read."""
    mine = (log.COLUMNS.account == call.account, log.COLUMNS.kind.in_(kinds_for(call.caller)))

    def work(connection: Connection) -> list[dict[str, Any]]:
        newest = islice(log.newest_first(connection, *mine), args.limit)
        return [entry.polled() | {"title": entry.read_extras().title} for entry in newest]

    return {"data": await call.parts[Database].read(work)}


@operation(
    route="PUT /v1/subscription",
    scope="alerts:read",
    toolset="alerts",
    effect="set",
    open_world=True,
    example={"symbols": ["BTCUSDT"], "alert_types": ["price_above"]},
)
async def subscribe_notifications(call: Call, args: Filters) -> dict[str, Any]:
    """Push firings to this connection's stream, replacing its filters; one left out matches all.
    Most chat apps show no pushes: use get_notifications, or set_alert's deliver_to."""
    markets, warnings = set(), []
    for symbol in args.symbols:
        markets.add(symbol.strip().upper() if ":" in symbol else pair_key(symbol))
        try:
            instrument, is_bare, _ = await call.parts[Symbols].resolve(symbol, call.account)
            markets.add(pair_key(instrument.ticker) if is_bare else instrument.id)
        except TapelineError as error:
            if error.code == "invalid_symbol":
                warnings.append(error.message)
    await call.parts[Subscriptions].subscribe(
        call.caller, args.symbols, frozenset(markets), args.alert_types
    )
    filters = {"symbols": args.symbols or None, "alert_types": args.alert_types or None}
    return {"status": "subscribed", **filters} | ({"warnings": warnings} if warnings else {})


@operation(route="GET /v1/subscription", scope="alerts:read", toolset="alerts", example={})
async def list_subscriptions(call: Call, args: Arguments) -> dict[str, Any]:
    """This connection's push filters and the size of its offline queue."""
    return await call.parts[Hub].describe(call.caller)


@operation(
    route="DELETE /v1/subscription",
    scope="alerts:read",
    toolset="alerts",
    effect="destroy",
    example={},
)
async def unsubscribe_notifications(call: Call, args: Arguments) -> dict[str, Any]:
    """Stop pushes to this connection. Alerts still fire."""
    was_subscribed = await call.parts[Subscriptions].unsubscribe(call.caller)
    return {"status": "unsubscribed" if was_subscribed else "not_found"}
