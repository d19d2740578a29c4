"""How the tasks of feeds wait and stop."""

import asyncio
from collections.abc import Awaitable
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


class Job:
    """A feed's task. Stopping it never cuts short a watcher's callback, which may be committing."""

    task: asyncio.Task[None]
    _is_telling = _is_stopped = False

    def _stop(self) -> None:
        self._is_stopped = True
        if not self._is_telling:
            self.task.cancel()

    async def _tell(self, telling: Awaitable[None]) -> None:
        self._is_telling = True
        try:
            await telling
        finally:
            self._is_telling = False
            if self._is_stopped:
                raise asyncio.CancelledError
