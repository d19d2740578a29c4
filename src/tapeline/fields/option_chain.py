"""The figures of an option chain, whose rows are sorted by expiry and strike. No I/O."""

import math
from collections.abc import Iterator

import numpy as np

from tapeline.core.series import Flags, Floats, Series
from tapeline.core.times import DAY_MS

YEAR_MS = 365 * DAY_MS
_TENOR_MS = 30 * DAY_MS
_WING_DELTA = 0.25


def _normal(points: Floats) -> Floats:
    return np.array([math.erfc(-point / math.sqrt(2)) / 2 for point in points.tolist()])


def greeks(
    forward: Floats, strike: Floats, years: Floats, iv_pct: Floats, is_call: Flags
) -> dict[str, Floats]:
    """Black-76 with no interest, for one coin: gamma per USD, theta a day, vega a point of IV."""
    spread = iv_pct / 100 * np.sqrt(years)
    d1 = np.log(forward / strike) / spread + spread / 2
    density = np.exp(-d1 * d1 / 2) / math.sqrt(2 * math.pi)
    call_delta = _normal(d1)
    call = forward * call_delta - strike * _normal(d1 - spread)
    price = np.maximum(np.where(is_call, call, call - forward + strike), 0)
    decay = forward * density * spread / (2 * np.maximum(365 * years, 1))
    return {
        "delta": np.where(is_call, call_delta, call_delta - 1),
        "gamma": density / (forward * spread),
        # As on Deribit, it is for no more time than is left, and no more than the option is worth.
        "theta": -np.minimum(decay, price),
        "vega": forward * density * np.sqrt(years) / 100,
    }


def chain_greeks(chain: Series) -> dict[str, Floats]:
    years = (chain["expiry_ms"] - chain.time) / YEAR_MS
    return greeks(chain["forward"], chain["strike"], years, chain["iv_pct"], chain["is_call"] == 1)


def max_pain(options: Series) -> float:
    """Of one expiry: the strike at which the holders are paid least; the lowest, of several."""
    strikes, held = np.unique(options["strike"]), options["oi"]
    gains = (strikes[:, None] - options["strike"]) * np.where(options["is_call"] == 1, 1, -1)
    return float(strikes[(np.maximum(gains, 0) @ held).argmin()]) if held.any() else np.nan


def per_expiry(chain: Series) -> Series:
    """A row for each expiry, nearest first."""
    rows = [_of_expiry(options) for options in _expiries(chain)]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return Series(chain.time[: len(rows)], chain.available[: len(rows)], columns)


def totals(chain: Series, expiries: Series) -> dict[str, float]:
    """What is recorded of each reading of the chain."""
    is_call, held = chain["is_call"] == 1, chain["oi"]
    left_ms = expiries["expiry_ms"] - expiries.time
    weighted = {
        name: float(values[known] @ held[known] / held[known].sum())
        for name, values in chain_greeks(chain).items()
        if held[known := np.isfinite(values)].any()
    }
    call_iv, put_iv = (_at_tenor(left_ms, expiries[f"iv_25d_{s}_pct"]) for s in ("call", "put"))
    return {
        "index": float(np.median(chain["index"])),
        "oi_call": held[is_call].sum(),
        "oi_put": held[~is_call].sum(),
        "volume_call": chain["volume"][is_call].sum(),
        "volume_put": chain["volume"][~is_call].sum(),
        "iv_atm_30d_pct": _at_tenor(left_ms, expiries["iv_atm_pct"]),
        "skew_25d_30d_pp": put_iv - call_iv,
        "nearest_max_pain": expiries["max_pain"][0],
    } | weighted


def _expiries(chain: Series) -> Iterator[Series]:
    starts = np.unique(chain["expiry_ms"], return_index=True)[1]
    for start, end in zip(starts, [*starts[1:], len(chain)], strict=True):
        yield chain.take(slice(start, end))


def _of_expiry(options: Series) -> dict[str, float]:
    forward, strikes = float(np.median(options["forward"])), options["strike"]
    is_call, held = options["is_call"] == 1, options["oi"]
    # The smile is read from the options that are out of the money, which are the ones traded.
    smile = options.take((is_call == (strikes >= forward)) & np.isfinite(options["iv_pct"]))
    call_deltas = chain_greeks(smile)["delta"] + (smile["is_call"] == 0)

    def top_strike(side: Flags) -> float:
        return float(strikes[side][held[side].argmax()]) if held[side].any() else np.nan

    return {
        "expiry_ms": options["expiry_ms"][0],
        "index": float(np.median(options["index"])),
        "forward": forward,
        "max_pain": max_pain(options),
        "oi_call": held[is_call].sum(),
        "oi_put": held[~is_call].sum(),
        "top_call_strike": top_strike(is_call),
        "top_put_strike": top_strike(~is_call),
        "iv_atm_pct": _between(forward, smile["strike"], smile["iv_pct"]),
        "iv_25d_call_pct": _between(_WING_DELTA, call_deltas, smile["iv_pct"]),
        "iv_25d_put_pct": _between(1 - _WING_DELTA, call_deltas, smile["iv_pct"]),
    }


def _at_tenor(left_ms: Floats, iv_pct: Floats) -> float:
    """Variance adds up over time, so it is IV² × time that is interpolated."""
    return math.sqrt(_between(_TENOR_MS, left_ms, iv_pct**2 * left_ms) / _TENOR_MS)


def _between(at: float, xs: Floats, ys: Floats) -> float:
    """Linear between the neighbours of `at`; unknown if it lacks one on a side."""
    known = np.flatnonzero(np.isfinite(ys))
    order = known[np.argsort(xs[known])]
    if not len(order):
        return np.nan
    return float(np.interp(at, xs[order], ys[order], left=np.nan, right=np.nan))
