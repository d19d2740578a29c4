"""`tapeline sync`: history stored ahead of need, one step in each call."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Annotated, Any, get_args

import numpy as np
from pydantic import Field

from tapeline.core.errors import Problem, TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import HOUR
from tapeline.core.ranges import Range
from tapeline.core.times import DAY_MS, iso
from tapeline.market.backfill import Backfill, Dataset
from tapeline.market.directory import Directory
from tapeline.market.symbols import Symbols
from tapeline.market.venues import Venues, no_question
from tapeline.operations.arguments import Arguments, Instant, Offset, Symbol, Timeframe
from tapeline.operations.registry import Call, operation


class SyncArguments(Arguments):
    symbol: Symbol
    timeframe: Annotated[Timeframe, Field(description="Of the bars")] = HOUR
    since: Annotated[Instant | None, Field(description="A year ago if not given")] = None
    until: Instant | None = None
    data: Annotated[list[Dataset], Field(min_length=1, max_length=3)] = list(get_args(Dataset))
    cursor: Offset = 0

    def problems(self, now_ms: int) -> Iterable[Problem]:
        if self.since is not None and self.since >= min(now_ms, self.until or now_ms):
            yield Problem("since", "It must be before now and `until`.", "invalid_time_range")


@operation(
    route="POST /v1/sync",
    scope="market:write",
    effect="set",
    open_world=True,
    heavy=True,
    example={"symbol": "BTCUSDT", "since": "3d"},
)
async def sync_history(call: Call, args: SyncArguments) -> dict[str, Any]:
    """Store a market's bars, and its perpetual's funding and open interest. Each call does one
    step, newest first: repeat it with the arguments in `next` until that is null."""
    parts, plan, now_ms = call.parts, call.caller.plan, call.now_ms()
    until_ms = min(now_ms, args.until or now_ms)
    since_ms = until_ms - 365 * DAY_MS if args.since is None else args.since
    plan.check_history(args.timeframe, now_ms, since_ms=since_ms)
    resolved = await parts[Symbols].resolve(args.symbol, call.account)
    own = resolved.instrument
    source = parts[Directory].sources.get(own.source)
    if source is None:
        raise TapelineError("invalid_symbol", f"{own.id} is imported: it has no source to ask.")
    if args.cursor == 0 and (first_ms := await source.first_bar_ms(own)) is not None:
        since_ms = min(max(since_ms, first_ms), until_ms - 1)
    steps: list[tuple[Dataset, Instrument, Range]] = []
    skipped = {}
    if "bars" in args.data:
        months = 1 if args.timeframe < HOUR else 12
        steps += [("bars", own, span) for span in _spans(since_ms, until_ms, months)]
    if derivatives := [name for name in dict.fromkeys(args.data) if name != "bars"]:
        listed = await parts[Venues].ask(resolved._replace(is_bare=False), "futures", no_question)
        for name in derivatives:
            if not plan.has_family("derivatives") or not listed.given:
                why = next((error.message for error in listed.failed.values()), None)
                skipped[name] = (
                    why or f"{own.id} has no perpetual on its venue, or none in this plan."
                )
                continue
            spans = _spans(since_ms, until_ms, 12 if name == "funding" else 1)
            steps += [(name, next(iter(listed.given)), span) for span in spans]
    answer: dict[str, Any] = {"instrument": own.id, "steps": len(steps), "step": None, "next": None}
    if args.cursor < len(steps):
        answer["step"] = await _take(call, args, *steps[args.cursor])
    if args.cursor + 1 < len(steps):
        window = {"since": iso(since_ms), "until": iso(until_ms), "cursor": str(args.cursor + 1)}
        answer["next"] = {"symbol": own.id, "timeframe": str(args.timeframe), "data": args.data}
        answer["next"] |= window
    return answer | {"skipped": skipped}


async def _take(
    call: Call, args: SyncArguments, name: Dataset, market: Instrument, span: Range
) -> dict[str, Any]:
    backfill = call.parts[Backfill]
    if name == "bars":
        rows = await backfill.bars(market, args.timeframe, span)
    else:
        rows = await (backfill.funding if name == "funding" else backfill.open_interest)(
            market, span
        )
    return {
        "data": name,
        "market": market.id,
        "from": iso(span[0]),
        "to": iso(span[1]),
        "rows": rows,
    }


def _spans(since_ms: int, until_ms: int, months: int) -> list[Range]:
    """Cut where a month begins, newest first."""
    first, last = np.array([since_ms, until_ms], "datetime64[ms]").astype("datetime64[M]")
    starts = np.arange(first.astype(int), last.astype(int) + 1, months).astype("datetime64[M]")
    cuts = starts.astype("datetime64[ms]").astype(np.int64).tolist()
    return list(pairwise([since_ms, *(c for c in cuts if since_ms < c < until_ms), until_ms]))[::-1]
