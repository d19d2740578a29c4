"""Where long computations run, so that the event loop keeps answering."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tapeline.core.errors import TapelineError

T = TypeVar("T")
MAX_WAITING = 256


class Compute:
    """A bounded pool. A thread cannot be killed, so each job checks a budget of its own."""

    def __init__(self) -> None:
        self.workers = max(2, os.cpu_count() or 2)
        self._pool = ThreadPoolExecutor(self.workers, thread_name_prefix="compute")
        self._waiting = 0

    async def run(self, job: Callable[[], T]) -> T:
        if self._waiting >= MAX_WAITING:
            raise TapelineError("busy", "The server is at capacity. Try again.", retry_after_s=1)
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, job)
        finally:
            self._waiting -= 1

    async def aclose(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
