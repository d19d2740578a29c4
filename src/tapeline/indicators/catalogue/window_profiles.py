"""Profiles of the last so many bars. A chart draws the last bar's; a script reads each bar's."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from tapeline.core.series import Floats
from tapeline.indicators.drawing import Drawing, Figure, Level, ProfileBar
from tapeline.indicators.frame import Frame
from tapeline.indicators.gaps import known_rows
from tapeline.indicators.indicator import HL, HLCV, Indicator
from tapeline.indicators.logic import above
from tapeline.indicators.memory import window
from tapeline.indicators.params import Param, choice, flag, number, whole
from tapeline.indicators.profiles import Profiles, profiles

LEVELS = ("poc", "vah", "val")
_RANGE = whole("range_bars", 100, 1, 100_000)
_OPACITY = number("opacity", 0.35, 0, 1)
_ON_PRICES = Drawing(overlay=True)


def bins(default: int) -> Param:
    return whole("bins", default, 2, 200)


def readings(
    parts: Iterable[Profiles], read: Callable[[Profiles], tuple[Floats, ...]]
) -> tuple[Floats, ...]:
    return tuple(map(np.concatenate, zip(*map(read, parts), strict=True)))


def _for_each_bar(
    read: Callable[[Profiles], tuple[Floats, ...]],
    high: Floats,
    low: Floats,
    weight: Floats,
    bins: int,
    range_bars: int,
) -> tuple[Floats, ...]:
    ends = np.arange(len(high))
    starts = np.maximum(ends - range_bars + 1, 0)
    results = readings(profiles(high, low, weight, starts, ends, bins), read)
    for values in results:
        values[: range_bars - 1] = np.nan
    return results


def _latest(frame: Frame, weight: Floats, bins: int, range_bars: int) -> Profiles | None:
    columns = [values[-range_bars:] for values in (frame.bars["high"], frame.bars["low"], weight)]
    high, low, weight = (values[known_rows(columns)] for values in columns)
    if not len(high):
        return None
    return next(profiles(high, low, weight, np.array([0]), np.array([len(high) - 1]), bins))


def _figure(whole: Profiles | None, rising: Profiles | None = None) -> Figure:
    if whole is None or not (fullest := whole.weights.max()) > 0:
        return Figure()
    shares, prices = (whole.weights[0] / fullest).tolist(), whole.centres()[0].tolist()
    height = float(whole.bin_height[0])
    if rising is None:
        bars = [ProfileBar(y, height, x, 0, "neutral") for y, x in zip(prices, shares, strict=True)]
    else:
        bars = []
        for y, x, up in zip(prices, shares, (rising.weights[0] / fullest).tolist(), strict=True):
            bars += ProfileBar(y, height, up, 0, "up"), ProfileBar(y, height, x - up, up, "down")
    levels = zip(whole.value_area(), LEVELS, strict=True)
    return Figure(
        tuple(bar for bar in bars if bar.share > 0),
        tuple(Level(float(price[0]), name.upper()) for price, name in levels),
    )


def _volume_figure(
    frame: Frame, bins: int, range_bars: int, _side: str, split: bool, *_looks: object
) -> Figure:
    volume = frame.bars["volume"]
    rising = volume * (frame.bars["close"] >= frame.bars["open"])
    latest = partial(_latest, frame, bins=bins, range_bars=range_bars)
    return _figure(latest(volume), latest(rising) if split else None)


Indicator(
    "volume_profile",
    "Volume at each price, with the point of control and the 70% value area",
    aliases=("vp", "vpvr"),
    columns=(*HL, "volume"),
    params=(
        bins(24),
        _RANGE,
        choice("side", "left", "right"),
        flag("split_up_down", False),
        Param("color_up", "color", "#26a69a"),
        Param("color_down", "color", "#ef5350"),
        _OPACITY,
    ),
    outputs=LEVELS,
    memory=lambda _, range_bars, *__: window(range_bars),
    drawing=_ON_PRICES,
    figure=_volume_figure,
)(lambda *given: _for_each_bar(Profiles.value_area, *given[:5]))


@Indicator(
    "tpo",
    "Market profile: time at each price, with the point of control and the 70% value area",
    aliases=("market_profile",),
    columns=HL,
    params=(bins(32), _RANGE, choice("side", "right", "left"), _OPACITY),
    outputs=LEVELS,
    memory=lambda _, range_bars, *__: window(range_bars),
    drawing=_ON_PRICES,
    figure=lambda frame, bins, range_bars, *_: _figure(
        _latest(frame, np.ones(len(frame.bars)), bins, range_bars)
    ),
)
def tpo(
    high: Floats, low: Floats, bins: int, range_bars: int, *_looks: object
) -> tuple[Floats, ...]:
    return _for_each_bar(Profiles.value_area, high, low, np.ones(len(high)), bins, range_bars)


def _ranked(prominence: Floats, top_n: int | None) -> Floats:
    """The prominence of each profile's `top_n` nodes, and 0 for its other bins."""
    if top_n:
        order = np.argsort(-prominence, axis=1, kind="stable")
        np.put_along_axis(prominence, order[:, top_n:], 0, axis=1)
    return prominence


def _nodes_figure(
    frame: Frame,
    bins: int,
    range_bars: int,
    neighborhood: int,
    least: float,
    top_n: int | None,
    *shown: bool,
) -> Figure:
    profile = _latest(frame, frame.bars["volume"], bins, range_bars)
    if profile is None:
        return Figure()
    prices, levels = profile.centres()[0], []
    kinds = zip(("HVN", "LVN"), profile.prominence(neighborhood, least), shown, strict=True)
    for label, prominence, show in kinds:
        nodes = _ranked(prominence, top_n)[0] * show
        best_first = np.argsort(-nodes, kind="stable")[: np.count_nonzero(nodes)]
        levels += [Level(price, label) for price in prices[best_first].tolist()]
    return Figure(levels=tuple(levels))


@Indicator(
    "hvn_lvn",
    "High- and low-volume nodes; a script reads the nearest above and below the close",
    aliases=("vp_nodes", "volume_nodes"),
    columns=HLCV,
    params=(
        bins(48),
        _RANGE,
        whole("neighborhood", 2, 1, 10),
        number("min_prominence", 0.1, 0, 1),
        whole("top_n", None, 1, 200),
        flag("show_hvn", True),
        flag("show_lvn", True),
    ),
    outputs=("hvn_above", "hvn_below", "lvn_above", "lvn_below"),
    memory=lambda _, range_bars, *__: window(range_bars),
    drawing=_ON_PRICES,
    figure=_nodes_figure,
)
def hvn_lvn(
    high: Floats,
    low: Floats,
    close: Floats,
    volume: Floats,
    bins: int,
    range_bars: int,
    neighborhood: int,
    least: float,
    top_n: int | None,
    *_shown: bool,
) -> tuple[Floats, ...]:
    def nearest(part: Profiles) -> tuple[Floats, ...]:
        prices, found = part.centres(), []
        is_above = above(prices, close[part.ends, None]) == 1
        for prominence in part.prominence(neighborhood, least):
            is_node = _ranked(prominence, top_n) > 0
            found.append(np.fmin.reduce(np.where(is_node & is_above, prices, np.nan), axis=1))
            found.append(np.fmax.reduce(np.where(is_node & ~is_above, prices, np.nan), axis=1))
        return tuple(found)

    return _for_each_bar(nearest, high, low, volume, bins, range_bars)
