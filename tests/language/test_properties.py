"""What holds for any script: no later bar matters, and no earlier one beyond its warm-up."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tapeline.indicators import INDICATORS
from tapeline.language import Inputs, Latest, compile_script, evaluate
from tests.support.bars import random_bars
from tests.support.scripts import HOUR, MARKETS, ScriptMaker, inputs_for, outputs_of

SEEDS = range(60)


@pytest.mark.parametrize("market", MARKETS)
def test_removing_later_bars_changes_no_earlier_value(market):
    bars, other, interval = MARKETS[market]()
    bars = bars.last(1200)
    known = 0
    for seed in SEEDS:
        source = ScriptMaker(seed, symbols=("OTHER",)).definition()
        script = compile_script(source)

        def run(count, script=script):
            # The other market and the longer timeframe are cut at the same instant.
            symbols = {"OTHER": other.between(bars.time[0], bars.available[count - 1])}
            inputs = inputs_for(script.needs, bars.take(slice(count)), interval, symbols=symbols)
            return evaluate(script.nodes(), inputs)

        whole = run(len(bars))
        known += all(np.isfinite(values[-1]) for values in whole)
        for count in np.random.default_rng(seed).integers(1, len(bars), 4):
            for cut, full in zip(run(count), whole, strict=True):
                assert_allclose(cut, full[:count], rtol=1e-12, err_msg=source)
    assert known > 0.8 * len(SEEDS)


@pytest.mark.parametrize(("rows", "cells"), [(1, 10**7), (3, 400)])
def test_the_latest_rows_of_many_markets_are_those_of_each_whole_series(rows, cells, monkeypatch):
    monkeypatch.setattr("tapeline.language.latest._MOST_CELLS", cells)
    markets = [
        random_bars(400, seed=count).last(count) for count in (0, 1, 2, 5, 19, 300, 350, 400)
    ]
    markets.append(random_bars(400, price=1e9))
    markets[-2]["close"][-6] = np.nan
    sources = [ScriptMaker(seed).definition() for seed in SEEDS]
    sources += [
        "isnan(close[2])[1]",
        "1",
        "close[15][15][15]",
        "x = cum(close - open)\nx + close - open",
    ]
    for source in sources:
        script = compile_script(source)
        nodes = list(script.nodes())
        found = Latest(nodes, rows).run([inputs_for(script.needs, bars) for bars in markets])
        for index, bars in enumerate(markets):
            whole = evaluate(nodes, inputs_for(script.needs, bars))
            expected = [np.append([np.nan] * rows, values)[-rows:] for values in whole]
            assert_allclose(found[:, index], expected, rtol=1e-9, err_msg=source)


def test_a_missing_bar_is_forgotten_once_the_warm_up_has_passed():
    bars = random_bars(4000)
    holed = bars.take(np.arange(len(bars)))
    for column in holed.columns.values():
        column[100] = np.nan
    for seed in SEEDS:
        source = ScriptMaker(seed, timeframes=(), unbounded=False).definition()
        script = compile_script(source)
        clean, after = (outputs_of(script, inputs_for(script.needs, b)) for b in (bars, holed))
        settled = 101 + script.needs.bars.window.to_load(inputs_for(script.needs, bars).interval)
        assert settled < len(bars)
        for name, values in clean.items():
            assert_allclose(after[name][settled:], values[settled:], rtol=1e-8, err_msg=source)


def test_every_indicator_has_the_same_latest_rows_alone_as_on_the_whole_series():
    markets = [Inputs(random_bars(3000, seed=n, price=10.0 ** (2 + 4 * n)), HOUR) for n in (1, 0)]
    for name, each in INDICATORS.items():
        if name == each.name and not each.fields and all(one.default for one in each.inputs):
            lines = (f"plot({name}().{part})" for part in each.outputs + each.signals)
            nodes = list(compile_script("\n".join(lines)).nodes())
            for market, found in zip(
                markets, Latest(nodes, 2).run(markets).swapaxes(0, 1), strict=True
            ):
                whole = np.array(evaluate(nodes, market))[:, -2:]
                assert_allclose(found, whole, 1e-6, 1e-9 * market.bars["close"][-1], err_msg=name)
