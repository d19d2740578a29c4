"""alternative.me's Crypto Fear & Greed Index."""

from typing import Annotated

from msgspec import Meta, Struct

from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from tapeline.net.network import Rate
from tapeline.sources.datasets import Dataset, Publisher, Web, after, rows_of

ALTERNATIVE = Publisher(
    "alternative.me", "sentiment", Rate(10, 0.5), ("fear_greed",), "credit alternative.me"
)
MOODS = ("extreme_fear", "fear", "neutral", "greed", "extreme_greed")
"""A stored `mood` is a place in this list."""

Percent = Annotated[float, Meta(ge=0, le=100)]


class Mood(Struct):
    value: Percent
    value_classification: str

    @property
    def mood(self) -> int:
        return MOODS.index(self.value_classification.lower().replace(" ", "_"))


class DatedMood(Mood):
    timestamp: int


def mood_rows(days: list[DatedMood]) -> Series:
    return rows_of(("value", "mood"), [(d.timestamp * SECOND_MS, d.value, d.mood) for d in days])


class _Metadata(Struct):
    error: str | None = None


class _Reply(Struct):
    data: list[DatedMood]
    metadata: _Metadata


async def _fetch(web: Web, held_ms: int | None) -> Series:
    days = 0 if held_ms is None else (web.now_ms() - held_ms) // DAY_MS + 2
    url = "https://api.alternative.me/fng/"
    reply = await ALTERNATIVE.get(web, url, _Reply, params={"limit": days})
    if reply.metadata.error:
        raise ALTERNATIVE.invalid(f"the error {reply.metadata.error[:200]!r}")
    return mood_rows(reply.data)


FEAR_GREED = Dataset(
    name="alternative.me/fear-greed",
    publisher=ALTERNATIVE,
    fetch=_fetch,
    typical={"value": 50, "mood": 2},
    swing=0.9,
    published=after(HOUR_MS),
    settles_ms=0,
    refresh_ms=10 * MINUTE_MS,
)
PROBES = [FEAR_GREED.probe]
