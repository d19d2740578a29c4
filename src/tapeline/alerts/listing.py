"""Alerts as they are listed, each with when it was last evaluated and why it is waiting."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from tapeline.alerts.rules import Rule, Signal, read_rule
from tapeline.alerts.watcher import Watcher
from tapeline.core.times import LATEST_MS, iso
from tapeline.store.database import Database
from tapeline.store.tables.alerts import alert_feeds, alerts, arms

NOBODY_WATCHES = (
    "Nothing is watching alerts now. Keep `tapeline serve` running; what happens until then "
    "arrives late, when it starts."
)
_STARTING: dict[str, Any] = {"state": "starting", "evaluated_ms": None, "waiting": None}
_WORST_FIRST = ("failing", "stale", "starting", "polling", "live", "closed")


async def listed(
    database: Database, watcher: Watcher, now_ms: int, *where: ColumnElement[bool], limit: int
) -> tuple[list[tuple[int, dict[str, Any]]], int]:
    """The first alerts, oldest first, each with its number; and how many there are in all."""

    def work(connection: Connection) -> tuple[Any, Any, int]:
        page = connection.execute(
            select(alerts).where(*where).order_by(alerts.c.number).limit(limit)
        ).all()
        with_health = (
            select(arms, alert_feeds.c.health)
            .outerjoin(alert_feeds, alert_feeds.c.feed == arms.c.feed)
            .where(arms.c.alert_id.in_([alert.id for alert in page]))
        )
        total = connection.execute(select(func.count()).select_from(alerts).where(*where))
        return page, connection.execute(with_health).all(), total.scalar_one()

    page, rows, total = await database.read(work)
    is_watched, arms_of = bool(await watcher.watched_by()), defaultdict(list)
    for row in rows:
        arms_of[row.alert_id].append(row)
    feeds = watcher.feeds
    here = {name: feeds[name].health() for name in {row.feed for row in rows} if name in feeds}
    shown = []
    for alert in page:
        rule, its_arms = read_rule(alert.rule), arms_of[alert.id]
        row = _described(alert, rule, its_arms, now_ms)
        if row["status"] == "active":
            row |= _health(rule, its_arms, here)
            row |= {} if is_watched else {"state": "unwatched", "waiting": NOBODY_WATCHES}
        shown.append((alert.number, row))
    return shown, total


def settings_of(rule: Rule) -> dict[str, Any]:
    """Those that are not at their defaults."""
    said = {
        "watchlist": rule.watchlist,
        "interval": isinstance(rule.condition, Signal) and rule.interval,
        "repeat": rule.repeat,
        "cooldown_s": rule.cooldown_ms // 1000,
        "expires_at": rule.expires_ms != LATEST_MS and iso(rule.expires_ms),
        "message": rule.message,
        "book": rule.book,
    }
    named = {} if rule.deliver_to is None else {"deliver_to": rule.deliver_to}
    return {name: value for name, value in said.items() if value} | named


def _described(alert: Any, rule: Rule, its_arms: list[Any], now_ms: int) -> dict[str, Any]:
    is_over = alert.status == "active" and rule.expires_ms <= now_ms
    row = {
        "id": alert.id,
        "symbol": rule.symbol,
        "condition": rule.as_set(),
        "created_at": iso(alert.created_ms),
        "status": "expired" if is_over else alert.status,
        **settings_of(rule),
    }
    if rule.watchlist:
        row["markets"] = len(its_arms)
    elif its_arms:
        row["instrument"] = its_arms[0].instrument
    if fired := [arm for arm in its_arms if arm.fired_count]:
        row["fired"] = sum(arm.fired_count for arm in fired)
        row["last_fired_at"] = iso(max(arm.fired_ms for arm in fired))
    return row


def _health(rule: Rule, its_arms: list[Any], here: Mapping[str, Any]) -> dict[str, Any]:
    """Of the market that is worst off."""
    found = []
    for arm in its_arms:
        health = here.get(arm.feed) or arm.health or _STARTING
        if arm.problem:
            health = health | {"state": "failing", "waiting": arm.problem}
        elif not (arm.is_armed or health["waiting"]):
            health = health | {"waiting": "It fires again once the price has left the level."}
        if arm.is_armed or rule.repeat:
            found.append((arm.instrument, health))
    if not found:
        why = f"The watchlist {rule.watchlist} is gone, or has no market left to fire on."
        return {"state": "idle", "last_evaluated_at": None, "waiting": why}
    instrument, worst = min(found, key=lambda each: _WORST_FIRST.index(each[1]["state"]))
    waiting, evaluated_ms = worst["waiting"], worst["evaluated_ms"]
    return {
        "state": worst["state"],
        "last_evaluated_at": evaluated_ms and iso(evaluated_ms),
        "waiting": f"{instrument}: {waiting}" if rule.watchlist and waiting else waiting,
    }
