"""A plan's places for heavy calls, waits and streams, shared by every process."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from sqlalchemy import Connection, delete, func, select

from tapeline.core.caller import Caller
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.plans import Concurrent
from tapeline.store.database import Database, upsert
from tapeline.store.tables.access import lock_account, places

log = logging.getLogger(__name__)

LIFETIME_S = 30
"""How long a process that was killed keeps its places."""


class Places:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock
        self._keepers: dict[asyncio.Task[None], asyncio.Event] = {}

    @asynccontextmanager
    async def hold(self, caller: Caller, kind: Concurrent) -> AsyncIterator[None]:
        """Take a place, or refuse with `busy`."""
        if getattr(caller.plan, kind) is None:
            yield
            return
        # A task of its own, so that a caller who is cancelled midway leaves no place behind.
        taken: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        done = asyncio.Event()
        keeper = asyncio.create_task(self._keep(caller, kind, taken, done))
        self._keepers[keeper] = done
        keeper.add_done_callback(self._keepers.pop)
        try:
            await taken
            yield
        finally:
            done.set()
            await asyncio.shield(keeper)

    @asynccontextmanager
    async def waiting(self, caller: Caller, seconds: float) -> AsyncIterator[float]:
        """How long the caller may wait: `seconds`, or 0 when the wait places are full."""
        async with AsyncExitStack() as held:
            try:
                if seconds > 0:
                    await held.enter_async_context(self.hold(caller, "waits"))
            except TapelineError:
                seconds = 0
            yield seconds

    async def in_use(self, account: str) -> dict[str, int]:
        count = (
            select(places.c.kind, func.count())
            .where(places.c.account == account, places.c.expires_ms > self._clock.now_ms())
            .group_by(places.c.kind)
        )
        return await self._database.read(lambda db: dict(db.execute(count).all()))

    async def aclose(self) -> None:
        for done in self._keepers.values():
            done.set()
        await asyncio.gather(*self._keepers, return_exceptions=True)

    async def _keep(
        self, caller: Caller, kind: Concurrent, taken: asyncio.Future[None], done: asyncio.Event
    ) -> None:
        place = {"account": caller.account, "kind": kind, "id": secrets.token_hex(8)}
        of_kind = (places.c.account == caller.account) & (places.c.kind == kind)

        def renew(connection: Connection) -> None:
            expiry = {"expires_ms": self._clock.now_ms() + LIFETIME_S * 1000}
            insert = upsert(connection, places).values(place | expiry)
            connection.execute(
                insert.on_conflict_do_update(index_elements=list(place), set_=expiry)
            )

        def take(connection: Connection) -> None:
            lock_account(connection, caller.account)
            expired = places.c.expires_ms <= self._clock.now_ms()
            connection.execute(delete(places).where(of_kind, expired))
            held = connection.execute(select(func.count()).where(of_kind)).scalar_one()
            caller.plan.check_count(kind, held + 1)
            renew(connection)

        async def keep_renewing() -> None:
            while True:
                await self._clock.sleep(LIFETIME_S / 3)
                with suppress(TapelineError):
                    await self._database.write(renew)

        try:
            await self._database.write(take)
        except Exception as error:
            if not taken.done():
                taken.set_exception(error)
            return
        if not taken.done():
            taken.set_result(None)
        renewing = asyncio.create_task(keep_renewing())
        await done.wait()
        renewing.cancel()
        try:
            await self._database.write(lambda db: db.execute(delete(places).filter_by(**place)))
        except TapelineError as error:
            log.warning("A place stays taken for up to %d s: %s", LIFETIME_S, error)
