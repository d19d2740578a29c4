"""A perpetual's liquidations, and the times for which they are all known."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from typing import Any, NamedTuple

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.parts import Parts
from tapeline.core.ranges import Ranges
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, MINUTE_MS, SECOND_MS, iso
from tapeline.fields.field import Query
from tapeline.fields.recorder import Recorder, Recording, recording, register
from tapeline.fields.venues.open_interest import market_named
from tapeline.market.flow import FlowReader
from tapeline.net import failures

_SILENCE_S = 45
"""Each stream shows a sign of life more often than this."""
_KEEP_EVENTS_MS = 5 * SECOND_MS
_STREAMED = ("BINANCE", "BYBIT")


class Heard(NamedTuple):
    rows: Series
    coverage: Ranges
    failure: TapelineError | None
    said: dict[str, Any]


async def _follow(parts: Parts, target: str) -> None:
    """Until the stream ends; the recorder's next round starts it again."""
    market, clock = await market_named(parts, target), parts[Clock]
    stream = parts[FlowReader].flow(market).liquidation_stream(market)
    pending: list[Series] = []
    since_ms = heard_ms = None

    async def keep() -> None:
        nonlocal since_ms
        assert since_ms is not None and heard_ms is not None
        rows, covered = Series.joined(pending), (since_ms, heard_ms)
        pending.clear()
        since_ms = heard_ms
        rows = rows.take(rows.time.argsort(kind="stable"))
        await parts[Recorder].keep(_streamed, target, rows, covered)

    try:
        async with aclosing(stream):
            while True:
                with failures.parsing(target):
                    async with asyncio.timeout(_SILENCE_S):
                        rows = await anext(stream)
                heard_ms = clock.now_ms()
                since_ms = since_ms or heard_ms
                pending += [rows] if len(rows) else []
                is_new_minute = heard_ms // MINUTE_MS > since_ms // MINUTE_MS
                if is_new_minute or (pending and heard_ms - since_ms >= _KEEP_EVENTS_MS):
                    await keep()
    finally:
        if since_ms is not None:
            await keep()


def _perpetuals_of(*venues: str) -> Callable[[Instrument], list[str]]:
    return lambda one: [one.id] if one.kind == "perpetual" and one.venue in venues else []


_streamed = register(
    Recording(name="liquidations", follow=_follow, targets_of=_perpetuals_of(*_STREAMED))
)


@recording(every_s=3600, targets_of=_perpetuals_of("OKX"))
async def listed_liquidations(parts: Parts, target: str) -> Series:
    """OKX lists less than a day's, so they are read into the history before they go."""
    now_ms = parts[Clock].now_ms()
    market = await market_named(parts, target)
    await parts[FlowReader].liquidations(market, now_ms - DAY_MS, now_ms)
    return Series.empty()


async def liquidations_of(query: Query, market: Instrument, start_ms: int, end_ms: int) -> Heard:
    reader, recorder = query.parts[FlowReader], query.parts[Recorder]
    flow, end_ms = reader.flow(market), min(end_ms, query.at_ms + 1)
    said: dict[str, Any] = {} if flow.has_all_liquidations else {"is_lower_bound": True}
    if flow.streams_liquidations:
        found = await recorder.read(_streamed, market.id, start_ms, end_ms)
        return Heard(found.rows, found.coverage, None, found.provenance() | said)
    if flow.liquidations(market) is None:
        return Heard(Series.empty(), (), None, {"note": "Its venue publishes no liquidations."})
    await recorder.want(listed_liquidations, market.id)
    loaded = await reader.liquidations(market, start_ms, end_ms)
    if coverage := loaded.holding.coverage:
        said["recorded_since"] = iso(coverage[0][0])
    return Heard(loaded.rows, coverage, loaded.failure, said)
