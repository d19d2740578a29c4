"""Limits what one address may try in a minute without a credential."""

from contextlib import suppress
from ipaddress import IPv6Address, IPv6Network

from cachetools import TTLCache

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.times import MINUTE_MS

ALLOWED_PER_MINUTE = 30


class Attempts:
    def __init__(self, clock: Clock, allowed: int, what: str) -> None:
        self._clock, self._allowed, self._what = clock, allowed, what
        self._times: TTLCache[str, list[int]] = TTLCache(50_000, MINUTE_MS, timer=clock.now_ms)

    def count(self, address: str) -> None:
        """Note one more, or refuse it as one too many."""
        now_ms, source = self._clock.now_ms(), _source(address)
        recent = [time for time in self._times.get(source, ()) if now_ms - time < MINUTE_MS]
        if len(recent) >= self._allowed:
            wait_s = -((now_ms - recent[0] - MINUTE_MS) // 1000)
            raise TapelineError(
                "rate_limited",
                f"More than {self._allowed} {self._what} from this address in a minute. "
                f"Retry in {wait_s} s. A valid credential still works.",
                retry_after_s=wait_s,
            )
        self._times[source] = [*recent, now_ms]


class FailedChecks(Attempts):
    def __init__(self, clock: Clock) -> None:
        super().__init__(clock, ALLOWED_PER_MINUTE, "failed credential checks")


def _source(address: str) -> str:
    """One subscriber has a whole IPv6 /64."""
    with suppress(ValueError):
        parsed = IPv6Address(address)
        return str(parsed.ipv4_mapped or IPv6Network((int(parsed), 64), strict=False))
    return address
