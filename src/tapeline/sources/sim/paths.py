"""Bars made from the top down: days first, then each bar cut into parts that add up to it.

So years of days need no minutes, and every interval agrees with every other. Prices are in whole
ticks and volumes in whole lots here, which keeps the sums exact.
"""

from functools import lru_cache

import numpy as np

from tapeline.core.instrument import Instrument
from tapeline.core.interval import DAY, HOUR, MINUTE, Interval
from tapeline.core.resample import resample
from tapeline.core.series import Floats, Series, Times
from tapeline.core.times import DAY_MS, LATEST_MS
from tapeline.sources.sim.markets import COINS, LISTED_MS, PROFILES
from tapeline.sources.sim.noise import fading_sum, shocks, uniform

SECOND = Interval.parse("1s")
_PARENT = {HOUR: DAY, MINUTE: HOUR, SECOND: MINUTE}
_PART = {parent: part for part, parent in _PARENT.items()}
_FLOWS = ("bought", "sold", "trades")
_MARKET_SHARE = 0.75
"""How strongly each asset moves with the others of its kind."""


def bars_until(
    instrument: Instrument, interval: Interval, start_ms: int, end_ms: int, now_ms: int
) -> Series:
    """The bars of a range as they stand at `now_ms`: the last holds only its seconds so far."""
    bars = _whole_bars(instrument, interval, start_ms, min(end_ms, now_ms + 1))
    closed = bars.known_at(now_ms)
    last = bars.take(slice(len(closed), len(closed) + 1))
    opens = _opens(instrument, last, interval)
    if not len(opens) or opens[0] > now_ms:
        return closed
    if interval == SECOND:
        columns = {name: np.zeros(1) if name in _FLOWS else last["open"] for name in last.columns}
        return Series.joined([closed, Series(last.time, last.available, columns)])
    parts = bars_until(instrument, _PART[interval], int(opens[0]), now_ms + 1, now_ms)
    return Series.joined([closed, resample(parts, _PART[interval], interval, instrument.calendar)])


def _whole_bars(instrument: Instrument, interval: Interval, start_ms: int, end_ms: int) -> Series:
    if interval == DAY:
        return _days(instrument).between(start_ms, end_ms)
    parent = _PARENT[interval]
    parents = _whole_bars(instrument, parent, start_ms - parent.ms + 1, end_ms)
    return _cut(instrument, parents, parent, interval).between(start_ms, end_ms)


def _opens(instrument: Instrument, bars: Series, interval: Interval) -> Times:
    return bars.time if interval.is_intraday else instrument.calendar.session_opens(bars.time)


def _moves(instrument: Instrument, purpose: str, times: Times) -> Floats:
    market = "coins" if instrument.asset in COINS else "stocks"
    own = shocks(f"{instrument.asset} {purpose}", times) * (1 - _MARKET_SHARE**2) ** 0.5
    return np.asarray(own + _MARKET_SHARE * shocks(f"{market} {purpose}", times))


