"""Skender's library, StockCharts' worksheets and Tulip's vectors.

Where one of them follows another convention than TradingView, the test states the difference,
and docs/indicators.md lists it.
"""

import re
from functools import cache

import numpy as np
import pytest

from tapeline.core.interval import DAY
from tapeline.indicators.rolling import shifted
from tests.indicators.harness import bars_of, on, output, run
from tests.indicators.reference import assert_reproduces, numbers, sheet
from tests.support.shared import shared_file

SKENDER = [
    ("awesome", "oscillator", "ao"),
    ("chexit", "chandelierExit", "chandelier.long"),
    ("chop", "chop", "choptr"),
    ("cmf", "cmf", "cmf"),
    ("heikinashi", "close", "ha.close"),
    ("heikinashi", "open", "ha.open"),
    ("heikinashi", "high", "ha.high"),
    ("heikinashi", "low", "ha.low"),
    ("hma", "hma", "hma(14)"),
    ("ichimoku", "tenkanSen", "ichimoku.tenkan"),
    ("ichimoku", "kijunSen", "ichimoku.kijun"),
    ("ichimoku", "senkouSpanA", "ichimoku.senkou_a"),
    ("ichimoku", "senkouSpanB", "ichimoku.senkou_b"),
    ("keltner", "centerline", "keltner(20, 2).middle"),
    ("keltner", "upperBand", "keltner(20, 2).upper"),
    ("keltner", "lowerBand", "keltner(20, 2).lower"),
    ("keltner", "width", "keltner(20, 2).width"),
    ("pivot-points", "pp", "pivot(1mo).pivot"),
    *(("pivot-points", x, f"pivot(1mo).{x}") for x in ("r1", "r2", "r3", "s1", "s2", "s3")),
    ("stoch-rsi", "stochRsi", "stoch_rsi(14, 14, 1).k"),
    ("stoch-rsi", "signal", "stoch_rsi(14, 14, 1).d"),
    ("supertrend", "superTrend", "supertrend"),
    ("vortex", "pvi", "vortex.plus"),
    ("vortex", "nvi", "vortex.minus"),
]


@pytest.mark.parametrize(("file", "column", "call"), SKENDER)
def test_skender(file, column, call):
    found = output(call, sheet("skender/quotes.csv").bars, DAY)
    # Its ATR leaves the first bar out of the seed, and its Supertrend starts up.
    has_atr = file in ("chexit", "supertrend", "keltner") and column != "centerline"
    cells = sheet(f"skender/{file}.csv.gz").cells[column]
    assert_reproduces(found, cells, first_row=350 if has_atr else 0)


def test_skenders_donchian_leaves_out_the_current_bar():
    found = run("donchian", sheet("skender/quotes.csv").bars)
    for column, name in {
        "upperBand": "upper",
        "centerline": "middle",
        "lowerBand": "lower",
    }.items():
        assert_reproduces(shifted(found[name]), sheet("skender/donchian.csv.gz").cells[column])


def test_skenders_vwap_never_resets():
    bars = sheet("skender/quotes.csv").bars
    found = run("anchored_vwap", bars, 1.0 * (bars.time == bars.time[0]))["value"]
    assert_reproduces(found, sheet("skender/vwap.csv.gz").cells["vwap"])


def seeded_with_first_value(call, bars):
    """After enough copies of the first bar, an average starts from it as some libraries' do."""
    copies = 1 if "_dm" in call else 100  # Tulip's first sum of movement is one bar short.
    padded = bars.take(np.r_[np.zeros(copies, int), : len(bars)])
    padded["volume"][1 : copies + 1] = 0
    return output(call, padded)[copies:]


