"""Finding instruments and watchlists."""

import asyncio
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
from tapeline.operations.arguments import Arguments, Paged
from tapeline.operations.registry import Call, operation
from tapeline.research.watchlists import MOST_MEMBERS, Watchlist, Watchlists
from tapeline.store import series as stored
from tapeline.store.database import Database

_MEMBERS_SHOWN = 100


class InstrumentsArguments(Paged):
    q: Annotated[str, Field(max_length=100, description="Part of a ticker or name")] = ""
    category: Literal["crypto", "stock", "fund", "index", "fx", "future", "file"] | None = None
    venue: Annotated[str | None, Field(max_length=30)] = None
    watchlist: Annotated[str | None, Field(max_length=64, description="Only its members")] = None


@operation(
    toolset="data",
    route="GET /v1/instruments",
    scope="market:read",
    open_world=True,
    example={"q": "bitcoin", "limit": 2},
)
async def list_instruments(call: Call, args: InstrumentsArguments) -> dict[str, Any]:
    """Find markets by ticker or name, and list watchlists. `coverage` is what is stored; more is
    fetched on demand."""
    if args.watchlist:
        return await _members(call, args, args.watchlist)
    directory, symbols = call.parts[Directory], call.parts[Symbols]
    venue = (args.venue or args.q.rpartition(":")[0]).strip()
    venue = venue and known_venue(call, venue)
    sources = symbols.sources_of(venue) if venue else symbols.default_sources
    text = args.q.rpartition(":")[2].strip()
    listed, failed = await gather_instruments(directory, sources, text)
    if venue in ("", "FILE"):
        listed += (await directory.files(call.account)).values()
    lists = (
        []
        if args.cursor or venue or args.category
        else await _watchlists(call, text, _MEMBERS_SHOWN)
    )
    has_own_list = any("symbols" in each for each in lists)
    if failed and not listed and not has_own_list and len(failed) == len(sources):
        raise next(iter(failed.values()))
    found = [one for one in best_first(listed, text) if args.category in (None, _category(one))]
    answer = args.answer("instruments", await describe(call, args.page(found)), len(found))
    if lists:
        answer["watchlists"] = lists
    if failed:
        answer |= {"partial": True, "errors": {name: e.message for name, e in failed.items()}}
    return answer


@operation(route="GET /v1/watchlists", scope="market:read", example={})
async def list_watchlists(call: Call, args: Arguments) -> dict[str, Any]:
    """Your watchlists with their symbols, and the names of the built-in ones."""
    return {"data": await _watchlists(call, "", MOST_MEMBERS), "next_cursor": None}


def known_venue(call: Call, text: str) -> str:
    venue, venues = text.strip().upper(), call.parts[Symbols].venues
    if venue not in venues:
        raise TapelineError(
            "invalid_parameter",
            f"Unknown venue {quoted(venue)}.{did_you_mean(venue, venues)} "
            f"Venues: {', '.join(venues)}.",
        )
    return venue


async def _watchlists(call: Call, text: str, most: int) -> list[dict[str, Any]]:
    watchlists = call.parts[Watchlists]
    saved = await watchlists.saved(call.account)
    rows = [_watchlist_row(each, most) for each in saved.values()]
    rows += [
        {"name": name, "built_in": True, "description": each.description}
        for name, each in watchlists.built_in.items()
        if name not in saved
    ]
    return [row for row in rows if text.lower() in row["name"]]


def _watchlist_row(watchlist: Watchlist, most: int) -> dict[str, Any]:
    members = watchlist.members
    row = {"name": watchlist.name, "count": len(members), "symbols": list(members[:most])}
    row["dated"] = iso(watchlist.dated_ms)
    if watchlist.is_built_in:
        row |= {"built_in": True, "provenance": watchlist.provenance}
    if len(members) > most:
        row["rest"] = f"Pass watchlist={watchlist.name!r} for all of its symbols."
    return row


async def _members(call: Call, args: InstrumentsArguments, name: str) -> dict[str, Any]:
    watchlist = await call.parts[Watchlists].find(call.account, name)
    ids = [each for each in watchlist.members if args.q.strip().upper() in each.upper()]

    async def resolve(symbol: str) -> Instrument | dict[str, Any]:
        try:
            return (await call.parts[Symbols].resolve(symbol, call.account)).instrument
        except TapelineError as error:
            return {"symbol": symbol, "error": error.message}

    found = await asyncio.gather(*map(resolve, args.page(ids)))
    described = iter(await describe(call, [each for each in found if isinstance(each, Instrument)]))
    rows = [each if isinstance(each, dict) else next(described) for each in found]
    lists = [] if args.cursor else [_watchlist_row(watchlist, len(watchlist.members))]
    return args.answer("instruments", rows, len(ids)) | {"watchlists": lists}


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
