"""Made-up order flow for `SIM:` markets. Any window of it draws the same numbers."""

import numpy as np

from tapeline.core.instrument import Instrument
from tapeline.core.interval import MINUTE, Interval
from tapeline.core.series import Floats, Series, Times
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, WEEK_MS
from tapeline.sources.flow.flow import Book, Feed, Flow, NextFunding
from tapeline.sources.sim.markets import LISTED_MS, PROFILES
from tapeline.sources.sim.noise import shocks, uniform
from tapeline.sources.sim.source import Simulated

_PERIOD_MS = 8 * HOUR_MS
_TRADE_EVERY_MS = 250
_PAGE_ROWS = 20_000


class SimulatedFlow(Flow[Simulated]):
    async def book(self, instrument: Instrument) -> Book:
        now_ms, profile = self.clock.now_ms(), PROFILES[instrument.asset]
        price = (await self._minutes(instrument, now_ms, now_ms + 1))["close"][-1]
        tick = instrument.tick or 0
        ticks = np.unique(np.rint(np.geomspace(1, 0.15 * price / tick, 400)))

        def side(sign: int) -> Floats:
            draws = uniform(
                f"{instrument.id} book {sign}", now_ms // 1000 * 1000 + np.arange(len(ticks))
            )
            quantity = (0.5 + draws) * profile.daily_turnover / price / 10_000
            prices = np.round(price + sign * ticks * tick, profile.price_decimals)
            return np.column_stack([prices, np.round(quantity, profile.volume_decimals)])

        return Book(side(-1), side(1))

    async def trades(self, instrument: Instrument, count: int, until_ms: int | None) -> Series:
        end_ms = min(until_ms or self.clock.now_ms(), self.clock.now_ms()) + 1
        times = _grid(end_ms - count * _TRADE_EVERY_MS, end_ms, _TRADE_EVERY_MS)
        rows = await self._events(instrument, "trade", times, 1 / 300_000)
        sides = np.rint(uniform(f"{instrument.id} side", rows.time))
        ids = rows.time / _TRADE_EVERY_MS
        return Series(rows.time, rows.time, {**rows.columns, "id": ids, "is_buy": sides})

    def funding(self, instrument: Instrument) -> Feed:
        async def rows(start_ms: int, end_ms: int) -> Series:
            times = _grid(start_ms, min(end_ms, self.clock.now_ms() + 1), _PERIOD_MS)
            return Series(times, times, {"rate": _rates(instrument, times)})

        return Feed(rows, _PAGE_ROWS * _PERIOD_MS)

    async def next_funding(self, instrument: Instrument) -> NextFunding:
        time_ms = (self.clock.now_ms() // _PERIOD_MS + 1) * _PERIOD_MS
        return NextFunding(time_ms, float(_rates(instrument, np.array([time_ms]))[0]), 8)

    async def current_open_interest(self, instrument: Instrument) -> float:
        return float(_open_interest(instrument, np.array([self.clock.now_ms()]))[0])

    def open_interest(self, instrument: Instrument, interval: Interval) -> Feed:
        async def rows(start_ms: int, end_ms: int) -> Series:
            times = _grid(start_ms, end_ms, interval.ms)
            ends = times + interval.ms
            return Series(times, ends, {"oi": _open_interest(instrument, ends)})

        return Feed(rows, _PAGE_ROWS * interval.ms)

    def positioning(self, instrument: Instrument, interval: Interval) -> Feed:
        async def rows(start_ms: int, end_ms: int) -> Series:
            times = _grid(start_ms, end_ms, interval.ms)
            ends = times + interval.ms
            columns = {
                name: np.round(1.3 * np.exp(0.25 * _drift(f"{instrument.id} {name}", ends)), 4)
                for name in ("account_ratio", "top_account_ratio", "top_position_ratio")
            }
            return Series(times, ends, columns)

        return Feed(rows, _PAGE_ROWS * interval.ms)

    def liquidations(self, instrument: Instrument) -> Feed:
        async def rows(start_ms: int, end_ms: int) -> Series:
            times = _grid(start_ms, end_ms, MINUTE_MS)
            times = times[uniform(f"{instrument.id} liquidated", times) < 0.3]
            found = await self._events(instrument, "liquidation", times, 1 / 60_000)
            sides = np.rint(uniform(f"{instrument.id} position", found.time))
            return Series(found.time, found.time, {**found.columns, "is_long": sides})

        return Feed(rows, 10 * DAY_MS, 120 * DAY_MS)

    async def _minutes(self, instrument: Instrument, start_ms: int, end_ms: int) -> Series:
        return await self.source.bars(instrument, MINUTE, start_ms - MINUTE_MS, end_ms)

    async def _events(
        self, instrument: Instrument, kind: str, times: Times, share: float
    ) -> Series:
        """At their minute's open, with a heavy tail around `share` of a day's turnover."""
        if not len(times):
            return Series.empty()
        bars = await self._minutes(instrument, int(times[0]), int(times[-1]) + 1)
        profile, prices = PROFILES[instrument.asset], bars["open"]
        prices = prices[bars.time.searchsorted(times, side="right") - 1]
        value = (
            share * profile.daily_turnover * np.exp(1.2 * shocks(f"{instrument.id} {kind}", times))
        )
        quantity = np.maximum(
            np.round(value / prices, profile.volume_decimals), instrument.lot or 0
        )
        return Series(times, times, {"price": prices, "quantity": quantity})


def _grid(start_ms: int, end_ms: int, step_ms: int) -> Times:
    return np.arange(-(-max(start_ms, LISTED_MS) // step_ms) * step_ms, end_ms, step_ms)


def _drift(name: str, times: Times) -> Floats:
    """A smooth wander of about unit size."""
    total = np.zeros(len(times))
    for span_ms, weight in ((4 * WEEK_MS, 0.8), (2 * DAY_MS, 0.5), (HOUR_MS, 0.05)):
        knots, along = times // span_ms * span_ms, times % span_ms / span_ms
        before, after = (shocks(f"{name} {span_ms}", at) for at in (knots, knots + span_ms))
        total += weight * (before + (after - before) * along)
    return total


def _rates(instrument: Instrument, times: Times) -> Floats:
    return np.round(0.0001 * (0.8 + _drift(f"{instrument.id} funding", times)), 8)


def _open_interest(instrument: Instrument, times: Times) -> Floats:
    profile = PROFILES[instrument.asset]
    usual = 3 * profile.daily_turnover / profile.price
    return np.round(usual * np.exp(0.12 * _drift(f"{instrument.id} oi", times)), 3)
