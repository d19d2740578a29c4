"""The `SIM:` source."""

import asyncio

from tapeline.core.clock import Clock
from tapeline.core.instrument import Instrument
from tapeline.core.interval import DAY, HOUR, MINUTE, Interval
from tapeline.core.series import PRICE_COLUMNS, Series
from tapeline.sources.sim.markets import PROFILES, listing
from tapeline.sources.sim.paths import bars_until
from tapeline.sources.source import Paging, Source

_PAGE_BARS = 20_000


class Simulated(Source):
    name = "sim"
    venue = "SIM"
    settle_ms = 0
    polls_per_second = 30

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.intervals = {each: Paging(_PAGE_BARS * each.ms) for each in (MINUTE, HOUR, DAY)}

    async def instruments(self) -> list[Instrument]:
        return listing()

    async def bars(
        self, instrument: Instrument, interval: Interval, start_ms: int, end_ms: int
    ) -> Series:
        now_ms = self._clock.now_ms()
        return await asyncio.to_thread(
            simulated_bars, instrument, interval, start_ms, end_ms, now_ms
        )


def simulated_bars(
    instrument: Instrument, interval: Interval, start_ms: int, end_ms: int, now_ms: int
) -> Series:
    bars = bars_until(instrument, interval, start_ms, end_ms, now_ms)
    profile = PROFILES[instrument.asset]
    lots = 10**profile.volume_decimals
    columns = {name: bars[name] / 10**profile.price_decimals for name in PRICE_COLUMNS}
    columns["volume"] = (bars["bought"] + bars["sold"]) / lots
    if instrument.order_flow:
        columns |= {"buy_volume": bars["bought"] / lots, "trades": bars["trades"]}
    return Series(bars.time, bars.available, columns)
