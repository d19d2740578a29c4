"""What a script runs on, and what a run may spend."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tapeline.core.calendar import ALWAYS_OPEN, Calendar
from tapeline.core.errors import TapelineError
from tapeline.core.interval import Interval
from tapeline.core.series import Series
from tapeline.language import limits
from tapeline.language.graph import Node

MEMO_BYTES = 128 << 20


class FieldRef(NamedTuple):
    name: str
    key: str | None = None
    """What the script passes, as in `macro("DGS10")`."""

    def __str__(self) -> str:
        return f'{self.name}("{self.key}")' if self.key else self.name


class Other(NamedTuple):
    """The bars of an `of` or an `at`. None is the same as around it."""

    symbol: str | None
    interval: Interval | None

    def __str__(self) -> str:
        named = (("of", self.symbol), ("at", self.interval))
        return " ".join(f'{call}("{what}")' for call, what in named if what)


@dataclass(slots=True, eq=False)
class Inputs:
    """One market's bars and what else a script reads. Never changed once evaluated on.

    Results are remembered here, so scripts and settings that share an `Inputs` share work.
    """

    bars: Series
    interval: Interval
    calendar: Calendar = ALWAYS_OPEN
    origin: int = 0
    """The row from which unbounded functions count. Before it they are unknown."""
    fields: Mapping[FieldRef, Series] = field(default_factory=dict)
    others: Mapping[Other, "Inputs"] = field(default_factory=dict)
    memo: dict[Node, Any] = field(default_factory=dict, init=False, repr=False)
    memo_room: int = field(default=MEMO_BYTES, init=False, repr=False)


class Budget:
    """The time and steps left to one evaluation. Make and use it on one thread."""

    __slots__ = ("_deadline", "steps")

    def __init__(self) -> None:
        self._deadline = time.thread_time() + limits.CPU_SECONDS
        self.steps = limits.STEPS

    def check_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise over_limit(f"{limits.CPU_SECONDS:g} seconds", "Use fewer bars or less work.")


def over_limit(limit: str, fix: str) -> TapelineError:
    return TapelineError("too_large", f"The script needs more than {limit}. {fix}")
