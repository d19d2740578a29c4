"""Gives each statement and expression its meaning, as nodes."""

import ast
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce

from tapeline.language import calls, habits, limits, outputs
from tapeline.language.diagnostics import Mistake
from tapeline.language.graph import Node, node
from tapeline.language.machine import EarlierValue
from tapeline.language.opcodes import Op
from tapeline.language.parser import Parsed, not_allowed, too_deep
from tapeline.language.script import Catalogue, Event, Script
from tapeline.language.values import (
    Record,
    Value,
    ago,
    apply,
    condition,
    constant,
    each_part,
    fixed,
    operand,
    series,
    text,
    whole,
)

_ARITHMETIC = {
    ast.Add: Op.ADD,
    ast.Sub: Op.SUBTRACT,
    ast.Mult: Op.MULTIPLY,
    ast.Div: Op.DIVIDE,
    ast.Mod: Op.MODULO,
    ast.Pow: Op.POWER,
}
_COMPARISONS = {
    ast.Lt: Op.LESS,
    ast.Gt: Op.LESS,
    ast.LtE: Op.AT_MOST,
    ast.GtE: Op.AT_MOST,
    ast.Eq: Op.EQUAL,
    ast.NotEq: Op.UNEQUAL,
}


class AlreadyReported(Exception):
    """A name was read whose assignment was wrong."""


@dataclass(slots=True)
class Effort:
    """Shared by a script and those that it uses."""

    expressions: int = 0
    depth: int = 0
    use_depth: int = 0


