"""Runs any registered indicator on any bars."""

import re

import numpy as np

from tapeline.core.calendar import ALWAYS_OPEN
from tapeline.core.interval import HOUR
from tapeline.core.series import Series
from tapeline.indicators import INDICATORS, Frame
from tapeline.indicators.chart_names import choose

NAMES = sorted({indicator.name for indicator in INDICATORS.values()})


def run(name, bars, *inputs, interval=HOUR, calendar=ALWAYS_OPEN, **params):
    return INDICATORS[name].configure(params).compute(Frame(bars, interval, calendar), *inputs)


def output(call, bars, interval=HOUR):
    """One output, from a call like `macd(close, 5, 13).signal`."""
    call, name = re.fullmatch(r"(\w+(?:\(.*\))?)\.?(\w*)", call).groups()
    chosen, frame = choose(call), Frame(bars, interval)
    results = chosen.setup.compute(frame, *([frame.source(chosen.source)] if chosen.source else ()))
    return results[name or chosen.setup.indicator.main]


def on(name, *inputs, **params):
    """The main output for plain lists."""
    inputs = [np.array(values, float) for values in inputs]
    return run(name, bars_of(close=inputs[0]), *inputs, **params)[INDICATORS[name].main]


def bars_of(time=None, **columns):
    columns = {name: np.array(values, float) for name, values in columns.items()}
    if time is None:
        time = np.arange(len(next(iter(columns.values())))) * HOUR.ms
    time = np.array(time, np.int64)
    return Series(time, time + HOUR.ms, columns)


def compute(setup, bars):
    """With stand-ins, each made from its own bar alone, for the series that have no default."""
    close, indicator = bars["close"], setup.indicator
    stand_ins = {"periods": 2.0 + bars.time // HOUR.ms % 7, "b": bars["open"]}
    frame = Frame(bars, HOUR, fields=dict.fromkeys(indicator.fields, close))
    inputs = [
        (close > bars["open"]).astype(float)
        if one.is_condition
        else stand_ins.get(one.name, frame.source(one.default or "close"))
        for one in indicator.inputs
    ]
    return setup.compute(frame, *inputs)
