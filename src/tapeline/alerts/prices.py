"""Price alerts on one market. A trade that reaches no level costs two comparisons."""

import math
from collections import deque
from heapq import heapify, heappop, heappush
from itertools import count

from tapeline.alerts.feed import Feed, Shift
from tapeline.alerts.firings import price_firing
from tapeline.alerts.rules import Arm
from tapeline.core.series import PRICE_COLUMNS
from tapeline.market.live import Gap, TradeWatch
from tapeline.market.live.prices import OnGap, OnTrade

_RECENT_TRADES = 2000
_CONNECTING_MS = 2_000
"""What is found this soon after an alert was set is not late, though it came from a bar."""


class Levels:
    """Arms by the price that changes their state: one heap for rises, one for falls."""

    def __init__(self) -> None:
        self._rising: list[tuple[float, int, Arm]] = []
        self._falling: list[tuple[float, int, Arm]] = []
        self._order = count()

    def __len__(self) -> int:
        return len(self._rising) + len(self._falling)

    def add(self, arm: Arm) -> None:
        level = arm.level
        sign = 1 if (level.kind == "price_above") == arm.is_armed else -1
        key = sign * level.threshold
        # To re-arm, the price must leave the level, not only touch it.
        key = key if arm.is_armed else math.nextafter(key, math.inf)
        heappush(self._rising if sign == 1 else self._falling, (key, next(self._order), arm))

    def is_reached(self, low: float, high: float) -> bool:
        rising, falling = self._rising, self._falling
        return bool((rising and rising[0][0] <= high) or (falling and falling[0][0] <= -low))

    def take(self, low: float, high: float) -> list[Arm]:
        """Remove the arms that a price in this range reaches, nearest first."""
        taken = []
        for heap, reach in ((self._rising, high), (self._falling, -low)):
            while heap and heap[0][0] <= reach:
                taken.append(heappop(heap)[2])
        return [arm for arm in taken if not arm.is_dropped]

    def sweep(self) -> None:
        for heap in (self._rising, self._falling):
            heap[:] = [each for each in heap if not each[2].is_dropped]
            heapify(heap)


class PriceFeed(Feed):
    _watch: TradeWatch | None

    def __init__(self, name: str, shift: Shift) -> None:
        super().__init__(name, shift)
        self._levels = Levels()
        self._recent: deque[tuple[float, int]] = deque(maxlen=_RECENT_TRADES)

    @property
    def until_ms(self) -> int:
        return self._watch.heard_until_ms if self._watch else self._from_ms or 0

    def add(self, arm: Arm, from_ms: int) -> None:
        super().add(arm, from_ms)
        # Trades went by between its commit and now.
        for price, time_ms in self._trades_after(arm.since_ms):
            self._step(arm, price, time_ms, late=self._is_late(time_ms))
        self._put_back(arm)

    def remove(self, arm: Arm) -> None:
        super().remove(arm)
        if len(self._levels) > 2 * len(self.arms) + 100:
            self._levels.sweep()

    def on_trade(self, price: float, time_ms: int) -> None:
        self._recent.append((price, time_ms))
        if not self._levels.is_reached(price, price):
            return
        late = self._is_late(time_ms)
        # A stream's trade is new whatever the venue's clock says; a poll may show an old one.
        is_streamed = self._watch is not None and self._watch.health().state == "live"
        for arm in self._levels.take(price, price):
            is_untouched = arm.is_armed and not arm.fired_count
            if time_ms >= min(arm.since_ms, arm.bars_from_ms) or (is_streamed and is_untouched):
                self._step(arm, price, time_ms, late=late)
            self._put_back(arm)

    async def on_gap(self, gap: Gap) -> None:
        bars, now_ms = gap.bars, self._clock.now_ms()
        self.evaluated_ms = max(self.evaluated_ms or 0, gap.end_ms)
        columns = (bars.time, bars.available, *(bars[name] for name in PRICE_COLUMNS))
        for opened_ms, closes_ms, first, high, low, last in zip(
            *(c.tolist() for c in columns), strict=True
        ):
            if not self._levels.is_reached(low, high):
                continue
            path = (first, low, high, last) if last >= first else (first, high, low, last)
            for arm in self._levels.take(low, high):
                if arm.since_ms < closes_ms and arm.since_ms <= gap.end_ms:
                    prices = path if opened_ms >= arm.bars_from_ms else (last,)
                    self._replay(
                        arm, prices, max(opened_ms, gap.start_ms), min(closes_ms - 1, now_ms)
                    )
                self._put_back(arm)

    def _open(self) -> TradeWatch:
        return self._listen(self.on_trade, self.on_gap)

    def _listen(self, on_trade: OnTrade, on_gap: OnGap) -> TradeWatch:
        # From just before, so that there is always a first gap, which tells the price.
        since_ms = min(self.until_ms, self._clock.now_ms() - 1)
        return self._feeds.trades(self.instrument, on_trade, on_gap, since_ms)

    def _trades_after(self, since_ms: int) -> list[tuple[float, int]]:
        if not self._recent or self._recent[-1][1] <= since_ms:
            return []
        return [trade for trade in self._recent if trade[1] > since_ms]

    def _replay(self, arm: Arm, prices: tuple[float, ...], from_ms: int, until_ms: int) -> None:
        """Go through a bar's prices. Whatever else the bar held is then behind the arm."""
        at_ms = max(from_ms, arm.since_ms)
        was_down = at_ms < self._shift.began_ms
        late = was_down or self._clock.now_ms() - arm.since_ms > _CONNECTING_MS
        for price in prices:
            self._step(arm, price, at_ms, until_ms, late=late, estimated=True)

    def _step(self, arm: Arm, price: float, at_ms: int, until_ms: int = 0, **marks: bool) -> None:
        if arm.is_done or arm.level.is_reached(price) != arm.is_armed:
            return
        if at_ms > arm.rule.expires_ms:
            return
        notices = []
        if arm.is_armed and arm.may_fire(at_ms):
            notices.append(price_firing(arm, price, at_ms, **marks))
            arm.count_firing(at_ms)
        arm.is_armed = not arm.is_armed
        arm.since_ms = max(arm.since_ms, at_ms, until_ms)
        arm.bars_from_ms = arm.since_ms + 1
        self._shift.ledger.note(arm, notices)

    def _put_back(self, arm: Arm) -> None:
        if arm.is_done:
            self._shift.on_done(arm)
        else:
            self._levels.add(arm)
