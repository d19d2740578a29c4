"""Alerts, and their watcher."""

from tapeline.alerts.heartbeat import Heartbeat
from tapeline.alerts.setting import Alerts
from tapeline.alerts.store import watched_instruments
from tapeline.alerts.watcher import Watcher
from tapeline.core.clock import Clock
from tapeline.core.parts import Builders, Job, Parts
from tapeline.core.settings import Settings
from tapeline.market.demand import Demand
from tapeline.store.database import Database


async def _watch(parts: Parts) -> None:
    parts[Demand].provide("alerts", lambda: parts[Database].read(watched_instruments))
    await parts[Watcher].run()


BUILDERS: Builders = {
    Alerts: Alerts,
    Watcher: Watcher,
    Heartbeat: lambda p: Heartbeat(p[Settings].heartbeat_url, p[Clock]),
}
JOBS: list[Job] = [_watch]
