"""Finds the usual ways of writing a condition that no bar can meet."""

import math
from collections.abc import Iterator

from tapeline.language.graph import Node, node, ordered
from tapeline.language.opcodes import Op
from tapeline.language.steps import IndicatorCall, Operator, Pick, Source
from tapeline.language.values import fixed

# For each price, those that it is never below on the same bar.
_NEVER_BELOW = {
    "high": {"high", "open", "close", "low"},
    "open": {"open", "low"},
    "close": {"close", "low"},
    "low": {"low"},
}
_PERCENT = (0, 100)
_RANGES = {
    **dict.fromkeys(("rsi", "mfi", "stoch", "stoch_rsi", "adx", "percent_rank"), _PERCENT),
    "willr": (-100, 0),
    "correlation": (-1, 1),
}
_CLOCK_RANGES = {"hour": (0, 23), "minute": (0, 59), "weekday": (0, 6)}
_PIVOTS = ("pivot_high", "pivot_low")
_MOST_TERMS = 50


def why_never_true(state: Node) -> str | None:
    """The reason and the fix; None if it may be true."""
    return next(_reasons(terms_of(state)[:_MOST_TERMS]), None)


def is_never_false(state: Node) -> bool:
    """Whether it only compares pivots, which are unknown on the bar before each of them."""
    return all(
        _op(term) in (Op.LESS, Op.AT_MOST, Op.EQUAL, Op.UNEQUAL)
        and any(_call(side)[0] in _PIVOTS and side.kind == "number" for side in term.args)
        for term in terms_of(state)
    )


def terms_of(state: Node) -> list[Node]:
    """The conditions that `and` joins, in the order written."""
    return [t for t in ordered([state], lambda t: _op(t) is Op.AND) if _op(t) is not Op.AND]


def _reasons(terms: list[Node]) -> Iterator[str]:
    bounds: dict[Node, tuple[tuple[float, bool], tuple[float, bool]]] = {}
    for term in terms:
        op = _op(term)
        if fixed(term) not in (None, 1):
            yield "A part of it is false or unknown on every bar."
        if (op is Op.NOT and term.args[0] in terms) or any(_opposed(term, t) for t in terms):
            yield "It asks for something and for its opposite: did you mean `or`?"
        if op not in (Op.LESS, Op.AT_MOST, Op.EQUAL):
            continue
        if any(math.isnan(fixed(side) or 0) for side in term.args):
            yield "A comparison with `nan` is unknown: write `isnan(x)`."
        if op is Op.LESS and _never_below(*term.args):
            yield "A bar is part of its own high, low and window: add `[1]` for the bar before."
        for lesser, greater in (term.args, term.args[::-1])[: 1 + (op is Op.EQUAL)]:
            value = greater if fixed(greater) is None else lesser
            # The flags order a strict bound inside a plain one at the same number.
            floor, ceiling = bounds.get(value) or _range(value)
            if (least := fixed(lesser)) is not None:
                floor = max(floor, (least, op is Op.LESS))
            elif (most := fixed(greater)) is not None:
                ceiling = min(ceiling, (most, op is not Op.LESS))
            bounds[value] = floor, ceiling
            if floor >= ceiling:
                yield f"A value would have to be above {floor[0]:g} and below {ceiling[0]:g}."


def _op(value: Node) -> Op | None:
    return value.step.op if isinstance(value.step, Operator) else None


def _call(value: Node) -> tuple[str, tuple[Node, ...]]:
    """The indicator that a node is an output of, and its inputs."""
    if isinstance(value.step, Pick) and isinstance(call := value.args[0].step, IndicatorCall):
        return call.name, value.args[0].args
    return "", ()


def _range(value: Node) -> tuple[tuple[float, bool], tuple[float, bool]]:
    known = _RANGES.get(_call(value)[0]) or _CLOCK_RANGES.get(getattr(value.step, "part", ""))
    least, most = known or (-math.inf, math.inf)
    return (least, False), (most, True)


def _opposed(a: Node, b: Node) -> bool:
    if _op(a) is Op.LESS and _op(b) in (Op.LESS, Op.AT_MOST):
        return a.args == b.args[::-1]
    return _call(a)[0] == "crossover" and _call(b) == ("crossunder", _call(a)[1])


def _never_below(a: Node, b: Node) -> bool:
    a, b = _edge_of(a, "highest", "upper"), _edge_of(b, "lowest", "lower")
    if isinstance(a.step, Source) and isinstance(b.step, Source):
        return a is b or b.step.name in _NEVER_BELOW.get(a.step.name, ())
    return a is b


def _edge_of(value: Node, extreme: str, band: str) -> Node:
    """The series of which a value is the highest (or lowest) over a window; else the value."""
    name, inputs = _call(value)
    if name == "donchian" and value.step == Pick(band):
        return node(Source("high" if band == "upper" else "low"))
    return inputs[0] if name == extreme else value
