"""The catalogues of what `get_market_data` can be asked for."""

from typing import Any

from tapeline.core.errors import UpstreamError
from tapeline.core.instrument import Instrument
from tapeline.core.settings import Settings
from tapeline.core.table import rounded
from tapeline.core.times import DAY_MS, iso
from tapeline.fields.families import options
from tapeline.fields.families.macro import INTRADAY_STEPS, MARKETS, Market
from tapeline.fields.field import Field, Query, catalogue
from tapeline.fields.published import credit, published_or_failed
from tapeline.market.fetching import BARS
from tapeline.market.search import is_crypto
from tapeline.market.symbols import Symbols
from tapeline.market.venues import Venues, no_question
from tapeline.operations.registry import Call
from tapeline.sources.publishers import deribit, fred
from tapeline.sources.publishers.edgar import EDGAR
from tapeline.store import series as stored
from tapeline.store.database import Database

_FOR_ANY_MARKET = ("klines", "price_change")


def fields() -> list[dict[str, Any]]:
    return [
        {
            "field": field.name,
            "family": field.family,
            "description": field.description,
            "has_history": field.has_history,
            "script_columns": field.script_columns,
        }
        for field in catalogue().values()
    ]


async def macro_series(
    call: Call, category: str | None, as_of_ms: int | None
) -> list[dict[str, Any]]:
    """A series that cannot be fetched is still listed, with the cause."""
    query = Query(call.parts, call.account, 1, as_of_ms)
    ids = [name for name, one in fred.SERIES.items() if category in (None, one.category)]
    outcomes = await published_or_failed(query, *map(fred.series, ids))
    is_simulated = "simulated" in credit(query, ())
    rows = []
    for name, held in zip(ids, outcomes, strict=True):
        described = fred.SERIES[name]
        row: dict[str, Any] = {"series": name}
        row |= {key: getattr(described, key) for key in ("name", "category", "frequency", "units")}
        row |= {"latest_value": None, "latest_date": None}
        if isinstance(held, UpstreamError):
            row["error"] = held.code
        elif len(held.rows):
            row["latest_value"] = rounded(held.rows["value"][-1])
            row["latest_date"] = iso(held.rows.time[-1])[:10]
            row |= {"stale": True} if held.failure else {}
        rows.append(row | ({"simulated": True} if is_simulated else {}))
    return rows


async def macro_intraday_series(call: Call) -> list[dict[str, Any]]:
    """The dates are those of the candles that are stored; earlier ones are fetched when asked."""
    venues = call.parts[Symbols].venues

    def ids(market: Market) -> list[str]:
        return [market.symbol] if ":" in market.symbol else [f"{v}:{market.symbol}" for v in venues]

    targets = [target for market in MARKETS.values() for target in ids(market)]
    held = await call.parts[Database].read(lambda db: stored.holdings(db, BARS, targets))
    rows = []
    for name, market in MARKETS.items():
        own = [each for key, each in held.items() if key.target in ids(market)]
        firsts = [each.first_ms for each in own if each.first_ms is not None]
        lasts = [each.last_ms for each in own if each.last_ms is not None]
        rows.append(
            {
                "series": name,
                "source": market.symbol,
                "name": market.name,
                "units": market.units,
                "volume_kind": market.volume_kind,
                "timeframes": list(map(str, INTRADAY_STEPS)),
                "history_start_date": iso(min(firsts))[:10] if firsts else None,
                "last_candle_at": iso(max(lasts)) if lasts else None,
            }
        )
    return rows


async def options_expiries(call: Call, asset: str, as_of_ms: int | None) -> dict[str, Any]:
    query = Query(call.parts, call.account, None, as_of_ms, name=asset, mode="current")
    rows, provenance = await options.expiries(query)
    return {"data": rows, "provenance": provenance}


async def symbol_capabilities(call: Call, symbol: str) -> dict[str, Any]:
    """Worked out from the venues' listings, with no field fetched."""
    resolved = await call.parts[Symbols].resolve(symbol, call.account)
    own = resolved.instrument
    listed = await call.parts[Venues].ask(resolved, "all", no_question)
    markets = list(listed.given) or [own]
    left_out = {name: failure.message for name, failure in listed.failed.items()}
    ids = [market.id for market in markets]
    held = await call.parts[Database].read(lambda db: stored.holdings(db, BARS, ids, call.account))
    since_ms = call.now_ms() - DAY_MS
    active = {
        k.target for k, each in held.items() if each.coverage and each.coverage[-1][1] >= since_ms
    }
    available, blocked, not_applicable = [], {}, []
    for field in catalogue().values():
        if field.target not in ("symbol", "asset"):
            continue
        if not _applies(field, own, markets):
            not_applicable.append(field.name)
        elif not call.caller.plan.has_family(field.family):
            blocked[field.name] = "plan_family"
        elif field.family == EDGAR.family and EDGAR.missing_setting(call.parts[Settings]):
            blocked[field.name] = "no_api_key"
        else:
            available.append(field.name)
    return {
        "symbol": symbol.strip().upper(),
        "instrument": own.id,
        "asset_class": "crypto" if is_crypto(own) else own.kind,
        "markets": ids,
        "feeds_active_last_24h": [name for name in ids if name in active],
        "computed_metrics_available": available,
        "computed_metrics_blocked": list(blocked),
        "computed_metrics_not_applicable": not_applicable,
    } | {
        key: said for key, said in (("blocked_by", blocked), ("venues_left_out", left_out)) if said
    }


def _applies(field: Field, own: Instrument, markets: list[Instrument]) -> bool:
    name, kinds = field.name, {market.kind for market in markets}
    if name in _FOR_ANY_MARKET:
        return True
    if name == "days_to_earnings":
        return own.kind == "stock"
    if not is_crypto(own):
        return False
    if field.target == "asset":
        return own.asset in deribit.ASSETS
    if name == "spread_interexchange":
        return len({market.venue for market in markets}) > 1
    if name == "basis":
        return kinds >= {"spot", "perpetual"}
    if field.family == "derivatives" or "futures" in name or name == "trades_large":
        return "perpetual" in kinds
    return "spot" in kinds or not name.endswith("_spot")
