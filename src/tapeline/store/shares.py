"""Work that is divided among the live processes, as a fixed number of leases.

Each process works out from the list of members which shares should be its own, so there is no
coordinator, and one that joins or leaves moves only its part. Fencing makes any disagreement safe.
"""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, select, update
from xxhash import xxh3_64_intdigest

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.times import DAY_MS
from tapeline.store.database import Database, upsert
from tapeline.store.leases import UNRENEWED_MS, LeaseLost
from tapeline.store.tables.coordination import leases

log = logging.getLogger(__name__)

SHARES = 64
"""Processes of different releases must agree on this, and on which share a key is in."""


class Tenure(NamedTuple):
    """The shares that were taken at one time. They are also given up together."""

    job: str
    holder: str
    names: frozenset[str]

    def covers(self, key: str) -> bool:
        return f"{self.job}/share/{xxh3_64_intdigest(key.encode()) % SHARES}" in self.names

    def confirm(self, connection: Connection) -> None:
        """Call in each write: a paused holder must not write on waking."""
        held = select(leases.c.name).filter_by(holder=self.holder).order_by(leases.c.name)
        if set(connection.scalars(held.with_for_update(read=True))) != self.names:
            raise LeaseLost(self.job)


class Sharing:
    def __init__(self, database: Database, clock: Clock, job: str, ttl_s: float) -> None:
        self._database, self._clock, self._job, self._ttl_s = database, clock, job, ttl_s
        self._member = f"{job}/member/{secrets.token_hex(8)}"
        self._names = [f"{job}/share/{number}" for number in range(SHARES)]
        self._working: dict[Tenure, asyncio.Task[None]] = {}

    async def run(self, work: Callable[[Tenure], Coroutine[Any, Any, None]]) -> None:
        """Do `work` for each tenure, until that is lost or should be another process's."""
        renewed_ms = self._clock.now_ms()
        try:
            while True:
                await self._end([each for each, task in self._working.items() if task.done()])
                try:
                    turn = partial(self._take_turn, tenures=list(self._working))
                    over, new = await self._database.write(turn)
                    renewed_ms = self._clock.now_ms()
                except TapelineError:
                    is_overdue = self._clock.now_ms() > renewed_ms + UNRENEWED_MS
                    over, new = list(self._working) if is_overdue else [], None
                if new:
                    self._working[new] = asyncio.create_task(work(new))
                await self._end(over)
                if not over:
                    await asyncio.sleep(self._ttl_s / 6)
        finally:
            await self._end(list(self._working), self._member)

    def _take_turn(
        self, connection: Connection, tenures: list[Tenure]
    ) -> tuple[list[Tenure], Tenure | None]:
        """Renew what is held and take what is due. Returns what to give up, and what was taken."""
        now_ms = self._clock.now_ms()
        expiry = {"expires_ms": now_ms + round(self._ttl_s * 1000)}
        wanted, held = self._wanted(connection, now_ms, expiry), defaultdict(set)
        mine = leases.c.holder.in_([tenure.holder for tenure in tenures])
        renew = update(leases).where(mine).values(expiry).returning(leases.c.holder, leases.c.name)
        for holder, name in connection.execute(renew):
            held[holder].add(name)
        over = [each for each in tenures if held[each.holder] != each.names or each.names - wanted]
        if over or not (lacking := wanted.difference(*held.values())):
            return over, None
        free = select(leases.c.name).where(
            leases.c.name.in_(lacking), leases.c.expires_ms <= now_ms
        )
        if not (names := frozenset(connection.scalars(free.with_for_update(skip_locked=True)))):
            return over, None
        new = Tenure(self._job, secrets.token_hex(8), names)
        take = update(leases).where(leases.c.name.in_(names))
        connection.execute(take.values(holder=new.holder, fence=leases.c.fence + 1, **expiry))
        return over, new

    def _wanted(self, connection: Connection, now_ms: int, expiry: dict[str, int]) -> set[str]:
        of_job = leases.c.name.startswith(f"{self._job}/")
        known = dict(
            connection.execute(select(leases.c.name, leases.c.expires_ms).where(of_job)).all()
        )
        if missing := [name for name in (self._member, *self._names) if name not in known]:
            rows = [{"name": name, "holder": "", "fence": 0, "expires_ms": 0} for name in missing]
            connection.execute(upsert(connection, leases).on_conflict_do_nothing(), rows)
        connection.execute(update(leases).filter_by(name=self._member).values(expiry))
        others = known.keys() - {self._member, *self._names}
        if gone := [name for name in others if known[name] < now_ms - DAY_MS]:
            connection.execute(delete(leases).where(leases.c.name.in_(gone)))
        members = [self._member, *(name for name in others if known[name] > now_ms)]

        def owner(share: str) -> str:
            return max(members, key=lambda member: xxh3_64_intdigest((member + share).encode()))

        return {share for share in self._names if owner(share) == self._member}

    async def _end(self, tenures: list[Tenure], member: str | None = None) -> None:
        if not (tenures or member):
            return
        tasks = [self._working[tenure] for tenure in tenures]
        for task in tasks:
            task.cancel()
        for ended in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(ended, Exception) and not isinstance(ended, LeaseLost | TapelineError):
                log.error("A share of %s failed, and starts again", self._job, exc_info=ended)
        for tenure in tenures:
            del self._working[tenure]
        mine = leases.c.holder.in_([each.holder for each in tenures]) | (leases.c.name == member)
        release = update(leases).where(mine).values(holder="", expires_ms=0)
        with suppress(TapelineError):  # They expire by themselves if the database is away.
            await self._database.write(lambda connection: connection.execute(release))
