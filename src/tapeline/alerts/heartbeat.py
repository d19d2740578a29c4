"""Calls the operator's URL while alerts are watched, so that a monitor notices when it stops."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from urllib.parse import urlsplit

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.net.guard import AddressGuard
from tapeline.net.guarded import GuardedClient

log = logging.getLogger(__name__)

BEAT_S = 60


class Heartbeat:
    def __init__(self, url: str | None, clock: Clock) -> None:
        self._url, self._clock = url, clock

    async def run(self, caught_up: Callable[[], Awaitable[None]]) -> None:
        """No beat is sent while firings cannot be written."""
        if not self._url:
            return await asyncio.Future()
        guard = AddressGuard([urlsplit(self._url).hostname or ""])
        async with aclosing(GuardedClient(guard)) as client:
            while True:
                await caught_up()
                pause = asyncio.create_task(self._clock.sleep(BEAT_S))
                try:
                    await self._beat(client, self._url)
                    await pause
                finally:
                    pause.cancel()

    async def _beat(self, client: GuardedClient, url: str) -> None:
        try:
            if (status := (await client.send("GET", url)).status) >= 300:
                log.warning("The heartbeat URL answered HTTP %d", status)
        except TapelineError as error:
            log.warning("The heartbeat was not sent: %s", error)
