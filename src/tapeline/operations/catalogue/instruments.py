"""`list_instruments`."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from tapeline.core.errors import TapelineError, did_you_mean, quoted
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.times import iso
from tapeline.market.directory import Directory
from tapeline.market.fetching import BARS
from tapeline.market.search import best_first, display_name, gather_instruments, is_crypto
from tapeline.market.symbols import Symbols
from tapeline.operations.arguments import Paged
from tapeline.operations.registry import Call, operation
from tapeline.store import series as stored
from tapeline.store.database import Database


class InstrumentsArguments(Paged):
    q: Annotated[str, Field(max_length=100, description="Part of a ticker or name")] = ""
    category: Literal["crypto", "stock", "fund", "index", "fx", "future", "file"] | None = None
    venue: Annotated[str | None, Field(max_length=30)] = None


@operation(
    toolset="data",
    route="GET /v1/instruments",
    scope="market:read",
    open_world=True,
    example={"q": "bitcoin", "limit": 2},
)
async def list_instruments(call: Call, args: InstrumentsArguments) -> dict[str, Any]:
    """Find markets by ticker or name. `coverage` is what is stored; more is fetched on demand."""
    directory, symbols = call.parts[Directory], call.parts[Symbols]
    venue = (args.venue or args.q.rpartition(":")[0]).strip().upper()
    if venue and venue not in symbols.venues:
        raise TapelineError(
            "invalid_parameter",
            f"Unknown venue {quoted(venue)}.{did_you_mean(venue, symbols.venues)} "
            f"Venues: {', '.join(symbols.venues)}.",
        )
    sources = symbols.sources_of(venue) if venue else symbols.default_sources
    text = args.q.rpartition(":")[2].strip()
    listed, failed = await gather_instruments(directory, sources, text)
    if venue in ("", "FILE"):
        listed += (await directory.files(call.account)).values()
    if failed and not listed and len(failed) == len(sources):
        raise next(iter(failed.values()))
    found = [one for one in best_first(listed, text) if args.category in (None, _category(one))]
    answer = args.answer("instruments", await describe(call, args.page(found)), len(found))
    if failed:
        answer |= {"partial": True, "errors": {name: e.message for name, e in failed.items()}}
    return answer


async def describe(call: Call, instruments: Sequence[Instrument]) -> list[dict[str, Any]]:
    ids = [instrument.id for instrument in instruments]
    held = await call.parts[Database].read(lambda db: stored.holdings(db, BARS, ids, call.account))
    spans: dict[str, list[tuple[Interval, int, int]]] = {}
    for key, holding in held.items():
        if holding.first_ms is not None and holding.last_ms is not None:
            span = (Interval.parse(key.interval), holding.first_ms, holding.last_ms)
            spans.setdefault(key.target, []).append(span)
    return [_row(instrument, sorted(spans.get(instrument.id, []))) for instrument in instruments]


def _category(instrument: Instrument) -> str:
    return "crypto" if is_crypto(instrument) else instrument.kind


def _row(instrument: Instrument, spans: list[tuple[Interval, int, int]]) -> dict[str, Any]:
    row = {
        "symbol": instrument.id,
        "short": instrument.asset,
        "name": display_name(instrument),
        "category": _category(instrument),
        "kind": instrument.kind,
        "quote": instrument.quote,
        "order_flow": instrument.order_flow,
        "coverage": {
            "start": iso(min(span[1] for span in spans)) if spans else None,
            "end": iso(max(span[2] for span in spans)) if spans else None,
            "timeframes": [str(span[0]) for span in spans],
        },
    }
    notes = {
        "multiplier": instrument.multiplier != 1 and instrument.multiplier,
        "simulated": instrument.is_simulated,
        "delisted": not instrument.active,
    }
    return row | {name: value for name, value in notes.items() if value}