@lru_cache(maxsize=32)
def _days(instrument: Instrument) -> Series:
    profile, calendar, asset = PROFILES[instrument.asset], instrument.calendar, instrument.asset
    days = np.arange(LISTED_MS, LATEST_MS, DAY_MS)
    days = days[calendar.in_session(calendar.session_opens(days))]
    mood = np.exp(fading_sum(0.08 * _moves(instrument, "mood", days), 30) - 0.1)
    swing = profile.daily_swing * mood
    trend = fading_sum(0.02 * profile.daily_swing * _moves(instrument, "trend", days), 40)
    level = fading_sum(swing * _moves(instrument, "day", days) + trend, 250)
    if instrument.kind == "perpetual":
        level = level + 0.0003 * shocks(f"{asset} basis", days)
    before = np.append(0, level[:-1])
    if asset not in COINS:  # Part of a stock's move comes overnight.
        before += 0.2 * (level - before) + 0.3 * swing * shocks(f"{asset} gap", days)
    move = level - before

    def reach(side: str) -> Floats:  # How far a random walk between two ends strays from them.
        luck = -2 * np.log(uniform(f"{asset} {side}", days))
        return np.asarray(np.sqrt(move**2 + swing**2 * luck))

    levels = {
        "open": before,
        "high": (before + level + reach("high")) / 2,
        "low": (before + level - reach("low")) / 2,
        "close": level,
    }
    ticks = profile.price * 10**profile.price_decimals
    columns = {name: np.rint(ticks * np.exp(value)) for name, value in levels.items()}
    busy = mood * (0.7 + 0.4 * np.abs(move) / swing) * (3 if instrument.kind == "perpetual" else 1)
    turnover = profile.daily_turnover * busy * np.exp(0.2 * shocks(f"{instrument.id} busy", days))
    lots = turnover / (profile.price * np.exp(level)) * 10**profile.volume_decimals
    buyers = 0.5 + 0.03 * np.tanh(move / swing) + 0.005 * shocks(f"{instrument.id} buyers", days)
    flows = {"bought": lots * buyers, "sold": lots * (1 - buyers), "trades": turnover / 600}
    columns |= {name: np.rint(flow) for name, flow in flows.items()}
    return Series(days, calendar.session_closes(days), columns)


def _cut(instrument: Instrument, parents: Series, parent: Interval, part: Interval) -> Series:
    """Each parent is a row of the arrays here, and each of its parts a column."""
    times = _opens(instrument, parents, parent)[:, None] + np.arange(0, parent.ms, part.ms)
    closes = np.minimum(times + part.ms, parents.available[:, None])
    length = np.maximum(closes - times, 0) / part.ms  # 0 after the session's end
    steps = _moves(instrument, str(part), times) * np.sqrt(length)
    prices, steps = _prices(f"{instrument.asset} {part}", parents, times, steps, length)
    busy = length * (0.5 + np.abs(steps)) * (0.5 + uniform(f"{instrument.id} {part} busy", times))
    buyers = 0.5 + 0.12 * np.tanh(steps + 0.7 * shocks(f"{instrument.id} {part} buyers", times))
    weights = {"bought": busy * buyers, "sold": busy * (1 - buyers), "trades": busy}
    flows = {
        name: np.diff(np.rint(parents[name][:, None] * _progress(weight)), prepend=0)
        for name, weight in weights.items()
    }
    real = length > 0
    columns = {name: values[real] for name, values in (prices | flows).items()}
    return Series(times[real], closes[real], columns)


def _prices(
    name: str, parents: Series, times: Times, steps: Floats, length: Floats
) -> tuple[dict[str, Floats], Floats]:
    """A walk from each parent's open to its close, stretched to touch its high and its low."""
    first, high, low, last = (parents[key][:, None] for key in ("open", "high", "low", "close"))
    unit = np.maximum(high - low, 1) / (1.6 * np.sqrt(length.sum(axis=1, keepdims=True)))
    walk = np.cumsum(steps, axis=1) * unit
    closes = first + walk + (last - first - walk[:, -1:]) * _progress(length)
    opens = np.hstack([first, closes[:, :-1]])
    wick = 0.7 * unit * length
    highs = np.maximum(opens, closes) + wick * uniform(f"{name} high", times)
    lows = np.minimum(opens, closes) - wick * uniform(f"{name} low", times)
    top, bottom = np.maximum(first, last), np.minimum(first, last)
    up = (high - top) / (highs.max(axis=1, keepdims=True) - top)
    down = (bottom - low) / (bottom - lows.min(axis=1, keepdims=True))

    def fitted(values: Floats) -> Floats:
        beyond = up * np.maximum(values - top, 0) + down * np.minimum(values - bottom, 0)
        return np.asarray(np.rint(np.clip(values, bottom, top) + beyond))

    prices = {"open": opens, "high": highs, "low": lows, "close": closes}
    return {key: fitted(values) for key, values in prices.items()}, (closes - opens) / unit


def _progress(weights: Floats) -> Floats:
    """Each row's running share of its total, ending at exactly 1."""
    totals = np.cumsum(weights, axis=1)
    return totals / totals[:, -1:]
