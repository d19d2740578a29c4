"""A chart as JSON for the interactive one: the picture's panes and colours, in bars and prices."""

from typing import Any

import numpy as np

from tapeline.charts.chart import Chart, check_pane_count
from tapeline.charts.layer import Layer
from tapeline.charts.panes import own_pane, price_pane
from tapeline.charts.readout import PROFILE_WIDTH
from tapeline.charts.scales import price_format
from tapeline.charts.theme import THEMES
from tapeline.core.series import PRICE_COLUMNS, Series
from tapeline.core.table import rounded_array

_DRAWN = (
    *("label", "note", "curves", "bands", "columns", "marks", "links", "trails", "levels"),
    *("guides", "y_range", "profile", "candles", "in_view"),
)


@np.errstate(all="ignore")
def drawing(chart: Chart) -> dict[str, Any]:
    bars, write = chart.bars, price_format(chart.bars["close"])
    below = [layer for layer in chart.layers if not layer.overlay]
    check_pane_count(len(below))
    overlays = [layer for layer in chart.layers if layer.overlay]
    panes = [price_pane(bars, overlays, write, chart.log)]
    panes += [own_pane(layer, len(bars)) for layer in below]
    is_intraday = chart.interval.is_intraday
    return {
        "instrument": chart.title,
        "interval": str(chart.interval),
        "intraday": is_intraday,
        "zone": str(chart.calendar.zone) if is_intraday else None,
        "clock_ms": chart.calendar.local_times(bars.time) if is_intraday else bars.time,
        "time_ms": bars.time,
        "bars": _plain(bars) | {"volume": _plain(bars["volume"])},
        "decimals": len(write(bars["close"][-1]).partition(".")[2]),
        "log": chart.log,
        "caveats": chart.caveats,
        "panes": [{"weight": one.weight, "layers": _plain(one.layers)} for one in panes],
        "profile_width": PROFILE_WIDTH,
        "themes": {name: theme.roles for name, theme in THEMES.items()},
    }


def _plain(value: Any) -> Any:
    match value:
        case Layer():
            return {name: _plain(getattr(value, name)) for name in _DRAWN}
        case Series():
            return {name: _plain(value[name]) for name in PRICE_COLUMNS}
        case tuple() if names := getattr(value, "_fields", None):
            return dict(zip(names, map(_plain, value), strict=True))
        case tuple() | list():
            return list(map(_plain, value))
        case np.ndarray() if value.dtype.kind == "f":
            return rounded_array(value)
        case np.generic():
            return value.item()
    return value
