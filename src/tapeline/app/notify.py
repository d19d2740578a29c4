"""The notification log and its channels."""

from collections.abc import Mapping
from typing import Any

from tapeline.access.credentials import Credentials
from tapeline.access.keys import CREDENTIALS
from tapeline.alerts.store import with_script
from tapeline.alerts.watcher import Watcher
from tapeline.core.clock import Clock
from tapeline.core.parts import Builders, Job, Parts
from tapeline.core.settings import Settings
from tapeline.net.network import Network
from tapeline.notify.courier import Courier
from tapeline.notify.hub import Hub
from tapeline.notify.sender import Sender
from tapeline.notify.subscriptions import Subscriptions
from tapeline.notify.targets import Targets
from tapeline.store.database import Database


def _hub(parts: Parts) -> Hub:
    hub = Hub(parts[Database], parts[Clock], parts[Subscriptions])
    parts[Database].changes.watch(CREDENTIALS, hub.doubt_credentials)
    return hub


def _courier(parts: Parts) -> Courier:
    async def draw(account: str, chart: Mapping[str, Any]) -> bytes:
        from tapeline.operations.charting.firings import draw_firing

        whole = await parts[Database].read(lambda db: with_script(db, chart))
        return await draw_firing(parts, account, whole)

    async def is_granted(grant: str) -> bool:
        return await parts[Credentials].current(grant) is not None

    return Courier(parts[Database], parts[Clock], parts[Sender], draw, is_granted)


BUILDERS: Builders = {
    Subscriptions: lambda p: Subscriptions(
        p[Database], p[Clock], p[Settings].offline_queue_s, p[Settings].offline_queue_size
    ),
    Hub: _hub,
    Sender: lambda p: Sender(p[Settings], p[Network], p[Clock]),
    Targets: lambda p: Targets(p[Database], p[Clock], p[Sender]),
    Courier: _courier,
}
JOBS: list[Job] = [lambda p: p[Watcher].servers_first(p[Courier].run)]
