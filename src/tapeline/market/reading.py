"""Bars, and all that an answer must say about them."""

from dataclasses import dataclass
from typing import Any

from tapeline.core.calendar import ALWAYS_OPEN
from tapeline.core.errors import UpstreamError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.ranges import Ranges
from tapeline.core.series import Series
from tapeline.core.times import iso

_GAPS_SHOWN = 5


@dataclass(slots=True)
class Bars:
    instrument: Instrument
    interval: Interval
    series: Series
    as_of_ms: int
    base: Interval
    """The interval that was read; if it is shorter, the bars were resampled from it."""
    forming: int = 0
    """How many of the newest bars are not closed; none unless `live` was asked for."""
    failure: UpstreamError | None = None
    """Why the source could not be asked, so that these are stored bars alone."""
    not_held: Ranges = ()
    """Ranges whose bars are unknown: out of the source's reach, or not yet final."""
    valid_until_ms: int = 0
    """Until then, the same request gives the same bars."""

    def provenance(self, shown: Series | None = None) -> dict[str, Any]:
        """Where the bars came from. `shown` is the part in the answer, if not all of them."""
        rows = self.series if shown is None else shown
        instrument = self.instrument
        said: dict[str, Any] = {"instrument": instrument.id, "venues": [instrument.venue]}
        if len(rows):
            said["as_of"] = iso(min(int(rows.available[-1]), self.as_of_ms))
        if instrument.is_simulated:
            said["simulated"] = True
        if instrument.adjustment != "none":
            said["adjustment"] = instrument.adjustment
        if instrument.calendar is not ALWAYS_OPEN:
            said |= {"calendar": instrument.calendar_name, "currency": instrument.quote}
        if self.base != self.interval:
            said["resampled_from"] = str(self.base)
        age_s = max(0, self.as_of_ms - int(rows.available[-1])) // 1000 if len(rows) else None
        if self.failure:
            cause = {"code": self.failure.code, "reason": self.failure.message}
            said |= {"stale": True, "age_s": age_s, "stale_cause": cause}
        if gaps := self._gaps(rows):
            said["gaps"] = [{"from": iso(a), "to": iso(b)} for a, b in gaps[-_GAPS_SHOWN:]]
            said["gap_count"] = len(gaps)
        return said

    def _gaps(self, rows: Series) -> list[tuple[int, int]]:
        """Stretches of trading time between two rows that have no bar."""
        (pauses,) = (rows.time[1:] > rows.available[:-1]).nonzero()
        if not len(pauses):
            return []
        calendar = self.instrument.calendar
        expected = calendar.next_due_times(rows.available[pauses], self.interval)
        resumed = rows.time[pauses + 1]
        is_gap = resumed > expected
        return list(zip(expected[is_gap].tolist(), resumed[is_gap].tolist(), strict=True))
