"""Compiles an `@each_bar` function to instructions for `kernels.run_machine`.

The checker gives its expressions their meaning, with registers standing for its variables.
Whatever does not depend on one is computed on whole arrays beforehand, and only read here.
"""

import ast
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tapeline.core.series import Floats
from tapeline.indicators import Memory
from tapeline.indicators.memory import UNBOUNDED
from tapeline.language import limits
from tapeline.language.diagnostics import Mistake
from tapeline.language.graph import Kind, Node, Step, node, ordered
from tapeline.language.inputs import Budget, Inputs, over_limit
from tapeline.language.opcodes import Op
from tapeline.language.parser import not_allowed
from tapeline.language.steps import Operator, Pick
from tapeline.language.values import (
    UNKNOWN,
    Value,
    apply,
    constant,
    fixed,
    operand,
    series,
    whole,
)

if TYPE_CHECKING:
    from tapeline.language.checker import Checker


@dataclass(frozen=True, slots=True)
class Register(Step):
    per_bar = True
    index: int


@dataclass(frozen=True, slots=True)
class EarlierValue(Step):
    """`x[i]`, where `i` is a variable. Unknown if that is a later bar, or before the origin."""

    per_bar = True


@dataclass(frozen=True, slots=True)
class Machine(Step):
    code: bytes
    registers: bytes
    results: int
    series_read: int

    def compute(self, inputs: Inputs, budget: Budget, *args: Any) -> dict[int, Floats]:
        from tapeline.language.kernels import run_machine

        table = np.empty((len(args), len(inputs.bars)))
        for row, values in zip(table, args, strict=True):
            row[:] = values
        results = np.empty((self.results, len(inputs.bars)))
        code = np.frombuffer(self.code, np.int32).reshape(-1, 5)
        registers = np.frombuffer(self.registers)
        left = run_machine(code, registers, table, results, limits.STEPS_PER_BAR, budget.steps)
        if left < 0:
            raise over_limit(
                f"{limits.STEPS_PER_BAR:,} steps on one bar, or {limits.STEPS:,} in all",
                "Shorten the loops of its `@each_bar` functions, and see that each one ends.",
            )
        budget.steps = left
        return dict(enumerate(results))

    @property
    def memory(self) -> Memory:
        return UNBOUNDED

    @property
    def width(self) -> int:
        return self.results + self.series_read


def compile_each_bar(checker: "Checker", syntax: ast.FunctionDef, given: dict[str, Value]) -> Value:
    """The function's result: a series, or a list of them if it returns several values."""
    parts = [part for statement in syntax.body for part in ast.walk(statement)]
    checker.effort.expressions += len(parts)
    returned = [part.value for part in parts if isinstance(part, ast.Return)]
    width = max((len(each.elts) for each in returned if isinstance(each, ast.Tuple)), default=1)
    if not _always_returns(syntax.body):
        message = f"`{syntax.name}` can end without a result."
        raise Mistake("missing_return", message, "End it with `return previous`.", syntax)
    assembler = _Assembler(checker, max(width, 1))
    assigned = [p.id for p in parts if isinstance(p, ast.Name) and isinstance(p.ctx, ast.Store)]
    return assembler.assemble(syntax, given, list(dict.fromkeys(assigned)))


def _always_returns(body: Sequence[ast.stmt]) -> bool:
    match body[-1:]:
        case [ast.If(body=then, orelse=otherwise)]:
            return _always_returns(then) and _always_returns(otherwise)
        case [ast.Return() | ast.While(test=ast.Constant(value=True))]:
            return True
    return False


@dataclass(slots=True)
class _Loop:
    continues: list[int]
    breaks: list[int]


