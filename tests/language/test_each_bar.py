import math

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from tapeline.core.errors import TapelineError
from tapeline.language import compile_script, limits
from tests.support.bars import random_bars
from tests.support.scripts import values_of

BARS = random_bars(300)
CLOSE = BARS["close"]


def body(*lines, call="f(close)"):
    return "\n    ".join(["@each_bar\ndef f(previous, x):", *lines]) + f"\n{call}"


def test_a_ratchet_matches_the_same_function_in_python():
    source = """
        @each_bar
        def ratchet(previous, close, band):
            if isnan(previous) or close < previous:
                return band
            return max(previous, band)

        plot(ratchet(close, close - 2))
    """
    expected, level = [], nan
    for close in CLOSE:
        reset = math.isnan(level) or round(close - level, 6) < 0
        expected.append(level := close - 2 if reset else max(level, close - 2))
    assert_allclose(values_of(source, BARS), expected)


def test_several_values_carry_over_and_swap():
    source = body(
        "a, b = previous",
        "if isnan(a):",
        "    return 0, 1",
        "return b, a + b",
        call="a, b = f(close)\nplot(a)",
    )
    assert_array_equal(values_of(source, BARS)[:8], [0, 1, 1, 2, 3, 5, 8, 13])


def test_loops_break_continue_and_read_earlier_bars():
    source = body(
        "total = 0",
        "for i in range(9, -1, -1):",
        "    if i % 2 == 1:",
        "        continue",
        "    j = 0",
        "    while True:",
        "        j += 1",
        "        if j >= 3:",
        "            break",
        "    total += x[i] * j",
        "return total",
    )
    expected = [3 * CLOSE[bar - 8 : bar + 1 : 2].sum() if bar >= 8 else nan for bar in range(300)]
    assert_allclose(values_of(source, BARS), expected)


def test_indicators_and_inputs_can_be_read_inside():
    source = "n = input(4)\n" + body("return sma(x, n) - low[1] + 0 * nz(previous)")
    assert_allclose(values_of(source, BARS), values_of("sma(close, 4) - low[1]", BARS))


@pytest.mark.parametrize("offset", ["-1", "-0.5", "1e300", "nan", "-1e300", "300"])
def test_no_computed_offset_leaves_the_past(offset):
    assert np.isnan(values_of(body(f"i = {offset}", "return x[i]"), BARS)).all()


def test_a_variable_does_not_carry_over():
    source = body("if isnan(previous):", "    kept = 5", "return nz(kept, 1)")
    assert_array_equal(values_of(source, BARS)[:3], [5, 1, 1])


def test_an_unknown_test_takes_the_other_branch():
    source = body("return previous if previous > x else x")
    assert_allclose(values_of(source, BARS), np.maximum.accumulate(CLOSE))


def test_a_function_that_returns_conditions_is_a_condition():
    source = body("if x > 101:", "    return True", "return False if x < 99 else previous")
    assert compile_script(body("return x > 1")).kind == "definition"
    expected, state = [], nan
    for close in CLOSE:
        expected.append(state := 1 if close > 101 else 0 if close < 99 else state)
    assert_array_equal(values_of(source, BARS), expected)


def test_an_endless_loop_is_stopped():
    with pytest.raises(TapelineError, match="steps on one bar"):
        values_of(body("while x > 0:", "    pass", "return 1"), BARS)


def test_steps_add_up_over_bars_and_functions(monkeypatch):
    monkeypatch.setattr(limits, "STEPS", 300_000)
    loop = ("for i in range(100):", "    pass", "return x")
    assert_allclose(values_of(body(*loop), BARS), CLOSE)
    with pytest.raises(TapelineError, match="300,000 in all"):
        values_of(body(*loop, call="f(f(close))"), BARS)
