"""Slows down whoever is guessing credentials."""

from cachetools import TTLCache

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.times import MINUTE_MS

ALLOWED_PER_MINUTE = 30


class FailedChecks:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._times: TTLCache[str, list[int]] = TTLCache(50_000, MINUTE_MS, timer=clock.now_ms)

    def count(self, address: str) -> None:
        """Note one more failure, or refuse it as one too many."""
        now_ms = self._clock.now_ms()
        recent = [time for time in self._times.get(address, ()) if now_ms - time < MINUTE_MS]
        if len(recent) >= ALLOWED_PER_MINUTE:
            raise TapelineError(
                "rate_limited",
                f"More than {ALLOWED_PER_MINUTE} failed credential checks from this address in a "
                "minute. A valid credential still works.",
                retry_after_s=(recent[0] + MINUTE_MS - now_ms) / 1000,
            )
        self._times[address] = [*recent, now_ms]
