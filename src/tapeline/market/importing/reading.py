"""The files of one import, as one series of bars and an account of how they were read."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tapeline.core.errors import TapelineError
from tapeline.core.interval import Interval
from tapeline.core.series import Series
from tapeline.market.importing import timing
from tapeline.market.importing.candles import Candles, read_candles
from tapeline.market.importing.formats import MAX_ROWS, Unpacker, too_large
from tapeline.market.importing.options import BadFile, Options


class Read(NamedTuple):
    bars: Series
    interval: Interval
    calendar_name: str
    files: list[dict[str, Any]]
    repeats: int
    warnings: list[str]


def read_files(uploads: Iterable[tuple[str, bytes]], options: Options) -> Read:
    unpacker, files, rows = Unpacker(), [], 0
    for name, content in uploads:
        for text in unpacker.texts(name, content):
            files.append(read_candles(text, options))
            if (rows := rows + len(files[-1].lines)) > MAX_ROWS:
                raise too_large(text.name, f"{MAX_ROWS:,} rows")
    if not files:
        raise TapelineError("invalid_file", "The archive holds no file of candles.")
    times = [timing.instants_of(candles, options.zone) for candles in files]
    interval = options.interval or _one_interval(files, [instants for instants, _ in times])
    placed = [
        (candles.name, timing.place(candles, *each, interval, options))
        for candles, each in zip(files, times, strict=True)
    ]
    bars, repeats = timing.in_order(placed)
    _refuse_overlaps(files[0].name, bars, interval, options)
    reports = [_report(candles, each) for candles, (_, each) in zip(files, placed, strict=True)]
    warnings = [f"{candles.name}: {each}" for candles in files for each in candles.warnings]
    if interval.is_intraday and any(report["zone"].startswith("not stated") for report in reports):
        warnings.append(
            "No time zone is stated, so times were taken as UTC. If they are a broker's or an "
            "exchange's, import again with `tz` and `replace`."
        )
    calendar_name = timing.calendar_for(bars.time, interval, options.zone)
    return Read(bars, interval, calendar_name, reports, repeats, warnings)


def _one_interval(files: list[Candles], times: list[np.ndarray]) -> Interval:
    whole = timing.usual_interval(files[0].name, np.concatenate(times))
    if whole is None:
        raise BadFile(files[0].name, "One bar does not show its length. Set `timeframe`.")
    for candles, instants in zip(files, times, strict=True) if len(files) > 1 else ():
        own = timing.usual_interval(candles.name, instants) if len(instants) > 10 else whole
        if own != whole:
            cause = f"It has {own} bars and another file has {whole}. Import each timeframe apart."
            raise BadFile(candles.name, cause)
    return whole


def _refuse_overlaps(name: str, bars: Series, interval: Interval, options: Options) -> None:
    """A short bar at a session's edge is usual; bars that mostly overlap are not that long."""
    if options.interval and len(bars) > 2 and np.median(np.diff(bars.time)) < 0.8 * interval.ms:
        raise BadFile(name, f"Its bars are closer together than {interval}. Is `timeframe` right?")


def _report(candles: Candles, placed: timing.Placed) -> dict[str, Any]:
    wall = candles.stamps.wall
    report = {
        "name": candles.name,
        "rows": len(wall),
        "columns": candles.labels,
        "zone": placed.zone,
        "order": "newest first" if wall[0] > wall[-1] else "oldest first",
        "set_aside": candles.set_aside,
    }
    return report | ({"date_order": candles.stamps.date_order} if candles.stamps.date_order else {})
