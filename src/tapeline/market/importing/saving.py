"""An account's `FILE:` instruments in the store. Each change is one transaction."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from sqlalchemy import Connection, delete, select

from tapeline.core.errors import TapelineError, quoted
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import Series
from tapeline.core.times import EARLIEST_MS, LATEST_MS
from tapeline.market.directory import FILE_SOURCE
from tapeline.market.fetching import BARS, bars_key
from tapeline.store import instruments as stored_instruments
from tapeline.store import series as stored
from tapeline.store.changes import bump
from tapeline.store.tables.market import chunks, instruments, series


class Saved(NamedTuple):
    instrument: Instrument
    added: int
    changed: int


def save_bars(
    connection: Connection,
    account: str,
    name: str,
    interval: Interval,
    bars: Series,
    *,
    calendar_name: str,
    is_calendar_given: bool,
    replaces: bool,
) -> Saved:
    bump(connection, stored.REWRITES)  # Also the lock against another import of the same name.
    known = _find(connection, account, name)
    instrument = known or Instrument(
        id=f"FILE:{name}", source=FILE_SOURCE, native=name, kind="file", asset=name, account=account
    )
    if known is None or replaces or is_calendar_given:
        instrument = replace(instrument, calendar_name=calendar_name)
    has_flow = instrument.order_flow or "buy_volume" in bars.columns
    instrument = replace(instrument, order_flow=has_flow)
    stored_instruments.save(connection, [instrument])

    key = bars_key(instrument, interval)
    closes = np.maximum(instrument.calendar.bar_closes(bars.time, interval), bars.available)
    bars = Series(bars.time, closes, bars.columns)
    held = Series.empty() if replaces else stored.read(connection, stored.lock(connection, key))
    merged = held.merged(bars)
    merged = Series(merged.time, np.maximum.accumulate(merged.available), merged.columns)
    stored.replace(connection, key, merged, [(EARLIEST_MS, LATEST_MS)])
    return Saved(instrument, len(merged) - len(held), _changed(held, bars))


def remove(connection: Connection, account: str, name: str) -> Instrument:
    bump(connection, stored.REWRITES)
    instrument = _find(connection, account, name)
    if instrument is None:
        raise TapelineError("not_found", f"No imported instrument {quoted(name)}.")
    own = select(series.c.id).filter_by(account=account, dataset=BARS, target=instrument.id)
    connection.execute(delete(chunks).where(chunks.c.series_id.in_(own)))
    connection.execute(delete(series).where(series.c.id.in_(own)))
    connection.execute(delete(instruments).filter_by(account=account, id=instrument.id))
    return instrument


def _find(connection: Connection, account: str, name: str) -> Instrument | None:
    files = stored_instruments.load(connection, FILE_SOURCE, account)
    return next((each for each in files if each.ticker == name), None)


def _changed(held: Series, new: Series) -> int:
    if not len(held):
        return 0
    _, in_held, in_new = np.intersect1d(
        held.time, new.time, assume_unique=True, return_indices=True
    )
    same = [
        np.isclose(held[name][in_held], new[name][in_new], rtol=1e-12, atol=0, equal_nan=True)
        for name in held.columns
    ]
    return int((~np.all(same, axis=0)).sum())
