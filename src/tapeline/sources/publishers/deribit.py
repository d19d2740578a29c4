"""Deribit: the option chain, and DVOL, its index of 30-day implied volatility."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Any, TypeVar

import numpy as np
from msgspec import Meta, Struct

from tapeline.core.calendar import ALWAYS_OPEN
from tapeline.core.interval import DAY, HOUR, MINUTE, Interval
from tapeline.core.series import PRICE_COLUMNS, Series
from tapeline.core.settings import Settings
from tapeline.core.times import DAY_MS, to_ms
from tapeline.net import failures
from tapeline.net.network import Network, Rate
from tapeline.sources.datasets import Publisher, Web, rows_of
from tapeline.sources.pages import checked
from tapeline.sources.probes import Probe

T = TypeVar("T")
DERIBIT = Publisher("Deribit", "options", Rate(20, 5), ("options_*",))
ASSETS = ("BTC", "ETH")
DVOL_BEGAN_MS = 1_616_544_000_000
DVOL_RESOLUTIONS = {DAY: "1D", HOUR: "3600", MINUTE: "60"}
DVOL_PAGE = 1000
CHAIN_COLUMNS = (
    *("expiry_ms", "strike", "is_call", "oi", "volume", "iv_pct"),
    *("bid", "ask", "mark", "forward", "index"),
)
"""Amounts and option prices are in coins; the strike, the forward and the index in USD."""

_LEAST_IV_PCT = 5
_TOO_MANY_REQUESTS = 10028
_NAME = re.compile(r"[A-Z]+-(\d{1,2})([A-Z]{3})(\d\d)-(\d+)-([CP])")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")

_Positive = Annotated[float, Meta(gt=0)]
_Amount = Annotated[float, Meta(ge=0)]


class _Error(Struct):
    code: int
    message: str


class _Reply(Struct):
    result: Any = None
    error: _Error | None = None


async def _get(web: Web, method: str, shape: type[T], **query: Any) -> T:
    upstream = DERIBIT.upstream(web)
    sent = await upstream.send(f"https://www.deribit.com/api/v2/public/{method}", params=query)
    if sent.status != 400:
        upstream.successful(sent)
    reply = DERIBIT.shaped(upstream.decoded(sent), _Reply)
    if reply.error and reply.error.code == _TOO_MANY_REQUESTS:
        raise upstream.pause(10)
    if reply.error:
        raise DERIBIT.invalid(f"the error {reply.error.message[:200]!r}")
    return DERIBIT.shaped(reply.result, shape)


class _Option(Struct):
    instrument_name: str
    open_interest: _Amount
    volume: _Amount
    mark_iv: _Amount | None
    mark_price: _Amount | None
    bid_price: float | None
    ask_price: float | None
    underlying_price: _Positive
    estimated_delivery_price: _Positive


@lru_cache(maxsize=8192)
def _contract(name: str) -> tuple[int, int, bool]:
    parts = _NAME.fullmatch(name)
    if not parts:
        raise DERIBIT.invalid(f"an option with the unknown name {name[:60]!r}")
    day, month, year, strike, side = parts.groups()
    expiry = datetime(2000 + int(year), _MONTHS.index(month) + 1, int(day), 8, tzinfo=UTC)
    return to_ms(expiry), int(strike), side == "C"


async def chain(web: Web, asset: str) -> Series:
    """A row for each option that has not expired, by expiry and strike, all at one time."""
    method = "get_book_summary_by_currency"
    options = await _get(web, method, list[_Option], currency=asset, kind="option")
    now_ms = web.now_ms()
    with failures.parsing(DERIBIT.title):
        rows = sorted(
            (
                *contract,
                *(one.open_interest, one.volume, one.mark_iv or np.nan),
                *(one.bid_price or np.nan, one.ask_price or np.nan, one.mark_price),
                *(one.underlying_price, one.estimated_delivery_price),
            )
            for one in options
            if (contract := _contract(one.instrument_name))[0] > now_ms
        )
    if not rows:
        raise DERIBIT.invalid(f"no {asset} options")
    times = np.full(len(rows), now_ms)
    found = Series(
        times, times, dict(zip(CHAIN_COLUMNS, np.array(rows, float).T.copy(), strict=True))
    )
    if not (found["iv_pct"] > _LEAST_IV_PCT).any():
        raise DERIBIT.invalid("volatilities that are not percentages")
    return found


class _Candles(Struct):
    data: list[tuple[int, _Positive, _Positive, _Positive, _Positive]]
    continuation: int | None = None


async def dvol(web: Web, asset: str, interval: Interval, start_ms: int, end_ms: int) -> Series:
    """The candles that open in a range, the forming one too."""
    candles: list[tuple[int, float, float, float, float]] = []
    query = {"currency": asset, "resolution": DVOL_RESOLUTIONS[interval]}
    until_ms = end_ms - 1
    while True:
        bounds = {"start_timestamp": start_ms, "end_timestamp": until_ms}
        page = await _get(web, "get_volatility_index_data", _Candles, **query, **bounds)
        candles += page.data
        if page.continuation is None or page.continuation < start_ms:
            break
        if page.continuation >= until_ms:
            raise DERIBIT.invalid("pages without end")
        until_ms = page.continuation
    rows = rows_of(PRICE_COLUMNS, candles)
    if len(rows) and rows.time[0] < start_ms - interval.ms:
        raise DERIBIT.invalid("candles of another time than was asked for")
    if (rows["high"] < _LEAST_IV_PCT).any():
        raise DERIBIT.invalid("volatilities that are not percentages")
    rows = Series(rows.time, rows.time + interval.ms, rows.columns).between(start_ms, end_ms)
    return checked(DERIBIT.title, rows, interval, ALWAYS_OPEN)


async def _probe_chain(network: Network, settings: Settings) -> str:
    return f"{len(await chain(Web(network, settings), 'BTC'))} BTC options"


async def _probe_dvol(network: Network, settings: Settings) -> str:
    now_ms = network.clock.now_ms()
    rows = await dvol(Web(network, settings), "BTC", HOUR, now_ms - DAY_MS, now_ms)
    if not len(rows):
        raise DERIBIT.invalid("no DVOL for the last day")
    return f"DVOL {rows['close'][-1]:g}"


PROBES = [
    Probe("deribit/chain", DERIBIT.family, _probe_chain),
    Probe("deribit/dvol", DERIBIT.family, _probe_dvol),
]