class _Assembler:
    def __init__(self, checker: "Checker", width: int) -> None:
        self._checker = checker
        self._code: list[list[int]] = []
        self._registers: list[float] = []
        self._results = [self._variable() for _ in range(width)]
        self._kinds: list[set[Kind]] = [set() for _ in range(width)]
        self._constants: dict[Node, int] = {}
        self._series: dict[Node, int] = {}
        self._loops: list[_Loop] = []

    def assemble(
        self, syntax: ast.FunctionDef, given: dict[str, Value], assigned: list[str]
    ) -> Value:
        for name, value in given.items():
            if isinstance(value, Node):
                series(value, f"`{name}`")
        several = len(self._results) > 1
        previous: Value = [*self._results] if several else self._results[0]
        names = given | {syntax.args.args[0].arg: previous}
        for name in assigned:
            # Nothing but the result carries over from the bar before.
            first_value, names[name] = names.get(name, UNKNOWN), self._variable()
            self._assign([(names[name], operand(first_value, f"`{name}`"))])
        with self._checker.inside_function(names):
            self._block(syntax.body)
        self._emit(Op.RETURN)
        code, registers = np.array(self._code, np.int32), np.array(self._registers)
        step = Machine(code.tobytes(), registers.tobytes(), len(self._results), len(self._series))
        machine = node(step, *self._series)
        results: list[Value] = [
            node(Pick(part), machine, kind="condition" if kinds == {"condition"} else "either")
            for part, kinds in enumerate(self._kinds)
        ]
        return results if several else results[0]

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            with self._checker.visiting(statement):
                self._statement(statement)

    def _statement(self, statement: ast.stmt) -> None:
        checker = self._checker
        match statement:
            case ast.Assign() | ast.AnnAssign() | ast.AugAssign():
                pairs = checker.assignments(statement)
                self._assign([(checker.names[name], operand(value)) for name, value in pairs])
            case ast.Return():
                self._return(checker.value(statement.value) if statement.value else None)
            case ast.If():
                skip = self._jump_unless(checker.condition(statement.test))
                self._block(statement.body)
                end = self._emit(Op.JUMP)
                self._land([skip])
                self._block(statement.orelse)
                self._land([end])
            case ast.While(orelse=[]):
                top = len(self._code)
                self._loop(top, self._jump_unless(checker.condition(statement.test)), statement)
            case ast.For(target=ast.Name(), iter=ast.Call(func=ast.Name(id="range")), orelse=[]):
                self._counted_loop(statement)
            case ast.For():
                raise Mistake("not_allowed", "A loop counts.", "Write `for i in range(10):`.")
            case ast.Break() if self._loops:
                self._loops[-1].breaks.append(self._emit(Op.JUMP))
            case ast.Continue() if self._loops:
                self._loops[-1].continues.append(self._emit(Op.JUMP))
            case ast.Pass() | ast.Expr(value=ast.Constant(value=str())):
                pass
            case ast.Expr():
                fix = "Return a value, and pass the function's result to `plot` or `event`."
                raise Mistake("not_allowed", "An `@each_bar` function has no outputs.", fix)
            case _:
                raise not_allowed(statement)

    def _return(self, value: Value) -> None:
        parts = [operand(p, "The result") for p in (value if isinstance(value, list) else [value])]
        if len(parts) != len(self._results):
            message = f"This returns {len(parts)} values where {len(self._results)} are expected."
            raise Mistake("bad_type", message, "Write them out in each `return`: `return a, b`.")
        for kinds, part, previous in zip(self._kinds, parts, self._results, strict=True):
            if part not in (previous, UNKNOWN):
                kinds.add(part.kind)
        self._assign(list(zip(self._results, parts, strict=True)))
        self._emit(Op.RETURN)

    def _counted_loop(self, loop: ast.For) -> None:
        assert isinstance(loop.iter, ast.Call) and isinstance(loop.target, ast.Name)
        bounds = [self._checker.operand(each) for each in loop.iter.args]
        if not 1 <= len(bounds) <= 3 or loop.iter.keywords:
            raise Mistake("bad_argument", "Wrong arguments.", "Write `range(start, stop, step)`.")
        start, stop = bounds[:2] if len(bounds) > 1 else (constant(0), bounds[0])
        stride = whole(bounds[2], "The step", -limits.OFFSET, limits.OFFSET) if bounds[2:] else 1
        upcoming, end = self._variable(), self._variable()
        self._assign([(upcoming, start), (end, stop)])
        top = len(self._code)
        sides = (upcoming, end) if stride > 0 else (end, upcoming)
        leave = self._jump_unless(apply(Op.LESS, *sides))
        self._assign([(self._checker.names[loop.target.id], upcoming)])
        self._assign([(upcoming, apply(Op.ADD, upcoming, constant(stride)))])
        self._loop(top, leave, loop)

    def _loop(self, top: int, leave: int, loop: ast.For | ast.While) -> None:
        self._loops.append(_Loop([], [leave]))
        self._block(loop.body)
        jumps = self._loops.pop()
        for jump in (*jumps.continues, self._emit(Op.JUMP)):
            self._code[jump][1] = top
        self._land(jumps.breaks)

    def _assign(self, pairs: Sequence[tuple[Value, Node]]) -> None:
        """All values are read before any variable is written, as in `a, b = b, a`."""
        if len(pairs) > 1:
            pairs = [(to, node(Operator(Op.COPY), value)) for to, value in pairs]
        sources = [self._compute(value) for _, value in pairs]
        for (target, _), source in zip(pairs, sources, strict=True):
            self._emit(Op.COPY, self._compute(operand(target)), source, source, source)

    def _compute(self, root: Node) -> int:
        """Emits the instructions for a value, and gives the register that then holds it."""
        held: dict[Node, int] = {}
        parts = ordered([root], lambda part: part.per_bar)
        self._checker.effort.expressions += len(parts)
        for part in parts:
            if isinstance(part.step, Register):
                held[part] = part.step.index
            elif fixed(part) is not None:
                held[part] = self._constant(part)
            elif not part.per_bar:
                held[part] = self._load(part, self._constant(constant(0)))
            elif isinstance(part.step, Operator):
                operands = [held[arg] for arg in part.args]
                held[part] = self._register(math.nan)
                self._emit(part.step.op, held[part], *[*operands, *operands[-1:] * 2][:3])
            else:
                held[part] = self._load(part.args[0], held[part.args[1]])
        return held[root]

    def _load(self, values: Node, ago: int) -> int:
        target = self._register(math.nan)
        self._emit(Op.LOAD, target, self._series.setdefault(values, len(self._series)), ago)
        return target

    def _constant(self, value: Node) -> int:
        if value not in self._constants:
            self._constants[value] = self._register(fixed(value) or 0.0)
        return self._constants[value]

    def _variable(self) -> Node:
        return node(Register(self._register(math.nan)), kind="either")

    def _register(self, first_value: float) -> int:
        self._registers.append(first_value)
        return len(self._registers) - 1

    def _jump_unless(self, test: Node) -> int:
        return self._emit(Op.JUMP_UNLESS, 0, self._compute(test))

    def _land(self, jumps: Sequence[int]) -> None:
        for jump in jumps:
            self._code[jump][1] = len(self._code)

    def _emit(self, op: Op, target: int = 0, a: int = 0, b: int = 0, c: int = 0) -> int:
        self._code.append([op, target, a, b, c])
        return len(self._code) - 1
