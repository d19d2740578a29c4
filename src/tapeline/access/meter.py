"""Counts requests against a plan, exactly, however many processes serve the account.

A process reserves requests in blocks and spends them from memory. One that finds none left
recalls what the others have not spent before it refuses anybody.
"""

import asyncio
import logging
import math
import secrets
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Connection, Text, bindparam, case, delete, select, update

from tapeline.core.caller import Caller
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.plans import UNLIMITED, Plan
from tapeline.core.times import MINUTE_MS, SECOND_MS, iso, to_datetime, to_ms
from tapeline.store.changes import bump
from tapeline.store.database import Database
from tapeline.store.tables.access import lock_account, quota_holders, usage

log = logging.getLogger(__name__)

RECALL_S = 3.0
"""A process that has not answered a recall by then is taken for dead, and its block for spent."""
_RECALLS = "quota"
_SMALLEST_BLOCK, _GROWTH, _LARGEST_BLOCK = 32, 20, 2048
_POLL_S = 0.01

# Built once, since building a statement costs more than running it.
_ACCOUNT, _MONTH = bindparam("of_account", type_=Text), bindparam("of_month", type_=BigInteger)
_COUNTS = select(usage).filter_by(account=_ACCOUNT, month_ms=_MONTH)
_SET_COUNTS = update(usage).filter_by(account=_ACCOUNT, month_ms=_MONTH)
_HOLDERS = select(quota_holders.c.holder).filter_by(account=_ACCOUNT)
_LET_GO = delete(quota_holders).filter_by(account=_ACCOUNT, holder=bindparam("of_holder"))


@dataclass(slots=True)
class _Block:
    plan: Plan
    minute_ms: int
    size: int
    left: int


class _Refusal(NamedTuple):
    plan: Plan
    is_month: bool
    resets_ms: int
    ask_again_ms: int

    def error(self, now_ms: int) -> TapelineError:
        code, limit, period = "rate_limited", self.plan.requests_per_minute, "minute"
        if self.is_month:
            code, limit, period = "quota_exceeded", self.plan.requests_per_month, "month"
        wait_s = math.ceil((self.resets_ms - now_ms) / 1000)
        return TapelineError(
            code,
            f"The {self.plan.name} plan's {limit} requests a {period} are used up. "
            + (f"Retry at {iso(self.resets_ms)}." if self.is_month else f"Retry in {wait_s} s."),
            retry_after_s=wait_s,
            limit=limit,
            resets_at=iso(self.resets_ms),
        )


