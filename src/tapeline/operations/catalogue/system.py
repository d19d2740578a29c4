"""`get_system_info`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from tapeline import __version__
from tapeline.core.settings import Settings
from tapeline.core.times import DAY_MS, iso
from tapeline.fields.field import catalogue
from tapeline.market import names
from tapeline.market.directory import Directory
from tapeline.market.search import display_name, gather_instruments, is_crypto
from tapeline.market.symbols import Symbols
from tapeline.operations.arguments import Arguments
from tapeline.operations.registry import Call, Resource, Resources, operation
from tapeline.sources.source import Source


class SystemArguments(Arguments):
    catalogs: Annotated[list[Literal["fields"]], Field(max_length=10)] = []


async def _field_catalogue(_call: Call) -> list[Resource]:
    return [Resource("tapeline://catalogue/fields", "fields", "Every field of get_market_data")]


@operation(
    toolset="data",
    route="GET /v1/status",
    scope="market:read",
    open_world=True,
    example={},
    resources=(
        Resources(
            "tapeline://catalogue/fields", _field_catalogue, arguments={"catalogs": ["fields"]}
        ),
    ),
)
async def get_system_info(call: Call, args: SystemArguments) -> dict[str, Any]:
    """The state of each source, the main pairs (any listed market works), and catalogues."""
    settings, directory = call.parts[Settings], call.parts[Directory]
    sources = call.parts[Symbols].default_sources
    listed, _ = await gather_instruments(directory, sources, "")
    pairs: dict[str, dict[str, Any]] = {}
    for instrument in listed:
        if is_crypto(instrument) and instrument.asset in names.COINS and instrument.quote == "USDT":
            symbol = f"{instrument.asset}USDT"
            pair = {"symbol": symbol, "base_asset": instrument.asset, "quote_asset": "USDT"}
            pairs.setdefault(symbol, pair | {"name": display_name(instrument), "markets": []})
            market = "spot" if instrument.kind == "spot" else "futures"
            if instrument.active and market not in pairs[symbol]["markets"]:
                pairs[symbol]["markets"].append(market)
    feeds = [await _feed(call, source) for source in sources]
    answer = {
        "server": {
            "version": __version__,
            "time": iso(call.now_ms()),
            "offline": settings.offline,
            "simulated": settings.demo,
        },
        "pairs": [pairs[symbol] for coin in names.COINS if (symbol := f"{coin}USDT") in pairs],
        "status": {
            "state": "degraded" if any(feed["is_stale"] for feed in feeds) else "ok",
            "feeds": feeds,
        },
    }
    if args.catalogs:
        answer["catalogs"] = {"fields": _fields()}
    return answer


async def _feed(call: Call, source: Source) -> dict[str, Any]:
    """Bars are fetched on demand, so what ages is a source's listing."""
    directory = call.parts[Directory]
    listing = await directory.stored_listing(source)
    _, failure = directory.failures.get(source.name, (0, None))
    age_s = listing.fetched_ms and (call.now_ms() - listing.fetched_ms) // 1000
    expected_s = DAY_MS // 1000
    return {
        "feed": source.name,
        "family": "price_volume",
        "routes": ["/v1/klines", "/v1/price/change", "/v1/indicators"],
        "instruments": len(listing.by_ticker) if source.has_listing else None,
        "age_s": age_s,
        "expected_interval_s": expected_s,
        "threshold_s": expected_s * 3 // 2,
        "is_stale": bool(failure) or (age_s or 0) > expected_s * 3 // 2,
        "error": failure and {"code": failure.code, "message": failure.message},
    }


def _fields() -> list[dict[str, Any]]:
    return [
        {
            "field": field.name,
            "family": field.family,
            "description": field.description,
            "has_history": field.has_history,
        }
        for field in catalogue().values()
    ]
