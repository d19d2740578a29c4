"""Works through pending deliveries: each target in order and at its own pace, in any process."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, case, delete, func, select, update

from tapeline.core.clock import Clock
from tapeline.core.times import DAY_MS, MINUTE_MS, SECOND_MS
from tapeline.notify import log
from tapeline.notify.addresses import parse_address
from tapeline.notify.entries import KINDS, Entry
from tapeline.notify.sender import Failure, Sender
from tapeline.notify.services import Message
from tapeline.notify.targets import message_id
from tapeline.notify.waiting import wait_for_bell
from tapeline.store.changes import bump
from tapeline.store.database import Database
from tapeline.store.tables.notify import deliveries, targets

logger = logging.getLogger(__name__)

GIVE_UP_MS = DAY_MS
LONGEST_PAUSE_MS = 10 * MINUTE_MS
MAX_IN_FLIGHT = 400
CLAIM_MS = 30 * SECOND_MS
"""Longer than an attempt. After it, another process takes over from one that died."""
_CHART_S = 5
_STEP_ASIDE = 5
"""After this many refusals a message lets later ones go first."""

_DISCONNECTED = Failure(
    "The app that gave this URL is no longer connected. To go on using it, add it again under "
    "this name."
)

DrawChart = Callable[[str, Mapping[str, Any]], Awaitable[bytes]]
"""A PNG, given an account and an entry's `chart`."""

_READY_MS = case(
    (targets.c.held_until_ms > targets.c.due_ms, targets.c.held_until_ms), else_=targets.c.due_ms
)
_HAS_PENDING = targets.c.due_ms.is_not(None)


class _Attempt(NamedTuple):
    target: Any
    claim: str
    entry: Entry
    refusals: int