class Meter:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock
        self._holder = secrets.token_hex(8)
        self._blocks: dict[str, _Block] = {}
        self._refusals: dict[str, _Refusal] = {}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._tasks: set[asyncio.Task[None]] = set()
        database.changes.watch(_RECALLS, self._on_recall)

    async def count(self, caller: Caller) -> None:
        """Count one request, or refuse it. A refused one is not counted."""
        account, plan = caller.account, caller.plan
        if plan is UNLIMITED or self._spend(account, plan):
            return
        # Shielded, or a caller who hangs up midway would take a whole block with them.
        await asyncio.shield(self._count_in_turn(account, plan))

    async def used(self, account: str, plan: Plan) -> dict[str, Any]:
        """This minute's and this month's requests, with their limits."""
        now_ms = self._clock.now_ms()
        minute_ms, month_ms = now_ms - now_ms % MINUTE_MS, _month_start(now_ms)
        in_minute = in_month = None
        if plan is not UNLIMITED:
            async with self._turns[account]:
                await self._give_back(account)
                await self._recall(account)
                in_minute, in_month, _ = await self._database.read(
                    lambda db: _counts(db, account, minute_ms)
                )
        return {
            "minute": _period(in_minute, plan.requests_per_minute, minute_ms + MINUTE_MS),
            "month": _period(in_month, plan.requests_per_month, _next_month(month_ms)),
        }

    async def aclose(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for account in list(self._blocks):
            with suppress(TapelineError):
                await self._give_back(account)

    async def _count_in_turn(self, account: str, plan: Plan) -> None:
        async with self._turns[account]:
            while not self._spend(account, plan):
                now_ms, refusal = self._clock.now_ms(), self._refusals.get(account)
                if refusal and refusal.plan is plan and now_ms < refusal.ask_again_ms:
                    raise refusal.error(now_ms)
                await self._reserve(account, plan)

    def _spend(self, account: str, plan: Plan) -> bool:
        block = self._blocks.get(account)
        if (
            block is None
            or not block.left
            or block.plan is not plan
            or self._clock.now_ms() >= block.minute_ms + MINUTE_MS
        ):
            return False
        block.left -= 1
        return True

    async def _reserve(self, account: str, plan: Plan) -> None:
        """Get a block, or note why there is none, or wait until others have given theirs back."""
        old = self._blocks.pop(account, None)
        # In step with use, since the unspent block of a process that is killed is lost.
        spent = old.size - old.left if old else 0
        wanted = min(max(_SMALLEST_BLOCK, _GROWTH * spent), _LARGEST_BLOCK)

        def work(connection: Connection) -> _Block | _Refusal | None:
            self._return(connection, account, old)
            now_ms = self._clock.now_ms()
            in_minute, in_month, minute_ms = _counts(
                connection, account, now_ms - now_ms % MINUTE_MS
            )
            month_ms = _month_start(minute_ms)
            month_left = _left(plan.requests_per_month, in_month)
            left = min(month_left, _left(plan.requests_per_minute, in_minute))
            is_shared = _holders(connection, account)
            if left <= 0:
                if is_shared:
                    return None
                resets_ms = _next_month(month_ms) if month_left <= 0 else minute_ms + MINUTE_MS
                return _Refusal(
                    plan, month_left <= 0, resets_ms, min(resets_ms, now_ms + SECOND_MS)
                )
            size = int(min(wanted, max(1, left / 2) if is_shared else left))
            counts = {"in_month": in_month + size, "in_minute": in_minute + size}
            counts["minute_ms"] = minute_ms
            which = {"of_account": account, "of_month": month_ms}
            if not connection.execute(_SET_COUNTS, which | counts).rowcount:
                first = {"account": account, "month_ms": month_ms}
                connection.execute(usage.insert(), first | counts)
            if size > 1:
                holding = {"account": account, "holder": self._holder, "is_recalled": False}
                connection.execute(quota_holders.insert(), holding)
            return _Block(plan, minute_ms, size, size)

        outcome = await self._database.write(work)
        if isinstance(outcome, _Block):
            self._blocks[account] = outcome
        elif outcome:
            self._refusals[account] = outcome
        else:
            await self._recall(account)

    async def _recall(self, account: str) -> None:
        """Have the other processes give back what they have not spent, and wait until they have."""
        recalled = (quota_holders.c.account == account) & quota_holders.c.is_recalled

        def ask(connection: Connection) -> None:
            lock_account(connection, account)
            connection.execute(
                update(quota_holders).filter_by(account=account).values(is_recalled=True)
            )
            bump(connection, _RECALLS)

        def write_off(connection: Connection) -> None:
            lock_account(connection, account)
            connection.execute(delete(quota_holders).where(recalled))

        if not await self._database.read(lambda db: _holders(db, account)):
            return None
        await self._database.write(ask)
        deadline = time.monotonic() + RECALL_S
        unanswered = select(quota_holders.c.holder).where(recalled)
        while await self._database.read(lambda db: db.scalar(unanswered)):
            if time.monotonic() > deadline:
                return await self._database.write(write_off)
            await asyncio.sleep(_POLL_S)

    def _on_recall(self) -> None:
        if self._turns:
            task = asyncio.create_task(self._answer_recall())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _answer_recall(self) -> None:
        find = select(quota_holders.c.account).filter_by(holder=self._holder, is_recalled=True)
        try:
            for account in await self._database.read(lambda db: db.scalars(find).all()):
                async with self._turns[account]:
                    await self._give_back(account)
        except TapelineError as error:
            log.warning("Unspent requests could not be given back: %s", error)

    async def _give_back(self, account: str) -> None:
        if block := self._blocks.pop(account, None):
            await self._database.write(lambda db: self._return(db, account, block))

    def _return(self, connection: Connection, account: str, block: _Block | None) -> None:
        lock_account(connection, account)
        connection.execute(_LET_GO, {"of_account": account, "of_holder": self._holder})
        if block and block.left:
            of_this_minute = case((usage.c.minute_ms == block.minute_ms, block.left), else_=0)
            connection.execute(
                update(usage)
                .filter_by(account=account, month_ms=_month_start(block.minute_ms))
                .values(
                    in_month=usage.c.in_month - block.left,
                    in_minute=usage.c.in_minute - of_this_minute,
                )
            )


def _counts(connection: Connection, account: str, minute_ms: int) -> tuple[int, int, int]:
    """Requests reserved in the minute and in its month, and the minute that they count toward."""
    which = {"of_account": account, "of_month": _month_start(minute_ms)}
    row = connection.execute(_COUNTS, which).first()
    if row is None:
        return 0, 0, minute_ms
    if row.minute_ms < minute_ms:
        return 0, row.in_month, minute_ms
    return row.in_minute, row.in_month, row.minute_ms  # Another replica's clock may be ahead.


def _holders(connection: Connection, account: str) -> bool:
    return bool(connection.scalar(_HOLDERS, {"of_account": account}))


def _left(limit: int | None, used: int) -> float:
    return math.inf if limit is None else limit - used


def _period(used: int | None, limit: int | None, resets_ms: int) -> dict[str, Any]:
    remaining = None if used is None or limit is None else max(0, limit - used)
    return {"used": used, "limit": limit, "remaining": remaining, "resets_at": iso(resets_ms)}


def _month_start(ms: int) -> int:
    return to_ms(to_datetime(ms).replace(day=1, hour=0, minute=0, second=0, microsecond=0))


def _next_month(month_ms: int) -> int:
    return _month_start(to_ms(to_datetime(month_ms) + timedelta(days=31)))
