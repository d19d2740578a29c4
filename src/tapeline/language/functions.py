"""The built-in functions that are not indicators.

Each takes the checker and the call's syntax first. Its docstring starts with how to call it.
"""

import ast
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import TYPE_CHECKING, TypeVar

import msgspec

from tapeline.core.errors import TapelineError, quoted
from tapeline.core.interval import Interval
from tapeline.core.series import PRICE_COLUMNS
from tapeline.language import limits
from tapeline.language.diagnostics import Mistake, ScriptInvalid
from tapeline.language.graph import Node, node
from tapeline.language.inputs import Other
from tapeline.language.opcodes import Op
from tapeline.language.script import Setting, SettingValue
from tapeline.language.sessions import Hours, InSession, OnceADay, SessionPrice
from tapeline.language.steps import Elsewhere, Forward, Source
from tapeline.language.values import (
    Record,
    Value,
    apply,
    causal,
    condition,
    constant,
    each_part,
    fixed,
    number,
    operand,
    plain,
    series,
    text,
    whole,
)

if TYPE_CHECKING:
    from tapeline.language.checker import Checker

BuiltIn = TypeVar("BuiltIn", bound=Callable[..., Value])
FUNCTIONS: dict[str, Callable[..., Value]] = {}


def function(implementation: BuiltIn) -> BuiltIn:
    FUNCTIONS[(implementation.__doc__ or "").partition("(")[0]] = implementation
    return implementation


def _of_one_value(name: str, op: Op) -> None:
    def implementation(checker: "Checker", call: ast.Call, x: Value, /) -> Node:
        return apply(op, operand(x))

    implementation.__doc__ = f"{name}(x)"
    function(implementation)


for _name, _op in {
    "abs": Op.ABS,
    "sign": Op.SIGN,
    "floor": Op.FLOOR,
    "ceil": Op.CEIL,
    "int": Op.TRUNCATE,
    "float": Op.COPY,
    "sqrt": Op.SQRT,
    "exp": Op.EXP,
    "log": Op.LOG,
    "log10": Op.LOG10,
    "sin": Op.SIN,
    "cos": Op.COS,
    "tan": Op.TAN,
    "atan": Op.ATAN,
    "isnan": Op.IS_UNKNOWN,
}.items():
    _of_one_value(_name, _op)


@function
def _min(checker: "Checker", call: ast.Call, a: Value, b: Value, /, *more: Value) -> Node:
    """min(a, b)"""
    return _extreme(checker, call, Op.MIN, [a, b, *more], "lowest")


@function
def _max(checker: "Checker", call: ast.Call, a: Value, b: Value, /, *more: Value) -> Node:
    """max(a, b)"""
    return _extreme(checker, call, Op.MAX, [a, b, *more], "highest")


def _extreme(checker: "Checker", call: ast.Call, op: Op, values: list[Value], window: str) -> Node:
    operands = [operand(each) for each in values]
    bars = fixed(operands[1]) or 0.0
    if isinstance(operands[0].step, Source) and bars > 1 and bars.is_integer():
        fix = f"For the last {bars:g} bars, write `{window}({operands[0].step.name}, {bars:g})`."
        checker.warn(Mistake("not_a_window", f"This compares with the number {bars:g}.", fix, call))
    return reduce(lambda left, right: apply(op, left, right), operands)


@function
def _round(checker: "Checker", call: ast.Call, /, x: Value, digits: Value = None) -> Node:
    """round(x, digits=0)"""
    scale = constant(10.0 ** (0 if digits is None else whole(digits, "`digits`", -15, 15)))
    return apply(Op.DIVIDE, apply(Op.ROUND, apply(Op.MULTIPLY, operand(x), scale)), scale)


@function
def _pow(checker: "Checker", call: ast.Call, x: Value, power: Value, /) -> Node:
    """pow(x, power)"""
    return apply(Op.POWER, operand(x), operand(power))


@function
def _clip(checker: "Checker", call: ast.Call, /, x: Value, lower: Value, upper: Value) -> Node:
    """clip(x, lower, upper)"""
    return apply(Op.MIN, apply(Op.MAX, operand(x), operand(lower)), operand(upper))


@function
def _nz(checker: "Checker", call: ast.Call, /, x: Value, replacement: Value = None) -> Node:
    """nz(x, replacement=0)"""
    zero = constant(False if operand(x).kind == "condition" else 0)
    return apply(Op.OR_ELSE, operand(x), zero if replacement is None else operand(replacement))


@function
def _where(checker: "Checker", call: ast.Call, when: Value, a: Value, b: Value, /) -> Node:
    """where(condition, a, b)"""
    return apply(Op.CHOOSE, condition(when), operand(a), operand(b))


@function
def _forward(checker: "Checker", call: ast.Call, /, x: Value, bars: Value) -> Node:
    """forward(x, bars)"""
    values = series(x)
    return node(Forward(whole(bars, "`bars`", 1, limits.OFFSET)), values, kind=values.kind)


@function
def _at(checker: "Checker", call: ast.Call, /, timeframe: Value, x: Value) -> Value:
    """at("1d", x)"""
    try:
        interval = Interval.parse(text(timeframe, "The timeframe, which comes first,"))
    except TapelineError as error:
        raise Mistake("bad_argument", error.message, 'Write it like `at("4h", close)`.') from None
    return _elsewhere(Other(None, interval), x)


