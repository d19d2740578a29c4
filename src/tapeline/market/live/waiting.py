"""Waiting for an instant on the clock, or a while, or until woken."""

import asyncio
from contextlib import suppress

from tapeline.core.clock import Clock
from tapeline.core.tasks import SharedTasks
from tapeline.core.times import LATEST_MS

_GLANCE_S = 0.02


class Alarms:
    """One task reads the clock for all sleepers. A timer would oversleep after a laptop's nap."""

    def __init__(self, clock: Clock, tasks: SharedTasks) -> None:
        self._clock, self._tasks = clock, tasks
        self._due: dict[asyncio.Event, int] = {}
        self._earliest_ms = LATEST_MS

    async def wait(
        self, wake: asyncio.Event, *, until_ms: int | None = None, seconds: float | None = None
    ) -> None:
        """Return at the first of the three, with `wake` cleared."""
        if until_ms is not None:
            self._due[wake] = until_ms
            self._earliest_ms = min(self._earliest_ms, until_ms)
            self._tasks.start(self, self._ring)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await wake.wait()
        finally:
            self._due.pop(wake, None)
            wake.clear()

    async def _ring(self) -> None:
        while self._due:
            now_ms = self._clock.now_ms()
            if self._earliest_ms <= now_ms:
                for wake in [wake for wake, due_ms in self._due.items() if due_ms <= now_ms]:
                    del self._due[wake]
                    wake.set()
                self._earliest_ms = min(self._due.values(), default=LATEST_MS)
            await asyncio.sleep(min(_GLANCE_S, (self._earliest_ms - now_ms) / 1000))
