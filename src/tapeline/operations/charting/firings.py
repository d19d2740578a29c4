"""The chart that goes with an alert's delivery."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tapeline.charts.chart import MAX_PANES, Look
from tapeline.charts.layer import Layer, Marks, PriceLevel
from tapeline.core.caller import LOCAL, Caller
from tapeline.core.interval import Interval
from tapeline.core.parts import Parts
from tapeline.market.symbols import Symbols
from tapeline.operations.charting.market import Scripted, Subject, load_market
from tapeline.operations.charting.pictures import picture
from tapeline.operations.charting.scripts import implied_indicators
from tapeline.operations.registry import Call
from tapeline.research.loader import Window
from tapeline.research.scripts import Scripts

_LOOK = Look(1280, 800)
_BARS = 120


async def draw_firing(parts: Parts, account: str, firing: Mapping[str, Any]) -> bytes:
    """A PNG that ends with the bar that fired, however late it is drawn.

    `firing` has `instrument`, `interval` and `at_ms`, and then either a price alert's `level` or a
    script's `source`, with any of its `label`, `settings`, `uses` and `symbols`.
    """
    instrument = (await parts[Symbols].resolve(firing["instrument"], account)).instrument
    at_ms, level = firing["at_ms"], firing.get("level")
    window = Window(_BARS, end_ms=at_ms, live=level is not None)
    subject = Subject(instrument, Interval.parse(firing.get("interval") or "1h"), window)
    if level is not None:
        subject = subject._replace(levels=[PriceLevel(level, "Alert", "gold")])
    elif source := firing.get("source"):
        program = await parts[Scripts].compile(
            account, source=source, settings=firing.get("settings"), uses=firing.get("uses")
        )
        script = Scripted(program.script, firing.get("label", "Script"), firing.get("symbols"))
        subject = subject._replace(script=script, indicators=implied_indicators(program.script))
    market = await load_market(Call(Caller(account, LOCAL, frozenset()), parts), subject)
    for key in [key for key, layer in market.layers.items() if not layer.overlay][MAX_PANES:]:
        del market.layers[key]
    bars = market.bars
    if bars.available[-1] >= at_ms:
        last = np.array([len(bars) - 1])
        mark = Marks("fired", last, bars["high"][last], "gold", "down", "large", side=1)
        market.add({"fired": Layer("", True, marks=[mark._replace(in_legend=True, counted=False)])})
    return (await picture(parts, lambda: market.chart().scene(_LOOK))).image