class Checker:
    def __init__(
        self,
        parsed: Parsed,
        catalogue: Catalogue,
        settings: Mapping[str, object],
        pins: Mapping[str, str],
        effort: Effort,
    ) -> None:
        self.parsed, self.catalogue, self.settings, self.pins = parsed, catalogue, settings, pins
        self.effort = effort
        self.script = Script()
        self.names: ChainMap[str, Value] = ChainMap()
        self.broken_names: set[str] = set()
        self.events: dict[Node, Event] = {}
        """By the node that fires, for those declared here and in used scripts."""

    def warn(self, mistake: Mistake) -> None:
        warning = self.parsed.diagnose(mistake, "warning")
        if warning not in self.script.warnings[:20]:
            self.script.warnings.append(warning)

    @contextmanager
    def inside_function(self, names: dict[str, Value]) -> Iterator[None]:
        outer, self.names = self.names, ChainMap(names, self.names.maps[-1])
        try:
            yield
        finally:
            self.names = outer

    @contextmanager
    def visiting(self, syntax: ast.AST) -> Iterator[None]:
        """Counts the work, and places a mistake that has no place yet."""
        effort = self.effort
        effort.expressions += 1
        effort.depth += 1
        try:
            if effort.depth > limits.NESTING:
                raise too_deep()
            if effort.expressions > limits.EXPRESSIONS:
                message = f"The script expands to more than {limits.EXPRESSIONS:,} expressions."
                raise Mistake("too_large", message, "Call each function once and name the result.")
            yield
        except Mistake as mistake:
            mistake.place = mistake.place or syntax
            raise
        finally:
            effort.depth -= 1

    def run(self, statements: Sequence[ast.stmt]) -> list[Value]:
        """What a `return` among them gave, as a list of one; otherwise empty."""
        for statement in statements:
            with self.visiting(statement):
                if returned := self._statement(statement):
                    return returned
        return []

    def _statement(self, statement: ast.stmt) -> list[Value]:
        match statement:
            case ast.Assign() | ast.AnnAssign() | ast.AugAssign():
                self.names.update(self.assignments(statement))
            case ast.FunctionDef() if len(self.names.maps) == 1:
                self.names[statement.name] = calls.define(self, statement)
            case ast.Return(value=ast.expr() as result) if len(self.names.maps) > 1:
                return [self.value(result)]
            case ast.If() if (test := fixed(self.condition(statement.test))) is not None:
                return self.run(statement.body if test == 1 else statement.orelse)
            case ast.Pass() | ast.Expr(value=ast.Constant(value=str())):
                pass
            case ast.Expr():
                outputs.bare_expression(self, statement.value)
            case _:
                raise not_allowed(statement)
        return []

    def assignments(self, statement: ast.stmt) -> list[tuple[str, Value]]:
        match statement:
            case ast.AugAssign(target=ast.Name(id=name)):
                result = self._arithmetic(statement.op, statement.target, statement.value)
                return [(name, result)]
            case ast.Assign(targets=[first, *more]):
                value = self._assigned(first, statement.value)
                return [pair for target in (first, *more) for pair in _unpack(target, value)]
            case ast.AnnAssign(value=ast.expr() as source):
                return _unpack(statement.target, self._assigned(statement.target, source))
        raise _bad_target(statement)

    def _assigned(self, target: ast.expr, source: ast.expr) -> Value:
        """An `input` is named by its variable."""
        match target, source:
            case ast.Name(id=name), ast.Call(func=ast.Name(id="input")):
                with self.visiting(source):
                    return calls.call(self, source, name=name)
            case ast.Tuple(elts=targets), ast.Tuple(elts=sources) if len(targets) == len(sources):
                return [self._assigned(*pair) for pair in zip(targets, sources, strict=True)]
        return self.value(source)

    def value(self, syntax: ast.expr) -> Value:
        with self.visiting(syntax):
            return self._value(syntax)

    def operand(self, syntax: ast.expr) -> Node:
        with self.visiting(syntax):
            return operand(self._value(syntax))

    def condition(self, syntax: ast.expr) -> Node:
        with self.visiting(syntax):
            return condition(self._value(syntax))

    def _value(self, syntax: ast.expr) -> Value:
        match syntax:
            case ast.Name(id=name):
                if name in self.broken_names:
                    raise AlreadyReported
                return self.names[name] if name in self.names else calls.built_in(self, name)
            case ast.Constant(value=literal):
                return _literal(literal)
            case ast.Call():
                return calls.call(self, syntax)
            case ast.Compare():
                return self._comparison(syntax)
            case ast.BinOp():
                return self._arithmetic(syntax.op, syntax.left, syntax.right)
            case ast.BoolOp():
                op = Op.AND if isinstance(syntax.op, ast.And) else Op.OR
                return _joined(op, [self.condition(each) for each in syntax.values])
            case ast.UnaryOp(op=ast.Not()):
                return apply(Op.NOT, self.condition(syntax.operand))
            case ast.UnaryOp():
                sign = -1 if isinstance(syntax.op, ast.USub) else 1
                inner = self.operand(syntax.operand)
                if (known := fixed(inner)) is not None:
                    return constant(sign * known)
                return apply(Op.MULTIPLY, inner, constant(sign))
            case ast.IfExp():
                return self._choice(syntax)
            case ast.Attribute():
                return _part(self.value(syntax.value), syntax.attr)
            case ast.Subscript():
                return _indexed(self.value(syntax.value), self.value(syntax.slice))
            case ast.Tuple() | ast.List():
                return [self.value(each) for each in syntax.elts]
            case ast.Dict():
                keys = (text(self.value(key) if key else None, "A key") for key in syntax.keys)
                return dict(zip(keys, map(self.value, syntax.values), strict=True))
        raise not_allowed(syntax)

    def _arithmetic(self, op: ast.operator, left: ast.expr, right: ast.expr) -> Node:
        operands = self.operand(left), self.operand(right)
        if isinstance(op, ast.FloorDiv):
            return apply(Op.FLOOR, apply(Op.DIVIDE, *operands))
        return apply(_ARITHMETIC[type(op)], *operands)

    def _comparison(self, syntax: ast.Compare) -> Node:
        sides = [self.value(each) for each in (syntax.left, *syntax.comparators)]
        return _joined(Op.AND, list(map(_compared, syntax.ops, sides, sides[1:])))

    def _choice(self, syntax: ast.IfExp) -> Value:
        test = self.condition(syntax.test)
        if test.per_bar:
            # As in an `if` block; otherwise a result that starts unknown would stay so.
            test = apply(Op.OR_ELSE, test, constant(False))
        if fixed(test) in (0, 1):
            return self.value(syntax.body if fixed(test) else syntax.orelse)
        return apply(Op.CHOOSE, test, self.operand(syntax.body), self.operand(syntax.orelse))


