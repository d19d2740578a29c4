"""A perpetual's open interest: what its venue serves, `sync` has stored, and the recorder keeps."""

from dataclasses import replace

import numpy as np

from tapeline.core.caller import OWNER
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.parts import Parts
from tapeline.core.series import Floats, Series
from tapeline.core.times import DAY_MS, MINUTE_MS
from tapeline.fields.buckets import last_per_bucket
from tapeline.fields.field import Query, Unavailable
from tapeline.fields.recorder import Recorder, recording
from tapeline.fields.venues.lineup import Held, Lineup, ask_markets, reach_back, values_at
from tapeline.market.flow import FlowReader, State
from tapeline.market.symbols import Symbols
from tapeline.market.venues import Answers

_AT_THE_END_MS = 5 * MINUTE_MS
"""A reading stands for a bucket's end if it is no older than this."""
_SYNC_NOTE = "No rows in this window. `tapeline sync` stores older ones from Binance's archive."


def perpetual_ids(instrument: Instrument) -> list[str]:
    return [instrument.id] if instrument.kind == "perpetual" else []


async def market_named(parts: Parts, instrument_id: str) -> Instrument:
    return (await parts[Symbols].resolve(instrument_id, OWNER)).instrument


@recording(targets_of=perpetual_ids)
async def open_interest(parts: Parts, target: str) -> Series:
    value = await parts[FlowReader].open_interest(await market_named(parts, target))
    times = np.array([parts[Clock].now_ms()])
    return Series(times, times, {"oi": np.array([value])})


async def market_states(query: Query, state: State, market: Instrument) -> Held:
    interval, reader, recorder = query.interval, query.parts[FlowReader], query.parts[Recorder]

    async def served(start_ms: int, end_ms: int) -> Held:
        loaded = await reader.states(state, market, interval, start_ms, end_ms)
        said = {"note": _SYNC_NOTE} if market.venue == "BINANCE" and not len(loaded.rows) else {}
        return Held(loaded.rows, loaded.failure, loaded.holding.first_ms, loaded.gaps, said)

    async def recorded(start_ms: int, end_ms: int) -> Held:
        found = await recorder.read(open_interest, market.id, start_ms, end_ms)
        rows = _at_bucket_ends(found.rows, interval)
        return Held(rows, None, found.since_ms, said=found.provenance())

    async def both(start_ms: int, end_ms: int) -> Held:
        """The recording stands in where the venue no longer serves its rows."""
        await recorder.want(open_interest, market.id)
        held = await served(start_ms, end_ms)
        if lost := [end for start, end in held.unknown if start < query.at_ms - 2 * DAY_MS]:
            older = await recorded(start_ms, lost[-1] // interval.ms * interval.ms + interval.ms)
            firsts = [each for each in (held.first_ms, older.first_ms) if each is not None]
            held = held._replace(
                rows=older.rows.merged(held.rows), first_ms=min(firsts, default=None)
            )
        return held._replace(unknown=())

    load = served
    if state == "open_interest":
        load = both if reader.flow(market).open_interest(market, interval) else recorded
    return await reach_back(query, interval.ms, load, None if load is recorded else market)


def _at_bucket_ends(readings: Series, interval: Interval) -> Series:
    is_late = interval.ms - readings.time % interval.ms <= _AT_THE_END_MS
    return last_per_bucket(readings.take(is_late), interval)


async def all_states(query: Query, state: State) -> Answers[Held]:
    return await ask_markets(query, "futures", lambda market: market_states(query, state, market))


async def open_interest_weights(query: Query) -> dict[Instrument, Series]:
    """Each perpetual's open interest in the query's buckets, for those that have any."""
    try:
        answers = await all_states(replace(query, live=False), "open_interest")
    except (TapelineError, Unavailable):
        return {}
    return {market: held.rows for market, held in answers.given.items()}


def known_weights(lineup: Lineup, found: dict[Instrument, Series]) -> dict[Instrument, Floats]:
    """Open interest for the markets that have it for every row: at its end, or else its start."""
    weights = {}
    for market in lineup.markets:
        rows = found.get(market, Series.empty())
        by_end = Series(rows.available, rows.available, rows.columns)
        at_end = values_at(by_end, "oi", lineup.rows.available)
        values = np.where(np.isnan(at_end), values_at(by_end, "oi", lineup.rows.time), at_end)
        if not np.isnan(values).any():
            weights[market] = values * lineup.scale(market)
    return weights


def weigh(
    lineup: Lineup, found: dict[Instrument, Series]
) -> tuple[Lineup, dict[Instrument, Floats] | None]:
    """The markets that can be weighed by open interest; all, and None, if the first cannot."""
    weights = known_weights(lineup, found)
    if next(iter(lineup.markets)) not in weights:
        return lineup, None
    return lineup.only(weights, "It has no open interest to weigh these rows by."), weights
