"""A US stock's extended hours. They are an instrument of their own, like `YAHOO:AAPL.EXT`.

So their bars, origins and alerts are kept apart from those of the regular session.
"""

from msgspec.structs import replace

from tapeline.core.calendar import EXTENDED_NEW_YORK
from tapeline.core.instrument import Instrument

SUFFIX = ".EXT"


def extended(instrument: Instrument) -> Instrument:
    """With the hours before and after the regular session; itself if its source has no more."""
    is_share = instrument.kind in ("stock", "fund")
    if not (is_share and instrument.source == "yahoo" and instrument.calendar_name == "XNYS"):
        return instrument
    return replace(
        instrument,
        id=instrument.id + SUFFIX,
        name=f"{instrument.name or instrument.ticker} (extended hours)",
        calendar_name=EXTENDED_NEW_YORK,
    )


def is_extended(instrument: Instrument) -> bool:
    return instrument.calendar_name == EXTENDED_NEW_YORK