class Courier:
    def __init__(
        self,
        database: Database,
        clock: Clock,
        sender: Sender,
        draw: DrawChart,
        is_granted: Callable[[str], Awaitable[bool]],
    ) -> None:
        self._is_granted = is_granted
        self._database, self._clock, self._sender, self._draw = database, clock, sender, draw
        self._bell = asyncio.Event()
        self._in_flight: dict[str, asyncio.Task[None]] = {}
        database.changes.watch(log.DELIVERIES, self._bell.set)

    async def run(self) -> None:
        try:
            while True:
                self._bell.clear()
                await self._step()
        finally:
            tasks = list(self._in_flight.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _step(self) -> None:
        busy, room = list(self._in_flight), MAX_IN_FLIGHT - len(self._in_flight)
        soonest = select(func.min(_READY_MS)).where(_HAS_PENDING, targets.c.id.not_in(busy))
        ready_ms = await self._database.read(lambda db: db.scalar(soonest)) if room else None
        if ready_ms is None or ready_ms > self._clock.now_ms():
            return await wait_for_bell(self._bell, self._clock, ready_ms)
        attempts = await self._database.write(lambda db: self._claim(db, busy, room))
        for attempt in attempts:
            self._in_flight[attempt.target.id] = asyncio.create_task(self._deliver(attempt))
        if not attempts:
            await asyncio.sleep(0.05)  # Another process has its lock on them.

    def _claim(self, connection: Connection, busy: list[str], room: int) -> list[_Attempt]:
        now_ms, claim, attempts = self._clock.now_ms(), secrets.token_hex(8), []
        ready = (
            select(targets)
            .where(_HAS_PENDING, now_ms >= _READY_MS, targets.c.id.not_in(busy))
            .order_by(targets.c.failures, targets.c.due_ms)
            .limit(room)
            .with_for_update(skip_locked=True, key_share=True)
        )
        for target in connection.execute(ready).all():
            mine = (
                log.ENTRIES.add_columns(deliveries.c.refusals)
                .join(deliveries)
                .where(deliveries.c.target == target.id)
                .limit(1)
            )
            in_turn = mine.where(deliveries.c.refusals < _STEP_ASIDE).order_by(deliveries.c.seq)
            row = connection.execute(in_turn).first()
            row = row or connection.execute(mine.order_by(deliveries.c.refusals)).first()
            this = update(targets).filter_by(id=target.id)
            if row is None:
                connection.execute(this.values(due_ms=None))
            else:
                connection.execute(this.values(claim=claim, held_until_ms=now_ms + CLAIM_MS))
                attempts.append(_Attempt(target, claim, Entry._make(row[:-1]), row.refusals))
        return attempts

    async def _deliver(self, attempt: _Attempt) -> None:
        target = attempt.target
        try:
            failure: Failure | None = _DISCONNECTED
            if target.grant is None or await self._is_granted(target.grant):
                address, message = parse_address(target.url), await self._message(attempt)
                failure = await self._sender.send(address, message, target.signing_secret)
            if failure:
                logger.warning("Delivery to %s failed: %s", target.name, failure.reason)
            await self._database.write(lambda db: self._settle(db, attempt, failure))
        except Exception as error:
            # Only its type: a library's message may hold the URL. The claim runs out by itself.
            logger.error("Delivery to %s broke off: %s", target.name, type(error).__name__)
        finally:
            del self._in_flight[target.id]
            self._bell.set()

    async def _message(self, attempt: _Attempt) -> Message:
        target, entry = attempt.target, attempt.entry
        extras, chart = entry.read_extras(), None
        if extras.chart and target.with_chart and parse_address(target.url).service != "slack":
            try:
                async with asyncio.timeout(_CHART_S):
                    chart = await self._draw(entry.account, extras.chart)
            except Exception as error:
                logger.warning("A delivery goes without its chart: %r", error)
        return Message(
            message_id(target.id, entry.seq),
            KINDS[entry.kind].event,
            entry.logged_ms,
            entry.read_params(),
            extras.title,
            extras.text,
            chart,
        )

    def _settle(self, connection: Connection, attempt: _Attempt, failure: Failure | None) -> None:
        now_ms, target = self._clock.now_ms(), attempt.target
        # The target's row first, as in the log's `append`, so that neither misses the other.
        release = update(targets).filter_by(id=target.id, claim=attempt.claim).values(claim=None)
        is_mine = connection.execute(release).rowcount
        of_target = deliveries.c.target == target.id
        this = of_target & (deliveries.c.seq == attempt.entry.seq)
        if not failure:
            connection.execute(delete(deliveries).where(this))
        if not is_mine:
            return
        if failure:
            values = self._failed(connection, attempt, failure)
        else:
            values = {"failures": 0, "last_error": None, "delivered_ms": now_ms}
            values |= {"held_until_ms": 0, "due_ms": now_ms}
        if not connection.execute(select(deliveries.c.seq).where(of_target).limit(1)).first():
            values["due_ms"] = None
        connection.execute(update(targets).filter_by(id=target.id).values(**values))
        bump(connection, log.DELIVERIES)

    def _failed(
        self, connection: Connection, attempt: _Attempt, failure: Failure
    ) -> dict[str, Any]:
        now_ms, target = self._clock.now_ms(), attempt.target
        of_target = deliveries.c.target == target.id
        if failure.is_refusal:
            this = update(deliveries).where(of_target, deliveries.c.seq == attempt.entry.seq)
            connection.execute(this.values(refusals=attempt.refusals + 1))
        # The day counts from the first failure: time that the server was down is not trying.
        waiting = update(deliveries).where(of_target, deliveries.c.first_tried_ms.is_(None))
        connection.execute(waiting.values(first_tried_ms=now_ms))
        old = delete(deliveries).where(
            of_target, deliveries.c.first_tried_ms <= now_ms - GIVE_UP_MS
        )
        doublings = min(max(target.failures, attempt.refusals), 20)
        return {
            "failures": target.failures + 1,
            "last_error": failure.reason,
            "given_up": target.given_up + connection.execute(old).rowcount,
            "held_until_ms": now_ms + failure.retry_after_ms,
            "due_ms": now_ms + min(SECOND_MS << doublings, LONGEST_PAUSE_MS),
        }