@function
def _of(checker: "Checker", call: ast.Call, /, symbol: Value, x: Value) -> Value:
    """of("ETHUSDT", x)"""
    return _elsewhere(Other(text(symbol, "The symbol, which comes first,"), None), x)


def _elsewhere(other: Other, value: Value) -> Value:
    def moved(part: Value) -> Node:
        inner = causal(part, "What `at` or `of` reads")
        step, where = inner.step, other
        # `at` directly around `of`, or the reverse, names one series of bars.
        if isinstance(step, Elsewhere) and not any(map(all, zip(other, step.other, strict=True))):
            where = Other(other.symbol or step.other.symbol, other.interval or step.other.interval)
            inner = step.inner
        return node(Elsewhere(where, inner), kind=inner.kind)

    return each_part(value, moved)


@function
def _in_session(checker: "Checker", call: ast.Call, /, hours: Value, tz: Value = None) -> Node:
    """in_session("09:30-10:00", tz="America/New_York")"""
    return node(InSession(_hours(hours, tz)), kind="condition")


@function
def _session(
    checker: "Checker", call: ast.Call, /, hours: Value = None, tz: Value = None
) -> Record:
    """session("09:30-10:00", tz="America/New_York").high"""
    span = None if hours is None and tz is None else _hours(hours or "00:00-24:00", tz)

    def prices(*, previous: bool) -> dict[str, Value]:
        return {price: node(SessionPrice(span, price, previous)) for price in PRICE_COLUMNS}

    before = prices(previous=True)
    parts = prices(previous=False) | {f"previous_{name}": part for name, part in before.items()}
    parts["previous"] = Record("previous", PRICE_COLUMNS, before.get)
    return Record("session", (*PRICE_COLUMNS, "previous"), parts.get)


@function
def _once_a_day(checker: "Checker", call: ast.Call, when: Value, /) -> Node:
    """once_a_day(condition)"""
    return node(OnceADay(), series(condition(when)), kind="condition")


def _hours(hours: Value, tz: Value) -> Hours:
    return Hours.parse(text(hours, "The hours"), None if tz is None else text(tz, "`tz`"))


@function
def _input(
    checker: "Checker",
    call: ast.Call,
    /,
    default: Value,
    *,
    min: Value = None,
    max: Value = None,
    options: Value = None,
    name: Value = None,
) -> Value:
    """input(20, min=2, max=400)"""
    if name is None or (label := text(name, "`name`")) in checker.script.settings:
        fix = "Give each its own variable: `length = input(20)`."
        raise Mistake("bad_argument", "An input needs a name of its own.", fix)
    if options is not None and not isinstance(options, list):
        raise Mistake("bad_type", "`options` must be a list.", 'Write `options=["a", "b"]`.')
    first = plain(default, "The default")
    setting = Setting(
        first,
        first,
        None if min is None else number(min, "`min`"),
        None if max is None else number(max, "`max`"),
        None if options is None else tuple(plain(each, "An option") for each in options),
    )
    value = _allowed(label, setting, _untyped(checker.settings.get(label, first), first))
    checker.script.settings[label] = setting._replace(value=value)
    return value if isinstance(value, str) else constant(value)


def _untyped(value: object, default: SettingValue) -> object:
    """Models often send a number or a flag as text."""
    if isinstance(value, str) and not isinstance(default, str):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(value.lower(), type=bool | int | float)
    return value


def _allowed(name: str, setting: Setting, value: object) -> SettingValue:
    if setting.options is not None:
        expected, fits = f"one of {list(setting.options)}", value in setting.options
    elif isinstance(setting.default, bool | str):
        expected = "text" if isinstance(setting.default, str) else "true or false"
        fits = type(value) is type(setting.default)
    else:
        least = -1e300 if setting.min is None else setting.min
        most = 1e300 if setting.max is None else setting.max
        bounds = (("from", setting.min), ("up to", setting.max))
        expected = "a number" + "".join(f" {word} {n:g}" for word, n in bounds if n is not None)
        fits = type(value) in (int, float) and least <= value <= most  # type: ignore[operator]
    if not fits or not isinstance(value, SettingValue):
        raise Mistake("bad_setting", f"`{name}` cannot be {quoted(value)}.", f"Make it {expected}.")
    return value


@function
def _use(checker: "Checker", call: ast.Call, ref: Value, /, **settings: Value) -> Record:
    """use("slug@3", length=10).name"""
    from tapeline.language.compiler import check_used  # which imports this module

    written = text(ref, "The script's name")
    if checker.catalogue.find_script is None:
        raise Mistake("unknown_script", "No saved scripts can be used here.", "Paste its lines in.")
    try:
        pin = checker.pins.get(written)
        saved = checker.catalogue.find_script(pin or written, pin is not None)
        given = {name: plain(value, f"`{name}`") for name, value in settings.items()}
        used = check_used(checker, saved, given)
    except ScriptInvalid as error:
        first = error.diagnostics[0]
        raise Mistake(
            first.code, f"In {written}, line {first.line}: {first.message}", first.fix
        ) from None
    except TapelineError as error:
        if error.code not in ("not_found", "invalid_parameter"):
            raise
        raise Mistake("unknown_script", error.message, "See list_scripts and get_script.") from None
    checker.script.uses[written] = saved.ref
    checker.events.update((event.fires, event) for event in used.events.values())
    parts: dict[str, Value] = {name: plot.values for name, plot in used.plots.items()}
    parts |= {name: event.fires for name, event in used.events.items()}
    return Record(written, list(parts), parts.get, next(iter(parts)) if len(parts) == 1 else None)
