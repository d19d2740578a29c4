"""A volume profile for each session, as it stood at each bar."""

from typing import NamedTuple

import numpy as np

from tapeline.core.series import Flags, Floats
from tapeline.indicators.catalogue.window_profiles import LEVELS, bins, readings
from tapeline.indicators.drawing import Drawing, Figure, Line, ProfileBar
from tapeline.indicators.engines import kernel
from tapeline.indicators.frame import Frame, Timeline
from tapeline.indicators.gaps import known_rows, spread
from tapeline.indicators.indicator import HL, HLCV, Indicator
from tapeline.indicators.logic import TIE
from tapeline.indicators.memory import Memory, sessions
from tapeline.indicators.params import anchor, flag, whole
from tapeline.indicators.profiles import Profiles, Rows, profiles
from tapeline.indicators.rolling import latest_row, taken

_SESSION = (bins(24), anchor("session", "anchor"), whole("bars_per_session", None))
_SESSIONS_DRAWN = 40


def _memory(session: str, bars_per_session: int | None, count: int) -> Memory:
    return Memory(0, bars_per_session * count) if bars_per_session else sessions(session, count)


def _opens(timeline: Timeline, session: str, bars_per_session: int | None) -> Flags:
    if not bars_per_session:
        return timeline.opens(session)
    # Counted on the clock, so that the sessions do not move with the first bar loaded.
    numbers = timeline.time // (bars_per_session * timeline.interval.ms)
    opens: Flags = np.diff(numbers, prepend=numbers[0] - 1) != 0
    return opens


class _Developing(NamedTuple):
    levels: tuple[Floats, ...]
    opens: Flags
    starts: Rows
    """The first row of each row's session."""


def _developing(
    timeline: Timeline,
    high: Floats,
    low: Floats,
    volume: Floats,
    bins: int,
    session: str,
    bars_per_session: int | None,
) -> _Developing:
    opens = _opens(timeline, session, bars_per_session)
    starts = latest_row(opens)
    parts = profiles(high, low, volume, starts, np.arange(len(high)), bins)
    return _Developing(readings(parts, Profiles.value_area), opens, starts)


def _session_drawing(*params: object) -> Drawing:
    levels = LEVELS if params[-1] else LEVELS[:1]
    developing = (Line(x, x.upper(), "gold" if x == "poc" else "blue", "steps") for x in levels)
    previous = Line("previous_poc", "Previous POC", "purple", "steps")
    return Drawing(overlay=True, lines=(*developing, previous))


def _session_figure(
    frame: Frame, bins: int, session: str, bars_per_session: int | None, _show_value_area: bool
) -> Figure:
    """The latest sessions' profiles, each across its own bars."""
    columns = [frame.bars[name] for name in (*HL, "volume")]
    rows = np.arange(len(frame.bars))[known_rows(columns)]
    if not len(rows):
        return Figure()
    timeline = Timeline(frame.bars.time[rows], frame.interval, frame.calendar)
    starts = np.flatnonzero(_opens(timeline, session, bars_per_session))[-_SESSIONS_DRAWN:]
    ends = np.append(starts[1:], len(rows)) - 1
    high, low, volume = (values[rows] for values in columns)
    [each] = profiles(high, low, volume, starts, ends, bins)
    shares = each.weights / each.weights.max(axis=1, keepdims=True)
    spans = zip(rows[starts].tolist(), rows[ends].tolist(), strict=True)
    sessions = zip(spans, each.centres().tolist(), each.bin_height, shares.tolist(), strict=True)
    return Figure(
        tuple(
            ProfileBar(price, height, share, 0, "neutral", span)
            for span, prices, height, row in sessions
            for price, share in zip(prices, row, strict=True)
            if share > 0
        )
    )


@Indicator(
    "session_vp",
    "The session's developing volume profile, and the last finished one",
    aliases=("svp", "session_volume_profile"),
    columns=(*HL, "volume"),
    params=(*_SESSION, flag("show_value_area", True)),
    outputs=(*LEVELS, *(f"previous_{name}" for name in LEVELS)),
    memory=lambda _, session, bars_per_session, __: _memory(session, bars_per_session, 2),
    drawing=_session_drawing,
    figure=_session_figure,
    timed=True,
)
def session_vp(
    timeline: Timeline,
    high: Floats,
    low: Floats,
    volume: Floats,
    bins: int,
    session: str,
    bars_per_session: int | None,
    _show_value_area: bool,
) -> tuple[Floats, ...]:
    levels, _, starts = _developing(timeline, high, low, volume, bins, session, bars_per_session)
    return *levels, *(taken(level, starts - 1) for level in levels)


