"""Finds what a script reads that has no value on any bar."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tapeline.indicators import Frame
from tapeline.language.graph import Node, ordered
from tapeline.language.inputs import FieldRef, Inputs, Other
from tapeline.language.steps import Elsewhere, FieldColumn, IndicatorCall, Source


class UnknownInput(NamedTuple):
    path: tuple[Other, ...]
    """The `at` and `of` around it."""
    what: str
    ref: FieldRef | None = None


def unknown_inputs(nodes: Iterable[Node], inputs: Inputs) -> list[UnknownInput]:
    return list(dict.fromkeys(_unknown(nodes, inputs, ())))


def _unknown(
    nodes: Iterable[Node], inputs: Inputs, path: tuple[Other, ...]
) -> Iterator[UnknownInput]:
    if not len(inputs.bars):
        yield UnknownInput(path, "closed bars")
        return
    sources: list[str] = []
    inner: dict[Other, list[Node]] = {}
    for node in ordered(nodes):
        match step := node.step:
            case Source():
                sources.append(step.name)
            case IndicatorCall():
                sources += step.setup.indicator.columns
            case Elsewhere():
                inner.setdefault(step.other, []).append(step.inner)
            case FieldColumn() if np.isnan(step.seen(inputs)).all():
                yield UnknownInput(path, f"`{step.ref}.{step.column}`", step.ref)
    frame = Frame(inputs.bars, inputs.interval)
    for name in dict.fromkeys(sources):
        if np.isnan(frame.source(name)).all():
            yield UnknownInput(path, f"`{name}`")
    for other, theirs in inner.items():
        yield from _unknown(theirs, inputs.others[other], (*path, other))
