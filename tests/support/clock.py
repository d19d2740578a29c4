"""A clock that tests move by hand."""

import asyncio

from tapeline.core.clock import Clock


class ManualClock(Clock):
    def __init__(self, now_ms):
        self._now_ms = now_ms

    def now_ms(self):
        return self._now_ms

    def set(self, now_ms):
        self._now_ms = now_ms

    def advance(self, seconds):
        self._now_ms += round(seconds * 1000)

    async def sleep(self, seconds):
        # Polled, because a test may move the clock from another thread than the server's.
        wake_ms = self._now_ms + seconds * 1000
        while self._now_ms < wake_ms:
            await asyncio.sleep(0.002)
