"""A server whose computing pool is full."""

import asyncio
import threading
from contextlib import contextmanager

from tapeline.core.compute import Compute


@contextmanager
def workers_busy(server):
    release = threading.Event()

    async def occupy(parts):
        pool = parts[Compute]
        return [asyncio.create_task(pool.run(release.wait)) for _ in range(pool.workers)]

    busy = server.run(occupy)
    try:
        yield
        assert not any(task.done() for task in busy)
    finally:
        release.set()
