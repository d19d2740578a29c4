"""Seeded bars for tests that must run without real data."""

from datetime import datetime

import numpy as np

from tapeline.core.calendar import calendar_named
from tapeline.core.interval import Interval
from tapeline.core.series import Series
from tapeline.core.times import to_ms


def ms(text):
    return to_ms(datetime.fromisoformat(text))


def random_bars(count, interval="1h", *, start="2025-01-06", seed=0, price=100.0):
    """A random walk with prices in cents and volumes in thousandths, as an exchange has them."""
    rng = np.random.default_rng(seed)
    step = Interval.parse(interval).ms
    time = ms(start) + step * np.arange(count, dtype=np.int64)
    swing = min(0.01, 1 / np.sqrt(count))
    path = np.round(price * np.exp(np.cumsum(rng.normal(0, swing, count + 1))), 2)
    opens, closes = path[:-1], path[1:]
    volume = np.round(rng.uniform(10, 1000, count), 3)
    columns = {
        "open": opens,
        "high": np.round(np.maximum(opens, closes) * (1 + rng.uniform(0, swing, count)), 2),
        "low": np.round(np.minimum(opens, closes) * (1 - rng.uniform(0, swing, count)), 2),
        "close": closes,
        "volume": volume,
        "buy_volume": np.round(volume * rng.uniform(0.3, 0.7, count), 3),
        "quote_volume": np.round(volume * closes, 2),
        "trades": rng.integers(1, 500, count).astype(float),
    }
    return Series(time, time + step, columns)


def session_bars(calendar_name, interval, start, end, **options):
    """Like `random_bars`, in a market's trading hours. The interval is a day or divides 30m."""
    calendar, step = calendar_named(calendar_name), Interval.parse(interval)
    time = np.arange(ms(start), ms(end), step.ms)
    time = time[calendar.in_session(time if step.is_intraday else calendar.session_opens(time))]
    columns = random_bars(len(time), **options).columns
    return Series(time, calendar.bar_closes(time, step), columns)
