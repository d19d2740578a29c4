"""A sweep's settings, put together from parts, against each setting checked by itself."""

from types import SimpleNamespace

import numpy as np
import pytest

from tapeline.core.interval import HOUR
from tapeline.language import Inputs, compile_script, evaluate
from tapeline.research.runs.variants import Assembled, EachChecked, variants_of
from tests.support.bars import random_bars

GRID = {"a": [5, 1, 9, 20], "b": [5, 20, 3]}
APART = [
    "enter_long(crossover(sma(close, a), sma(close, b)))\nexit_long(sma(close, a) < sma(close, b))",
    "enter_long(rsi(close, a + 1) < 40 + b and close > ema(close, 2 * a))",
    "enter_short(close > close[a], stop=close + a * atr(b) / 2)",
    "enter_long(sma(ema(close, a + 1) - ema(close, b), 4) > 0)",
    "enter_long(close > sma(close, a), max_bars=b)",
    "enter_long(macd(close, a + 1, b + 30).histogram > 0)",
    "enter_long(close > ema(sma(close, a), 30 - b))",
    "enter_long(close < bbands(close, a + 1, b / 10).lower)\nexit_long(macd(9, b + 9).signal < 0)",
    "x = a\na = 7\nenter_long(sma(close, x) > sma(close, a) + b / 100)",
]
ENTANGLED = [
    "enter_long(close > sma(close, a * b))",
    "enter_long(close > sma(close, max(a, b)))",
    "enter_long(close > (sma(close, b) if a > 6 else sma(close, 5)))",
    "enter_long(close > where(a > 6, sma(close, b), sma(close, 5)))",
    "enter_long(close > [sma(close, 5), sma(close, b)][a // 10 % 2 * 1 if a < 20 else 1])",
    "enter_long(macd(close, a + 1, a + b).histogram > 0)",
    "enter_long(supertrend(a + 1, b).flip_up)",
    "enter_long(bars_since(sma(close, a) > sma(close, b)) == 2)",
    "def f(x):\n    return sma(close, a * x)\nenter_long(close > f(b))",
    "enter_long(close > open, max_bars=a)\nenter_short(close < open, max_bars=b)",
]


@pytest.mark.parametrize("body", APART + ENTANGLED)
def test_every_setting_has_the_rules_and_signals_of_its_own_script(body):
    source = f"a, b = input(5), input(5)\n{body}"
    inputs = Inputs(random_bars(300), HOUR)
    market = SimpleNamespace(
        inputs=inputs, first_row=10, values=lambda nodes: [v[10:] for v in evaluate(nodes, inputs)]
    )

    def compile_with(settings):
        return compile_script(source, settings=settings)

    variants, each = variants_of(source, GRID, compile_with), EachChecked(GRID, compile_with)
    assert isinstance(variants, Assembled) == (body in APART)
    for number in range(12):
        assert variants.rules(number) == each.rules(number)
        np.testing.assert_equal(variants.signals(number, market), each.signals(number, market))
    longest = [max(s.needs.bars.window.to_load(HOUR) for s in v.scripts) for v in (variants, each)]
    assert longest[0] == longest[1]
