"""What TradingView drew, warm-up included: it is the default wherever formulas differ."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tapeline.core.interval import Interval
from tests.indicators.harness import output, run
from tests.indicators.reference import forex_calendar, sheet
from tests.support.shared import DATA

# A file's column, our call, and a factor where Pine has another unit or sign.
BUILT_INS = {
    "accdist_pvi_pvt_wad_wvad.csv": [
        ("ta.accdist", "ad"),
        ("ta.pvi", "pvi", 0.001),
        ("ta.pvt", "pvt"),
        ("ta.wad", "wad"),
        ("ta.wvad", "wvad"),
    ],
    "bb.csv": [
        ("ta.bb(close, 20, 2).base", "bb.middle"),
        ("ta.bb(close, 20, 2).upper", "bb.upper"),
        ("ta.bb(close, 20, 2).lower", "bb.lower"),
        ("ta.bbw(close, 20, 2.1)", "bbw(20, 2.1)"),
    ],
    "btc_1d_ma_rsi_cmf.csv.gz": [
        ("MA №1", "ema(9)"),
        ("MA №2", "ema(26)"),
        ("MA №3", "sma(50)"),
        ("MA №4", "sma(200)"),
        ("Volume MA", "sma(volume, 20)"),
        ("RSI", "rsi"),
        ("MF", "cmf"),
    ],
    "cci_cmo_cog.csv": [
        ("ta.cmo(close, 20)", "cmo(20)"),
        ("ta.cci(close, 20)", "cci(close, 20)"),
        ("ta.cog(close, 21)", "cog(21)"),
    ],
    "dmi.csv": [
        ("ta.dmi(17, 14).dip", "dmi(17, 14).plus_di"),
        ("ta.dmi(17, 14).dim", "dmi(17, 14).minus_di"),
        ("ta.dmi(17, 14).adx", "dmi(17, 14).adx"),
    ],
    "highest_lowest.csv": [
        row
        for kind in ("highest", "lowest")
        for given in ("(10)", "(close, 10)")
        for row in (
            (f"ta.{kind}{given}", f"{kind}{given}"),
            (f"ta.{kind}bars{given}", f"{kind}_bars{given}", -1),
        )
    ],
    "iii_nvi_obv.csv": [("ta.iii", "iii"), ("ta.nvi", "nvi", 0.001), ("ta.obv", "obv")],
    "kc.csv": [
        ("ta.kc(close, 20, 2).base", "kc.middle"),
        ("ta.kc(close, 20, 2).upper", "kc.upper"),
        ("ta.kc(close, 20, 2).lower", "kc.lower"),
        ("ta.kcw(close, 20, 2.1, useTrueRange=false)", "kc(20, 2.1, false).width"),
    ],
    "linreg.csv": [(f"ta.linreg(close, 20, {n})", f"linreg(20, {n})") for n in (0, 10)],
    "ma.csv": [
        (f"ta.{call}", call)
        for call in (
            *("sma(close, 10)", "sma(hl2, 20)", "sma(hlc3, 15)", "ema(close, 20)"),
            *("ema(ohlc4, 10)", "rma(hlcc4, 5)", "rma(high, 15)", "alma(close, 5, 0.85, 6)"),
            *("alma(close, 10, 0.55, 12)", "wma(close, 5)", "wma(close, 20)", "hma(close, 9)"),
            *("hma(close, 20)", "swma(hlc3)", "vwma(close, 20)"),
        )
    ],
    "macd.csv": [
        ("ta.macd(close, 12, 26, 9).macd", "macd.macd"),
        ("ta.macd(close, 12, 26, 9).signal", "macd.signal"),
        ("ta.macd(close, 12, 26, 9).hist", "macd.histogram"),
    ],
    "mfi_rsi_stoch.csv": [
        ("ta.mfi(close, 14)", "mfi(close, 14)"),
        ("ta.rsi(close, 14)", "rsi"),
        ("ta.stoch(close, high, low, 20)", "stoch(20, 1).k"),
    ],
    "pivot.csv": [
        (f"ta.{call}", call)
        for kind in ("pivothigh", "pivotlow")
        for call in (f"{kind}(10, 5)", f"{kind}(close, 10, 5)")
    ],
    # Both percentiles are the 20th, whatever their titles say.
    "ppp.csv": [
        ("ta.percentile_linear_interpolation(close, 20, 30)", "percentile(20, 20)"),
        ("ta.percentile_nearest_rank(close, 20, 0)", "percentile_nearest_rank(20, 20)"),
        ("ta.percentrank(close, 33)", "percentrank(33)"),
    ],
    "sar.csv": [("ta.sar(0.02, 0.02, 0.2)", "sar")],
    "tr.csv": [
        ("ta.tr(true)", "tr"),
        ("ta.tr(false)", "tr"),
        ("ta.tr", "tr"),
        ("ta.atr(14)", "atr"),
    ],
    "tsi.csv": [("ta.tsi(close, 12, 26)", "tsi(12, 26)", 0.01)],
    "wpr.csv": [("ta.wpr(20)", "wpr(20)")],
}
OTHER_FILES = {"cross.csv", "heikin_ashi.csv", "supertrend.csv", "vwap.csv"}
# Pine leaves the first bar of some unknown, and starts MFI a bar early by counting it both ways.
FIRST_ROWS = dict.fromkeys(("ta.tr(false)", "ta.tr", "ta.obv", "ta.pvt"), 1) | {
    "ta.mfi(close, 14)": 14
}


def assert_drawn(got, drawn):
    assert np.isfinite(drawn).any()
    assert_allclose(got, drawn, rtol=1e-9, atol=1e-11 * np.nanmax(np.abs(drawn)))


@pytest.mark.parametrize(
    ("file", "column", "call", "factor"),
    [(file, *(*row, 1)[:3]) for file, rows in BUILT_INS.items() for row in rows],
)
def test_a_built_in(file, column, call, factor):
    table = sheet(f"tradingview/{file}")
    rows = slice(FIRST_ROWS.get(column), None)
    assert_drawn(factor * output(call, table.bars)[rows], table[column][rows])


def test_no_file_is_left_out():
    sheet("tradingview/bb.csv")
    files = {path.name for path in (DATA / "reference" / "tradingview").iterdir()}
    assert files == {*BUILT_INS, *OTHER_FILES, "pivot_point_levels.csv.gz"}


@pytest.mark.parametrize("name", ["cross", "crossover", "crossunder"])
def test_crossings(name):
    table = sheet("tradingview/cross.csv")
    found = run(name, table.bars, output("ema(5)", table.bars), output("ema(11)", table.bars))
    assert_array_equal(found["value"] == 1, table[f"ta.{name}(ema1, ema2)"] != 0)


def test_heikin_ashi_once_the_unseen_start_has_faded():
    table = sheet("tradingview/heikin_ashi.csv")
    for name in ("open", "high", "low", "close"):
        assert_drawn(output(f"ha.{name}", table.bars)[30:], table[f"ha_{name}"][30:])


def test_supertrend():
    table = sheet("tradingview/supertrend.csv")
    found = run("supertrend", table.bars)
    for way in ("up", "down"):
        line = np.where(found[way] == 1, found["value"], np.nan)
        assert_drawn(line[1:], table[f"ta.supertrend(3, 10).{way}"][1:])


@pytest.mark.parametrize(
    ("column", "anchor", "name"),
    [
        ("ta.vwap(close)", "1d", "value"),
        ('ta.vwap(close, timeframe.change("240"))', "4h", "value"),
        ('ta.vwap(close, timeframe.change("360"), 2.0).vwap', "6h", "value"),
        ('ta.vwap(close, timeframe.change("360"), 2.0).upper_band', "6h", "upper"),
        ('ta.vwap(close, timeframe.change("360"), 2.0).lower_band', "6h", "lower"),
    ],
)
def test_vwap(column, anchor, name):
    table = sheet("tradingview/vwap.csv")
    market = {"interval": Interval.parse("15m"), "calendar": forex_calendar(21)}
    found = run("vwap", table.bars, table["close"], anchor=anchor, **market)[name]
    # Pine waits for the first change of period, and its variance loses digits by cancelling.
    known = np.isfinite(table[column])
    assert known.sum() > 250
    assert_allclose(found[known], table[column][known], rtol=1e-12 if name == "value" else 1e-7)


@pytest.mark.parametrize("method", ["traditional", "fibonacci", "demark", "camarilla", "woodie"])
def test_pivot_levels(method):
    table = sheet("tradingview/pivot_point_levels.csv.gz")
    suffix = {"traditional": "trad", "fibonacci": "fib", "demark": "dm", "camarilla": "cam"}
    found = run("pivot", table.bars, calendar=forex_calendar(22), method=method)
    columns = [title for title in table.cells if title.endswith(suffix.get(method, method))]
    assert columns
    for title in columns:
        level = title.partition("_")[0].lower()
        assert_drawn(found["pivot" if level == "p" else level], table[title])


@pytest.mark.parametrize("file", ["1d", "1h"])
def test_market_cipher_b(file):
    table = sheet(f"market-cipher-b/BTCUSDT.P_{file}.csv.gz")
    found = run("cipher_b", table.bars)
    waves = {"Lt Blue Wave": "wt1", "Blue Wave": "wt2", "VWAP": "vwap", "Mny Flow": "money_flow"}
    for title, name in waves.items():
        assert_drawn(found[name], table[title])
    assert (table["Buy"] == 1).sum() > 10
    assert_array_equal(found["market_cipher_buy"] == 1, table["Buy"] == 1)
    for title, name in (("UP", "cross_up"), ("Down", "cross_down")):
        dots = np.where(found[name] == 1, found["wt2"], np.nan)
        assert_drawn(dots, table[f"Blue Wave Crossing {title}"])


@pytest.mark.parametrize("strategy", ["rsi", "supertrend"])
def test_signals_give_the_strategy_testers_entries(strategy):
    bars = sheet("strategy-tester/EURUSD_1h.csv.gz").bars
    if strategy == "rsi":
        strength, level = output("rsi", bars), np.ones(len(bars))
        longs = run("crossover", bars, strength, 30 * level)["value"]
        shorts = run("crossunder", bars, strength, 70 * level)["value"]
    else:
        longs, shorts = (output(f"supertrend.flip_{way}", bars) for way in ("up", "down"))
    entries = []
    for row in np.flatnonzero((longs + shorts)[:-1] == 1):
        side = "Entry long" if longs[row] else "Entry short"
        if not entries or entries[-1][0] != side:
            entries.append((side, bars.time[row + 1]))
    trades = sheet(f"strategy-tester/{strategy}_trades.csv.gz")
    listed = zip(trades.cells["Type"], trades.instants("Date/Time"), strict=True)
    expected = [(side, time) for side, time in listed if side.startswith("Entry")]
    assert entries[: len(expected)] == expected
    assert len(entries) <= len(expected) + 1