def _literal(literal: object) -> Value:
    if isinstance(literal, str) and not literal.isprintable():
        raise Mistake("bad_type", "This text has a character that cannot be shown.", "Delete it.")
    if literal is None or isinstance(literal, str):
        return literal
    if isinstance(literal, int | float) and abs(literal) < 1e308:
        return constant(literal)
    raise Mistake("bad_type", "This is not a usable number.", "Write a real number below 1e308.")


def _joined(op: Op, conditions: Sequence[Node]) -> Node:
    return reduce(lambda left, right: apply(op, left, right), conditions)


def _compared(op: ast.cmpop, left: Value, right: Value) -> Node:
    if isinstance(op, ast.In | ast.NotIn):
        if not isinstance(right, list) or not right or len(right) > 64:
            raise Mistake("bad_type", "`in` takes 1 to 64 values.", "Write `weekday in (5, 6)`.")
        found = _joined(Op.OR, [_compared(ast.Eq(), left, each) for each in right])
        return found if isinstance(op, ast.In) else apply(Op.NOT, found)
    if isinstance(left, str) and isinstance(right, str) and isinstance(op, ast.Eq | ast.NotEq):
        return constant((left == right) == isinstance(op, ast.Eq))
    if isinstance(op, ast.Gt | ast.GtE):
        left, right = right, left
    side = "Each side of a comparison"
    return apply(_COMPARISONS[type(op)], operand(left, side), operand(right, side))


def _part(value: Value, name: str) -> Value:
    if isinstance(value, Record) and (name not in habits.METHODS or name in value.names):
        return value.part(name)
    fix = habits.METHODS.get(name, "Pass the series to a function: `sma(x, 20)`.")
    raise Mistake("not_allowed", f"A series has no `.{name[:64]}`.", fix)


def _indexed(value: Value, index: Value) -> Value:
    if isinstance(index, str):
        return _part(value, index)
    if isinstance(value, list):
        return value[whole(index, "The position", 0, len(value) - 1)]
    bars = operand(index, "An offset")
    if (known := fixed(bars)) is not None and known < 0:
        fix = "`x` is the current bar and `x[1]` the one before."
        raise Mistake("lookahead", "A negative offset would read a later bar.", fix)
    if bars.per_bar:
        return node(EarlierValue(), series(value), bars, kind=series(value).kind)
    if known is None:
        fix = "For a value on the bar where something happened, write `value_when(condition, x)`."
        raise Mistake("needs_constant", "An offset must be the same on every bar.", fix)
    return _earlier(value, whole(bars, "An offset", 0, limits.OFFSET))


def _earlier(value: Value, bars: int) -> Value:
    return each_part(value, lambda part: ago(series(part), bars))


def _unpack(target: ast.expr, value: Value) -> list[tuple[str, Value]]:
    if isinstance(target, ast.Name):
        return [(target.id, value)]
    if not isinstance(target, ast.Tuple | ast.List):
        raise _bad_target(target)
    if isinstance(value, Record):
        value = _parts_for(target.elts, value)
    if not isinstance(value, list) or len(value) != len(target.elts):
        found = len(value) if isinstance(value, list) else 1
        message = f"There are {len(target.elts)} names for {found} values."
        raise Mistake("bad_type", message, "Give each value one name.", target)
    return [pair for part in zip(target.elts, value, strict=True) for pair in _unpack(*part)]


def _parts_for(targets: Sequence[ast.expr], record: Record) -> list[Value]:
    names: Sequence[str] = [getattr(target, "id", "") for target in targets]
    if not set(names) <= set(record.names):
        names = record.unpacks_to
    if len(names) != len(targets):
        fix = f"Give it one name, then read {', '.join(f'.{name}' for name in record.names)}."
        raise Mistake("needs_output", f"The outputs of `{record.label}` have no fixed order.", fix)
    return [record.part(name) for name in names]


def _bad_target(place: ast.AST) -> Mistake:
    return Mistake("not_allowed", "Only a name can be assigned to.", "Write `name = value`.", place)
