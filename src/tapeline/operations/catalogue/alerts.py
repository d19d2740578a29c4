"""Setting, listing and cancelling alerts."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field

from tapeline.alerts import store
from tapeline.alerts.conditions import SHAPES, check_shape
from tapeline.alerts.listing import NOBODY_WATCHES, listed, settings_of
from tapeline.alerts.preview import recent_history
from tapeline.alerts.rules import Level, read_rule
from tapeline.alerts.setting import Alerts, Saved
from tapeline.alerts.watcher import Watcher
from tapeline.core.errors import Problem, TapelineError
from tapeline.core.table import rounded
from tapeline.core.times import LATEST_MS, parse_instant, parse_span
from tapeline.market.live import Feeds
from tapeline.notify.targets import Targets
from tapeline.operations.arguments import Arguments, Offset, Symbol, Timeframe, checked
from tapeline.operations.fitting import MAX_TEXT_BYTES, fit_list
from tapeline.operations.registry import Call, operation
from tapeline.store.database import Database
from tapeline.store.tables.alerts import alerts

_ONLY_A_CLIENT = (
    "Alerts are watched only while an app keeps tapeline open over stdio, or `tapeline alerts "
    "watch` runs. After that nothing is watching: keep `tapeline serve` running (read_docs alerts)."
)
_NO_TARGET = (
    "No delivery target, so a firing reaches only get_notifications and subscribed streams. For a "
    "phone, run `tapeline targets add NAME URL --default`."
)
_NO_COOLDOWN = "A price that hovers at the level fires on every crossing. `cooldown` limits that."
_WARNINGS_SHOWN = 10

AlertId = Annotated[str, Field(min_length=1, max_length=100)]


def _cooldown_ms(text: str, _now_ms: int) -> int:
    return parse_span(f"{text}s" if text.strip().isdecimal() else text)


def _expiry_ms(text: str, now_ms: int) -> int:
    if text.strip().lower() == "never":
        return LATEST_MS
    try:
        at_ms = min(now_ms + parse_span(text), LATEST_MS)
    except TapelineError:
        at_ms = parse_instant(text, now_ms)
    if at_ms <= now_ms:
        raise TapelineError("invalid_time_range", "It is not in the future.")
    return at_ms


class AlertSettings(Arguments):
    symbol: Symbol | None = None
    watchlist: str | None = Field(None, min_length=1, max_length=100)
    condition: (
        Annotated[dict[str, Any], checked(lambda given, _: check_shape(given), from_type=dict)]
        | None
    ) = Field(None, description=SHAPES)
    interval: Timeframe | None = Field(None, description="Of signals and scripts; 1h")
    repeat: bool | None = Field(None, description="Else once for each symbol")
    cooldown: Annotated[int, checked(_cooldown_ms)] | None = Field(None, description="Like 15m")
    expires_at: Annotated[int, checked(_expiry_ms)] | None = Field(
        None, description="ISO time, or like 7d"
    )
    message: str | None = Field(None, max_length=500)
    deliver_to: list[str] | None = Field(
        None, max_length=20, description="Saved targets' names, or URLs; else the default targets"
    )
    book: str | None = Field(None, max_length=64, description="Paper book to run a strategy in")
    alert_id: AlertId | None = Field(None, description="To change an alert")

    def problems(self, now_ms: int) -> Iterable[Problem]:
        if self.symbol and self.watchlist:
            yield Problem("watchlist", "Give `symbol` or `watchlist`, not both.")
        if not (self.alert_id or self.symbol or self.watchlist):
            yield Problem("symbol", "Give `symbol` or `watchlist`.", "missing_parameter")
        if not (self.alert_id or self.condition):
            yield Problem("condition", f"Give one of {SHAPES}.", "missing_parameter")

    def changes(self) -> dict[str, Any]:
        same = ("symbol", "watchlist", "repeat", "message", "book")
        given = {name: getattr(self, name) for name in same} | {
            "interval": self.interval and str(self.interval),
            "cooldown_ms": self.cooldown,
            "expires_ms": self.expires_at,
        }
        changes = {name: value for name, value in given.items() if value is not None}
        if self.deliver_to is not None:
            changes["deliver_to"] = [each.strip() for each in self.deliver_to]
        return changes


class AlertList(Arguments):
    status: Literal["active", "all"] = Field("active", description="all: fired and expired too")
    limit: int = Field(1000, ge=1, le=1000)
    cursor: Offset = 0


class OneAlert(Arguments):
    alert_id: AlertId


@operation(
    route="POST /v1/alerts",
    scope="alerts:write",
    toolset="alerts",
    effect="create",
    open_world=True,
    secret_keys=("signing_secrets",),
    example={"symbol": "BTCUSDT", "condition": {"price_above": 1000000}},
)
async def set_alert(call: Call, args: AlertSettings) -> dict[str, Any]:
    """Watch a symbol or watchlist. A price fires on the trade that reaches it (at once if already
    passed), a signal or script when its bar closes. Tell the user any `warnings`."""
    saved = await call.parts[Alerts].set(call.caller, args.alert_id, args.condition, args.changes())
    return await _answer(call, saved)


async def _answer(call: Call, saved: Saved) -> dict[str, Any]:
    rule, previews = saved.draft.rule, saved.draft.previews
    answer: dict[str, Any] = {"alert_id": saved.alert_id, "symbol": rule.symbol}
    answer |= {"status": "active" if saved.is_active else "fired", "condition": rule.as_set()}
    answer |= settings_of(rule)
    if rule.watchlist:
        holding = [instrument.id for instrument, each in previews.items() if each.holds]
        answer |= {"markets": len(saved.draft.members), "previewed": len(previews)}
        answer |= {"holds_now": bool(holding), "holds_on": holding}
    else:
        [(instrument, preview)] = previews.items()
        answer |= {"instrument": instrument.id, "price": rounded(preview.price)}
        answer |= {"holds_now": preview.holds}
    if saved.fired:
        answer |= {"fired": True, "note": "The level is already passed, so it fired at once."}
    elif answer["holds_now"] and not (rule.book or isinstance(rule.condition, Level)):
        answer["note"] = "It holds on the last closed bar. It fires on the next new event."
    if history := recent_history(list(previews.values())):
        history["interval"] = rule.interval
    delay_ms = max(map(call.parts[Feeds].usual_delay_ms, previews))
    answer |= {"recent_history": history, "feed_delay_s": delay_ms / 1000}
    if any(instrument.is_simulated for instrument in previews):
        answer["simulated"] = True
    if saved.signing_secrets:
        answer["signing_secrets"] = saved.signing_secrets
    return answer | await _outlook(call, saved)


async def _outlook(call: Call, saved: Saved) -> dict[str, Any]:
    """Where a firing will go, and what may keep it from getting there."""
    rule, watched_by = saved.draft.rule, await call.parts[Watcher].watched_by()
    targets = [
        target
        for target in await call.parts[Targets].listed(call.account)
        if (target["default"] if rule.deliver_to is None else target["name"] in rule.deliver_to)
    ]
    warnings = {"server": [], "client": [_ONLY_A_CLIENT], None: [NOBODY_WATCHES]}[watched_by]
    if not targets and rule.deliver_to is None:
        warnings.append(_NO_TARGET)
    warnings += [
        f"{it['name']} is failing. {it['last_error']}" for it in targets if it["last_error"]
    ]
    if rule.repeat and not rule.cooldown_ms and isinstance(rule.condition, Level):
        warnings.append(_NO_COOLDOWN)
    warnings += list(dict.fromkeys(saved.draft.warnings))[:_WARNINGS_SHOWN]
    names = [target["name"] for target in targets]
    return {"deliver_to": names, "watched_by": watched_by, "warnings": warnings}


@operation(route="GET /v1/alerts", scope="alerts:read", toolset="alerts", example={})
async def list_alerts(call: Call, args: AlertList) -> list[dict[str, Any]]:
    """Alerts, oldest first, with when each was last evaluated and why it waits. If the last has
    `next_cursor`, there are more."""
    now_ms = call.now_ms()
    which = store.is_watched(now_ms) if args.status == "active" else alerts.c.status != "cancelled"
    where = (alerts.c.account == call.account, alerts.c.number > args.cursor, which)
    # No row is under 200 bytes, so no more than this could fit.
    limit = min(args.limit, MAX_TEXT_BYTES // 200)
    page, total = await listed(
        call.parts[Database], call.parts[Watcher], now_ms, *where, limit=limit
    )
    return fit_list(page, total)


@operation(
    route="GET /v1/alerts/{alert_id}",
    scope="alerts:read",
    example={"alert_id": "{set_alert.alert_id}"},
)
async def get_alert(call: Call, args: OneAlert) -> dict[str, Any]:
    """One alert, with the whole of its condition."""
    database = call.parts[Database]
    alert = await database.read(lambda db: store.find(db, call.account, args.alert_id))
    [(_, row)], _ = await listed(
        database, call.parts[Watcher], call.now_ms(), alerts.c.id == alert.id, limit=1
    )
    return row | {"condition": read_rule(alert.rule).as_set(whole=True)}


@operation(
    route="DELETE /v1/alerts/{alert_id}",
    scope="alerts:write",
    toolset="alerts",
    effect="destroy",
    example={"alert_id": "{set_alert.alert_id}"},
)
async def cancel_alert(call: Call, args: OneAlert) -> dict[str, Any]:
    """Cancel an alert."""
    await call.parts[Alerts].cancel(call.account, args.alert_id)
    return {"ok": True}