STOCKCHARTS = [
    ("accum.csv", "ADLine", "ad"),
    ("adx.csv.gz", "+DI14", "adx.plus_di"),
    ("adx.csv.gz", "-DI14", "adx.minus_di"),
    ("adx.csv.gz", "ADX", "adx"),
    ("atr.csv", "TR", "tr"),
    ("atr.csv", "ATR", "atr", 13),
    ("bbands.csv", "MiddleBand", "bb.middle"),
    ("bbands.csv", "HighBand", "bb.upper"),
    ("bbands.csv", "LowBand", "bb.lower"),
    ("bbands.csv", "WidthBand", "bbw"),
    ("bbands.csv", "PercentageBand", "percentb"),
    ("cci.csv", "CCI", "cci"),
    ("kc.csv", "atr", "atr(10)", 9),
    ("mfi.csv", "MFI", "mfi"),
    ("obv.csv", "OBV", "obv"),
    ("percentr.csv", "Williams_%R", "willr"),
    ("psar.csv", "psar_up", "sar"),
    ("psar.csv", "psar_down", "sar", 8),  # Its first trend starts a bar later.
    ("soo.csv", "SO", "stoch(14, 1).k"),
    ("soo.csv", "SO_SIG", "stoch(14, 1).d"),
    ("ultosc.csv", "Ult_Osc", "ultosc"),
    ("vwap.csv", "vwap", "vwma(hlc3, 14)", 13),
]


@pytest.mark.parametrize(
    ("file", "column", "call", "first_row"), [(*x, 0)[:4] for x in STOCKCHARTS]
)
def test_stockcharts(file, column, call, first_row):
    table = sheet(f"stockcharts/{file}")
    # Cells that a worksheet's formulas never read are empty.
    columns = {name: np.nan_to_num(values) for name, values in table.bars.columns.items()}
    found = output(call, bars_of(**columns))
    assert_reproduces(found, table.cells[column], first_row=first_row, slack=2)


@pytest.mark.parametrize(
    ("file", "column", "call", "factor"),
    [
        ("rsi.csv", "RSI", "rsi", 1),
        ("stochrsi.csv", "StochRSI(14)", "stoch_rsi(14, 14, 1).k", 0.01),
        ("kc.csv", "middle_band", "keltner.middle", 1),
    ],
)
def test_worksheets_that_seed_with_the_first_value(file, column, call, factor):
    table = sheet(f"stockcharts/{file}")
    found = factor * seeded_with_first_value(call, table.bars)
    assert_reproduces(found, table.cells[column], slack=2)


@cache
def tulip_cases(file):
    """Each case's name, options and arrays, as printed."""
    cases = []
    for line in filter(None, shared_file(f"reference/tulip/{file}.txt").read_text().splitlines()):
        if line.startswith("{"):
            cases[-1][2].append([cell.strip() for cell in line.strip("{}; ").split(",")])
        else:
            name, *options = line.split()
            cases.append((name, options, []))
    return cases


