"""Background work that one process at a time may do."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import Connection, case, select, update

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.store.database import Database, upsert
from tapeline.store.tables.coordination import leases

log = logging.getLogger(__name__)

UNRENEWED_MS = 5 * 60_000
"""How long work goes on while the database is away. Its writes are fenced, so that is safe."""


class LeaseLost(Exception):
    pass


class Lease(NamedTuple):
    name: str
    fence: int

    def covers(self, _key: str) -> bool:
        """Unlike a share of some work, it is for all of it."""
        return True

    def confirm(self, connection: Connection) -> None:
        """Call in each write made under the lease: a paused holder must not write on waking."""
        held = select(leases.c.fence).where(leases.c.name == self.name).with_for_update(read=True)
        if connection.scalar(held) != self.fence:
            raise LeaseLost(self.name)


class Leases:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock
        self._holder = secrets.token_hex(8)

    async def acquire(self, name: str, ttl_s: float) -> Lease | None:
        """Take or renew a lease; None while another process holds it."""

        def work(connection: Connection) -> Lease | None:
            now_ms = self._clock.now_ms()
            mine = leases.c.holder == self._holder
            held = {"holder": self._holder, "expires_ms": now_ms + round(ttl_s * 1000)}
            fence = connection.scalar(
                upsert(connection, leases)
                .values(name=name, fence=1, **held)
                .on_conflict_do_update(
                    index_elements=["name"],
                    set_={"fence": leases.c.fence + case((mine, 0), else_=1), **held},
                    where=mine | (leases.c.expires_ms <= now_ms),
                )
                .returning(leases.c.fence)
            )
            return None if fence is None else Lease(name, fence)

        return await self._database.write(work)

    async def release(self, lease: Lease) -> None:
        held = (leases.c.name == lease.name) & (leases.c.fence == lease.fence)
        expire = update(leases).where(held).values(expires_ms=0)
        await self._database.write(lambda connection: connection.execute(expire))

    async def hold(
        self, name: str, work: Callable[[Lease], Awaitable[None]], ttl_s: float = 10
    ) -> None:
        """Wait for the lease and do `work` under it, starting again whenever it is won back."""
        while True:
            lease = None
            with suppress(TapelineError):  # The database is away.
                lease = await self.acquire(name, ttl_s)
            if lease:
                try:
                    return await self._work_while_held(lease, work, ttl_s)
                except LeaseLost:
                    log.info("The lease on %s was lost", name)
            await asyncio.sleep(ttl_s / 10)

    async def _work_while_held(
        self, lease: Lease, work: Callable[[Lease], Awaitable[None]], ttl_s: float
    ) -> None:
        task = asyncio.ensure_future(work(lease))
        renewed_ms = self._clock.now_ms()
        try:
            while not (await asyncio.wait([task], timeout=ttl_s / 3))[0]:
                try:
                    if await self.acquire(lease.name, ttl_s) != lease:
                        raise LeaseLost(lease.name)
                    renewed_ms = self._clock.now_ms()
                except TapelineError:
                    if self._clock.now_ms() > renewed_ms + UNRENEWED_MS:
                        raise LeaseLost(lease.name) from None
            task.result()
        finally:
            task.cancel()
            await asyncio.wait([task])
            with suppress(TapelineError):  # It expires by itself if the database is away.
                await self.release(lease)
