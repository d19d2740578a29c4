"""What must hold for every registered indicator."""

import random
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tapeline.core.interval import HOUR
from tapeline.core.series import PRICE_COLUMNS, Series
from tapeline.indicators import INDICATORS, SOURCES
from tapeline.indicators.engines import LONG
from tests.indicators.harness import NAMES, bars_of, compute
from tests.support.bars import random_bars
from tests.support.shared import real_bars

BOUNDED = [name for name in NAMES if not INDICATORS[name].configure().memory.unbounded]
every_indicator = pytest.mark.parametrize("name", NAMES)


@cache
def market(kind):
    if kind == "random":
        return random_bars(7000)
    if kind == "coarse":
        # A tick of about 1% makes ties and flat bars common.
        bars = random_bars(7000, seed=1)
        return changed(bars, **{name: np.round(bars[name]) * 1e-8 for name in PRICE_COLUMNS})
    return real_bars(f"binance_{kind}USDT_1h", "1h").last(12_000)


def changed(bars, **columns):
    return Series(bars.time, bars.available, {**bars.columns, **columns})


def setups(name):
    """The defaults, and two seeded choices of other values."""
    indicator, rng = INDICATORS[name], random.Random(name)
    yield indicator.configure()
    for _ in range(2 if indicator.params else 0):
        yield indicator.configure({param.name: pick(param, rng) for param in indicator.params})


def pick(param, rng):
    if param.type == "integer":
        return rng.randint(max(int(param.min), 0), min(int(param.max), 30))
    if param.type == "number":
        return min(max(param.default * rng.uniform(0.5, 1.5), param.min), param.max)
    options = {"boolean": [True, False], "timeframe": ["4h", "1w"]}
    return rng.choice(options.get(param.type) or param.choices or [param.default])


def assert_same(setup, got, whole, rows, skip=0):
    for output, values in got.items():
        expected, where = whole[output], f"{output} with {setup.params}"
        if output in setup.indicator.signals:
            assert_array_equal(values[skip:], expected[rows][skip:], where)
        elif not np.allclose(values[skip:], expected[rows][skip:], 1e-8, 0, equal_nan=True):
            typical = np.nanmean(np.abs(expected))
            assert_allclose(values[skip:], expected[rows][skip:], 1e-8, 1e-8 * typical, True, where)


@every_indicator
@pytest.mark.parametrize("kind", ["random", "PEPE"])
def test_removing_later_bars_changes_no_earlier_value(name, kind):
    bars = market(kind).take(slice(700))
    for setup in setups(name):
        whole = compute(setup, bars)
        for end in (0, 1, 2, 9, 30, 101, *random.Random(name).sample(range(250, 700), 4)):
            assert_same(setup, compute(setup, bars.take(slice(end))), whole, slice(end))


@pytest.mark.parametrize("name", BOUNDED)
@pytest.mark.parametrize("kind", ["random", "coarse", "BTC", "PEPE"])
def test_a_window_with_the_declared_memory_gives_the_whole_historys_values(name, kind):
    bars, rng = market(kind), random.Random(name + kind)
    for setup in setups(name):
        whole, memory = compute(setup, bars), setup.memory.to_load(HOUR)
        for start in rng.sample(range(1, max(len(bars) - memory - 100, 100)), 4):
            rows = slice(start, start + memory + 1000)
            assert_same(setup, compute(setup, bars.take(rows)), whole, rows, skip=memory)


# docs/indicators.md lists these.
REMEMBER_A_HALT = ("ht_", "cvi", "dosc", "kalman_volume", "kc", "keltner", "kvo", "massi", "smi")


@pytest.mark.parametrize("name", [name for name in BOUNDED if not name.startswith(REMEMBER_A_HALT)])
def test_a_window_that_starts_in_a_halt_gives_the_whole_historys_values(name):
    setup = INDICATORS[name].configure()
    memory = setup.memory.to_load(HOUR)
    bars = market("random").take(slice(2 * memory + 900))
    halt = slice(500, 700 + memory)
    columns = {column: values.copy() for column, values in bars.columns.items()}
    for column in PRICE_COLUMNS:
        columns[column][halt] = bars["close"][499]
    bars = changed(bars, **columns)
    whole = compute(setup, bars)
    for start in (495, 510, 500 + memory):
        rows = slice(start, None)
        assert_same(setup, compute(setup, bars.take(rows)), whole, rows, skip=memory)


SPARSE = {"fractal", "pivot_high", "pivot_low", "hvn_lvn", "naked_poc"}
WAITS_FOR_AN_EVENT = {"pivot", "session_vp", "anchored_vwap", "bars_since", "value_when"}


