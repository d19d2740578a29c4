"""A chart as JSON, in chartgen's `summary` and `series` shapes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tapeline.charts.layer import Layer
from tapeline.core.series import Floats, Series
from tapeline.core.table import Later, Rows, Table, rounded, rounded_array
from tapeline.core.times import iso
from tapeline.indicators.drawing import ProfileBar

PROFILE_WIDTH = 0.25
"""The share of the chart's width that a profile's fullest bin takes."""
MAX_SIGNALS = 200
"""A summary lists the newest, and counts the others."""
_TOP_BINS = 5


def price_summary(bars: Series) -> dict[str, Any]:
    def bar(row: int, *names: str) -> dict[str, Any]:
        time = int(bars.time[row])
        values = {name: rounded(bars[name][row]) for name in names}
        return {"date": str(time // 1000), "time": iso(time), **values}

    volume, first_open = bars["volume"], bars["open"][0]
    return {
        "bars": len(bars),
        "first": bar(0, "open", "close"),
        "last": bar(-1, "open", "high", "low", "close", "volume"),
        "range": {
            "high": rounded(np.fmax.reduce(bars["high"])),
            "low": rounded(np.fmin.reduce(bars["low"])),
        },
        "total_volume": None if np.isnan(volume).all() else rounded(np.nansum(volume)),
        "change_pct": rounded(100 * (bars["close"][-1] / first_open - 1))
        if first_open > 0
        else None,
    }


def layer_summary(layer: Layer, bars: Series) -> dict[str, Any]:
    last = len(bars) - 1
    said = _common(layer, lambda values: {"last_value": rounded(values[last])})
    signals = _signals(layer)
    said["signals"] = [
        {"x": x, "y": y, "label": label, "time": iso(int(bars.time[x]))}
        for x, y, label in signals[-MAX_SIGNALS:]
    ]
    said["earlier_signals"] = max(0, len(signals) - MAX_SIGNALS)
    trends = [np.isfinite(one.rising).sum() for one in layer.curves if one.rising is not None]
    dots = sum(trends) + sum(len(one.rows) for one in layer.marks if one.decorative)
    said |= {"decorative_dots": int(dots), "fills_count": len(layer.bands)}
    if bins := _latest_bins(layer):
        fullest = sorted(bins, key=lambda bar: -bar.share)[:_TOP_BINS]
        said["hbars_top"] = [
            {"y": rounded(bar.price), "weight": rounded(PROFILE_WIDTH * bar.share)}
            for bar in fullest
        ]
        said["hbars_count"] = len(bins)
    said["divergences"] = _links(layer)
    return _present(said)


def series_bars(bars: Series) -> Table:
    names = {"o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
    columns = {"t": bars.time // 1000} | {key: bars[name] for key, name in names.items()}
    return Table(columns, lambda shown: {"from": iso(int(bars.time[shown]))})


def layer_series(layer: Layer, bars: Series, rows: Rows) -> dict[str, Any]:
    """`rows` are the answer's bars: when those are cut to fit, every series is cut with them."""

    def along(values: Floats) -> Later:
        return Later(lambda: rounded_array(values[: rows.shown]))

    def up_to_cut(items: list[dict[str, Any]], x: str) -> Later | None:
        return Later(lambda: [one for one in items if one[x] < rows.shown]) if items else None

    def seconds(x: int) -> int | None:
        return int(bars.time[x]) // 1000 if x >= 0 else None

    said = _common(layer, lambda values: {"values": along(values)})
    signals = [{"x": x, "y": y, "label": label, "t": seconds(x)} for x, y, label in _signals(layer)]
    said["signals"] = up_to_cut(signals, "x")
    said["fills"] = [{"y1": along(one.first), "y2": along(one.second)} for one in layer.bands]
    if profile := layer.profile:
        hbars = [
            {
                "y": rounded(bar.price),
                "height": rounded(bar.height),
                "width": rounded(PROFILE_WIDTH * bar.share),
                "offset": rounded(PROFILE_WIDTH * bar.offset),
                "left": profile.left,
            }
            for bar in _latest_bins(layer)
        ]
        said["hbars"] = Later(lambda: hbars)
    links = [one | {"t1": seconds(one["x1"]), "t2": seconds(one["x2"])} for one in _links(layer)]
    said["divlines"] = up_to_cut(links, "x2")
    return _present(said)


def _common(layer: Layer, values: Callable[[Floats], dict[str, Any]]) -> dict[str, Any]:
    curves = [curve for curve in layer.curves if not curve.hindsight]
    return {
        "label": layer.label,
        "is_overlay": layer.overlay,
        **layer.facts,
        "y_range": layer.y_range,
        "lines": [
            {"index": index, "label": one.label, **values(one.values)}
            for index, one in enumerate(curves)
        ],
        "histogram": [
            {"index": index, "label": one.label, **values(one.values)}
            for index, one in enumerate(layer.columns)
        ],
        "hlines": [{"y": y} for y in layer.guides]
        + [{"y": rounded(level.price), "label": level.label} for level in layer.levels],
    }


def _latest_bins(layer: Layer) -> list[ProfileBar]:
    """Of a profile for each session, the newest."""
    bars = layer.profile.bars if layer.profile else ()
    return [bar for bar in bars if bar.rows == bars[-1].rows]


def _signals(layer: Layer) -> list[tuple[int, float | None, str]]:
    signals = (
        (x, y, marks.label)
        for marks in layer.marks
        if not marks.decorative
        for x, y in zip(marks.rows.tolist(), rounded_array(marks.heights).tolist(), strict=True)
    )
    return sorted(signals, key=lambda signal: signal[0])


def _links(layer: Layer) -> list[dict[str, Any]]:
    return [
        {"x1": x1, "y1": rounded(y1), "x2": x2, "y2": rounded(y2), "dashed": dashed}
        for x1, y1, x2, y2, _, dashed in layer.links
    ]


def _present(said: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in said.items() if value or key == "is_overlay"}
