"""Makes charts of plain bars, and reads scenes as a viewer would."""

from itertools import combinations

import numpy as np

from tapeline.charts import lettering
from tapeline.charts.chart import Chart
from tapeline.charts.indicator_layer import indicator_layer
from tapeline.charts.scene import Boxes, Markers, Text
from tapeline.core.calendar import ALWAYS_OPEN
from tapeline.core.interval import HOUR
from tapeline.indicators import Frame
from tapeline.indicators.chart_names import CHART_NAMES, choose_all

DRAWABLE = [one.name for one in CHART_NAMES if not (one.needs_script or one.indicator.fields)]


def chart_of(bars, *indicators, count=200, interval=HOUR, calendar=ALWAYS_OPEN, layers=(), **more):
    count, frame, layers = min(count, len(bars)), Frame(bars, interval, calendar), list(layers)
    for chosen in choose_all(indicators):
        setup = chosen.spanning(count).setup
        results = {} if setup.is_only_a_figure else setup.compute(frame)
        layers.append(indicator_layer(chosen.spanning(count), frame, results, len(bars) - count))
    return Chart(
        more.pop("title", "TEST:COIN"), bars.last(count), interval, layers, calendar, **more
    )


def shapes(scene, role, kind=object):
    every = (shape for group in scene.groups for shape in group.shapes)
    return [shape for shape in every if shape.role.startswith(role) and isinstance(shape, kind)]


def words(scene, role=""):
    return [shape.text for shape in shapes(scene, role, Text)]


def edges(scene, role):
    """Of all boxes in that role, from left to right."""
    found = np.concatenate([shape.edges for shape in shapes(scene, role, Boxes)])
    return found[found[:, 0].argsort(kind="stable")]


def axis(scene, pane=0, log=False):
    """From a value to its height, going only by the labels beside that pane."""
    clip = scene.groups[1 + pane].clip
    ticks = [one for one in shapes(scene, "tick") if clip.top <= one.middle <= clip.bottom]
    values = [float(one.text.replace(",", "")) for one in ticks]
    along = np.log if log else np.asarray
    line = np.polyfit(along(values), [one.middle for one in ticks], 1)
    return lambda value: np.polyval(line, along(value))


def assert_tidy(scene):
    """No text is cut off or on other text, and no candle or marker is cut off."""

    def box(text):
        right = text.left + lettering.width(text.text, text.size, text.bold)
        return text.left, text.middle - text.size / 2, right, text.middle + text.size / 2

    texts = [(text.text, box(text)) for text in shapes(scene, "", Text)]
    for text, (left, top, right, bottom) in texts:
        assert 0 <= left <= right <= scene.width and 0 <= top < bottom <= scene.height, text
    for (one, a), (other, b) in combinations(texts, 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1], (one, other)
    for clip, inside in scene.groups:
        for shape in inside:
            if shape.role.startswith(("wicks", "bodies", "columns")):
                assert (shape.edges[:, :2] >= clip[:2]).all(), shape.role
                assert (shape.edges[:, 2:] <= clip[2:]).all(), shape.role
            elif isinstance(shape, Markers) and shape.role.startswith("marks"):
                assert (shape.y - shape.radius >= clip.top).all(), shape.role
                assert (shape.y + shape.radius <= clip.bottom).all(), shape.role
