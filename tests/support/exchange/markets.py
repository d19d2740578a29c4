"""The bars that the stand-in holds, as they look at a given time."""

import re
from dataclasses import dataclass, field

import numpy as np

from tapeline.core.calendar import calendar_named
from tapeline.core.interval import Interval
from tapeline.core.resample import resample
from tapeline.core.series import PRICE_COLUMNS, Series

_PAIR = re.compile(r"(.+?)(USDT|USDC|USD|EUR|BTC|ETH)?(\.P)?")


@dataclass
class Market:
    id: str
    active: bool = True
    tick: float = 0.01
    calendar: str = "24/7"
    facts: dict = field(default_factory=dict)
    """What only one venue's module reads."""
    series: dict = field(default_factory=dict)
    trades: list = field(default_factory=list)
    """Times and prices. The bars that they make stand in place of held ones."""

    def __post_init__(self):
        self.venue, _, self.ticker = self.id.partition(":")
        self.base, self.quote, suffix = _PAIR.fullmatch(self.ticker).groups()
        self.perpetual = bool(suffix)
        self.pair = self.ticker.removesuffix(".P")

    def bars(self, interval, now_ms):
        """Closed bars and the forming one, from the longest held interval that fits."""
        interval = Interval.parse(interval) if isinstance(interval, str) else interval
        return self._held(interval, now_ms).merged(self._traded(interval))

    def _traded(self, interval):
        if not self.trades:
            return Series.empty()
        times, prices = map(np.array, zip(*self.trades, strict=True))
        columns = dict.fromkeys(PRICE_COLUMNS, prices.astype(float))
        columns |= dict.fromkeys(("volume", "buy_volume", "trades"), np.ones(len(times)))
        instant = Interval(1, 1, "ms")
        return resample(
            Series(times, times, columns), instant, interval, calendar_named(self.calendar)
        )

    def _held(self, interval, now_ms):
        base = max((held for held in self.series if held.divides(interval)), default=None)
        if base is None:
            return Series.empty()
        calendar, held = calendar_named(self.calendar), self.series[base]
        closed = held.known_at(now_ms)
        upcoming = held.take(slice(len(closed), len(closed) + 1))
        opens = upcoming.time if base.is_intraday else calendar.session_opens(upcoming.time)
        forming = _unfinished(upcoming.take(opens <= now_ms))
        return resample(Series.joined([closed, forming]), base, interval, calendar)


def _unfinished(bar):
    """Unlike the finished bar, so that a test notices if it is kept as closed."""
    opens, middle = bar["open"], np.round((bar["open"] + bar["close"]) / 2, 10)
    columns = {
        name: np.floor(column / 2)
        for name, column in bar.columns.items()
        if name not in PRICE_COLUMNS
    }
    high, low = np.maximum(opens, middle), np.minimum(opens, middle)
    prices = {"open": opens, "high": high, "low": low, "close": middle}
    return Series(bar.time, bar.available, prices | columns)


def decimal(value):
    return f"{value:.8f}"


def rows(bars, *names):
    """Each bar as its time and the named columns in decimal text; 0 for what the bars lack."""
    columns = [map(decimal, np.nan_to_num(bars[name]).tolist()) for name in names]
    return list(zip(bars.time.tolist(), *columns, strict=True))
