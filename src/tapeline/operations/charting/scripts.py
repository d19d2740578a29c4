"""A script's plots and events as layers."""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np

from tapeline.charts.layer import Curve, Layer, keyed, marks_where
from tapeline.charts.scales import extent
from tapeline.core.series import Floats, Series
from tapeline.indicators.chart_names import Chosen, choose_all
from tapeline.language import Node, Script
from tapeline.language.graph import ordered
from tapeline.language.steps import (
    Constant,
    Elsewhere,
    IndicatorCall,
    Operator,
    Pick,
    Shift,
    Source,
)

Way = Literal["up", "down"] | None
PRICES = "price"
_MOST_IMPLIED = 4
_NOT_IMPLIED = ("change", "pct_change", "rising", "falling")


def drawn_nodes(script: Script) -> list[Node]:
    return [*(plot.values for plot in script.plots.values()), *(x for _, x, _ in _events(script))]


def implied_indicators(script: Script) -> list[Chosen]:
    """A script that plots nothing is shown with the indicators that it reads from the bars."""
    items = []
    for node in ordered(script.nodes()) if not script.plots else ():
        if not isinstance(node.step, IndicatorCall) or node.step.name in _NOT_IMPLIED:
            continue
        setup = node.step.setup
        inputs = [arg.step for arg in node.args[: len(setup.indicator.inputs)]]
        sources = [step.name for step in inputs if isinstance(step, Source)]
        if len(sources) == len(inputs) and all(one.default for one in setup.indicator.inputs):
            items.append({"name": node.step.name, **setup.params, "source": (*sources, None)[0]})
    given = ({key: value for key, value in item.items() if value is not None} for item in items)
    return choose_all(list(given)[:_MOST_IMPLIED])


def script_layers(
    script: Script, label: str, values: Mapping[Node, Floats], bars: Series
) -> dict[str, Layer]:
    """`values` has each of `drawn_nodes`, as long as the bars."""
    on_prices = Layer(label, overlay=True)
    layers: dict[object, Layer] = {PRICES: on_prices}
    low, high = extent((bars["low"], bars["high"]))
    last = on_prices
    for name, plot in script.plots.items():
        line, origin = values[plot.values], _origin(plot.values)
        known = line[np.isfinite(line)]
        is_near = not len(known) or (
            0.5 * low <= np.median(known) <= 1.5 * high and known.min() > -low
        )
        if plot.panel:
            last = layers.setdefault(plot.panel, Layer(plot.panel))
        elif isinstance(origin.step, Constant) and last is not on_prices:
            last.guides += (origin.step.value,)  # A threshold belongs with the plot before it.
            continue
        elif is_near and _may_be_a_price(origin):
            last = on_prices
        else:
            last = layers.setdefault(origin, Layer(name))
        last.curves.append(Curve(name, line, style="steps" if _is_stepped(plot.values) else "line"))

    for name, node, way in _events(script):
        side = 1 if way == "down" or name == "exit_long" else -1
        heights = bars["high" if side > 0 else "low"]
        marks = marks_where(name, np.sign(np.abs(values[node])), heights, way, in_legend=True)
        on_prices.marks.append(marks._replace(shape=way or "diamond", side=side, stacks=True))
    if not (on_prices.curves or on_prices.marks):
        del layers[PRICES]
    return keyed(("script" if one is on_prices else one.label, one) for one in layers.values())


def _events(script: Script) -> Iterator[tuple[str, Node, Way]]:
    for name, event in script.events.items():
        yield name, event.fires, None
    if script.study and not script.events:
        yield "signal", script.study.events.fires, None
    for entry in script.entries:
        yield f"enter_{entry.side}", entry.when, "up" if entry.side == "long" else "down"
    for leave in script.exits:
        yield f"exit_{leave.side}", leave.when, None


def _origin(node: Node) -> Node:
    """What gives a plot its unit: an average of the RSI has the RSI's."""
    while True:
        step = node.step
        if isinstance(step, Elsewhere):
            node = step.inner
        elif isinstance(step, Pick | Shift):
            node = node.args[0]
        elif isinstance(step, IndicatorCall) and step.setup.drawing.overlay and node.args:
            # An anchored VWAP is given a condition first, and then its prices.
            node = next((arg for arg in node.args if arg.kind != "condition"), node.args[0])
        else:
            return node


def _may_be_a_price(origin: Node) -> bool:
    step = origin.step
    if origin.kind == "condition":
        return False
    if isinstance(step, IndicatorCall):
        return step.setup.drawing.overlay
    if isinstance(step, Operator):
        parts = [_origin(arg) for arg in origin.args if not isinstance(arg.step, Constant)]
        # One level down is enough to tell `close - 2 * atr()` from `rsi() + 1`.
        return not parts or any(isinstance(x.step, Operator) or _may_be_a_price(x) for x in parts)
    return "volume" not in step.name if isinstance(step, Source) else True


def _is_stepped(node: Node) -> bool:
    """A longer timeframe's value holds until its next bar closes."""
    return isinstance(node.step, Elsewhere) and node.step.other.interval is not None
