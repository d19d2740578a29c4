"""What a run reports while it works, and what it leaves."""

from dataclasses import dataclass, field
from math import isfinite
from typing import Any, Literal

from tapeline.core.compute import Compute
from tapeline.core.series import Series

Phase = Literal["queued", "loading", "computing", "saving"]


class RunCompute(Compute):
    """A pool for runs alone, so that long ones never keep an alert or a scan waiting."""


class Stopped(Exception):
    pass


@dataclass(slots=True)
class Progress:
    """Shared with the threads that compute, which cannot be killed and so look here."""

    phase: Phase = "loading"
    pct: int = 0
    is_stopped: bool = False

    def reach(self, phase: Phase, share: float) -> None:
        """`share` of the phase is done."""
        if self.is_stopped:
            raise Stopped
        start, length = {"loading": (0, 30), "computing": (30, 65), "saving": (95, 4)}[phase]
        self.phase, self.pct = phase, int(start + length * share)


@dataclass(slots=True)
class Result:
    summary: dict[str, Any]
    tables: dict[str, Series] = field(default_factory=dict)
    layout: dict[str, Any] = field(default_factory=dict)
    """What the numbers in the tables stand for, such as the names of events."""
    warnings: list[str] = field(default_factory=list)


def tidy(value: Any, digits: int = 8) -> Any:
    """Figures for a summary: no more digits than mean something, and None for NaN."""
    if isinstance(value, dict):
        return {name: tidy(each, digits) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [tidy(each, digits) for each in value]
    if isinstance(value, float):
        return float(f"{value:.{digits}g}") + 0.0 if isfinite(value) else None
    return value
