"""The splits that a stock's source reports, each with the instant at which it took effect."""

from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from tapeline.core.clock import Clock
from tapeline.core.instrument import Instrument
from tapeline.core.interval import DAY
from tapeline.core.parts import Parts
from tapeline.core.times import DAY_MS, MINUTE_MS
from tapeline.market.directory import Directory


class StockSplit(NamedTuple):
    day_ms: int
    opens_ms: int
    ratio: float


class _Heard(NamedTuple):
    since_ms: int
    asked_ms: int
    splits: list[StockSplit]


class SplitNews:
    def __init__(self, parts: Parts) -> None:
        self._sources, self._clock = parts[Directory].sources, parts[Clock]
        self._heard: LRUCache[str, _Heard] = LRUCache(5000)

    async def since(
        self, instrument: Instrument, since_ms: int, fresh_ms: int = 30 * MINUTE_MS
    ) -> list[StockSplit]:
        """Oldest first. The source is asked anew at each open, and when its answer is not fresh."""
        if instrument.adjustment != "splits":
            return []
        now_ms, calendar = self._clock.now_ms(), instrument.calendar
        days = np.array([calendar.bar_at(now_ms, DAY)[0]])
        opens = calendar.session_opens(np.append(calendar.last_day_before(days), days))
        if (opened_ms := int(opens[opens <= now_ms][-1])) <= since_ms:
            return []
        heard = self._heard.get(instrument.id)
        if (
            not heard
            or heard.since_ms > since_ms
            or heard.asked_ms < max(opened_ms, now_ms - fresh_ms)
        ):
            found = await self._sources[instrument.source].splits(instrument, since_ms - 2 * DAY_MS)
            opens = calendar.session_opens(np.array([each.time_ms for each in found], np.int64))
            pairs = zip(found, opens.tolist(), strict=True)
            splits = [StockSplit(each.time_ms, opens_ms, each.ratio) for each, opens_ms in pairs]
            heard = self._heard[instrument.id] = _Heard(since_ms, now_ms, splits)
        return [each for each in heard.splits if since_ms < each.opens_ms <= now_ms]
