"""The built-in functions that declare what a script gives."""

import ast
from collections.abc import Mapping
from typing import TYPE_CHECKING

from tapeline.core.errors import did_you_mean
from tapeline.language import limits
from tapeline.language.diagnostics import Mistake
from tapeline.language.functions import function
from tapeline.language.graph import Node
from tapeline.language.never_true import is_never_false, why_never_true
from tapeline.language.opcodes import Op
from tapeline.language.script import Entry, Event, Exit, Plot, Side, Study
from tapeline.language.values import (
    Record,
    Value,
    ago,
    apply,
    causal,
    condition,
    flag,
    number,
    series,
    text,
    whole,
)

if TYPE_CHECKING:
    from tapeline.language.checker import Checker

BARE_EVENT = "signal"
_HORIZONS = (1, 6, 24)
_MOST_PARTS = 16


def bare_expression(checker: "Checker", syntax: ast.expr) -> None:
    """A condition alone on a line is an event, and a number is a plot."""
    outputs_before = _count(checker)
    value = checker.value(syntax)
    if value is None or _count(checker) > outputs_before:
        return
    is_many = isinstance(value, Record) and not value.main
    if is_many or causal(value, "This line").kind != "condition":
        _add_plots(checker, value, _label(syntax), None)
    elif BARE_EVENT in checker.script.events:
        fix = 'Join the conditions with `and` or `or`, or name each: `event("name", when)`.'
        raise Mistake("duplicate_output", "This is a second condition without a name.", fix)
    else:
        _event(checker, syntax, BARE_EVENT, value)


@function
def _plot(
    checker: "Checker", call: ast.Call, /, x: Value, name: Value = None, panel: Value = None
) -> Value:
    """plot(x, name="fast", panel="price")"""
    written = call.args[0] if call.args else next(k.value for k in call.keywords if k.arg == "x")
    label = _label(written) if name is None else text(name, "`name`")
    _add_plots(checker, x, label, None if panel is None else text(panel, "`panel`"))
    return x


@function
def _event(
    checker: "Checker",
    call: ast.expr,
    name: Value,
    /,
    when: Value,
    *,
    every_bar: Value = None,
    **payload: Value,
) -> Node:
    """event("name", when, every_bar=False, price=close)"""
    label = _new_name(checker, text(name, "The event's name, which comes first,"))
    event = _as_event(checker, call, when, every_bar)._replace(payload=_parts(payload, "payload"))
    checker.script.events[label] = checker.events[event.fires] = event
    return event.fires


@function
def _study(
    checker: "Checker",
    call: ast.Call,
    /,
    events: Value,
    horizons: Value = None,
    by: Value = None,
    *,
    every_bar: Value = None,
    **measures: Value,
) -> None:
    """study(when, horizons=[1, 6, 24], by={"trend": close > sma(close, 200)})"""
    script = checker.script
    if script.study:
        raise Mistake("duplicate_output", "A script has one study.", "Group it with `by`.")
    if isinstance(events, str):
        if events not in script.events:
            fix = did_you_mean(events, script.events) or "Pass a condition, or an event's name."
            raise Mistake("unknown_output", "No earlier `event` has that name.", fix)
        events = script.events[events].fires
    listed = horizons if isinstance(horizons, list) else [] if horizons is None else [horizons]
    bars = sorted({whole(each, "A horizon", 1, limits.OFFSET) for each in listed})
    if not isinstance(by, dict | None):
        raise Mistake("bad_type", "`by` names its groups.", 'Write `by={"trend": condition}`.')
    if len(bars) > _MOST_PARTS or len(measures) > _MOST_PARTS:
        raise _too_many("horizons or measures", _MOST_PARTS)
    script.study = Study(
        _as_event(checker, call, events, every_bar),
        tuple(bars) or _HORIZONS,
        _parts(by or {}, "groups"),
        {name: series(value, f"`{name}`") for name, value in measures.items()},
    )


