"""A pair's bars on each of its markets."""

from tapeline.core.instrument import Instrument
from tapeline.fields.field import Query
from tapeline.fields.venues.lineup import Held, ask_markets
from tapeline.market.bars import BarReader
from tapeline.market.reading import Bars
from tapeline.market.venues import Answers, Market


async def read_bars(query: Query, instrument: Instrument) -> Bars:
    return await query.parts[BarReader].read(
        instrument,
        query.interval,
        count=query.count,
        start_ms=query.start_ms,
        end_ms=query.end_ms,
        as_of_ms=query.as_of_ms,
        live=query.live,
    )


def held_bars(bars: Bars) -> Held:
    return Held(bars.series, bars.failure, None, bars.not_held, {}, bars.valid_until_ms)


async def market_bars(query: Query, market: Market) -> Answers[Held]:
    async def read(instrument: Instrument) -> Held:
        return held_bars(await read_bars(query, instrument))

    return await ask_markets(query, market, read)
