"""Deleting what is past its time."""

import asyncio
from functools import partial

from tapeline.alerts.watcher import Watcher
from tapeline.core.clock import Clock
from tapeline.core.parts import Builders, Job, Parts
from tapeline.core.settings import Settings
from tapeline.store.database import Database
from tapeline.store.retention import prune

FIRST_S, EVERY_S = 60, 3600
"""Soon after the start as well, since an AI app's process may never be an hour old."""


async def _prune(parts: Parts) -> None:
    await asyncio.sleep(FIRST_S)
    while True:
        await prune(parts[Database], parts[Settings], parts[Clock].now_ms())
        await asyncio.sleep(EVERY_S)


BUILDERS: Builders = {}
JOBS: list[Job] = [lambda p: p[Watcher].servers_first(partial(_prune, p))]
