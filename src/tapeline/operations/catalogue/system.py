"""`get_system_info`, and a REST route for each of its parts."""

import asyncio
import fnmatch
from collections.abc import Awaitable, Iterable
from typing import Annotated, Any, Literal

from pydantic import Field

from tapeline import __version__
from tapeline.core.errors import Problem, TapelineError, UpstreamError, quoted
from tapeline.core.settings import Settings
from tapeline.core.times import DAY_MS, iso
from tapeline.fields.field import Asked, catalogue
from tapeline.fields.option_records import check_asset
from tapeline.fields.recorder import Recorder
from tapeline.market import names
from tapeline.market.directory import Directory
from tapeline.market.publications import Publications
from tapeline.market.search import display_name, gather_instruments, is_crypto
from tapeline.market.symbols import Symbols
from tapeline.operations import field_catalogues
from tapeline.operations.arguments import Arguments, AsOf, Symbol, checked
from tapeline.operations.registry import Call, Resource, Resources, operation
from tapeline.sources.datasets import Publisher, publishers
from tapeline.sources.publishers import fred
from tapeline.sources.source import Source

Catalog = Literal[
    "macro_series", "macro_intraday_series", "symbol_capabilities", "options_expiries", "fields"
]
_TAKEN_BY = {
    "symbol": "symbol_capabilities",
    "asset": "options_expiries",
    "category": "macro_series",
}


def _asset(text: str, _now_ms: int) -> str:
    asset = text.strip().upper()
    for problem in check_asset(Asked(asset, {}, False)):
        raise TapelineError(problem.code, problem.message)
    return asset


def _category(text: str, _now_ms: int) -> str:
    if (category := text.strip().lower()) not in fred.CATEGORIES:
        message = f"Give one of {', '.join(fred.CATEGORIES)}, not {quoted(text)}."
        raise TapelineError("invalid_parameter", message)
    return category


Asset = Annotated[str, checked(_asset)]
Category = Annotated[str, checked(_category)]


class SystemArguments(Arguments):
    catalogs: Annotated[list[Catalog], Field(max_length=10)] = []
    symbol: Annotated[Symbol | None, Field(description="For symbol_capabilities")] = None
    asset: Annotated[Asset | None, Field(description="For options_expiries")] = None
    category: Annotated[Category | None, Field(description="Filters macro_series")] = None
    as_of: AsOf = None

    def problems(self, now_ms: int) -> Iterable[Problem]:
        for name, catalog in _TAKEN_BY.items():
            is_given = getattr(self, name) is not None
            if is_given and catalog not in self.catalogs:
                yield Problem(name, f"Only the catalogue {catalog} takes it.")
            elif not is_given and catalog in self.catalogs and name != "category":
                yield Problem(name, f"Needed by {catalog}.", "missing_parameter")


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
    wanted = list(dict.fromkeys(args.catalogs))
    pairs, *catalogs = await asyncio.gather(
        _pairs(call), *(_or_failure(_catalog(call, args, name)) for name in wanted)
    )
    settings = call.parts[Settings]
    feeds = [await _venue_feed(call, source) for source in call.parts[Symbols].default_sources]
    feeds += [] if settings.demo else [_publisher_feed(call, one) for one in publishers()]
    answer: dict[str, Any] = {
        "server": {
            "version": __version__,
            "time": iso(call.now_ms()),
            "offline": settings.offline,
            "simulated": settings.demo,
        },
        "pairs": pairs,
        "status": {
            "state": "degraded" if any(feed["is_stale"] for feed in feeds) else "ok",
            "feeds": feeds,
            "recorder": await call.parts[Recorder].status(),
        },
    }
    for name, catalog in zip(wanted, catalogs, strict=True):
        if isinstance(catalog, UpstreamError):
            answer.setdefault("errors", {})[name] = _error(catalog)
            answer["partial"] = True
            continue
        answer.setdefault("catalogs", {})[name] = catalog["data"]
        if "provenance" in catalog:
            answer.setdefault("provenance", {})[name] = catalog["provenance"]
    return answer


async def _or_failure(work: Awaitable[Any]) -> Any:
    try:
        return await work
    except UpstreamError as error:
        return error


