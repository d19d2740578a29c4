"""How much of the past a value depends on."""

from dataclasses import dataclass
from math import ceil, log

from tapeline.core.interval import Interval

SEED_WEIGHT = 1e-10


@dataclass(frozen=True, slots=True)
class Memory:
    """`a + b` is one calculation on the result of another; `a | b` is two side by side."""

    first: int = 0
    """Bars before every output can have a value."""
    settled: int = 0
    """Bars before a value no longer depends on where the data starts."""
    span_ms: int = 0
    """Time needed besides, by what restarts with each day, week or month."""
    unbounded: bool = False
    """No number of bars is enough: compute from a fixed origin."""

    def __add__(self, other: "Memory") -> "Memory":
        return Memory(
            self.first + other.first,
            self.settled + other.settled,
            self.span_ms + other.span_ms,
            self.unbounded or other.unbounded,
        )

    def __mul__(self, times: int) -> "Memory":
        return Memory(
            self.first * times, self.settled * times, self.span_ms * times, self.unbounded
        )

    def __or__(self, other: "Memory") -> "Memory":
        return Memory(
            max(self.first, other.first),
            max(self.settled, other.settled),
            max(self.span_ms, other.span_ms),
            self.unbounded or other.unbounded,
        )

    @property
    def is_finite(self) -> bool:
        return self.first == self.settled and not self.span_ms and not self.unbounded

    def to_load(self, interval: Interval) -> int:
        """Bars to load before the first one whose value is wanted."""
        return self.settled + -(-self.span_ms // interval.ms)


NONE = Memory()
UNBOUNDED = Memory(unbounded=True)


def lag(bars: int) -> Memory:
    """Of `x[bars]`."""
    return Memory(bars, bars)


def window(period: int) -> Memory:
    """Of a window that ends with the current bar."""
    return lag(period - 1)


def decay(alpha: float) -> Memory:
    """Of a recursion that keeps `1 - alpha` of its last value."""
    return Memory(0, ceil(log(SEED_WEIGHT) / log(1 - alpha))) if alpha < 1 else NONE


def exponential(period: int) -> Memory:
    return window(period) + decay(2 / (period + 1))


def wilder(period: int) -> Memory:
    return window(period) + decay(1 / period)


def sessions(anchor: str, count: int = 1) -> Memory:
    """Of the current calendar period and those before it, `count` in all."""
    # Months, and days on which the clocks change, can be longer than the mean.
    return Memory(span_ms=ceil(1.05 * count * Interval.parse(anchor).ms))
