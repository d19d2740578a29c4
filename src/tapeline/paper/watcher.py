"""Keeps markets settled: from live feeds in the process that watches, and on demand elsewhere."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from sqlalchemy import bindparam, select

from tapeline.core.caller import OWNER
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.core.tasks import SharedTasks
from tapeline.core.times import SECOND_MS
from tapeline.market.live.health import reason_for
from tapeline.market.symbols import Symbols
from tapeline.net.retry import Backoff
from tapeline.paper.cursors import save_checkpoint
from tapeline.paper.market import Market
from tapeline.paper.writing import PAPER, Writing, write
from tapeline.store.database import Database
from tapeline.store.tables.paper import books, markets, orders, positions

log = logging.getLogger(__name__)

CHECKPOINT_S = 5
BEHIND_MS = 3 * CHECKPOINT_S * SECOND_MS
_SETTLING_S = 10
_WATCHED = select(*markets.c["instrument", "revision", "checked_ms"]).where(markets.c.is_watched)
_BOOK = select(books.c.id).filter_by(account=bindparam("account"), name=bindparam("name"))
_KEY = {"instrument": markets.c.instrument, "book_id": _BOOK.scalar_subquery()}
_OF_BOOK = _WATCHED.where(
    select(orders.c.id).filter_by(**_KEY, is_open=True).exists()
    | select(positions.c.book_id).filter_by(**_KEY).exists()
)


class OrderWatcher:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._database, self._clock = parts, parts[Database], parts[Clock]
        self.markets: dict[str, Market] = {}
        self._following: dict[str, asyncio.Task[None]] = {}
        self._catching_up = SharedTasks()
        self._changed = asyncio.Event()
        self._database.changes.watch(PAPER, self._changed.set)

    async def run(self) -> None:
        """For as long as this is the process that watches."""
        now, due_s = asyncio.get_running_loop().time, 0.0
        try:
            while True:
                self._changed.clear()
                try:
                    if now() >= due_s:
                        due_s = now() + CHECKPOINT_S
                        await self._checkpoint()
                    await self._follow_markets()
                except Exception as error:
                    log.warning("Watching paper orders goes on. %s", reason_for(error))
                with suppress(TimeoutError):
                    async with asyncio.timeout(due_s - now()):
                        await self._changed.wait()
        finally:
            await self._stop(list(self._following))

    async def settle(self, account: str, book: str) -> list[str]:
        """Bring a book's markets up to now, before a caller sees or changes it.

        Gives a warning for each that could not be.
        """
        key = {"account": account, "name": book}
        rows = await self._database.read(lambda db: db.execute(_OF_BOOK, key).all())
        found = await asyncio.gather(*(self._settle(row[0], row.checked_ms) for row in rows))
        return [warning for warning in found if warning]

    async def watched(self) -> dict[str, int]:
        """The markets that an order or a position waits on, each with its revision."""
        rows = await self._database.read(lambda db: db.execute(_WATCHED).all())
        return {row.instrument: row.revision for row in rows}

    async def aclose(self) -> None:
        await self._catching_up.aclose()

    async def _settle(self, instrument_id: str, checked_ms: int) -> str | None:
        market = self.markets.get(instrument_id)
        if market and market.is_current:
            # Apart from the caller, who may give up while a fill is being written.
            work = self._catching_up.join(object(), partial(self._drain, market))
        elif self._clock.now_ms() - checked_ms > BEHIND_MS:
            key = (instrument_id, self._clock.now_ms() // SECOND_MS)
            work = self._catching_up.join(key, partial(self._catch_up, instrument_id))
        else:
            return None
        try:
            async with asyncio.timeout(_SETTLING_S):
                await work
        except TapelineError as error:
            return f"{instrument_id} is not settled up to now. {error.message}"
        except TimeoutError:
            return f"{instrument_id} is not settled up to now. Its bars are still being fetched."
        return None

    async def _drain(self, market: Market) -> None:
        now_ms = self._clock.now_ms()
        await market.settle()
        await market.pay_funding(now_ms)

    async def _catch_up(self, instrument_id: str) -> None:
        await (await self._market(instrument_id)).catch_up()

    async def _market(self, instrument_id: str) -> Market:
        resolved = await self._parts[Symbols].resolve(instrument_id, OWNER)
        return Market(self._parts, resolved.instrument)

    async def _follow_markets(self) -> None:
        watched = await self.watched()
        await self._stop(self._following.keys() - watched.keys())
        for instrument_id, revision in watched.items():
            if instrument_id not in self._following:
                self._following[instrument_id] = asyncio.create_task(self._follow(instrument_id))
            elif (market := self.markets.get(instrument_id)) and market.revision < revision:
                market.wake.set()

    async def _follow(self, instrument_id: str) -> None:
        backoff = Backoff()
        while True:
            try:
                if instrument_id not in self.markets:
                    self.markets[instrument_id] = await self._market(instrument_id)
                market = self.markets[instrument_id]
                market.wake.clear()
                await market.settle(listens=True)
                if market.is_current:
                    self._catching_up.start(market, partial(self._fund, market))
                backoff.reset()
                await market.wake.wait()
            except Exception as error:
                log.warning("Paper orders on %s wait. %s", instrument_id, reason_for(error))
                await asyncio.sleep(backoff.next_s())

    async def _fund(self, market: Market) -> None:
        """Apart from the fills, which must not wait for it."""
        try:
            await market.pay_funding(self._clock.now_ms())
        except Exception as error:
            log.info("Funding of %s waits. %s", market.instrument.id, reason_for(error))

    async def _checkpoint(self) -> None:
        taken = [it for market in self.markets.values() if (it := market.checkpoint())]

        def work(writing: Writing) -> None:
            for checkpoint in taken:
                save_checkpoint(writing, checkpoint)

        if taken:
            await write(self._database, self._clock, work)
        for market in self.markets.values():
            market.wake.set()  # Funding and splits come with no trade.

    async def _stop(self, instrument_ids: Iterable[str]) -> None:
        tasks = []
        for instrument_id in instrument_ids:
            tasks.append(self._following.pop(instrument_id))
            tasks[-1].cancel()
            if market := self.markets.pop(instrument_id, None):
                market.close()
        await asyncio.gather(*tasks, return_exceptions=True)
