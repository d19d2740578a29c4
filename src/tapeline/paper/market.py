"""All that waits on one market's price. A trade that reaches none of it costs four comparisons.

Memory only says what to look at. Each fill is decided again from the stored order, in the
transaction that writes it, so any number of processes may settle one market at once.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable
from math import inf, isnan
from typing import Any

from sqlalchemy import update

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.parts import Parts
from tapeline.core.times import HOUR_MS, LATEST_MS, MINUTE_MS, SECOND_MS
from tapeline.indicators.logic import TIE
from tapeline.market.bars import BarReader
from tapeline.market.directory import Directory
from tapeline.market.flow import FlowReader
from tapeline.market.live import Feeds, Gap, TradeWatch
from tapeline.paper.amounts import exact
from tapeline.paper.cursors import (
    Change,
    Checkpoint,
    changes_after,
    cursor_of,
    save_checkpoint,
    save_trails,
)
from tapeline.paper.holding import apply_split, pay_funding
from tapeline.paper.levels import Levels, Trigger
from tapeline.paper.offers import Offers
from tapeline.paper.settling import Move, Settling, bar_moves
from tapeline.paper.splits import SplitNews
from tapeline.paper.writing import Writing, write
from tapeline.sources.venue import Venue
from tapeline.store.database import Database
from tapeline.store.tables.paper import markets

LATE_MS = 10 * SECOND_MS
_RECENT_MOVES = 2000
_CONNECTING_MS = 2 * SECOND_MS
"""Connecting leaves a gap this short, and a fill found in its bars is not late."""
_SPLITS_MS, _SPLITS_BEFORE_A_FILL_MS = 30 * MINUTE_MS, MINUTE_MS


class Market:
    def __init__(self, parts: Parts, instrument: Instrument) -> None:
        self._parts, self.instrument = parts, instrument
        self._database, self._clock = parts[Database], parts[Clock]
        self._source = parts[Directory].sources[instrument.source]
        self._is_streamed = isinstance(self._source, Venue)
        self._has_splits = instrument.adjustment == "splits"
        self._levels = Levels()
        self._highs = Levels()
        """For each trailing stop, the best price so far: a better one moves it."""
        self._moved: dict[str, Trigger] = {}
        """Trailing stops that are further on than the stored ones."""
        self._queue: deque[Move] = deque()
        self._recent: deque[Move] = deque(maxlen=_RECENT_MOVES)
        self._new: set[str] = set()
        """Stored while trades went by, which they have yet to be shown."""
        self._last: tuple[float, int] | None = None
        self._turn, self.wake = asyncio.Lock(), asyncio.Event()
        self._cursor: Any = None
        self._from_ms = LATEST_MS
        self.watch: TradeWatch | None = None

    @property
    def revision(self) -> int:
        return int(self._cursor.revision) if self._cursor else 0

    @property
    def is_current(self) -> bool:
        """Whether it hears every price that could matter."""
        if self.watch:
            is_working = self.watch.health().state in ("live", "polling", "closed")
            return is_working and self.watch.owed_ms is None
        return self._cursor is not None and not self._levels.triggers

    def on_trade(self, price: float, time_ms: int) -> None:
        if self._is_streamed:
            move = Move(price, price, price, price, time_ms, time_ms, "trade")
        else:
            move = self._polled(price, time_ms)
        if self._queue or self._has_splits or self._turn.locked() or self._is_reached(move):
            self._queue.append(move)
            self.wake.set()
        else:
            self._recent.append(move)

    async def on_gap(self, gap: Gap) -> None:
        moves = list(bar_moves(gap.bars, gap.start_ms, gap.end_ms))
        self._queue.extend(moves)
        # Its last bar may be forming, and the next poll's prices go on from there.
        self._last = (moves[-1].close, moves[-1].end_ms) if moves else None
        self.wake.set()

    async def settle(self, *, listens: bool = False) -> None:
        """Take up what has been stored, and work through the prices that have been heard."""
        async with self._turn:
            instrument_id, revision = self.instrument.id, self.revision
            self._learn(
                *await self._database.read(lambda db: changes_after(db, instrument_id, revision))
            )
            await self._check_splits(_SPLITS_MS)
            while self._new or self._queue:
                if self._new:
                    await self._show_recent()
                else:
                    await self._take(self._queue[0])
                    self._recent.append(self._queue.popleft())
            if self._moved:
                await self._write(lambda _: None)  # Trades queue meanwhile, and share the next.
            if listens:
                self._listen()

    async def catch_up(self) -> None:
        """With no feed: settle from bars all that has happened since the market was last heard."""
        await self.settle()
        now_ms, reader = self._clock.now_ms(), self._parts[BarReader]
        if self._levels.triggers:
            from_ms, instrument = min(self._from_ms, now_ms), self.instrument
            interval = await reader.finest_interval(instrument, from_ms)
            start_ms = min(instrument.calendar.bar_at(from_ms, interval)[0], from_ms)
            bars = await reader.read(instrument, interval, start_ms=start_ms, live=True)
            if bars.failure:
                raise bars.failure
            missed = bars.series.take(bars.series.available > from_ms)
            self._queue.extend(bar_moves(missed, from_ms, now_ms))
            await self.settle()
        await self.pay_funding(now_ms)
        # The source may still add to its newest bars.
        heard_ms = now_ms - self._source.settle_ms_of(self.instrument)
        checkpoint = self._checkpoint(heard_ms, now_ms)
        await write(self._database, self._clock, lambda w: save_checkpoint(w, checkpoint))

    def checkpoint(self) -> Checkpoint | None:
        """None while prices wait to be settled."""
        if self._queue or self._new or self._moved or self._turn.locked() or not self._cursor:
            return None
        now_ms = self._clock.now_ms()
        heard_ms = self.watch.heard_until_ms if self.watch else min(self._from_ms, now_ms)
        return self._checkpoint(heard_ms, now_ms if self.is_current else 0)

    async def pay_funding(self, until_ms: int) -> None:
        """For the settlements up to a time by which every fill is known."""
        instrument, from_ms = self.instrument, self._cursor.funded_ms
        if instrument.kind != "perpetual" or until_ms // HOUR_MS <= from_ms // HOUR_MS:
            return
        reader = self._parts[BarReader]
        loaded = await self._parts[FlowReader].funding(instrument, from_ms + 1, until_ms + 1)
        known_ms = loaded.gaps[0][0] - 1 if loaded.gaps else until_ms
        rows, due = loaded.rows.between(from_ms + 1, known_ms + 1), []
        for time_ms, rate in zip(rows.time.tolist(), rows["rate"].tolist(), strict=True):
            interval = await reader.finest_interval(instrument, time_ms - HOUR_MS)
            bars = await reader.read(instrument, interval, count=1, as_of_ms=time_ms)
            if bars.failure or not len(bars.series):
                raise bars.failure or TapelineError("data_not_ready", "Funding awaits a price.")
            due.append((time_ms, exact(rate), exact(float(bars.series["close"][-1]))))

        def work(writing: Writing) -> None:
            funded_ms = cursor_of(writing.connection, instrument.id).funded_ms
            for time_ms, rate, price in due:
                if time_ms > funded_ms:
                    pay_funding(writing, instrument, time_ms, rate, price)
            self._move_cursor(writing, funded_ms=max(funded_ms, known_ms))

        if due or known_ms // HOUR_MS > from_ms // HOUR_MS:
            async with self._turn:
                await self._write(work)
        if loaded.failure:
            raise loaded.failure

    def close(self) -> None:
        if self.watch:
            self.watch.close()
        self.watch = self._last = None
        self._from_ms = LATEST_MS
        self._recent.clear()

    def _listen(self) -> None:
        if not self._levels.triggers:
            self.close()
        elif not self.watch:
            since_ms = min(self._from_ms, self._clock.now_ms())
            feeds = self._parts[Feeds]
            self.watch = feeds.trades(self.instrument, self.on_trade, self.on_gap, since_ms)

    def _checkpoint(self, heard_ms: int, checked_ms: int) -> Checkpoint:
        return Checkpoint(self.instrument, self.revision, heard_ms, checked_ms)

    def _polled(self, price: float, time_ms: int) -> Move:
        """A poll shows a bar's new extremes, and the price has been everywhere on the way."""
        last, self._last = self._last, (price, time_ms)
        is_same_bar = last is not None and last[1] // MINUTE_MS == time_ms // MINUTE_MS
        first, start_ms = last if last and is_same_bar else self._last
        high, low = max(first, price), min(first, price)
        return Move(first, high, low, price, min(start_ms, time_ms), time_ms, "step")

    def _is_reached(self, move: Move) -> bool:
        low, high = move.low, move.high
        return self._levels.is_reached(low, high) or self._highs.is_reached(low, high)

    def _learn(self, cursor: Any, changes: Iterable[Change]) -> None:
        self._cursor = cursor
        for key, trigger, revision in changes:
            known = self._levels.triggers.get(key)
            if trigger is None:
                self._forget(key)
            elif not (key in self._moved and known and known.trail == trigger.trail):
                self._remember(trigger)
                if known is None or known.since_ms < trigger.since_ms:
                    self._new.add(key)
                if known is None:
                    heard_ms = cursor.heard_ms if revision <= cursor.heard_revision else 0
                    self._from_ms = min(self._from_ms, max(trigger.since_ms, heard_ms))

    def _remember(self, trigger: Trigger) -> None:
        self._levels.add(trigger)
        if trigger.trail:
            held = -trigger.direction
            best = trigger.level + held * trigger.trail
            beyond = best + held * 2 * TIE * abs(best)
            self._highs.add(trigger._replace(direction=held, level=beyond))

    def _forget(self, key: str) -> None:
        self._levels.remove(key)
        self._highs.remove(key)
        self._moved.pop(key, None)

    async def _show_recent(self) -> None:
        new, triggers = set(self._new), self._levels.triggers
        since_ms = min((triggers[key].since_ms for key in new if key in triggers), default=inf)
        for move in [each for each in self._recent if each.end_ms > since_ms]:
            await self._take(move, new)
        self._new -= new

    async def _take(self, move: Move, only: Container[str] | None = None) -> None:
        def meeting(levels: Levels) -> list[tuple[Trigger, Move]]:
            return [
                (trigger, part)
                for trigger in levels.reached(move.low, move.high)
                if only is None or (trigger.key in only and trigger.since_ms < move.end_ms)
                if (part := move.after(trigger.since_ms)) and not isnan(part.fills_at(trigger))
            ]

        if self._levels.is_reached(move.low, move.high):
            await self._check_splits(_SPLITS_BEFORE_A_FILL_MS)
        if met := [trigger for trigger, _ in meeting(self._levels)]:
            await self._fill(move, met)
        for best, part in meeting(self._highs):
            self._trail(self._levels.triggers[best.key], part)

    def _trail(self, trigger: Trigger, move: Move) -> None:
        level = float(move.trails(trigger, self.instrument))
        if level != trigger.level:
            self._moved[trigger.key] = trigger._replace(level=level, since_ms=move.end_ms)
            self._remember(self._moved[trigger.key])

    async def _fill(self, move: Move, met: list[Trigger]) -> None:
        instrument, now_ms, depth = self.instrument, self._clock.now_ms(), None
        if move.missed_from_ms is None:
            late = now_ms - move.end_ms > self._source.settle_ms_of(instrument) + LATE_MS
            if now_ms - move.end_ms <= LATE_MS and (taken := max(each.takes for each in met)):
                depth = await self._parts[Offers].depth(instrument, taken)
        else:
            late = now_ms - move.missed_from_ms > _CONNECTING_MS
        keys = defaultdict(list)
        for trigger in met:
            keys[trigger.book_id].append(trigger.key)

        def work(writing: Writing) -> None:
            for book_id, order_ids in keys.items():
                if book := writing.book(book_id):
                    Settling(book, instrument, move, depth, late=late).settle(order_ids)

        await self._write(work, [trigger.key for trigger in met])

    async def _write(self, work: Callable[[Writing], None], settled: Iterable[str] = ()) -> None:
        """Whatever a book reads is stored again, so all that still waits is learnt again."""
        instrument, revision, trails = self.instrument, self.revision, list(self._moved.values())

        def whole(writing: Writing) -> None:
            save_trails(writing, instrument, trails)
            work(writing)

        await write(self._database, self._clock, whole)
        self._moved.clear()
        changes = await self._database.read(lambda db: changes_after(db, instrument.id, revision))
        for key in settled:
            self._forget(key)
        self._learn(*changes)

    async def _check_splits(self, fresh_ms: int) -> None:
        """Before any price of a new day is judged: old orders are in the old day's units."""
        instrument = self.instrument
        splits = await self._parts[SplitNews].since(instrument, self._cursor.split_ms, fresh_ms)

        def work(writing: Writing) -> None:
            split_ms = cursor_of(writing.connection, instrument.id).split_ms
            for split in splits:
                if split.opens_ms > split_ms:
                    apply_split(writing, instrument, split)
                    self._move_cursor(writing, split_ms=split.opens_ms)

        if splits:
            await self._write(work)
            self._recent.clear()

    def _move_cursor(self, writing: Writing, **cursor: int) -> None:
        moved = update(markets).filter_by(instrument=self.instrument.id).values(cursor)
        writing.connection.execute(moved)
