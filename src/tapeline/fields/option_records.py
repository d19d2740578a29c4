"""Reads the option chain, and records it at three depths: totals, expiries and every option."""

import math
from collections.abc import Iterable
from itertools import product
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from tapeline.core.clock import Clock
from tapeline.core.errors import Problem, UpstreamError, quoted
from tapeline.core.instrument import Instrument
from tapeline.core.parts import Parts
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS
from tapeline.fields.field import Asked, Query, Reading
from tapeline.fields.gauges import recorded_reading, shared_for_ms
from tapeline.fields.option_chain import YEAR_MS, per_expiry, totals
from tapeline.fields.published import one_row
from tapeline.fields.recorder import Recorded, Recorder, recording
from tapeline.market.publications import Publications
from tapeline.sources.datasets import Web, day_of
from tapeline.sources.publishers import deribit
from tapeline.sources.sim.markets import COINS

EXPIRES_AT_MS = 8 * HOUR_MS
_OLDEST_STAND_IN_MS = 2 * DAY_MS
"""A recorded chain that is older says too little of the time asked for."""


class Chain(NamedTuple):
    options: Series
    expiries: Series
    totals: Series

    @staticmethod
    def of(options: Series) -> "Chain":
        expiries, taken_ms = per_expiry(options), int(options.time[0])
        return Chain(options, expiries, one_row(taken_ms, taken_ms, totals(options, expiries)))


def check_asset(asked: Asked) -> Iterable[Problem]:
    if asked.name not in deribit.ASSETS:
        yield Problem("asset", f"Give BTC or ETH, not {quoted(asked.name)}.", "invalid_asset")


async def _current(parts: Parts, asset: str) -> Chain:
    publications = parts[Publications]

    async def ask(web: Web) -> Chain:
        if publications.is_simulated:
            return Chain.of(_simulated(asset, web.now_ms()))
        return Chain.of(await deribit.chain(web, asset))

    keep_ms = shared_for_ms(MINUTE_MS)
    return (await publications.recent(("options", asset), deribit.DERIBIT, keep_ms, ask))[1]


def _assets(instrument: Instrument) -> list[str]:
    is_coin = instrument.kind in ("spot", "perpetual")
    return [instrument.asset] if is_coin and instrument.asset in deribit.ASSETS else []


@recording(every_s=60, targets_of=_assets)
async def option_totals(parts: Parts, asset: str) -> Series:
    return (await _current(parts, asset)).totals


@recording(every_s=900, targets_of=_assets)
async def option_expiries(parts: Parts, asset: str) -> Series:
    return (await _current(parts, asset)).expiries


@recording(every_s=3600, targets_of=_assets)
async def option_chain(parts: Parts, asset: str) -> Series:
    return (await _current(parts, asset)).options


async def keep_recording(query: Query) -> str:
    """Asking for any options field records all of them. Returns the asset."""
    assert query.name is not None
    for one in (option_totals, option_expiries, option_chain):
        await query.parts[Recorder].want(one, query.name)
    return query.name


async def whole_chain(query: Query) -> tuple[Chain | None, Reading]:
    """The chain now, or the last one recorded by the query's time; and an empty reading of it."""
    asset, recorder, at_ms = await keep_recording(query), query.parts[Recorder], query.at_ms
    chain, failure = None, None
    if query.as_of_ms is None or query.as_of_ms >= query.parts[Clock].now_ms():
        try:
            chain = await _current(query.parts, asset)
        except UpstreamError as error:
            failure = error
    if chain:
        found = Recorded(chain.totals, None, (), None)
        await _keep_hourly(query.parts, asset, chain)
    else:
        found = await recorder.read(option_chain, asset, at_ms - _OLDEST_STAND_IN_MS, at_ms + 1)
        found = found._replace(failure=failure)
        if len(rows := found.rows):
            chain = Chain.of(rows.take(rows.time == rows.time[-1]))
        elif failure:
            raise failure
    reading = recorded_reading(query, found, deribit.DERIBIT, Reading(Series.empty(), {}))
    if found.since_ms is None:
        del reading.provenance["recorded_since"]
    return chain, reading


async def _keep_hourly(parts: Parts, asset: str, chain: Chain) -> None:
    """So that a chain is there for later calls, also where no recorder runs."""

    async def keep() -> None:
        for one, rows in zip((option_chain, option_expiries, option_totals), chain, strict=True):
            await parts[Recorder].keep(one, asset, rows)

    await parts[Publications].shared(("options kept", asset), HOUR_MS, keep)


def _simulated(asset: str, now_ms: int) -> Series:
    """A made-up smile around the demo's usual price."""
    price, rows, normal = COINS[asset].price, [], NormalDist()
    for days, step, is_call in product((1, 7, 21, 45, 90), range(-10, 11), (False, True)):
        expiry_ms, strike = day_of(now_ms) + days * DAY_MS + EXPIRES_AT_MS, price * (1 + step / 25)
        iv_pct = 50 - step / 4 + step**2 / 10
        spread = iv_pct / 100 * math.sqrt((expiry_ms - now_ms) / YEAR_MS)
        d1 = math.log(price / strike) / spread + spread / 2
        call = normal.cdf(d1) - strike / price * normal.cdf(d1 - spread)
        mark = max(0, call if is_call else call - 1 + strike / price)
        held = 9000 / (5 + abs(step - 3 if is_call else 2 * step + 6))
        quotes = (0.98 * mark, 1.02 * mark, mark)
        rows.append((expiry_ms, strike, is_call, held, held / 20, iv_pct, *quotes, price, price))
    times = np.full(len(rows), now_ms)
    return Series(times, times, dict(zip(deribit.CHAIN_COLUMNS, np.array(rows).T, strict=True)))
