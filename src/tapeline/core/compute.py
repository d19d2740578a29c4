"""Where long computations run, so that the event loop keeps answering."""

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from tapeline.core.errors import TapelineError

T = TypeVar("T")
MAX_WAITING = 256
CROWD, CROWD_WAIT_S = 32, 5
"""With this many jobs queued, the first for this long, a new one would wait too long."""


class Compute:
    """A bounded pool. A thread cannot be killed, so each job checks a budget of its own."""

    def __init__(self) -> None:
        self.workers = max(2, os.cpu_count() or 2)
        self._pool = ThreadPoolExecutor(self.workers, thread_name_prefix="compute")
        self._began_s: dict[object, float] = {}

    async def run(self, job: Callable[[], T]) -> T:
        now_s, waiting = time.monotonic(), len(self._began_s)
        is_slow = waiting >= self.workers + CROWD and self._queued_s(now_s) > CROWD_WAIT_S
        if waiting >= MAX_WAITING or is_slow:
            raise TapelineError("busy", "The server is at capacity. Try again.", retry_after_s=1)
        self._began_s[ticket := object()] = now_s
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, job)
        finally:
            del self._began_s[ticket]

    def _queued_s(self, now_s: float) -> float:
        """How long the first job that has no thread yet has waited."""
        return now_s - next(islice(self._began_s.values(), self.workers, None))

    async def aclose(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