@kernel
def _first_touches(
    _: int, high: Floats, low: Floats, prices: Floats, births: Rows, expiries: Rows
) -> Rows:
    """The first row from its birth that reaches each price; its expiry if none before does."""
    touches = expiries.copy()
    for level in range(len(prices)):
        slack = TIE * abs(prices[level])
        for row in range(births[level], expiries[level]):
            if low[row] - slack <= prices[level] <= high[row] + slack:
                touches[level] = row
                break
    return touches


@kernel
def _nearest(
    _: int, close: Floats, prices: Floats, births: Rows, deaths: Rows
) -> tuple[Floats, Floats]:
    above, below = np.full(len(close), np.nan), np.full(len(close), np.nan)
    for level in range(len(prices)):
        price = prices[level]
        for row in range(births[level], deaths[level]):
            if price > close[row] and not above[row] < price:
                above[row] = price
            elif price < close[row] and not below[row] > price:
                below[row] = price
    return above, below


class _NakedLevels(NamedTuple):
    prices: Floats
    births: Rows
    deaths: Rows
    touched: Flags


def _naked_levels(
    high: Floats, low: Floats, developing: _Developing, max_sessions: int
) -> _NakedLevels:
    births = np.flatnonzero(developing.opens)[1:]
    prices = developing.levels[0][births - 1]
    expiries = np.append(births, np.full(max_sessions, len(high)))[max_sessions - 1 : -1]
    deaths = _first_touches(len(high), high, low, prices, births, expiries)
    return _NakedLevels(prices, births, deaths, deaths < expiries)


def _naked_figure(
    frame: Frame,
    bins: int,
    session: str,
    bars_per_session: int | None,
    max_sessions: int,
    include_current: bool,
) -> Figure:
    """The levels that are still naked, each from the close of its session."""
    columns = [frame.bars[name] for name in (*HL, "volume")]
    rows = known_rows(columns)
    high, low, volume = (values[rows] for values in columns)
    if not len(high):
        return Figure()
    timeline = Timeline(frame.bars.time[rows], frame.interval, frame.calendar)
    developing = _developing(timeline, high, low, volume, bins, session, bars_per_session)
    naked = _naked_levels(high, low, developing, max_sessions)
    alive = (naked.deaths == len(high)) & ~np.isnan(naked.prices)
    lines = [
        ("nPOC", np.where(np.arange(len(high)) >= birth, price, np.nan))
        for price, birth in zip(naked.prices[alive], naked.births[alive], strict=True)
    ]
    if include_current:
        lines.append(("dPOC", developing.levels[0]))
    count = len(frame.bars)
    return Figure(lines=tuple((label, spread(line, rows, count, 0)) for label, line in lines))


@Indicator(
    "naked_poc",
    "Finished sessions' points of control that price has not touched since",
    aliases=("npoc",),
    columns=HLCV,
    params=(*_SESSION, whole("max_sessions", 20, 1, 200), flag("include_current", True)),
    outputs=("above", "below", "developing"),
    signals=("touched",),
    memory=lambda _, session, bars_per_session, count, __: _memory(
        session, bars_per_session, count
    ),
    drawing=Drawing(overlay=True),
    figure=_naked_figure,
    timed=True,
)
def naked_poc(
    timeline: Timeline,
    high: Floats,
    low: Floats,
    close: Floats,
    volume: Floats,
    bins: int,
    session: str,
    bars_per_session: int | None,
    max_sessions: int,
    _include_current: bool,
) -> tuple[Floats, ...]:
    developing = _developing(timeline, high, low, volume, bins, session, bars_per_session)
    naked = _naked_levels(high, low, developing, max_sessions)
    steps = int((naked.deaths - naked.births).sum())
    above, below = _nearest(steps, close, naked.prices, naked.births, naked.deaths)
    touched = np.zeros(len(close))
    touched[naked.deaths[naked.touched]] = 1
    return above, below, developing.levels[0], touched