@pytest.mark.parametrize("name", sorted({*NAMES} - SPARSE - WAITS_FOR_AN_EVENT))
def test_values_begin_when_the_memory_says(name):
    setup = INDICATORS[name].configure()
    results = compute(setup, market("random").take(slice(400)))
    begins = [np.isfinite(values).argmax() for x, values in results.items() if "_start" not in x]
    assert setup.memory.first - 1 <= max(begins) <= setup.memory.first


@every_indicator
@pytest.mark.parametrize("damage", ["missing", "infinite", "flat"])
def test_a_gap_or_a_flat_stretch_does_not_spoil_later_values(name, damage):
    setup = INDICATORS[name].configure()
    resumes = 200 + setup.memory.to_load(HOUR)
    bars = market("random").take(slice(resumes + 200))
    columns = {column: values.copy() for column, values in bars.columns.items()}
    for column, values in columns.items():
        if damage == "flat":
            values[:200] = bars["close"][199] if column in PRICE_COLUMNS else 0
        else:
            values[[0, 120, 198, 199]] = np.nan if damage == "missing" else np.inf
    got, clean = compute(setup, changed(bars, **columns)), compute(setup, bars)
    for output, values in got.items():
        assert not np.isinf(values).any() or damage == "infinite", output
        if setup.memory.unbounded:
            assert_array_equal(np.isnan(values[-50:]), np.isnan(clean[output][-50:]))
    if not setup.memory.unbounded:
        assert_same(setup, got, clean, slice(None), skip=resumes)


@every_indicator
def test_flat_prices_give_no_crossing_and_no_rounding_noise(name):
    prices = dict.fromkeys(PRICE_COLUMNS, np.full(600, 0.1))
    bars = bars_of(**prices, volume=np.ones(600), buy_volume=np.full(600, 0.5))
    setup = INDICATORS[name].configure()
    for output, values in compute(setup, bars).items():
        assert not ((np.abs(values) > 0) & (np.abs(values) < 1e-9)).any(), output
        if "cross" in name + output or output.startswith(("buy", "sell", "flip")):
            assert not (values == 1).any(), output


@every_indicator
def test_every_value_within_bounds_can_be_computed(name):
    indicator, bars = INDICATORS[name], market("random").take(slice(150))
    bounded = [param for param in indicator.params if param.type in ("integer", "number")]
    edges = [{param.name: edge} for param in bounded for edge in (param.min, param.max)]
    edges += [{p.name: p.min for p in bounded}, {p.name: p.max for p in bounded}]
    for params in edges:
        setup = indicator.configure(params)
        for output, values in compute(setup, bars).items():
            assert (values.shape, values.dtype) == ((150,), float), (output, params)
            if output in indicator.signals:
                assert set(values[~np.isnan(values)]) <= {0, 1}, (output, params)


@every_indicator
def test_inputs_are_not_written_to_and_may_be_strided(name):
    bars = market("random").take(slice(0, 600, 2))
    before = {column: values.copy() for column, values in bars.columns.items()}
    setup = INDICATORS[name].configure()
    assert_same(setup, compute(setup, bars), compute(setup, changed(bars, **before)), slice(None))
    for column, values in before.items():
        assert_array_equal(bars[column], values)


@every_indicator
def test_a_declaration_names_only_what_exists(name):
    indicator = INDICATORS[name]
    drawing, results = indicator.configure().drawing, {*indicator.outputs, *indicator.signals}
    heights = [one.output for one in (*drawing.lines, *drawing.histograms, *drawing.divergences)]
    heights += [height for fill in drawing.fills for height in fill[:2]]
    heights += [dots.at for dots in drawing.dots]
    assert {height for height in heights if isinstance(height, str)} <= results | {*SOURCES}
    assert {one.signal for one in (*drawing.dots, *drawing.divergences)} <= {*indicator.signals}
    assert {*indicator.synonyms.values()} <= results
    assert len(results) == len(indicator.outputs) + len(indicator.signals)
    for param in indicator.params:
        assert param.default is None or param.read(param.default) == param.default


@pytest.mark.parametrize("name", ["sma", "sum", "crossover", "crossunder", "cross"])
def test_long_inputs_take_another_path_to_the_very_same_values(name):
    bars = random_bars(4 * LONG + 7)
    bars["close"][[5, 900]], bars["close"][300:400] = np.nan, bars["open"][300:400] * (1 + 1e-12)
    setup, rows = INDICATORS[name].configure(), slice(LONG - 1)
    whole = compute(setup, bars)["value"]
    assert_array_equal(whole[rows], compute(setup, bars.take(rows))["value"])
    assert_allclose(whole[-50:], compute(setup, bars.last(100))["value"][-50:], rtol=1e-13)
