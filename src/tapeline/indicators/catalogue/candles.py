"""TA-Lib's candlestick patterns."""

from functools import partial

import numpy as np

from tapeline.core.series import Floats
from tapeline.indicators.drawing import Dots, Drawing
from tapeline.indicators.engines import ta
from tapeline.indicators.indicator import OHLC, Indicator
from tapeline.indicators.memory import Memory
from tapeline.indicators.params import number

# Each name, and the bars that it looks back. Without its underscores it is TA-Lib's name.
_PATTERNS = """
    2_crows 12  3_black_crows 13  3_inside 12  3_line_strike 8  3_outside 3  3_stars_in_south 12
    3_white_soldiers 12  abandoned_baby 12  advance_block 12  belt_hold 10  breakaway 14
    closing_marubozu 10  conceal_baby_swall 13  counterattack 11  dark_cloud_cover 11  doji 10
    doji_star 11  dragonfly_doji 10  engulfing 2  evening_doji_star 12  evening_star 12
    gap_side_side_white 7  gravestone_doji 10  hammer 11  hanging_man 11  harami 11
    harami_cross 11  high_wave 10  hikkake 5  hikkake_mod 10  homing_pigeon 11
    identical_3_crows 12  in_neck 11  inverted_hammer 11  kicking 11  kicking_by_length 11
    ladder_bottom 14  long_legged_doji 10  long_line 10  marubozu 10  matching_low 6  mat_hold 14
    morning_doji_star 12  morning_star 12  on_neck 11  piercing 11  rickshaw_man 10
    rise_fall_3_methods 14  separating_lines 11  shooting_star 11  short_line 10  spinning_top 10
    stalled_pattern 12  stick_sandwich 7  takuri 10  tasuki_gap 7  thrusting 11  tristar 12
    unique_3_river 12  upside_gap_2_crows 12  xside_gap_3_methods 2
"""
_PENETRATIONS = {"dark_cloud_cover": 0.5, "mat_hold": 0.5, "abandoned_baby": 0.3} | {
    f"{time}{doji}_star": 0.3 for time in ("morning", "evening") for doji in ("", "_doji")
}
# TA-Lib gives these +100 whatever they portend.
_SIDES = {"doji": 0, "long_legged_doji": 0, "rickshaw_man": 0, "gravestone_doji": -1}
# Their sign is only the candle's colour, so a chart gives them no direction.
_INDECISIVE = ("spinning_top", "high_wave", "short_line")
_DIRECTED = (
    Dots("bullish", "low", "up", size="large"),
    Dots("bearish", "high", "down", size="large"),
)
_UNDIRECTED = (Dots("found", "low", "gold"),)


def _shortened(prices: Floats) -> Floats:
    """Prices cut to 32 bits, so that TA-Lib's running sums of them are exact.

    Otherwise their rounding, and so the first bar loaded, would decide ties with an average.
    """
    return (np.ascontiguousarray(prices).view(np.int64) & -(1 << 21)).view(np.float64)


def _find(function: str, lookback: int, way: int, *given: Floats) -> tuple[Floats, ...]:
    value = getattr(ta, function)(*map(_shortened, given[:4]), *given[4:]).astype(float)
    value[:lookback] = np.nan
    side = np.sign(value)
    return value, np.abs(side), np.maximum(way * side, 0), np.maximum(-way * side, 0)


def _register(name: str, lookback: int) -> None:
    function = "cdl" + name.replace("_", "")
    penetration, way = _PENETRATIONS.get(name), _SIDES.get(name, 1)
    Indicator(
        f"cdl_{name}",
        f"Candle pattern: {name.replace('_', ' ')}",
        aliases=(function,),
        columns=OHLC,
        params=(number("penetration", penetration, 0, 10),) if penetration else (),
        signals=("found", "bullish", "bearish"),
        memory=Memory(lookback, lookback),
        drawing=Drawing(
            overlay=True, dots=_DIRECTED if way and name not in _INDECISIVE else _UNDIRECTED
        ),
    )(partial(_find, function.upper(), lookback, way))


_words = _PATTERNS.split()
for _name, _lookback in zip(_words[::2], _words[1::2], strict=True):
    _register(_name, int(_lookback))
