"""The pixels of a few charts, as a decoder and a browser read them."""

import io
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from tapeline.charts.chart import Look
from tapeline.charts.layer import Layer, PriceLevel
from tapeline.charts.png import MOST_BYTES, to_png
from tapeline.charts.scene import Text
from tapeline.charts.svg import to_svg
from tapeline.charts.theme import CYCLE, THEMES, channels
from tests.charts.drawing import axis, chart_of, edges, shapes
from tests.indicators.harness import bars_of, output
from tests.support.bars import random_bars
from tests.support.browser import chromium

BARS = random_bars(6000, seed=2)
USUAL = ("ema_stack", "cipher_b", "macd")
# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "usual": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
_TO_XYZ = np.array([[0.434, 0.376, 0.190], [0.2126, 0.7152, 0.0722], [0.018, 0.109, 0.873]])


def decoded(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)


def rgb(color):
    return list(channels(color))


@pytest.mark.parametrize("name", THEMES)
def test_candles_are_painted_in_their_colours_at_their_prices(name):
    bars = bars_of(open=[10, 20], high=[24, 22], low=[8, 12], close=[20, 14])
    scene, theme = chart_of(bars).scene(Look(800, 500, name)), THEMES[name]
    pixels, y = decoded(to_png(scene)), axis(scene)
    top = scene.groups[1].clip.top
    assert pixels.shape == (500, 800, 3)
    for (left, _, right, _), role, body, wick in zip(
        edges(scene, "bodies"),
        ("up", "down"),
        ((10, 20), (14, 20)),
        ((8, 24), (12, 22)),
        strict=True,
    ):
        for x, (low, high) in ((left, body), ((left + right) // 2, wick)):
            rows = np.flatnonzero((pixels[top:, x] == rgb(theme(role))).all(axis=1)) + top
            assert [rows[0], rows[-1]] == pytest.approx([y(high), y(low)], abs=2)
    assert list(pixels[-1, -1]) == rgb(theme("background"))


def test_a_line_is_painted_along_its_values_and_a_band_between_them():
    scene = chart_of(BARS, "sma(150)", count=60).scene(Look())
    pixels, [line] = decoded(to_png(scene)), shapes(scene, "curve")
    heights = axis(scene)(output("sma(150)", BARS)[-60:])
    for x, y in zip(line.x[1:-1].astype(int), heights[1:-1].astype(int), strict=True):
        assert np.abs(pixels[y - 1 : y + 2, x] - rgb(line.color)).max(axis=1).min() < 10

    scene = chart_of(BARS, "bbands(20, 4)", count=60).scene(Look())
    pixels, [band] = decoded(to_png(scene)), shapes(scene, "band")
    x, top = int(band.x[30]) + 3, int(band.y1[30:32].min())
    inside = np.median(pixels[top + 25 : top + 40, x], axis=0)
    assert inside == pytest.approx(rgb(THEMES["dark"].faded(band.color, band.opacity)), abs=2)
    assert list(np.median(pixels[top - 15 : top - 8, x], axis=0)) == rgb(scene.background)


def test_a_browser_draws_the_svg_as_we_draw_the_png():
    scene = chart_of(BARS, *USUAL, "supertrend", "vp", "ichimoku").scene(Look(1280, 720))
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_content(f"<body style='margin:0;overflow:hidden'>{to_svg(scene).decode()}")
        theirs = decoded(page.screenshot())
    differs = np.abs(theirs - decoded(to_png(scene))).max(axis=2) > 64
    assert differs.mean() < 0.02
    for (left, top, right, bottom), _ in scene.groups[1:]:
        assert differs[top:bottom, left:right].mean() < 0.002


def test_markup_in_a_label_stays_text():
    markup = "</text><script>alert(1)</script>&\x00\n\ud800"
    layer = Layer(markup, True, levels=[PriceLevel(100, "<b>")], in_view=True)
    scene = chart_of(BARS, layers=[layer], title=markup).scene(Look())
    elements = list(ElementTree.fromstring(to_svg(scene)).iter())
    assert {one.tag.partition("}")[2] for one in elements} == {"svg", "rect", "path", "text"}
    texts = [one.text for one in elements]
    assert texts.count("</text><script>alert(1)</script>&   ") == 2 and "<b> 100.00" in texts
    assert to_png(scene)


@pytest.mark.parametrize(("count", "most"), [(200, 500_000), (6000, MOST_BYTES)])
def test_an_image_is_small_enough_for_ai_apps_and_legible_when_halved(count, most):
    scene = chart_of(BARS, *USUAL, "stoch", count=count).scene(Look())
    png = to_png(scene)
    assert len(png) < most and decoded(png).shape == (1080, 1920, 3)
    assert min(text.size for text in shapes(scene, "", Text)) / 2 >= 10


def linear(color):
    values = np.array(rgb(color)) / 255
    return np.where(values > 0.04045, ((values + 0.055) / 1.055) ** 2.4, values / 12.92)


def lab(color, vision):
    x, y, z = np.cbrt(np.maximum(_TO_XYZ @ (VISIONS[vision] @ linear(color)).clip(0, 1), 0.0089))
    return np.array([116 * y, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("vision", VISIONS)
@pytest.mark.parametrize("name", THEMES)
def test_colour_blind_readers_can_tell_colours_apart(name, vision):
    def distance(a, b):
        return np.linalg.norm(lab(THEMES[name](a), vision) - lab(THEMES[name](b), vision))

    assert distance("up", "down") > 40
    for a, b in combinations(CYCLE[:4], 2):
        assert distance(a, b) > 20, (a, b)


@pytest.mark.parametrize("name", THEMES)
def test_every_colour_stands_out_from_the_background(name):
    theme = THEMES[name]
    for role in (*CYCLE, "up", "down"):
        low, high = sorted(_TO_XYZ[1] @ linear(theme(x)) + 0.05 for x in (role, "background"))
        assert high / low >= 3, role


def test_a_guide_is_painted_in_dashes_on_its_own_row():
    scene = chart_of(BARS, "rsi", count=1).scene(Look())
    pixels, guide = decoded(to_png(scene)), shapes(scene, "guide")[0]
    row = int(guide.y[0])
    is_inked = (pixels[row - 1 : row + 2, :900] == rgb(guide.color)).all(axis=2)
    assert list(is_inked[1]) == ([True] * 5 + [False] * 4) * 100 and not is_inked[::2].any()
