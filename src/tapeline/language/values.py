"""What an expression can stand for while a script is checked, and conversions between them."""

import ast
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tapeline.core.errors import did_you_mean
from tapeline.language import limits
from tapeline.language.diagnostics import Mistake
from tapeline.language.graph import Kind, Node, node
from tapeline.language.opcodes import CONDITIONS, Op
from tapeline.language.parser import too_deep
from tapeline.language.steps import Constant, Operator, Shift


class Record(NamedTuple):
    """Something with named parts: an indicator's outputs, a session, a field, a used script."""

    label: str
    names: Sequence[str]
    get: Callable[[str], "Value | None"]
    main: str | None = None
    """The part that it stands for when none is named."""
    unpacks_to: Sequence[str] = ()
    """Its parts in order, if every library agrees on one."""
    changes: int = 0
    """How often `each_part` has wrapped it."""

    def part(self, name: str) -> "Value":
        found = self.get(name)
        if found is None:
            fix = f"{did_you_mean(name, self.names, count=1)} It has {', '.join(self.names)}."
            raise Mistake("unknown_output", f"`{self.label}` has no `{name[:64]}`.", fix)
        return found


class Function(NamedTuple):
    syntax: ast.FunctionDef
    defaults: dict[str, "Value"]
    each_bar: bool


Value: TypeAlias = "Node | str | Record | Function | list[Value] | dict[str, Value] | None"


def constant(value: float) -> Node:
    kind: Kind = "condition" if isinstance(value, bool) else "number"
    return _constant(value, kind)


def _constant(value: float, kind: Kind) -> Node:
    # One object for NaN and no negative zero, so that equal constants are one node.
    return node(Constant(value + 0.0 if math.isfinite(value) else math.nan), kind=kind)


UNKNOWN = _constant(math.nan, "either")


def fixed(value: Value) -> float | None:
    """The number, if it is the same on every bar."""
    is_constant = isinstance(value, Node) and isinstance(value.step, Constant)
    return value.step.value if is_constant else None  # type: ignore[union-attr]


def apply(op: Op, *operands: Node) -> Node:
    kind: Kind = "condition" if op in CONDITIONS else "number"
    if op in (Op.CHOOSE, Op.OR_ELSE):
        kinds = {branch.kind for branch in operands[-2:] if branch is not UNKNOWN}
        kind = kinds.pop() if len(kinds) == 1 else "either"
    numbers = [fixed(each) for each in operands]
    if None in numbers:
        return node(Operator(op), *operands, kind=kind)
    return _constant(float(Operator(op).apply(*np.array(numbers)[:, None])[0]), kind)


def ago(values: Node, bars: int) -> Node:
    return node(Shift(bars), values, kind=values.kind) if bars else values


def operand(value: Value, what: str = "This") -> Node:
    """A value for arithmetic, which a variable of an `@each_bar` function is too."""
    if isinstance(value, Node):
        return value
    if isinstance(value, Record):
        if value.main:
            return operand(value.part(value.main), what)
        fix = f"Name one: {', '.join(f'.{name}' for name in value.names)}."
        raise Mistake("needs_output", f"`{value.label}` has several outputs.", fix)
    if isinstance(value, Function):
        raise Mistake("bad_type", f"{what} is a function.", f"Call it: `{value.syntax.name}(...)`.")
    found = "text" if isinstance(value, str) else "None" if value is None else "a list"
    fix = 'Write `close`, not `"close"`, and `nan` for an unknown value.'
    raise Mistake("bad_type", f"{what} must be a number or a series, not {found}.", fix)


def series(value: Value, what: str = "This") -> Node:
    result = operand(value, what)
    if result.per_bar:
        raise Mistake(
            "per_bar",
            f"{what} depends on a variable of an `@each_bar` function, which has no history.",
            "Compute it outside the function, or carry the earlier value in the result.",
        )
    return result


def causal(value: Value, what: str) -> Node:
    result = series(value, what)
    if result.looks_ahead:
        fix = "`forward` is only for a study's measures: `study(when, gain=forward(close, 5))`."
        raise Mistake("lookahead", f"{what} would read a later bar.", fix)
    return result


def condition(value: Value, what: str = "This") -> Node:
    if isinstance(value, Record) and "found" in value.names:
        value = value.part("found")  # of a candle pattern or a pivot
    result = operand(value, what)
    if result.kind == "number":
        parts = value.names if isinstance(value, Record) and len(value.names) > 1 else ()
        named = f" Or name an output: {', '.join(f'.{name}' for name in parts)}." if parts else ""
        fix = f"Compare it with something: `x > 0`.{named}"
        raise Mistake("bad_type", f"{what} must be a condition, not a number.", fix)
    return result if result.kind == "condition" else apply(Op.UNEQUAL, result, constant(0))


def number(value: Value, what: str) -> float:
    found = fixed(value)
    if found is None or math.isnan(found):
        fix = "Write a number, an `input`, or arithmetic on them."
        raise Mistake("needs_constant", f"{what} must be the same number on every bar.", fix)
    return found


def whole(value: Value, what: str, least: int, most: int) -> int:
    found = number(value, what)
    if found != int(found) or not least <= found <= most:
        fix = f"Write a whole number from {least} to {most:,}; `//` divides to one."
        raise Mistake("bad_argument", f"{what} cannot be {found:g}.", fix)
    return int(found)


def flag(value: Value, what: str) -> bool:
    return value is not None and bool(number(value, what))


def text(value: Value, what: str) -> str:
    if not isinstance(value, str) or not 0 < len(value.strip()) <= 100:
        raise Mistake("bad_type", f"{what} must be a short text.", "Write it in quotes.")
    return value.strip()


def plain(value: Value, what: str) -> bool | int | float | str:
    """A constant as Python has it."""
    if isinstance(value, str):
        return value
    found = number(value, what)
    if operand(value).kind == "condition":
        return bool(found)
    return int(found) if found.is_integer() and abs(found) < 1e15 else found


def each_part(value: Value, change: Callable[[Value], Node]) -> Value:
    """So that `at("1d", macd(close)).signal` is `at("1d", macd(close).signal)`."""
    if isinstance(value, list):
        return [change(part) for part in value]
    if not isinstance(value, Record):
        return change(value)
    if value.main and len(value.names) == 1:
        return change(value)
    if value.changes >= limits.NESTING // 2:
        raise too_deep()

    def get(name: str) -> Value:
        return None if (part := value.get(name)) is None else each_part(part, change)

    return value._replace(get=get, changes=value.changes + 1)
