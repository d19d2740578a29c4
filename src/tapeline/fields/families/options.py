"""Options, from Deribit's chain."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from tapeline.core.calendar import ALWAYS_OPEN
from tapeline.core.errors import Problem
from tapeline.core.interval import Interval
from tapeline.core.resample import resample
from tapeline.core.series import PRICE_COLUMNS, Floats, Series
from tapeline.core.table import Column, Table
from tapeline.core.times import MINUTE_MS, iso
from tapeline.fields.buckets import (
    closed_span,
    newest,
    ratio,
    recorded_readings,
    state_buckets,
)
from tapeline.fields.field import STEPS, Asked, Query, Reading, Unavailable, declare
from tapeline.fields.gauges import recorded_reading
from tapeline.fields.option_chain import chain_greeks
from tapeline.fields.option_records import (
    EXPIRES_AT_MS,
    Chain,
    check_asset,
    keep_recording,
    option_expiries,
    option_totals,
    whole_chain,
)
from tapeline.fields.published import (
    credit,
    dates,
    instants,
    labels,
    picked,
    refuse_in_demo,
    stale,
    with_columns,
)
from tapeline.market.history import Fetcher, History, Page
from tapeline.market.publications import Publications
from tapeline.sources.datasets import date_ms
from tapeline.sources.publishers import deribit
from tapeline.store.series import SeriesKey

_of_asset = partial(declare, target="asset", check=check_asset)
_bucketed = partial(_of_asset, counts="buckets", has_history=True, timeframes=STEPS[1:])
_OI_USD = ("oi_total_usd", "oi_call_usd", "oi_put_usd")
_VOLUME_USD = ("volume_total_usd", "volume_call_usd", "volume_put_usd")
_OI_CHANGES = ("oi_change_total_usd", "oi_change_call_usd", "oi_change_put_usd")
_IV = ("iv_atm_30d_pct", "skew_25d_30d_pp")
_GREEKS = ("delta", "gamma", "theta", "vega")
_IV_PRICES = tuple(f"{name}_pct" for name in PRICE_COLUMNS)
_COVERAGE = "coverage.oi_coverage_ratio"


def _figures(rows: Series, *names: str) -> dict[str, Floats]:
    """Columns by their public names, from rows of totals or of expiries."""
    known = {
        **rows.columns,
        "underlying_price_usd": rows["index"],
        "put_call_ratio": ratio(rows["oi_put"], rows["oi_call"]),
        "time_to_expiry_s": (rows["expiry_ms"] - rows.time) // 1000,
        "forward_usd": rows["forward"],
        "max_pain_strike_usd": rows["max_pain"],
        "top_call_strike_usd": rows["top_call_strike"],
        "top_put_strike_usd": rows["top_put_strike"],
        "skew_25d_pp": rows["iv_25d_put_pct"] - rows["iv_25d_call_pct"],
        _COVERAGE: np.ones(len(rows)),  # Of the one venue that is asked.
    }
    for amount in ("oi", "volume"):
        calls, puts = (rows[f"{amount}_{side}"] * rows["index"] for side in ("call", "put"))
        known |= {f"{amount}_total_usd": calls + puts}
        known |= {f"{amount}_call_usd": calls, f"{amount}_put_usd": puts}
    return {name: known[name] if name in known else rows[name] for name in names}


def _put_call_labels(rows: Series) -> dict[str, Column]:
    put_call = rows["put_call_ratio"]
    said = labels(put_call, "neutral", bullish=put_call < 0.7, bearish=put_call > 1)
    return {"put_call_label": said}


async def _buckets(query: Query, *names: str) -> Reading:
    found = await recorded_readings(query, option_totals, await keep_recording(query))
    rows = with_columns(found.rows, _figures(found.rows, *names))
    return recorded_reading(query, found, deribit.DERIBIT, state_buckets(query, rows))


async def _from_chain(query: Query, write: Callable[[Chain, Reading], None]) -> Reading:
    chain, reading = await whole_chain(query)
    if chain:
        write(chain, reading)
    return reading


def _asked_expiry_ms(query: Query) -> int | None:
    asked = query.options.get("expiry")
    return date_ms(date.fromisoformat(asked)) + EXPIRES_AT_MS if asked else None


def _of_expiry(rows: Series, expiry_ms: float | None) -> Series:
    if expiry_ms is None:
        return rows
    chosen = rows.take(rows["expiry_ms"] == expiry_ms)
    if len(rows) and not len(chosen):
        listed = ", ".join(map(str, dates(np.unique(rows["expiry_ms"])[-20:])))
        day = iso(int(expiry_ms))[:10]
        raise Unavailable("no_data", f"No options expire on {day}. Expiries: {listed}.")
    return chosen


@_of_asset(
    contents="OI, volume, IV, next expiry",
    route="/v1/options/summary",
    more_columns=(
        "underlying_price_usd oi_total_usd oi_call_usd oi_put_usd volume_total_usd "
        "volume_call_usd volume_put_usd put_call_ratio iv_atm_30d_pct skew_25d_30d_pp "
        "coverage put_call_label nearest_expiry"
    ),
)
async def options_summary(query: Query) -> Reading:
    def write(chain: Chain, reading: Reading) -> None:
        names = ("underlying_price_usd", *_OI_USD, *_VOLUME_USD, "put_call_ratio", *_IV, _COVERAGE)
        reading.series = with_columns(chain.totals, _figures(chain.totals, *names))
        first = chain.expiries.take(slice(1))
        its = ("time_to_expiry_s", "max_pain_strike_usd", "put_call_ratio", "iv_atm_pct")
        nearest: dict[str, Column] = {
            "expiry_at": instants(first["expiry_ms"]),
            **_figures(first, *its),
        }
        reading.other_columns = _put_call_labels(reading.series) | {
            f"nearest_expiry.{name}": column for name, column in nearest.items()
        }

    return await _from_chain(query, write)


@_bucketed(
    contents="open interest",
    route="/v1/options/oi",
    script_columns=(*_OI_USD, "oi_call", "oi_put"),
    main_columns=_OI_USD,
    more_columns="coverage sample_count",
)
async def options_oi(query: Query) -> Reading:
    return await _buckets(query, *_OI_USD, "oi_call", "oi_put", _COVERAGE)


@_bucketed(
    contents="OI change",
    route="/v1/options/oi/change",
    script_columns=_OI_CHANGES,
    main_columns=_OI_CHANGES,
    flows=_OI_CHANGES,
    more_columns="sample_count",
)
async def options_oi_change(query: Query) -> Reading:
    step_ms = query.interval.ms
    wider = replace(query, start_ms=query.start_ms - 2 * step_ms)
    found = await recorded_readings(wider, option_totals, await keep_recording(query))
    rows = found.rows
    # A second's leeway, as readings a step apart are not taken to the millisecond.
    earlier = rows.time.searchsorted(rows.time - step_ms + 1000, side="right") - 1
    # After a gap in the record, the change over the gap would pass for that of one step.
    is_there = (earlier >= 0) & (rows.time - rows.time[earlier] < 2 * step_ms)
    changes = {
        name: usd - picked(usd, earlier, is_there)
        for name, usd in zip(_OI_CHANGES, _figures(rows, *_OI_USD).values(), strict=True)
    }
    buckets = state_buckets(query, with_columns(rows, changes))
    return recorded_reading(query, found, deribit.DERIBIT, buckets)


@_of_asset(
    contents="OI by expiry and strike",
    route="/v1/options/oi/distribution",
    takes=("expiry",),
    more_columns="strike_usd oi_call_usd oi_put_usd expiry_at",
)
async def options_oi_distribution(query: Query) -> Reading:
    def write(chain: Chain, reading: Reading) -> None:
        options = _of_expiry(chain.options, _asked_expiry_ms(query))
        options = options.take(options["oi"] > 0)
        pairs = np.column_stack([options["expiry_ms"], options["strike"]])
        _, firsts, places = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
        usd, rows = options["oi"] * options["index"], options.take(firsts)
        columns: dict[str, Any] = {
            "strike_usd": rows["strike"],
            "oi_call_usd": np.bincount(places, usd * options["is_call"]),
            "oi_put_usd": np.bincount(places, usd * (1 - options["is_call"])),
        }
        reading.series, reading.is_one_point = with_columns(rows, columns), True
        reading.other_columns = {"expiry_at": instants(rows["expiry_ms"])}

    return await _from_chain(query, write)


@_bucketed(
    contents="24h volume",
    route="/v1/options/volume",
    script_columns=_VOLUME_USD,
    main_columns=_VOLUME_USD,
    more_columns="coverage sample_count",
)
async def options_volume(query: Query) -> Reading:
    return await _buckets(query, *_VOLUME_USD, _COVERAGE)


@_bucketed(
    contents="put OI / call OI",
    route="/v1/options/put-call-ratio",
    script_columns=("put_call_ratio",),
    main_columns=("put_call_ratio",),
    more_columns="sample_count put_call_label",
)
async def options_put_call_ratio(query: Query) -> Reading:
    reading = await _buckets(query, "put_call_ratio")
    reading.other_columns = {**_put_call_labels(reading.series), **reading.other_columns}
    return reading


@_bucketed(
    contents="30d ATM IV, skew",
    route="/v1/options/iv",
    script_columns=_IV,
    main_columns=_IV,
    more_columns="sample_count",
)
async def options_iv(query: Query) -> Reading:
    return await _buckets(query, *_IV)


@_bucketed(
    contents="IV (DVOL)",
    route="/v1/options/iv/klines",
    counts="candles",
    script_columns=_IV_PRICES,
)
async def options_iv_klines(query: Query) -> Reading:
    refuse_in_demo(query, "DVOL")
    web, interval, asset = query.parts[Publications].web, query.interval, str(query.name)
    base: Interval = next(step for step in deribit.DVOL_RESOLUTIONS if step.divides(interval))

    async def page(start_ms: int, end_ms: int) -> Page:
        asked_ms = web.now_ms()
        rows = await deribit.dvol(web, asset, base, start_ms, end_ms)
        # A candle is final once a later one exists, or after some minutes.
        settled_ms = (asked_ms - 5 * MINUTE_MS) // base.ms * base.ms
        return Page(rows, max(settled_ms, int(rows.time[-1])) if len(rows) else settled_ms)

    fetcher = Fetcher(page, deribit.DVOL_PAGE * base.ms, deribit.DVOL_BEGAN_MS, recheck_ms=5000)
    start_ms, end_ms = closed_span(query, interval.ms)
    key, start_ms = SeriesKey("dvol", asset, str(base)), max(start_ms, deribit.DVOL_BEGAN_MS)
    is_recent = end_ms > web.now_ms() - base.ms - 5 * MINUTE_MS
    until_ms = max(start_ms, end_ms + base.ms * is_recent)
    loaded = await query.parts[History].read(key, start_ms, until_ms, fetcher)
    rows = loaded.rows.between(start_ms, end_ms)
    if base != interval:
        rows = resample(rows, base, interval, ALWAYS_OPEN)
        for gap_start, gap_end in loaded.gaps:
            rows = rows.take((rows.time >= gap_end) | (rows.available <= gap_start))
    if loaded.failure and not len(rows):
        raise loaded.failure
    proxy = "DVOL, which weighs the whole smile, stands in for at-the-money IV."
    said = credit(query, [deribit.DERIBIT]) | {"estimated": True, "estimated_because": proxy}
    if len(rows):
        said["as_of"] = iso(rows.available[-1])
    if loaded.failure:
        said |= stale(loaded.failure, query.at_ms - int(rows.available[-1]))
    rows = with_columns(rows, {f"{name}_pct": rows[name] for name in PRICE_COLUMNS})
    return Reading(rows, said, {"is_closed": [True] * len(rows)})


_MAX_PAIN = ("time_to_expiry_s", "max_pain_strike_usd", "put_call_ratio", *_OI_USD[1:])


def _check_max_pain(asked: Asked) -> Iterable[Problem]:
    yield from check_asset(asked)
    if asked.is_history and not asked.is_script and not asked.options["expiry"]:
        message = "Needed by the history of options_max_pain, like 2026-12-25."
        yield Problem("expiry", message, "missing_parameter")


@_of_asset(
    contents="max pain",
    route="/v1/options/max-pain",
    counts="expiries",
    has_history=True,
    takes=("expiry",),
    check=_check_max_pain,
    history_example={"expiry": "2026-12-25"},
    script_columns=("max_pain_strike_usd",),
    main_columns=_MAX_PAIN[1:],
    more_columns="time_to_expiry_s expiry_at",
)
async def options_max_pain(query: Query) -> Reading:
    """A script reads that of the nearest expiry."""

    def written(rows: Series, reading: Reading) -> Reading:
        reading.series = with_columns(rows, _figures(rows, *_MAX_PAIN))
        reading.other_columns = {"expiry_at": instants(rows["expiry_ms"])}
        return reading

    def write(chain: Chain, reading: Reading) -> None:
        rows = _of_expiry(chain.expiries, _asked_expiry_ms(query)).take(slice(query.count))
        written(rows, reading).is_one_point = query.mode == "latest"

    if query.mode in ("current", "latest"):
        return await _from_chain(query, write)
    if query.mode == "script":
        found = await recorded_readings(query, option_totals, await keep_recording(query))
        pain = {"max_pain_strike_usd": found.rows["nearest_max_pain"]}
        reading = Reading(newest(query, with_columns(found.rows, pain)), {})
        return recorded_reading(query, found, deribit.DERIBIT, reading)
    expiry_ms = _asked_expiry_ms(query)
    assert expiry_ms is not None
    until_expiry = replace(query, end_ms=min(query.end_ms, expiry_ms))
    found = await recorded_readings(until_expiry, option_expiries, await keep_recording(query))
    rows = newest(query, _of_expiry(found.rows, expiry_ms))
    return recorded_reading(query, found, deribit.DERIBIT, written(rows, Reading(rows, {})))


@_of_asset(
    contents="OI-weighted greeks",
    route="/v1/options/greeks",
    more_columns="delta gamma theta vega coverage",
)
async def options_greeks(query: Query) -> Reading:
    def write(chain: Chain, reading: Reading) -> None:
        reading.series = with_columns(chain.totals, _figures(chain.totals, *_GREEKS, _COVERAGE))

    return await _from_chain(query, write)


@_of_asset(
    contents="quotes, IV, greeks; term structure, skew",
    route="/v1/options/chain",
    takes=("expiry",),
    more_columns=(
        "underlying_price_usd time_to_expiry_s forward_usd iv_atm_pct iv_25d_call_pct "
        "iv_25d_put_pct skew_25d_pp expiry_at term_structure options"
    ),
)
async def options_chain(query: Query) -> Reading:
    def write(chain: Chain, reading: Reading) -> None:
        expiry_ms = _asked_expiry_ms(query) or chain.expiries["expiry_ms"][0]
        expiry, options = (
            _of_expiry(chain.expiries, expiry_ms),
            _of_expiry(chain.options, expiry_ms),
        )
        smile = ("forward_usd", "iv_atm_pct", "iv_25d_call_pct", "iv_25d_put_pct", "skew_25d_pp")
        figures = _figures(expiry, "underlying_price_usd", "time_to_expiry_s", *smile)
        quotes = {
            f"{name}_usd": options[name] * options["index"] for name in ("bid", "ask", "mark")
        }
        strikes: dict[str, Column] = {
            "strike_usd": options["strike"],
            "type": ["call" if is_call else "put" for is_call in options["is_call"].tolist()],
            **{name: _six_digits(usd) for name, usd in quotes.items()},
            **{name: options[name] for name in ("iv_pct", "oi", "volume")},
            **{name: _six_digits(greek) for name, greek in chain_greeks(options).items()},
        }
        terms = {"expiry_at": instants(chain.expiries["expiry_ms"])}
        reading.series = with_columns(expiry, figures)
        reading.other_columns = {
            "expiry_at": instants(expiry["expiry_ms"]),
            "term_structure": [Table({**terms, **_figures(chain.expiries, *smile)}).to_json()],
            "options": [Table(strikes).to_json()],
        }

    return await _from_chain(query, write)


def _six_digits(values: Floats) -> Floats:
    """The inputs have no more, and the widest expiry then fits one answer."""
    return np.array([f"{value:.6g}" for value in values.tolist()], np.float64)


async def expiries(query: Query) -> tuple[list[Any], dict[str, Any]]:
    """The rows of the `options_expiries` catalogue, and their provenance."""

    def write(chain: Chain, reading: Reading) -> None:
        names = (*_MAX_PAIN, "top_call_strike_usd", "top_put_strike_usd", "iv_atm_pct")
        reading.series = with_columns(chain.expiries, _figures(chain.expiries, *names))
        reading.other_columns = {"expiry_at": instants(chain.expiries["expiry_ms"])}

    reading = await _from_chain(query, write)
    rows = reading.series
    columns = {**reading.other_columns, **rows.columns, **_put_call_labels(rows)}
    columns["time_to_expiry_s"] = rows["time_to_expiry_s"].astype(np.int64)
    return Table(columns).to_json(), reading.provenance
