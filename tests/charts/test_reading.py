"""What a reader could take the wrong way."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tapeline.charts import lettering
from tapeline.charts.chart import Look
from tapeline.charts.layer import Columns, Layer, PriceLevel, marks_where
from tapeline.charts.results import Axis, Heading, heat_map
from tapeline.charts.scene import Markers, Text
from tapeline.charts.svg import to_svg
from tapeline.charts.theme import THEMES
from tapeline.core.series import PRICE_COLUMNS
from tests.charts.drawing import DRAWABLE, assert_tidy, axis, chart_of, edges, shapes, words
from tests.indicators.harness import bars_of, output, run
from tests.support.bars import random_bars

BARS = random_bars(1000, seed=2)
SHOWN = BARS.last(200)
LOOK, DARK = Look(), THEMES["dark"]
CLOSE = BARS["close"][-1]


def scene_of(*indicators, bars=BARS, look=LOOK, **more):
    scene = chart_of(bars, *indicators, **more).scene(look)
    assert_tidy(scene)
    return scene


def flat(*closes, **more):
    return bars_of(**dict.fromkeys(PRICE_COLUMNS, closes), **more)


def levels(*prices, in_view=True):
    return [Layer("", True, levels=[PriceLevel(x, "L") for x in prices], in_view=in_view)]


def ticks(scene, pane):
    clip = scene.groups[1 + pane].clip
    return {x.text: x.middle for x in shapes(scene, "tick") if clip.top < x.middle < clip.bottom}


def test_the_lowest_wick_stays_clear_of_the_highest_volume():
    scene = scene_of()
    assert edges(scene, "wicks")[:, 3].max() + 4 < edges(scene, "volume")[:, 1].min()
    scene = scene_of("pivot_low")
    [marks] = shapes(scene, "marks")
    assert marks.y.max() + marks.radius < edges(scene, "volume")[:, 1].min()


@pytest.mark.parametrize(
    ("name", "guides"),
    [("chop", ["38.2", "61.8"]), ("cci", ["-100", "100"]), ("adx", ["25"]), ("kdj", ["20", "80"])],
)
def test_a_dashed_line_has_its_own_value_beside_it(name, guides):
    scene = scene_of(name)
    lines = sorted((one.y[0] for one in shapes(scene, "guide")), reverse=True)
    assert [ticks(scene, 1)[label] for label in guides] == pytest.approx(lines, abs=1)


def test_no_other_number_stands_by_a_dashed_line_that_has_no_room_for_its_own():
    assert {*ticks(scene_of("rsi", look=Look(320, 200)), 1)} <= {"70", "30", "90", "100"}


def test_ticks_reach_a_round_price_just_past_the_bars():
    assert {"100.0", "110.0"} <= {*words(scene_of(bars=flat(100.05, 109.95, 105)), "tick")}


def test_each_of_six_panes_has_a_scale():
    scene = scene_of("rsi", "macd", "stoch", "adx", "cci", "cipher_b")
    assert {"30", "70"} <= {*ticks(scene, 1)} and "0" in ticks(scene, 2)
    assert all(len(ticks(scene, pane)) > 1 for pane in range(7))


def test_crowded_levels_all_have_tags_in_the_order_of_their_prices():
    prices = np.round(CLOSE + np.array([-0.01, 0.02, -0.03, 0.01, 0.04]), 2)
    scene = scene_of(layers=levels(*prices))
    tags = sorted(shapes(scene, "tag", Text), key=lambda tag: tag.middle)
    said = [float(tag.text.split()[-1]) for tag in tags]
    assert said == pytest.approx(sorted([*prices, CLOSE], reverse=True), abs=0.005)
    assert tags[3].middle == pytest.approx(axis(scene)(CLOSE), abs=1.5)


def test_what_lies_off_the_scale_has_an_arrow():
    scene = scene_of("maenv(20, 90, 90)", layers=levels(900, 1, in_view=False))
    assert {"L 900.00 ↑", "L 1.00 ↓"} <= {*words(scene, "tag")}
    upper, middle, lower = words(scene, "legend")[1:]
    assert upper[-1] == "↑" and lower[-1] == "↓" and middle[-1].isdigit()


def test_numbers_keep_the_digits_they_have_and_gain_none():
    assert words(scene_of(bars=flat(123_450.01)), "tag") == ["123,450.01"]
    assert "L 100.5" in words(scene_of(bars=flat(99, 101), layers=levels(100.5)), "tag")
    assert "0.00%" in words(scene_of(bars=flat(5000, 4999.99)), "header")
    scene = scene_of("ht_trendmode")
    assert {*ticks(scene, 1)} == {"0", "1"} and words(scene, "legend")[-1] in ("0", "1")


def test_several_patterns_differ_in_colour_and_do_not_cover_each_other():
    scene = scene_of("cdl_doji", "cdl_spinning_top", "cdl_high_wave", count=60)
    marks = [one for one in shapes(scene, "marks") if len(one.x)]
    assert len({one.color for one in marks}) == 3
    listed = {x.color for x in shapes(scene, "legend") if x.text[0] in "▲▼◆"}
    assert listed == {one.color for one in marks}
    gaps = [
        abs(y - other_y) / (a.radius + b.radius)
        for a, b in combinations(marks, 2)
        for x, y in zip(a.x, a.y, strict=True)
        for other_y in b.y[b.x == x]
    ]
    assert len(gaps) > 3 and min(gaps) > 1


def test_the_markers_of_a_lasting_state_are_narrow():
    def radius(step):
        signal = (np.arange(200) % step == 0).astype(float)
        marks = marks_where("on", signal, SHOWN["low"], None, side=-1, stacks=True)
        return shapes(scene_of(layers=[Layer("", True, marks=[marks])]), "marks")[0].radius

    pitch = np.diff(edges(scene_of(), "wicks")[:, 0]).mean()
    assert 2 * radius(1) <= pitch + 0.1 < 2 * radius(5)


def test_a_legend_says_what_was_found_or_why_nothing_is_drawn():
    def legend(name, **more):
        return words(scene_of(name, **more), "legend")[1:]

    assert legend("cdl_hammer") == [f"▲ bullish: {output('cdl_hammer.found', BARS)[-200:].sum():g}"]
    assert [text[:7] for text in legend("cdl_spinning_top")] == ["◆ found"]
    assert legend("cdl_3_stars_in_south") == ["(none found)"]
    assert legend("rising") == [f"◆ found: {(np.diff(BARS['close'])[-200:] > 0).sum()}"]
    assert legend("pivot_high(5, 3)")[0] == "(known 3 bars later)"
    assert legend("vp", bars=flat(1, 2, 3)) == ["(no volume)"]
    assert f"Money Flow: {output('cipher_b.money_flow', BARS)[-1]:.2f}" in legend("cipher_b")


def test_a_pane_with_no_values_has_no_scale():
    layer = Layer("Empty", columns=[Columns("Empty", np.full(200, np.nan))], guides=(0,))
    assert not ticks(scene_of(layers=[layer]), 1)


def test_no_legend_has_a_name_from_the_code():
    for name in DRAWABLE:
        assert "_" not in chart_of(SHOWN, name).layers[0].label


def test_a_zigzag_joins_its_swings_and_the_last_leg_is_dashed():
    closes = np.interp(np.arange(41), [0, 10, 20, 30, 40], [100, 120, 105, 130, 110])
    scene = scene_of("zigzag", bars=flat(*closes))
    x, y = edges(scene, "wicks")[:, [0, 2]].mean(axis=1), axis(scene)
    settled, last = shapes(scene, "links")
    assert_allclose(settled.x[-6:][[0, 1, 3, 4]], x[[10, 20, 20, 30]], atol=1)
    assert_allclose([last.x[:2], last.y[:2]], [x[[30, 40]], y([130, 110])], atol=1.5)
    assert last.dashed and not settled.dashed and not shapes(scene, "curve")


def test_the_extended_sar_is_dots_on_the_prices():
    scene, signed = scene_of("sarext"), output("sarext", BARS)[-200:]
    up, down = shapes(scene, "curve", Markers)
    assert_allclose(up.y, axis(scene)(signed[signed > 0]), atol=1.5)
    assert_allclose(down.y, axis(scene)(-signed[signed < 0]), atol=1.5)
    assert (up.color, down.color) == (DARK("up"), DARK("down"))


@pytest.mark.parametrize(
    ("name", "colors"),
    [
        ("alligator", {"Jaw": "blue", "Teeth": "down", "Lips": "up"}),
        ("aroon", {"Up": "up", "Down": "down"}),
        ("chandelier", {"Long exit": "up", "Short exit": "down"}),
    ],
)
def test_lines_have_the_colours_that_traders_expect(name, colors):
    drawn = {one.role: one.color for one in shapes(scene_of(name), "curve")}
    assert drawn == {f"curve {label}": DARK(color) for label, color in colors.items()}


def test_the_awesome_oscillator_is_coloured_by_its_change():
    scene, values = scene_of("ao"), run("ao", BARS)["value"][-200:]
    is_up = np.isin(edges(scene, "columns")[:, 0], edges(scene, "columns up")[:, 0])
    assert list(is_up[1:]) == list(np.diff(values) > 0)


def test_a_rate_that_holds_over_several_bars_has_one_shade():
    layer = Layer("Rate", columns=[Columns("Rate", np.repeat([3.0, 1, 2, 1], 50), "sign")])
    assert len({one.color for one in shapes(scene_of(layers=[layer]), "columns up")}) == 1


@pytest.mark.parametrize(("count", "last"), [(200, "curve"), (5000, "bodies")])
def test_lines_pass_behind_candles_as_thin_as_they_are(count, last):
    scene = scene_of("ema(8)", bars=random_bars(5000), count=count)
    assert scene.groups[1].shapes[-1].role.startswith(last)


def test_hairlines_grow_with_the_image():
    scene = scene_of("rsi", look=Look(4096, 4096))
    assert shapes(scene, "guide")[0].width == shapes(scene, "last price")[0].width == 3


def test_a_heat_maps_cells_are_all_apart():
    scene = heat_map(
        np.ones((4, 1)), Axis("a", [1]), Axis("b", [1, 2, 3, 4]), Heading("", [], []), LOOK
    )
    cells = np.sort(edges(scene, "cells")[:, [1, 3]], axis=0)
    assert list(cells[1:, 0] - cells[:-1, 1]) == [1, 1, 1]


def test_letters_that_the_font_lacks_are_spelt_in_latin_ones_but_kept_in_svg():
    def inked(text):
        return lettering.mask(text, 21, False).sum()

    assert inked("止损") == pytest.approx(inked("ZhiSun"), rel=0.05)
    assert inked("ス") == pytest.approx(inked("su"), rel=0.05)
    assert inked("Стоп") != pytest.approx(inked("Stop"), rel=0.01)
    assert "止损".encode() in to_svg(scene_of(title="止损"))
