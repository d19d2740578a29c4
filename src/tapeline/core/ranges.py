"""Sets of half-open time ranges."""

from collections.abc import Iterable

Range = tuple[int, int]
Ranges = tuple[Range, ...]
"""Sorted, and no two touch."""


def united(ranges: Iterable[Range]) -> Ranges:
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        elif start < end:
            merged.append((start, end))
    return tuple(merged)


def missing(held: Ranges, start: int, end: int) -> Ranges:
    """The parts of `start` to `end` that are not held."""
    gaps = []
    for held_start, held_end in held:
        if held_start >= end:
            break
        if held_start > start:
            gaps.append((start, held_start))
        start = max(start, held_end)
    return (*gaps, (start, end)) if start < end else tuple(gaps)
