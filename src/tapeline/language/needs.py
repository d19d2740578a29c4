"""The series that a script reads, and how far back. The caller loads them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tapeline.indicators import Memory
from tapeline.indicators.memory import NONE
from tapeline.language.graph import Node, ordered
from tapeline.language.inputs import FieldRef, Other
from tapeline.language.steps import Elsewhere, FieldColumn


class Reach(NamedTuple):
    """How far back something is read."""

    window: Memory = NONE
    """Before the first bar whose value is wanted."""
    origin: Memory | None = None
    """Before the origin bar, if an unbounded function reads it."""

    def through(self, memory: Memory) -> "Reach":
        if memory.unbounded:
            return Reach(self.window, NONE)
        if memory is NONE:
            return self
        return Reach(self.window + memory, self.origin and self.origin + memory)

    def __or__(self, other: "Reach") -> "Reach":
        both = self.origin and other.origin and self.origin | other.origin
        return Reach(self.window | other.window, both or self.origin or other.origin)


@dataclass(frozen=True, slots=True)
class Needs:
    """`a | b` serves both scripts. Every reach counts bars of this market and timeframe."""

    bars: Reach = Reach()  # noqa: RUF009
    fields: dict[FieldRef, Reach] = field(default_factory=dict)
    others: dict[Other, tuple[Reach, "Needs"]] = field(default_factory=dict)
    """From where each `at` and `of` is read, and what it needs before that on its own bars."""

    def __or__(self, other: "Needs") -> "Needs":
        fields, others = dict(self.fields), dict(self.others)
        for ref, reach in other.fields.items():
            fields[ref] = reach | fields.get(ref, reach)
        for key, (reach, needs) in other.others.items():
            ours = others.get(key)
            others[key] = (ours[0] | reach, ours[1] | needs) if ours else (reach, needs)
        return Needs(self.bars | other.bars, fields, others)


class TooManySeries(Exception):
    pass


def needs_of(roots: Iterable[Node], most_series: int) -> Needs:
    """Raises TooManySeries past `most_series` of `at`, `of` and fields, nested ones included."""
    left = most_series

    def collect(roots: Iterable[Node]) -> Needs:
        nonlocal left
        reaches = dict.fromkeys(roots, Reach())
        bars = Reach()
        fields: dict[FieldRef, Reach] = {}
        others: dict[Other, Reach] = {}
        inner: dict[Other, list[Node]] = {}
        for node in reversed(ordered(reaches)):
            step = node.step
            reach = reaches[node].through(step.memory)
            if not node.args:
                bars |= reach
            for arg in node.args:
                reaches[arg] = reach | reaches[arg] if arg in reaches else reach
            if isinstance(step, FieldColumn):
                fields[step.ref] = reach | fields.get(step.ref, reach)
            elif isinstance(step, Elsewhere):
                others[step.other] = reach | others.get(step.other, reach)
                inner.setdefault(step.other, []).append(step.inner)
        left -= len(fields) + len(others)
        if left < 0:
            raise TooManySeries
        return Needs(bars, fields, {key: (others[key], collect(inner[key])) for key in others})

    return collect(roots)