async def _catalog(call: Call, args: SystemArguments, name: Catalog) -> dict[str, Any]:
    match name:
        case "macro_series":
            call.caller.plan.check_family("macro")
            return {"data": await field_catalogues.macro_series(call, args.category, args.as_of)}
        case "macro_intraday_series":
            return {"data": await field_catalogues.macro_intraday_series(call)}
        case "symbol_capabilities":
            return {"data": await field_catalogues.symbol_capabilities(call, str(args.symbol))}
        case "options_expiries":
            call.caller.plan.check_family("options")
            return await field_catalogues.options_expiries(call, str(args.asset), args.as_of)
        case "fields":
            return {"data": field_catalogues.fields()}


async def _pairs(call: Call) -> list[dict[str, Any]]:
    directory, sources = call.parts[Directory], call.parts[Symbols].default_sources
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
    return [pairs[symbol] for coin in names.COINS if (symbol := f"{coin}USDT") in pairs]


def _error(failure: TapelineError | None) -> dict[str, str] | None:
    return {"code": failure.code, "message": failure.message} if failure else None


def _feed(
    call: Call, answered_ms: int | None, expected_ms: int | None, failure: UpstreamError | None
) -> dict[str, Any]:
    """Sources are asked on demand, so that age alone makes none stale: only a failure does."""
    return {
        "age_s": answered_ms and (call.now_ms() - answered_ms) // 1000,
        "expected_interval_s": expected_ms and expected_ms // 1000,
        "threshold_s": expected_ms and expected_ms * 3 // 2000,
        "is_stale": failure is not None,
        "error": _error(failure),
    }


async def _venue_feed(call: Call, source: Source) -> dict[str, Any]:
    directory = call.parts[Directory]
    listing = await directory.stored_listing(source)
    _, failure = directory.failures.get(source.name, (0, None))
    return {
        "feed": source.name,
        "family": "price_volume",
        "routes": ["/v1/klines", "/v1/price/change", "/v1/indicators"],
        "instruments": len(listing.by_ticker) if source.has_listing else None,
    } | _feed(call, listing.fetched_ms, DAY_MS, failure)


def _publisher_feed(call: Call, publisher: Publisher) -> dict[str, Any]:
    contact = call.parts[Publications].contact(publisher)
    routes = [
        catalogue()[name].route
        for one in publisher.fields
        for name in fnmatch.filter(catalogue(), one)
    ]
    feed = {"feed": publisher.title, "family": publisher.family, "routes": routes}
    setting = publisher.missing_setting(call.parts[Settings])
    return feed | _feed(call, *contact) | ({"needs": setting} if setting else {})


class _OfCategory(Arguments):
    category: Category | None = None
    as_of: AsOf = None


class _OfSymbol(Arguments):
    symbol: Symbol


class _OfAsset(Arguments):
    asset: Asset
    as_of: AsOf = None


def _declare_route(
    name: Catalog, path: str, arguments: type[Arguments], description: str, **example: str
) -> None:
    @operation(
        name=f"list_{name}",
        description=description,
        arguments=arguments,
        route=f"GET {path}",
        scope="market:read",
        open_world=True,
        field_route=True,
        example=example,
    )
    async def read(call: Call, args: Arguments) -> dict[str, Any]:
        general = SystemArguments.model_construct(**dict(args))
        return {"data_type": name} | await _catalog(call, general, name)


_declare_route("fields", "/v1/fields", Arguments, "Every field of `get_market_data`.")
_declare_route("macro_series", "/v1/macro/series", _OfCategory, "The series of `macro`.")
_declare_route(
    "macro_intraday_series", "/v1/macro/intraday/series", Arguments, "Those of `macro_intraday`."
)
_declare_route(
    "symbol_capabilities",
    "/v1/capabilities",
    _OfSymbol,
    "Which fields a symbol has.",
    symbol="BTCUSDT",
)
_declare_route(
    "options_expiries", "/v1/options/expiry", _OfAsset, "The listed expiries.", asset="BTC"
)


@operation(
    route="GET /v1/symbols", scope="market:read", open_world=True, field_route=True, example={}
)
async def get_symbols(call: Call, args: Arguments) -> dict[str, Any]:
    """The main pairs. Any other market that a venue lists works too."""
    return {"data_type": "symbols", "data": await _pairs(call)}
