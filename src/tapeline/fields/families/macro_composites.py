"""Three scores of the economic weather, each from several series."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tapeline.core.errors import TapelineError, UpstreamError
from tapeline.core.interval import DAY
from tapeline.core.series import Series
from tapeline.core.table import rounded
from tapeline.core.times import DAY_MS, iso
from tapeline.fields.field import Query, Reading, Unavailable, declare
from tapeline.fields.published import (
    failed_inputs,
    one_row,
    published_or_failed,
    reading_of,
    same_days,
    stale,
    with_columns,
)
from tapeline.market.bars import BarReader
from tapeline.market.publications import Published
from tapeline.market.symbols import Symbols
from tapeline.sources.publishers import fred

_composite = partial(declare, family="macro")
_FRED_IDS = {
    "dxy": "DTWEXBGS",
    "sp500": "SP500",
    "vix": "VIXCLS",
    "yield_curve": "T10Y2Y",
    "m2": "M2SL",
    "fed_balance_sheet": "WALCL",
}
_PAIRS = {"btc": "BTCUSDT", "gold": "PAXGUSDT"}
_WINDOWS = (30, 90)
_FEWEST_RETURNS = 10
_FULL_SCORE_PCT = {"m2": (0.75, 2), "fed_balance_sheet": (2, 5), "dxy": (-2, -5)}
"""The change over each window that scores 100."""


class _Inputs(NamedTuple):
    rows: Mapping[str, Series]
    """Those that have a row, under `value`."""
    held: list[Published]
    said: dict[str, Any]

    def reading(
        self,
        query: Query,
        numbers: Mapping[str, float],
        estimated: str | None = None,
        **others: Any,
    ) -> Reading:
        dated = [int(rows.time[-1]) for rows in self.rows.values()]
        known_ms = max(int(rows.available[-1]) for rows in self.rows.values())
        cells = others | {"oldest_input_date": iso(min(dated))[:10]}
        columns = {name: [cell] for name, cell in cells.items()}
        row = one_row(max(dated), known_ms, numbers)
        reading = reading_of(query, row, self.held, columns, estimated=estimated)
        reading.provenance |= self.said
        next_day_ms = query.at_ms // DAY_MS * DAY_MS + DAY_MS
        is_whole = not self.said.keys() & {"partial", "stale"}
        reading.valid_until_ms = min(reading.valid_until_ms, next_day_ms) * is_whole
        return reading


async def _inputs(query: Query, *names: str, needed: str | None = None) -> _Inputs:
    """An input that fails costs only its own part, unless it is `needed` or the last one."""
    found: dict[str, Series] = {}
    held: list[Published] = []
    failures: dict[str, Any] = {}
    said: dict[str, Any] = {}

    async def read(name: str) -> None:
        if name in _FRED_IDS:
            (outcome,) = await published_or_failed(query, fred.series(_FRED_IDS[name]))
            if isinstance(outcome, UpstreamError):
                failures[name] = outcome
            else:
                found[name] = outcome.rows
                held.append(outcome)
            return
        try:
            resolved = await query.parts[Symbols].resolve(_PAIRS[name], query.account)
            reader = query.parts[BarReader]
            bars = await reader.read(resolved.instrument, DAY, count=120, as_of_ms=query.as_of_ms)
        except TapelineError as error:
            failures[name] = error
            return
        found[name] = with_columns(bars.series, {"value": bars.series["close"]})
        said.setdefault("instruments", {})[name] = resolved.instrument.id
        if bars.failure:
            said.update(stale(bars.failure, query.at_ms - int(bars.series.available[-1])))

    await asyncio.gather(*map(read, names))
    rows = {name: found[name] for name in names if len(found.get(name, ()))}
    if needed in failures or (failures and not rows.keys() - {needed}):
        raise failures[needed if needed in failures else next(n for n in names if n in failures)]
    if not rows or (needed and needed not in rows):
        raise Unavailable("no_data", "Its inputs had not been published by then.")
    return _Inputs(rows, held, said | failed_inputs(failures))


def _value_before(rows: Series, days: int) -> float:
    """The last value at least so many days before the newest."""
    place = rows.time.searchsorted(rows.time[-1] - days * DAY_MS, side="right")
    return float(rows["value"][place - 1]) if place else np.nan


@_composite(
    contents="BTC vs dollar, stocks, gold, VIX",
    route="/v1/macro/correlations",
    more_columns="method correlations oldest_input_date",
)
async def macro_correlations(query: Query) -> Reading:
    others = ("dxy", "sp500", "gold", "vix")
    inputs = await _inputs(query, "btc", *others, needed="btc")

    def correlation(name: str, days: int) -> dict[str, Any]:
        # Returns between the days that both have, so that a weekend is one return for each.
        both = same_days(btc=inputs.rows["btc"], other=inputs.rows.get(name, Series.empty()))
        is_recent = both.time[1:] > both.time[-1:] - days * DAY_MS
        btc, other = ((both[n][1:] / both[n][:-1] - 1)[is_recent] for n in ("btc", "other"))
        is_defined = len(btc) >= _FEWEST_RETURNS and btc.std() and other.std()
        value = rounded(np.corrcoef(btc, other)[0, 1]) if is_defined else None
        return {"correlation": value, "sample_count": len(btc)}

    return inputs.reading(
        query,
        {},
        method="Pearson, of daily returns against BTC",
        correlations={name: {f"{d}d": correlation(name, d) for d in _WINDOWS} for name in others},
    )


@_composite(
    contents="liquidity score",
    route="/v1/macro/momentum",
    more_columns="scale 30d 90d oldest_input_date",
)
async def macro_momentum(query: Query) -> Reading:
    inputs = await _inputs(query, *_FULL_SCORE_PCT)

    def window(place: int, days: int) -> dict[str, Any]:
        components: list[dict[str, Any]] = []
        for metric, full_pct in _FULL_SCORE_PCT.items():
            change = np.nan
            if (rows := inputs.rows.get(metric)) is not None:
                # A month of 28 days still counts as one step of a monthly series.
                before = _value_before(rows, days - 2 * (metric == "m2"))
                change = 100 * (rows["value"][-1] / before - 1)
            contribution = rounded(np.clip(100 * change / full_pct[place], -100, 100))
            components.append(
                {"metric": metric, "change_pct": rounded(change), "contribution": contribution}
            )
        known = [one["contribution"] for one in components if one["contribution"] is not None]
        return {
            "score": rounded(float(np.mean(known))) if known else None,
            "components": components,
        }

    return inputs.reading(
        query,
        {},
        "The scale of each component is a choice, which the manual gives.",
        scale="-100 (tightening) to 100 (easing)",
        **{f"{days}d": window(place, days) for place, days in enumerate(_WINDOWS)},
    )


@_composite(
    contents="risk-on score",
    route="/v1/macro/risk",
    more_columns=(
        "score risk_on_signal_count available_signal_count signal_count label signals "
        "context oldest_input_date"
    ),
)
async def macro_risk(query: Query) -> Reading:
    inputs = await _inputs(query, "vix", "dxy", "yield_curve", "sp500", "gold")
    rows = inputs.rows
    now = {name: float(each["value"][-1]) for name, each in rows.items()}
    context = now | {
        f"{name}_7d_ago": _value_before(rows[name], 7) for name in ("dxy", "gold") if name in rows
    }
    if len(rows.get("sp500", ())) >= 50:
        context["sp500_sma_50d"] = float(rows["sp500"]["value"][-50:].mean())

    def signal(condition: str, low: str | float, high: str | float) -> dict[str, Any]:
        a, b = (
            context.get(side, np.nan) if isinstance(side, str) else side for side in (low, high)
        )
        return {"condition": condition, "is_risk_on": None if np.isnan(a - b) else a < b}

    signals = {
        "vix": signal("VIX under 20", "vix", 20),
        "dxy": signal("broad dollar index lower than 7 days ago", "dxy", "dxy_7d_ago"),
        "yield_curve": signal("10-year yield over the 2-year", 0, "yield_curve"),
        "sp500": signal("S&P 500 over its 50-day mean", "sp500_sma_50d", "sp500"),
        "gold": signal("gold lower than 7 days ago", "gold", "gold_7d_ago"),
    }
    known = [one["is_risk_on"] for one in signals.values() if one["is_risk_on"] is not None]
    score = 100 * sum(known) / len(known) if known else np.nan
    counts = {
        "risk_on_signal_count": sum(known),
        "available_signal_count": len(known),
        "signal_count": len(signals),
    }
    label = "risk_on" if score > 50 else "risk_off" if score < 50 else "neutral" if known else None
    return inputs.reading(
        query,
        {"score": score, **counts},
        label=label,
        signals=signals,
        context={name: rounded(value) for name, value in context.items()},
    )
