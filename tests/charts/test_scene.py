"""What is drawn where, against the data."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tapeline.charts.chart import Look
from tapeline.charts.layer import Layer, PriceLevel
from tapeline.charts.png import to_png
from tapeline.charts.scene import Stroke
from tapeline.charts.svg import to_svg
from tapeline.core.calendar import calendar_named
from tapeline.core.errors import TapelineError
from tapeline.core.interval import Interval
from tapeline.core.series import PRICE_COLUMNS, Series
from tapeline.core.times import to_datetime
from tests.charts.drawing import DRAWABLE, assert_tidy, axis, chart_of, edges, shapes, words
from tests.indicators.harness import bars_of, output, run
from tests.support.bars import random_bars

BARS = random_bars(3000, seed=2)
SHOWN = BARS.last(200)
LOOK = Look()
PIXEL = 1.5
"""A label and a shape are each rounded to whole pixels."""


def scaled(bars, factor):
    prices = {name: bars[name] * factor for name in PRICE_COLUMNS}
    return Series(bars.time, bars.available, {**bars.columns, **prices})


def centres(scene):
    return edges(scene, "wicks")[:, [0, 2]].mean(axis=1)


@pytest.mark.parametrize("log", [False, True])
def test_each_candle_spans_its_prices_on_the_labelled_axis(log):
    bars = scaled(SHOWN, np.geomspace(1, 30, 200)) if log else SHOWN
    scene = chart_of(bars, log=log).scene(LOOK)
    y, wicks, bodies = axis(scene, log=log), edges(scene, "wicks"), edges(scene, "bodies")
    assert_allclose(wicks[:, 1], y(bars["high"]), atol=PIXEL)
    assert_allclose(wicks[:, 3], y(bars["low"]), atol=PIXEL + 1)
    assert_allclose(bodies[:, 1], y(np.maximum(bars["open"], bars["close"])), atol=PIXEL)
    assert_allclose(bodies[:, 3], y(np.minimum(bars["open"], bars["close"])), atol=PIXEL + 1)
    falling = edges(scene, "bodies down")[:, 0]
    assert list(np.isin(bodies[:, 0], falling)) == list(bars["close"] < bars["open"])
    assert (bodies[1:, 0] > bodies[:-1, 2]).all()


def test_volume_is_in_proportion():
    columns = edges(chart_of(SHOWN).scene(LOOK), "volume")
    heights = columns[:, 3] - columns[:, 1]
    assert_allclose(heights, SHOWN["volume"] / SHOWN["volume"].max() * heights.max(), atol=1)


def test_lines_and_histograms_lie_on_their_values_and_their_bars():
    scene = chart_of(BARS, "ema(50)", "macd").scene(LOOK)
    for role, call, pane in (("EMA", "ema(50)", 0), ("Signal", "macd.signal", 1)):
        [line] = shapes(scene, f"curve {role}")
        assert_allclose(line.y, axis(scene, pane)(output(call, BARS)[-200:]), atol=PIXEL)
        assert_allclose(line.x, centres(scene), atol=1)
    histogram, columns = output("macd.histogram", BARS)[-200:], edges(scene, "columns")
    ends = np.where(histogram > 0, columns[:, 1], columns[:, 3])
    assert_allclose(ends, axis(scene, 1)(histogram), atol=PIXEL + 1)


def test_the_header_tag_and_legend_give_the_last_values():
    scene = chart_of(BARS, "rsi", "rsi(28)", "bbands").scene(LOOK)
    close, when = BARS["close"][-1], to_datetime(BARS.time[-1])
    assert {"TEST:COIN", "1h", f"C {close:.2f}", f"{when:%d %b %Y %H:%M} UTC"} <= {*words(scene)}
    [tag] = shapes(scene, "tag")[1:]
    assert (tag.text, tag.middle) == (f"{close:.2f}", pytest.approx(axis(scene)(close), abs=PIXEL))
    assert words(scene, "legend")[1] == f"Upper: {output('bb.upper', BARS)[-1]:.2f}"
    assert words(scene, "legend")[-4:] == [
        *("RSI(14)", f"{output('rsi', BARS)[-1]:.2f}"),
        *("RSI(28)", f"{output('rsi(28)', BARS)[-1]:.2f}"),
    ]


def test_two_of_one_overlay_differ_in_colour():
    first, second = shapes(chart_of(BARS, "ema(9)", "ema(50)").scene(LOOK), "curve")
    assert first.color != second.color


def test_the_cloud_is_drawn_ahead_and_the_lagging_line_behind():
    scene, found = chart_of(BARS, "ichimoku").scene(LOOK), run("ichimoku", BARS)
    [ahead], [behind] = shapes(scene, "curve Senkou B"), shapes(scene, "curve Chikou")
    assert_allclose(ahead.y, axis(scene)(found["lead_b"][-226:]), atol=PIXEL)
    assert ahead.x[199] == pytest.approx(centres(scene)[-1], abs=1)
    assert ahead.x[-1] < scene.groups[1].clip.right
    assert_allclose(behind.y[:174], axis(scene)(SHOWN["close"][26:]), atol=PIXEL)
    assert np.isnan(behind.y[174:]).all()
    rising, falling = shapes(scene, "band")
    assert (rising.y1 <= rising.y2).all() and (falling.y1 >= falling.y2).all()


def test_dots_are_on_their_signals_and_a_divergence_joins_its_pivots():
    scene = chart_of(BARS, "cipher_b(classic)", count=600).scene(LOOK)
    found = {
        name: values[-600:] for name, values in run("cipher_b", BARS, dot_mode="classic").items()
    }
    x, y = centres(scene), axis(scene, 1)
    dots, rows = shapes(scene, "marks buy")[-1], np.flatnonzero(found["buy"])
    assert len(rows) > 3
    assert_allclose([dots.x, dots.y], [x[rows], y(found["wt2"][rows])], atol=PIXEL)
    row = np.flatnonzero(found["wt_bull_div"])[-1]
    pivots, line = [row - int(found["bull_div_start"][row]), row - 2], shapes(scene, "links")[0]
    assert_allclose(
        [line.x[-3:-1], line.y[-3:-1]], [x[pivots], y(found["wt2"][pivots])], atol=PIXEL
    )


def test_a_swing_is_marked_on_its_own_bar():
    scene = chart_of(BARS, "pivot_high(5, 3)").scene(LOOK)
    swings = np.flatnonzero(output("pivot_high(5, 3).found", BARS)[-197:])
    assert_allclose(shapes(scene, "marks")[0].x[-len(swings) :], centres(scene)[swings], atol=1)


def test_a_sessions_profile_lies_across_its_own_bars():
    scene = chart_of(BARS, "svp", count=48).scene(LOOK)  # Two whole days.
    bins, x = edges(scene, "profile"), centres(scene)
    for day, own in enumerate((bins[:24], bins[24:])):
        bars, first, last = (
            BARS.last(48).take(slice(24 * day, 24 * day + 24)),
            24 * day,
            24 * day + 23,
        )
        assert (x[first] - 20 < own[:, 0]).all() and (own[:, 2] < x[last]).all()
        extremes = axis(scene)([bars["high"].max(), bars["low"].min()])
        assert_allclose([own[:, 1].min(), own[:, 3].max()], extremes, atol=PIXEL + 1)


def test_a_trend_line_changes_colour_and_breaks_where_it_flips():
    up, down = shapes(chart_of(BARS, "supertrend").scene(LOOK), "curve", Stroke)
    is_up = output("supertrend.up", BARS)[-200:] == 1
    assert list(np.isfinite(up.y)) == list(is_up) == list(np.isnan(down.y))
    assert up.color != down.color


def test_heikin_ashi_replaces_the_candles_but_not_the_last_price():
    scene = chart_of(BARS, "ha").scene(LOOK)
    assert_allclose(
        edges(scene, "wicks")[:, 1], axis(scene)(output("ha.high", BARS)[-200:]), atol=2
    )
    assert words(scene, "tag") == [f"{BARS['close'][-1]:.2f}"]
    assert "Heikin-Ashi" in words(scene, "legend")


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_profiles_longest_bar_is_at_its_point_of_control(side):
    scene = chart_of(BARS, {"name": "vp", "side": side}).scene(LOOK)
    bins, clip, poc = edges(scene, "profile"), scene.groups[1].clip, output("vp(24, 200)", BARS)[-1]
    left, top, right, bottom = bins[(bins[:, 2] - bins[:, 0]).argmax()]
    assert top < axis(scene)(poc) < bottom
    assert (left == 0) if side == "left" else (right == clip.right)
    assert right - left == pytest.approx(clip.right / 4, abs=1)
    assert f"POC {poc:.2f}" in words(scene, "tag")


def test_a_far_level_is_kept_in_view():
    levels = Layer("", True, levels=[PriceLevel(300, "Target")], in_view=True)
    scene = chart_of(SHOWN, layers=[levels]).scene(LOOK)
    assert shapes(scene, "level")[0].y[0] == pytest.approx(axis(scene)(300), abs=PIXEL)
    assert "Target 300.00" in words(scene, "tag")


def test_merged_bars_keep_their_extremes_and_say_so():
    bars = random_bars(20_000)
    bars["high"][12_345] = 400
    scene = chart_of(bars, "sma(high, 1)", count=20_000).scene(LOOK)
    wicks = edges(scene, "wicks")
    assert len(wicks) < 1000
    assert wicks[:, 1].min() == pytest.approx(axis(scene)(400), abs=PIXEL)
    assert f"{round(20_000 / len(wicks))} bars a candle" in words(scene, "header")


@pytest.mark.parametrize(
    ("price", "tick", "tag"),
    [(0.00000123, "0.00000", "0.00000123"), (120_000, "120,000", "120,000")],
)
def test_tiny_and_large_prices_are_written_in_full(price, tick, tag):
    close = np.round(price * np.linspace(0.9, 1, 11), 8)
    scene = chart_of(
        bars_of(open=close, high=np.round(close * 1.1, 8), low=close, close=close)
    ).scene(LOOK)
    assert words(scene, "tag") == [tag]
    labels = words(scene, "tick")
    assert len(labels) > 4 and not any("e" in label for label in labels)
    assert all(len(label.replace(",", "").strip("0.")) <= 4 for label in labels)


@pytest.mark.parametrize(
    ("interval", "count", "expected"),
    [
        ("1s", 100, ["00:00:10", "00:01"]),
        ("1m", 200, ["01:00", "01:30"]),
        ("15m", 200, ["08:00", "7 Jan"]),
        ("4h", 200, ["Feb", "7 Feb"]),
        ("1d", 500, ["Mar", "2026"]),
        ("1w", 700, ["2027", "2035"]),
    ],
)
def test_time_labels_suit_the_span_and_stand_under_their_bars(interval, count, expected):
    bars = random_bars(count, interval)
    scene = chart_of(bars, count=count, interval=Interval.parse(interval)).scene(LOOK)
    assert {*expected} <= {*words(scene, "time")}
    assert 5 <= len(words(scene, "time")) <= 16
    grid = shapes(scene, "grid")[0].edges[-1, 0]
    moment = to_datetime(bars.time[np.abs(centres(scene) - grid).argmin()])
    assert words(scene, "time")[-1] in f"{moment:%d %b %Y %H:%M:%S}"


def test_closed_hours_take_no_room_and_times_are_the_markets_own():
    calendar, interval = calendar_named("XNYS"), Interval.parse("15m")
    bars = random_bars(96 * 4, "15m", start="2025-03-07")
    bars = bars.take(calendar.in_session(bars.time))
    scene = chart_of(bars, interval=interval, calendar=calendar).scene(LOOK)
    assert np.ptp(np.diff(centres(scene))) <= 1
    assert "10 Mar 2025 15:45 New York" in words(scene, "header")
    hours = [int(x[:2]) for x in words(scene, "time") if ":" in x]
    assert "10 Mar" in words(scene, "time") and 9 <= min(hours) < max(hours) < 16


@pytest.mark.parametrize("name", DRAWABLE)
def test_every_indicator_is_drawn_tidily(name):
    scene = chart_of(BARS.last(900), name).scene(Look(1000, 600))
    assert_tidy(scene)
    drawn = ("curve", "columns", "marks", "profile", "level", "links")
    assert name == "hvn_lvn" or any(shapes(scene, role) for role in drawn)


def awkward_bars():
    flat = dict.fromkeys(PRICE_COLUMNS, [5.0] * 50)
    holed = {
        name: np.where(np.arange(200) % 50 == 49, np.nan, SHOWN[name]) for name in SHOWN.columns
    }
    return {
        "one bar": BARS.last(1),
        "two bars": BARS.last(2),
        "flat": bars_of(**flat, volume=[0] * 50),
        "zero": scaled(SHOWN, 0),
        "no volume": bars_of(**{name: SHOWN[name] for name in PRICE_COLUMNS}),
        "negative": scaled(SHOWN, -1),
        "huge": scaled(SHOWN, 1e30),
        "tiny": scaled(SHOWN, 1e-30),
        "holes": bars_of(**holed),
    }


@pytest.mark.parametrize("kind", awkward_bars())
def test_awkward_bars_draw(kind):
    bars = awkward_bars()[kind]
    indicators = ("ema_stack", "ichimoku", "vp", "npoc", "supertrend", "cipher_b", "macd", "mfi")
    scene = chart_of(bars, *indicators).scene(Look(900, 600))
    assert len(edges(scene, "bodies")) == np.isfinite(bars["close"]).sum()
    assert to_png(scene) and b"nan" not in to_svg(scene)
    if kind != "negative":  # Its highs are under its lows.
        assert_tidy(scene)


@pytest.mark.parametrize("seed", range(60))
def test_any_mix_at_any_size_is_tidy_or_refused(seed):
    rng = random.Random(seed)
    bars = scaled(BARS.take(slice(rng.randint(1, 3000))), 10.0 ** rng.randint(-8, 4))
    indicators = rng.sample(DRAWABLE[:34], rng.randint(0, 7))
    chart = chart_of(bars, *indicators, count=rng.choice([3, 50, 200, 2000]), log=seed % 3 == 0)
    look = Look(rng.randint(320, 2500), rng.randint(200, 1500))
    try:
        assert_tidy(chart.scene(look))
    except TapelineError as error:
        assert "does not fit" in error.message and look.height < 600


def test_a_log_scale_of_prices_under_zero_is_refused():
    with pytest.raises(TapelineError, match="above zero"):
        chart_of(scaled(SHOWN, -1), log=True).scene(LOOK)
