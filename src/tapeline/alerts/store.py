"""Alerts in the database, as functions of a transaction.

Each change takes the next revision of the `alerts` topic, so the watcher reads only what is new.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from tapeline.alerts.rules import Arm, Rule, read_rule
from tapeline.core.errors import TapelineError, quoted
from tapeline.core.table import encode
from tapeline.core.times import LATEST_MS
from tapeline.store.changes import bump
from tapeline.store.database import upsert
from tapeline.store.tables.alerts import alerts, arms

ALERTS = "alerts"
IS_ACTIVE = alerts.c.status == "active"


def is_watched(now_ms: int) -> ColumnElement[bool]:
    """An expired alert stays active until the watcher has caught up with its last moment."""
    return IS_ACTIVE & (func.coalesce(alerts.c.expires_ms, LATEST_MS) > now_ms)


def find(connection: Connection, account: str, alert_id: str, *, lock: bool = False) -> Any:
    mine = select(alerts).filter_by(account=account, id=alert_id.strip().lower())
    alert = connection.execute(mine.with_for_update(key_share=True) if lock else mine).first()
    if alert is None or alert.status == "cancelled":
        raise TapelineError("not_found", f"No alert {quoted(alert_id)}. list_alerts has the ids.")
    return alert


def count_watched(connection: Connection, account: str, now_ms: int, but: str) -> int:
    others = (alerts.c.account == account, is_watched(now_ms), alerts.c.id != but)
    return connection.execute(select(func.count()).where(*others)).scalar_one()


def save(
    connection: Connection,
    account: str,
    alert_id: str,
    rule: Rule,
    *,
    version: int,
    revision: int,
    now_ms: int,
    status: str = "active",
) -> None:
    changed = {
        "revision": revision,
        "version": version,
        "status": status,
        "rule": encode(rule).decode(),
        "watchlist": rule.watchlist,
        "changed_ms": now_ms,
        "expires_ms": None if rule.expires_ms == LATEST_MS else rule.expires_ms,
    }
    first = {"id": alert_id, "account": account, "number": revision, "created_ms": now_ms}
    insert = upsert(connection, alerts).values(changed | first)
    connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=changed))


def add_arms(connection: Connection, new: Iterable[Arm]) -> None:
    rows = [
        {"alert_id": arm.alert_id, "instrument": arm.instrument, "feed": arm.feed, **arm.state()}
        for arm in new
    ]
    if rows:
        connection.execute(arms.insert(), rows)


def remove_arms(connection: Connection, alert_id: str, *where: ColumnElement[bool]) -> None:
    connection.execute(delete(arms).filter_by(alert_id=alert_id).where(*where))


def end(connection: Connection, alert_id: str, status: str, revision: int, now_ms: int) -> None:
    ended = update(alerts).filter_by(id=alert_id)
    connection.execute(ended.values(status=status, revision=revision, changed_ms=now_ms))


def follow_list(
    connection: Connection, alert: Any, members: Sequence[str], since_ms: int, now_ms: int
) -> None:
    """Give a watchlist's alert an arm for each member. Those that it has keep their state."""
    held = select(arms.c.instrument).filter_by(alert_id=alert.id)
    if set(connection.scalars(held)) == set(members):
        return
    revision, rule = bump(connection, ALERTS), read_rule(alert.rule)
    same = update(alerts).filter_by(id=alert.id, revision=alert.revision).where(IS_ACTIVE)
    if connection.execute(same.values(revision=revision)).rowcount:
        remove_arms(connection, alert.id, arms.c.instrument.not_in(members))
        joined = set(members).difference(connection.scalars(held))
        since_ms = min(max(since_ms, alert.changed_ms), now_ms)
        add_arms(
            connection,
            (
                new_arm(alert.id, alert.account, alert.version, rule, each, since_ms)
                for each in joined
            ),
        )


def new_arm(
    alert_id: str, account: str, version: int, rule: Rule, instrument: str, since_ms: int
) -> Arm:
    feed = rule.feed(alert_id, instrument)
    return Arm(alert_id, account, version, rule, instrument, feed, since_ms, since_ms)


def watched_instruments(connection: Connection) -> list[str]:
    watched = select(arms.c.instrument).join(alerts).where(IS_ACTIVE).distinct()
    return list(connection.scalars(watched))


def naming_target(connection: Connection, account: str, name: str, now_ms: int) -> int:
    """How many of an account's alerts are delivered to a target by its name."""
    has_names = alerts.c.rule.contains('"deliver_to"')
    rules = select(alerts.c.rule).filter_by(account=account).where(is_watched(now_ms), has_names)
    return sum(name in (read_rule(rule).deliver_to or ()) for rule in connection.scalars(rules))


def with_script(connection: Connection, chart: Mapping[str, Any]) -> dict[str, Any]:
    """A firing's chart, with the script that fired unless the alert has been changed since."""
    same = select(alerts.c.rule).filter_by(id=chart.get("alert_id"), version=chart.get("version"))
    if not (rule := connection.scalar(same)):
        return dict(chart)
    signal, names = read_rule(rule).condition, ("source", "label", "settings", "uses", "symbols")
    return {**chart, **{name: getattr(signal, name) for name in names}}
