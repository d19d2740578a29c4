"""An alert as it is stored, and its state on each market."""

from typing import Any, Literal

import msgspec

from tapeline.core.times import LATEST_MS

_SOURCE_SHOWN = 500


# These hold no cycles, and a collector that walked 100,000 of them would delay a firing.
class Level(msgspec.Struct, tag="price", frozen=True, gc=False):
    kind: Literal["price_above", "price_below"]
    threshold: float

    def is_reached(self, price: float) -> bool:
        return price >= self.threshold if self.kind == "price_above" else price <= self.threshold


class Signal(msgspec.Struct, tag="script", frozen=True, omit_defaults=True, gc=False):
    """Events of a script, with all that it names pinned."""

    source: str
    events: dict[str, str]
    """The script's name for each, and what a firing calls it."""
    label: str
    """What a firing calls the script."""
    as_set: dict[str, Any]
    cohort: str = ""
    """Scripts of one cohort need much the same series, which are loaded once for all."""
    ref: str | None = None
    settings: dict[str, Any] = {}
    uses: dict[str, str] = {}
    symbols: dict[str, str] = {}
    is_readable: bool = True
    """Another account's public script runs, but nothing of its source is shown."""


class Rule(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    condition: Level | Signal
    symbol: str | None = None
    """As it was typed."""
    watchlist: str | None = None
    interval: str = "1h"
    repeat: bool = False
    cooldown_ms: int = 0
    expires_ms: int = LATEST_MS
    message: str = ""
    deliver_to: list[str] | None = None
    book: str | None = None
    """The paper book in which a strategy runs forward."""
    condition_set_ms: int = 0

    def as_set(self, *, whole: bool = False) -> dict[str, Any]:
        """The condition in the shape that `set_alert` takes."""
        condition = self.condition
        if isinstance(condition, Level):
            return {condition.kind: condition.threshold}
        script = condition.as_set.get("script", "")
        if whole or len(script) <= _SOURCE_SHOWN:
            return condition.as_set
        return condition.as_set | {"script": f"{script[:_SOURCE_SHOWN]}…"}

    def feed(self, alert_id: str, instrument_id: str) -> str:
        """Arms with the same feed are judged together, and share a cursor."""
        if isinstance(self.condition, Level):
            return instrument_id
        return f"{instrument_id} {self.interval} {alert_id if self.book else self.condition.cohort}"


read_rule = msgspec.json.Decoder(Rule).decode


class Arm(msgspec.Struct, eq=False, gc=False):
    """One alert on one market."""

    alert_id: str
    account: str
    version: int
    rule: Rule
    instrument: str
    feed: str
    since_ms: int
    """When it was set or last changed state. Nothing earlier is judged, so nothing is twice."""
    bars_from_ms: int
    """A bar that opened before this may have had its high or low before `since_ms`."""
    is_armed: bool = True
    """False once it is done, or while a repeating level waits for the price to go back."""
    fired_count: int = 0
    fired_ms: int | None = None
    problem: str | None = None
    is_dropped: bool = False
    split_ratio: float = 1
    """Of the splits since its level was set."""

    @property
    def level(self) -> Level:
        level = self.rule.condition
        assert isinstance(level, Level)
        ratio = self.split_ratio
        return level if ratio == 1 else Level(level.kind, level.threshold / ratio)

    @property
    def is_done(self) -> bool:
        return not (self.is_armed or self.rule.repeat)

    def may_fire(self, at_ms: int) -> bool:
        rule = self.rule
        is_cooling = self.fired_ms is not None and at_ms < self.fired_ms + rule.cooldown_ms
        return at_ms <= rule.expires_ms and not (rule.cooldown_ms and is_cooling)

    def count_firing(self, at_ms: int) -> None:
        self.fired_count, self.fired_ms = self.fired_count + 1, at_ms

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in STATE}


STATE = ("since_ms", "bars_from_ms", "is_armed", "fired_count", "fired_ms", "problem")
