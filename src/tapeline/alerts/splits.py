"""A stock's levels follow its splits, or a 4-for-1 split would look like a fall of 75 %."""

import asyncio
import math

import numpy as np

from tapeline.alerts.feed import Shift
from tapeline.alerts.prices import Levels, PriceFeed
from tapeline.core.times import DAY_MS
from tapeline.market.directory import Directory
from tapeline.market.live import Gap, TradeWatch
from tapeline.market.live.health import reason_for
from tapeline.net.retry import Backoff

_JUMP = 0.15


class SplitAwareFeed(PriceFeed):
    """Asks for splits before it judges a day's first price, or one that has jumped."""

    def __init__(self, name: str, shift: Shift) -> None:
        super().__init__(name, shift)
        self._held: list[tuple[float, int]] = []
        self._last = (0.0, 0)
        self._checking: asyncio.Task[None] | None = None

    @property
    def until_ms(self) -> int:
        return min([super().until_ms, *(time_ms for _, time_ms in self._held[:1])])

    def close(self) -> None:
        super().close()
        if self._checking:
            self._checking.cancel()

    def _open(self) -> TradeWatch:
        if self.instrument.adjustment != "splits":
            return super()._open()
        return self._listen(self._on_trade_checked, self._on_gap_checked)

    def _on_trade_checked(self, price: float, time_ms: int) -> None:
        (before, day), self._last = self._last, (price, time_ms // DAY_MS)
        is_suspect = day != self._last[1] or abs(price - before) > _JUMP * before
        if not (self._held or is_suspect):
            return self.on_trade(price, time_ms)
        if not self._held:
            self._checking = asyncio.create_task(self._check_and_release())
        self._held.append((price, time_ms))

    async def _on_gap_checked(self, gap: Gap) -> None:
        await self._rescale()
        await self.on_gap(gap)

    async def _check_and_release(self) -> None:
        backoff = Backoff()
        while True:
            try:
                await self._rescale()
                break
            except Exception as error:
                self._failure = f"Prices wait for a check for splits. {reason_for(error)}"
                await asyncio.sleep(backoff.next_s())
        held, self._held, self._failure = self._held, [], None
        for price, time_ms in held:
            self.on_trade(price, time_ms)

    async def _rescale(self) -> None:
        now_ms, instrument = self._clock.now_ms(), self.instrument
        oldest_ms = min((arm.rule.condition_set_ms for arm in self.arms), default=now_ms)
        source = self._shift.parts[Directory].sources[instrument.source]
        splits = await source.splits(instrument, oldest_ms - DAY_MS)
        days = np.array([split.time_ms for split in splits], np.int64)
        opened = list(zip(instrument.calendar.session_opens(days).tolist(), splits, strict=True))
        self._levels = Levels()
        for arm in self.arms:
            set_ms = arm.rule.condition_set_ms
            arm.split_ratio = math.prod(
                it.ratio for at_ms, it in opened if set_ms < at_ms <= now_ms
            )
            self._levels.add(arm)
