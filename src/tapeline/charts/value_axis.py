"""The labels and price tags beside a pane."""

from collections.abc import Iterator, Sequence
from math import isfinite

from tapeline.charts.layer import PriceLevel
from tapeline.charts.panes import Pane
from tapeline.charts.plot import Plot
from tapeline.charts.scales import Scale, tick_format
from tapeline.charts.scene import Shape, Text, boxes


def price_ticks(scale: Scale, top: int, bottom: int, font: int) -> dict[float, str]:
    """From the pane's top to a little under the prices, but not all down beside the volume."""
    reach = scale.between(top + font / 2, min(scale.bottom + font, bottom - font / 2))
    values = [value for value in reach.ticks(2.2 * font) if value >= min(scale.low, 0)]
    return _labelled(values, shorten=False)


def pane_ticks(pane: Pane, scale: Scale, top: int, bottom: int, font: int) -> dict[float, str]:
    """Guides come first: a round number beside a dashed line would be taken for its value."""
    [layer], reach = pane.layers, scale.between(top + font / 2 + 1, bottom - font / 2 - 1)
    guides = [guide for guide in layer.guides if reach.low <= guide <= reach.high]
    heights: dict[float, float] = {}

    def add(values: Sequence[float], apart: float) -> None:
        for value in values:
            y = float(scale(value))
            if all(abs(y - other) > apart * font for other in heights.values()):
                heights[value] = y

    add(sorted(guides, key=abs, reverse=True), 1.15)
    rounds = [x for x in reach.ticks(1.5 * font) if not pane.is_whole or x == round(x)]
    if len(heights) < 2 or not layer.y_range:
        lines = [float(scale(guide)) for guide in guides]
        add([x for x in rounds if all(abs(scale(x) - y) > 0.8 * font for y in lines)], 1.25)
    labels = _labelled([float(f"{guide:.6g}") for guide in guides], shorten=True)
    labels |= _labelled(rounds, shorten=True)
    return {value: labels.get(value) or labels[float(f"{value:.6g}")] for value in heights}


def value_axis(
    plot: Plot, ticks: dict[float, str], tags: Sequence[PriceLevel], margin: int, right: int
) -> Iterator[Shape]:
    font, theme, (_, top, left, bottom) = plot.font, plot.theme, plot.rect
    half = round(0.66 * font)
    yield boxes("border", (left, top, left + plot.hairline, bottom), theme("border"))
    placed = _placed(plot, tags, half) if tags else []
    for tag, y in placed:
        yield boxes("tag", (left, y - half, right, y + half), theme(tag.color or "neutral"))
        yield Text("tag", left + margin, y, tag.label, font, theme("background"))
    for value, label in ticks.items():
        y = round(plot.y(value))
        if all(abs(y - other) >= 2 * half for _, other in placed):
            yield Text("tick", left + margin, y, label, font, theme("neutral"))


def _placed(plot: Plot, tags: Sequence[PriceLevel], half: int) -> list[tuple[PriceLevel, int]]:
    """In the order of their prices. The first keeps its place, and the others step aside."""
    pitch, top, bottom = 2 * half + 1, plot.rect.top + half, plot.rect.bottom - half
    kept = [tag for tag in tags if isfinite(tag.price)][: 1 + (bottom - top) // pitch]
    order = sorted(kept, key=lambda tag: -tag.price)
    ys = [round(plot.y(tag.price)) for tag in order]
    first = order.index(kept[0]) if kept else 0
    for at in range(first + 1, len(ys)):
        ys[at] = max(ys[at], ys[at - 1] + pitch)
    for at in range(first - 1, -1, -1):
        ys[at] = min(ys[at], ys[at + 1] - pitch)
    return [
        (tag, min(max(y, top + at * pitch), bottom - (len(ys) - 1 - at) * pitch))
        for at, (tag, y) in enumerate(zip(order, ys, strict=True))
    ]


def _labelled(values: list[float], *, shorten: bool) -> dict[float, str]:
    write = tick_format(values, shorten=shorten)
    return {value: write(value) for value in values}