def _declare_orders(side: Side) -> None:
    def enter(
        checker: "Checker",
        call: ast.Call,
        /,
        when: Value,
        *,
        stop: Value = None,
        target: Value = None,
        trail: Value = None,
        breakeven: Value = None,
        limit: Value = None,
        stop_entry: Value = None,
        valid_bars: Value = None,
        max_bars: Value = None,
        flat_at_close: Value = None,
    ) -> None:
        if limit is not None and stop_entry is not None:
            message = "An entry has one price."
            raise Mistake("bad_argument", message, "Give `limit` or `stop_entry`, not both.")
        if valid_bars is not None and limit is None and stop_entry is None:
            message = "`valid_bars` is how long `limit` or `stop_entry` waits."
            raise Mistake("bad_argument", message, "To leave after so many bars, use `max_bars`.")
        _check_room(checker)
        entry = Entry(
            side,
            _when(checker, call, when),
            _price(stop, "stop"),
            _price(target, "target"),
            _price(trail, "trail"),
            _price(breakeven, "breakeven"),
            _price(limit, "limit"),
            _price(stop_entry, "stop_entry"),
            1 if valid_bars is None else whole(valid_bars, "`valid_bars`", 1, limits.OFFSET),
            None if max_bars is None else whole(max_bars, "`max_bars`", 1, limits.BARS),
            flag(flat_at_close, "`flat_at_close`"),
        )
        checker.script.entries.append(entry)

    def leave(checker: "Checker", call: ast.Call, /, when: Value, fraction: Value = None) -> None:
        share = 1.0 if fraction is None else number(fraction, "`fraction`")
        if not 0 < share <= 1:
            fix = "Write a share of the position, above 0 and up to 1: `fraction=0.5`."
            raise Mistake("bad_argument", f"`fraction` cannot be {share:g}.", fix)
        _check_room(checker)
        checker.script.exits.append(Exit(side, _when(checker, call, when), share))

    enter.__doc__ = (
        f"enter_{side}(when, stop=, target=, trail=, breakeven=, limit=, stop_entry=, "
        "valid_bars=, max_bars=, flat_at_close=)"
    )
    leave.__doc__ = f"exit_{side}(when, fraction=1)"
    function(enter)
    function(leave)


_declare_orders("long")
_declare_orders("short")


def _price(value: Value, name: str) -> Node | None:
    if value is None:
        return None
    result = causal(value, f"`{name}`")
    if result.kind == "condition":
        fix = "Give a price or a distance; leave on a condition with `exit_long` or `exit_short`."
        raise Mistake("bad_type", f"`{name}` must be a number, not a condition.", fix)
    return result


def _when(checker: "Checker", place: ast.expr, value: Value) -> Node:
    state = condition(causal(value, "The condition"), "`when`")
    if reason := why_never_true(state):
        checker.warn(Mistake("never_true", "This condition can never be true.", reason, place))
    return state


def _as_event(checker: "Checker", place: ast.expr, when: Value, every_bar: Value) -> Event:
    state = _when(checker, place, when)
    if state in checker.events:
        return checker.events[state]._replace(state=state)
    if flag(every_bar, "`every_bar`"):
        # A node of its own, so that the plain condition is not taken for this event.
        return Event(state, apply(Op.AND, state, state), {})
    if is_never_false(state):
        message = "A pivot is unknown between pivots, so this never turns from false to true."
        fix = "Write `pivot_high().found` for its bar, or `ffill(pivot_high())` for its level."
        checker.warn(Mistake("never_true", message, fix, place))
    return Event(state, apply(Op.AND, state, apply(Op.NOT, ago(state, 1))), {})


def _parts(values: Mapping[str, Value], what: str) -> dict[str, Node]:
    if len(values) > _MOST_PARTS:
        raise _too_many(f"values in its {what}", _MOST_PARTS)
    return {name: causal(value, f"`{name}`") for name, value in values.items()}


def _add_plots(checker: "Checker", value: Value, label: str, panel: str | None) -> None:
    lines = {label: value}
    if isinstance(value, Record) and not value.main:
        parts = ((f"{label}.{name}", value.part(name)) for name in value.names)
        lines = {name: p for name, p in parts if isinstance(p, Node) and p.kind != "condition"}
    for name, line in (lines or {label: value}).items():
        checker.script.plots[_new_name(checker, name)] = Plot(causal(line, "A plot"), panel)


def _label(syntax: ast.expr) -> str:
    return ast.unparse(syntax)[:100]


def _new_name(checker: "Checker", name: str) -> str:
    _check_room(checker)
    if name in checker.script.plots or name in checker.script.events:
        raise Mistake("duplicate_output", f"Two outputs are called `{name}`.", "Rename one.")
    return name


def _count(checker: "Checker") -> int:
    script = checker.script
    return len(script.plots) + len(script.events) + len(script.entries) + len(script.exits)


def _check_room(checker: "Checker") -> None:
    if _count(checker) >= limits.OUTPUTS:
        raise _too_many("outputs", limits.OUTPUTS)


def _too_many(what: str, most: int) -> Mistake:
    return Mistake("too_large", f"A script may have {most} {what}.", "Split it into two.")