# Each of Tulip's names: the columns that it reads, then our call for each of its outputs.
_TULIP = """
    abands hlc accbands.lower accbands.upper accbands.middle; ad hlcv ad; adosc hlcv adosc;
    adx hl adx; adxr hl adxr; alma c alma(9,0.85,6,true); ao hl ao; apo c apo;
    aroon hl aroon.down aroon.up; aroonosc hl aroonosc; atr hlc atr; avgprice ohlc avgprice;
    bbands c bb.lower bb.middle bb.upper; bop ohlc bop; cci hlc cci; ce hlc ce.long ce.short;
    cmf hlcv cmf; cmo c cmo; cvi hl cvi(5,5); dema c dema; di hlc plus_di minus_di;
    dm hl plus_dm minus_dm; dx hl dx; ema c ema; emv hlv emv(1); fosc c fosc;
    ikhts hl ichimoku.tenkan; kama c kama; linreg c linreg; linregintercept c linreg.intercept;
    linregslope c linreg.slope; macd c macdfix(9); marketfi hlv marketfi; mass hl massi(9,3);
    max h highest; md c avgdev; medprice hl medprice; mfi hlcv mfi; min l lowest; mom c mom;
    natr hlc natr; nvi cv nvi; obv cv obv; ppo c ppo; psar hl sar(.02,.02,.2); pvi cv pvi;
    qstick oc qstick; roc c rocp; rocr c rocr; rsi c rsi; sma c sma; stddev c stdev;
    stoch hlc stoch.k stoch.d; stochrsi c stoch_rsi(5,5,1).k; tema c tema; tr hlc tr;
    trima c trima; trix c trix; tsf c tsf; typprice hlc typprice; ultosc hlc ultosc; var c var;
    vhf c vhf; vosc v pvo(2,5,sma); vwma cv vwma; wad hlc wad;
    wcprice hlc wclprice; willr hlc willr; wilders c rma; wma c wma
"""
TULIP = dict(line.strip().split(" ", 1) for line in _TULIP.split(";"))
SEEDED_WITH_FIRST_VALUE = {"adosc", "apo", "cvi", "dm", "ema", "macd", "ppo"}
FACTORS = {"stochrsi": 0.01}
FIRST_ROWS = {"psar": 7, "kama": 1}
# Seeds differ and the vector is too short for that to fade: the last value is within this share.
UNSETTLED = {"adx": 0.05, "adxr": 0.06, "di": 0.003, "dx": 0.05, "dema": 0.003, "tema": 0.002}
UNSETTLED |= {"trix": 0.2, "mass": 0.03}
OTHER_FORMULAS = {"dpo", "kvo", "vidya", "volatility", "zlema"}
NOT_IN_THE_REGISTRY = """
    abs acos add asin atan ceil cos cosh decay div edecay exp floor lag ln log10 mul rmta round sin
    sinh sqrt stderr sub tan tanh todeg torad trunc
"""
_COLUMNS = {name[0]: name for name in ("open", "high", "low", "close", "volume")}


def tulip(name):
    return [case[1:] for f in ("atoz", "extra") for case in tulip_cases(f) if case[0] == name]


@pytest.mark.parametrize("name", TULIP)
def test_tulip(name):
    letters, *calls = TULIP[name].split()
    assert tulip(name)
    for options, arrays in tulip(name):
        columns = {_COLUMNS[x]: numbers(cells) for x, cells in zip(letters, arrays, strict=False)}
        if letters == "hl":
            columns["close"] = (columns["high"] + columns["low"]) / 2
        compute = seeded_with_first_value if name in SEEDED_WITH_FIRST_VALUE else output
        for call, printed in zip(calls, arrays[len(letters) :], strict=False):
            whole = call if "(" in call else re.sub(r"^\w+", rf"\g<0>({','.join(options)})", call)
            cells = printed[:-1] if name == "ce" else printed  # A stray last value.
            found = FACTORS.get(name, 1) * compute(whole, bars_of(**columns))[-len(cells) :]
            if name in UNSETTLED:
                assert found[-1] == pytest.approx(float(cells[-1]), rel=UNSETTLED[name])
            else:
                # The book cuts digits off, and some vectors come from rounded steps.
                assert_reproduces(found, cells, first_row=FIRST_ROWS.get(name, 0), slack=8)


@pytest.mark.parametrize(
    ("theirs", "ours"), [("crossany", "cross"), ("crossover",) * 2, ("sum",) * 2]
)
def test_tulips_helpers(theirs, ours):
    for options, (*inputs, cells) in tulip(theirs):
        found = on(ours, *map(numbers, inputs), **({"period": options[0]} if options else {}))
        assert_reproduces(found[-len(cells) :], cells)


def test_no_tulip_vector_is_overlooked():
    names = {case[0] for file in ("atoz", "extra") for case in tulip_cases(file)}
    accounted_for = {*TULIP, *OTHER_FORMULAS, *NOT_IN_THE_REGISTRY.split()}
    assert names - accounted_for == {"crossany", "crossover", "sum"}
