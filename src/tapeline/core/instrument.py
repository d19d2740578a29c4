"""One market on one venue."""

from typing import Literal

import msgspec

from tapeline.core.calendar import Calendar, calendar_named

Kind = Literal["spot", "perpetual", "stock", "fund", "index", "fx", "future", "file"]


class Instrument(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    """`VENUE:TICKER`, which alerts, watchlists, runs and orders keep."""
    source: str
    """The name of the source that serves it."""
    native: str
    """What that source calls it."""
    kind: Kind
    asset: str
    """What is traded, without any size prefix: `PEPE` for `1000PEPEUSDT`."""
    quote: str | None = None
    name: str | None = None
    multiplier: float = 1.0
    """How much of the asset one priced unit is: 1000 for `1000PEPEUSDT`."""
    tick: float | None = None
    lot: float | None = None
    min_quantity: float | None = None
    min_value: float | None = None
    """The least that an order may be worth, in the quote currency."""
    calendar_name: str = "24/7"
    adjustment: Literal["none", "splits"] = "none"
    order_flow: bool = False
    """Whether its bars have taker volume."""
    active: bool = True
    listed_ms: int | None = None
    """No bar is older than this, where the source says so."""
    account: str | None = None
    """The owner of a `FILE:` instrument."""

    @property
    def venue(self) -> str:
        return self.id.partition(":")[0]

    @property
    def ticker(self) -> str:
        return self.id.partition(":")[2]

    @property
    def calendar(self) -> Calendar:
        return calendar_named(self.calendar_name)

    @property
    def is_simulated(self) -> bool:
        return is_simulated_id(self.id)


def is_simulated_id(instrument_id: str) -> bool:
    return instrument_id.startswith("SIM:")
