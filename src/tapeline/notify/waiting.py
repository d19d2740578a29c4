"""How background work sleeps."""

import asyncio

from tapeline.core.clock import Clock

_LONGEST_NAP_S = 30


async def wait_for_bell(bell: asyncio.Event, clock: Clock, until_ms: int | None) -> None:
    """Until the bell rings or the time comes, whichever is first."""

    async def ring(at_ms: int) -> None:
        # In naps, because the loop's timers stand still while a laptop sleeps.
        while (left_ms := at_ms - clock.now_ms()) > 0:
            await clock.sleep(min(left_ms / 1000, _LONGEST_NAP_S))
        bell.set()

    alarm = None if until_ms is None or bell.is_set() else asyncio.create_task(ring(until_ms))
    try:
        await bell.wait()
    finally:
        if alarm:
            alarm.cancel()
