"""Several markets' trades or liquidations as one list."""

from collections.abc import Mapping

import numpy as np

from tapeline.core.instrument import Instrument
from tapeline.core.series import Floats, Series
from tapeline.fields.field import Query
from tapeline.fields.venues.lineup import in_usd

LARGE_USD = 100_000


def merged_events(query: Query, tapes: Mapping[Instrument, Series]) -> Series:
    """In the units of the symbol asked for. `market` is each row's place among the tapes."""
    parts = []
    for place, (market, rows) in enumerate(tapes.items()):
        scale = market.multiplier / query.symbol.instrument.multiplier
        scaled = {"price": rows["price"] / scale, "quantity": rows["quantity"] * scale}
        columns = {**rows.columns, **scaled, "market": np.full(len(rows), float(place))}
        parts.append(Series(rows.time, rows.available, columns))
    rows = Series.joined(parts)
    return rows.take(rows.time.argsort(kind="stable"))


def value_usd(query: Query, rows: Series) -> Floats:
    return in_usd(query.symbol.instrument, rows["price"] * rows["quantity"])
