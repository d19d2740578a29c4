"""Generated scripts, and a plain way to run one on bars in memory."""

import random

import numpy as np

from tapeline.core.calendar import ALWAYS_OPEN
from tapeline.core.interval import Interval
from tapeline.core.resample import resample
from tapeline.language import Inputs, compile_script, evaluate
from tests.support.bars import random_bars
from tests.support.shared import real_bars

HOUR = Interval.parse("1h")

_PRICES = ("close", "close", "open", "high", "low", "hl2", "hlc3")
_AVERAGES = ("sma", "ema", "rma", "highest", "lowest", "linreg")
_STATEFUL = """
@each_bar
def ratchet(previous, price, band):
    if isnan(previous) or price < previous:
        return band
    return max(previous, band)

@each_bar
def streak(previous, holds):
    return nz(previous) + 1 if holds else 0

@each_bar
def rises(previous, x, bars):
    count = 0
    for i in range(bars):
        if x[i] > x[i + 1]:
            count += 1
    return count
"""


class ScriptMaker:
    """Rules such as a trader writes, for hourly or shorter bars. A seed gives the same ones.

    `timeframes` and `symbols` are what `at` and `of` may name. Without `unbounded`, nothing
    counts from an origin.
    """

    def __init__(self, seed, *, timeframes=("4h",), symbols=(), unbounded=True):
        self._random = random.Random(seed)
        self._timeframes, self._symbols, self._unbounded = timeframes, symbols, unbounded

    def definition(self):
        """Has the events `first` and `second`, and the plot `line`."""
        return self._with_functions(
            f'event("first", {self.condition()}, level={self.price(1)})',
            f'event("second", {self.condition()}, every_bar={self._pick(True, False)})',
            f'plot({self.price()}, name="line")',
        )

    def strategy(self):
        stop = self._pick("", ", stop=close - 2 * atr(14)", ", trail=3 * atr(7)", ", max_bars=12")
        target = self._pick("", ", target=close + 3 * atr(14)")
        lines = [f"enter_long({self.condition()}{stop}{target})", f"exit_long({self.condition()})"]
        if self._pick(True, False):
            lines.append(f"enter_short({self.condition()}, stop=close + 2 * atr(14))")
        return self._with_functions(*lines)

    def condition(self, depth=2):
        def inner():
            return self.condition(depth - 1)

        def pair():
            return self.price(depth), self.price(depth)

        makers = [
            lambda: f" {self._pick('<', '>', '<=', '>=')} ".join(pair()),
            lambda: f"{self._pick('crossover', 'crossunder')}({', '.join(pair())})",
            lambda: f"rsi({self.price(0)}, {self._period()}) {self._pick('< 45', '> 55')}",
            lambda: f"macd({self.price(0)}, 3, 8, 4).histogram > 0",
            lambda: f"{self._pick('rising', 'falling')}({self.price(depth)}, 2)",
            lambda: f"volume > sma(volume, {self._period()})",
            lambda: self._pick('in_session("08:00-16:00")', "weekday < 5", "hour % 6 == 0"),
        ]
        if depth:
            makers += [
                lambda: f"({inner()} and {inner()})",
                lambda: f"({inner()} or {inner()})",
                lambda: f"(not {inner()})",
                lambda: f"({inner()})[{self._random.randint(1, 3)}]",
                lambda: f"sum({inner()}, 5) >= 2",
                *self._elsewhere(lambda: self.condition(0)),
            ]
        if depth and self._unbounded:
            makers += [
                lambda: f"bars_since({inner()}) < 4",
                lambda: f"streak({inner()}) >= 2",
                lambda: f"rises({self.price(0)}, 6) >= 4",
                lambda: f"obv() > sma(obv(), {self._period()})",
            ]
        return self._pick(*makers)()

    def price(self, depth=2):
        """An expression on the scale of the prices."""
        if not depth:
            return self._pick(*_PRICES)

        def inner():
            return self.price(depth - 1)

        makers = [
            inner,
            lambda: f"{self._pick(*_AVERAGES)}({inner()}, {self._period()})",
            lambda: f"{self._pick(*_AVERAGES)}({inner()}, {self._period()})",
            lambda: f"({inner()})[{self._random.randint(1, 5)}]",
            lambda: f"({inner()} {self._pick('+', '-')} atr({self._period()}) / 2)",
            lambda: f"{self._pick('min', 'max')}({inner()}, {inner()})",
            lambda: f"({inner()} if {self.condition(0)} else {inner()})",
            lambda: f"bbands({inner()}, {self._period()}, 1).{self._pick('upper', 'lower')}",
            lambda: self._pick('session("00:00-04:00").high', "session().previous.close"),
            *self._elsewhere(lambda: f"{self._pick(*_AVERAGES)}(close, {self._period()})"),
        ]
        if self._unbounded:
            makers += [
                lambda: f"value_when({self.condition(0)}, {inner()})",
                lambda: f"ratchet(close, {inner()} - atr(5))",
                lambda: "sar()",
            ]
        return self._pick(*makers)()

    def _elsewhere(self, inner):
        named = [("at", each) for each in self._timeframes] + [("of", s) for s in self._symbols]
        return [lambda call=call, name=name: f'{call}("{name}", {inner()})' for call, name in named]

    def _with_functions(self, *lines):
        return "\n".join([_STATEFUL, *lines] if self._unbounded else lines)

    def _period(self):
        return self._random.randint(2, 14)

    def _pick(self, *choices):
        return self._random.choice(choices)


def inputs_for(needs, bars, interval=HOUR, calendar=ALWAYS_OPEN, *, symbols=None, **more):
    """All of `bars` as a script's inputs. Longer timeframes are made from them."""
    others = {}
    for other, (_, inner) in needs.others.items():
        theirs = symbols[other.symbol] if other.symbol else bars
        longer = other.interval or interval
        theirs = resample(theirs, interval, longer, calendar)
        others[other] = inputs_for(inner, theirs, longer, calendar, symbols=symbols)
    return Inputs(bars, interval, calendar, others=others, **more)


def outputs_of(script, inputs):
    """Each plot's values and each event's firings, by name."""
    nodes = {name: plot.values for name, plot in script.plots.items()}
    nodes |= {name: event.fires for name, event in script.events.items()}
    return dict(zip(nodes, evaluate(nodes.values(), inputs), strict=True))


def values_of(source, bars, interval=HOUR, calendar=ALWAYS_OPEN, *, catalogue=None, **more):
    """The state of a script's last condition, or else its last plot."""
    script = compile_script(source, *([catalogue] if catalogue else []))
    nodes = [plot.values for plot in script.plots.values()]
    nodes += [event.state for event in script.events.values()]
    return evaluate(nodes[-1:], inputs_for(script.needs, bars, interval, calendar, **more))[0]


def fired(values):
    return np.flatnonzero(values == 1).tolist()


def _real(name, other, interval):
    return real_bars(name, interval), real_bars(other, interval), Interval.parse(interval)


MARKETS = {
    "seeded": lambda: (random_bars(8000), random_bars(8000, seed=1), HOUR),
    "BTC": lambda: _real("binance_BTCUSDT_1h", "binance_ETHUSDT_1h", "1h"),
    "PEPE": lambda: _real("binance_PEPEUSDT_1h", "binance_BTCUSDT_1h", "1h"),
}
"""Bars, another market's for `of`, and their interval."""
