"""A strategy under each setting of a sweep.

Checking a script costs more than trading it on ten thousand bars. Where each input shapes only its
own part of the script, such as one average or one parameter of MACD, it is checked once for each
value and not for each combination, and the combinations are put together from those parts.
"""

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain, product
from typing import Any, NamedTuple, Protocol

from tapeline.core.series import PRICE_COLUMNS
from tapeline.indicators import INDICATORS, Setup
from tapeline.language import Budget, Node, Script, evaluate
from tapeline.language.evaluator import on_every_bar
from tapeline.language.functions import FUNCTIONS
from tapeline.language.graph import Step
from tapeline.language.parser import parse
from tapeline.language.steps import IndicatorCall
from tapeline.research.loader import Loaded
from tapeline.research.runs.strategy import Strategy
from tapeline.simulator import Rule, Signals

Grid = Mapping[str, Sequence[Any]]
Compile = Callable[[Mapping[str, Any]], Script]
Place = Sequence[int]
"""For each input, which of its values a setting has."""
_MOST_PARTS = 500


class Variants(Protocol):
    """Settings are numbered as in `combinations`."""

    scripts: Sequence[Script]
    """Between them, they need all the data that any setting does."""

    def rules(self, number: int) -> Sequence[Rule]: ...

    def signals(self, number: int, market: Loaded) -> Signals: ...


def combinations(sweep: Grid) -> list[dict[str, Any]]:
    return [dict(zip(sweep, values, strict=True)) for values in product(*sweep.values())]


def variants_of(source: str, sweep: Grid, compile_with: Compile) -> Variants:
    are_numbers = all(type(each) in (int, float) for values in sweep.values() for each in values)
    try:
        if len(sweep) > 1 and are_numbers:
            _require_apart(parse(source).statements, sweep)
            return Assembled(sweep, compile_with)
    except Entangled:
        pass
    return EachChecked(sweep, compile_with)


class EachChecked:
    def __init__(self, sweep: Grid, compile_with: Compile) -> None:
        self.scripts: Sequence[Script] = list(map(compile_with, combinations(sweep)))
        self._strategies = list(map(Strategy, self.scripts))

    def rules(self, number: int) -> Sequence[Rule]:
        return self._strategies[number].rules

    def signals(self, number: int, market: Loaded) -> Signals:
        return self._strategies[number].signals(market.values)


class Entangled(Exception):
    """What one input does to the script may depend on another."""


class _OfOneInput(NamedTuple):
    """A node for each value of one input. The markets remember their results."""

    axis: int
    nodes: Sequence[Node]


class _OfSeveral(NamedTuple):
    step_at: Callable[[Place], Step]
    args: Sequence[int]
    """Positions among the parts."""


class Assembled:
    def __init__(self, sweep: Grid, compile_with: Compile) -> None:
        first = {name: values[0] for name, values in sweep.items()}
        axes = [[compile_with(first | {name: v}) for v in sweep[name]] for name in sweep]
        # The longest warm-up is at a corner, and that may lie on no axis.
        ends = {name: sorted({min(values), max(values)}) for name, values in sweep.items()}
        corners = [c for c in combinations(ends) if sum(c[k] != first[k] for k in first) > 1]
        self.scripts: Sequence[Script] = [*map(compile_with, corners), *chain(*axes)]
        self._places = list(product(*(range(len(axis)) for axis in axes)))
        strategies = [list(map(Strategy, axis)) for axis in axes]
        rules = [[each.rules for each in axis] for axis in strategies]
        self._rules_axis = _only_axis(rules) or 0
        self._rules = rules[self._rules_axis]
        self._parts: list[_OfOneInput | _OfSeveral] = []
        self._positions: dict[Any, int] = {}
        self._roots = [
            self._add(tuple(tuple(each.nodes[root] for each in axis) for axis in strategies))
            for root in range(len(strategies[0][0].nodes))
        ]

    def rules(self, number: int) -> Sequence[Rule]:
        return self._rules[self._places[number][self._rules_axis]]

    def signals(self, number: int, market: Loaded) -> Signals:
        place, inputs, budget = self._places[number], market.inputs, Budget()
        values: list[Any] = []
        for part in self._parts:
            if isinstance(part, _OfSeveral):
                args = [values[at] for at in part.args]
                values.append(part.step_at(place).compute(inputs, budget, *args))
            else:
                node = part.nodes[place[part.axis]]
                known = inputs.memo.get(node)
                values.append(evaluate([node], inputs, budget)[0] if known is None else known)
        bars, first, count = len(inputs.bars), market.first_row, len(self._rules[0])
        shown = [on_every_bar(values[root], bars)[first:] for root in self._roots]
        return Signals(shown[:count], shown[count:])

    def _add(self, nodes: tuple[tuple[Node, ...], ...]) -> int:
        """`nodes` is one place in the script: for each input, its node under each value."""
        if nodes in self._positions:
            return self._positions[nodes]
        changing = [axis for axis, each in enumerate(nodes) if len(set(each)) > 1] or [0]
        part: _OfOneInput | _OfSeveral = _OfOneInput(changing[0], nodes[changing[0]])
        if len(changing) > 1:
            first = nodes[0][0]
            shapes = {(len(each.args), each.step.memory.unbounded) for each in chain(*nodes)}
            if shapes != {(len(first.args), False)} or len(self._parts) > _MOST_PARTS:
                raise Entangled
            step_at = _step_at([[each.step for each in axis] for axis in nodes], len(changing))
            args = [
                self._add(tuple(tuple(each.args[at] for each in axis) for axis in nodes))
                for at in range(len(first.args))
            ]
            part = _OfSeveral(step_at, args)
        self._parts.append(part)
        return self._positions.setdefault(nodes, len(self._parts) - 1)


def _step_at(steps: Sequence[Sequence[Step]], inputs: int) -> Callable[[Place], Step]:
    """One step for all settings, or one indicator with each parameter from a single input."""
    first = steps[0][0]
    if all(each == first for each in chain(*steps)):
        return lambda _place: first
    calls = [[each for each in axis if isinstance(each, IndicatorCall)] for axis in steps]
    # Its results are not remembered, which is a loss if some input leaves it the same.
    repeats = inputs < sum(len(axis) > 1 for axis in steps)
    if repeats or calls != steps or len({each.name for each in chain(*calls)}) > 1:
        raise Entangled
    indicator = calls[0][0].setup.indicator
    axis_of = {
        name: _only_axis([[each.setup.params[name] for each in axis] for axis in calls]) or 0
        for name in calls[0][0].setup.params
    }

    def at(place: Place) -> Step:
        params = {k: calls[axis][place[axis]].setup.params[k] for k, axis in axis_of.items()}
        return IndicatorCall(indicator.name, tuple(params.values()), Setup(indicator, params))

    return at


def _only_axis(values: Sequence[Sequence[Any]]) -> int | None:
    changing = [axis for axis, each in enumerate(values) if any(one != each[0] for one in each)]
    if len(changing) > 1:
        raise Entangled
    return next(iter(changing), None)


def _require_apart(statements: Sequence[ast.stmt], swept: Collection[str]) -> None:
    """Raises Entangled unless no two inputs meet before each has become part of a series.

    Changing one input at a time cannot reveal `sma(close, a * b)` or `x if a > 5 else y`, so
    only plain arithmetic, offsets and the arguments of indicators and entries may hold an input.
    """
    carried: dict[str, frozenset[str] | None] = dict.fromkeys((*PRICE_COLUMNS, "volume"))

    def inputs_in(syntax: ast.expr) -> frozenset[str] | None:
        """The inputs that it may hold as a plain number; None if it is surely a series."""
        if isinstance(syntax, ast.Name):
            return carried.get(syntax.id, frozenset())
        children = [
            each.value if isinstance(each, ast.keyword) else each
            for each in ast.iter_child_nodes(syntax)
            if isinstance(each, ast.expr | ast.keyword)
        ]
        found = list(map(inputs_in, children))
        held = frozenset().union(*filter(None, found))
        called = getattr(syntax.func, "id", "") if isinstance(syntax, ast.Call) else ""
        is_indicator = called in INDICATORS and called not in FUNCTIONS
        is_order = called.startswith(("enter_", "exit_"))
        has_series = isinstance(syntax, ast.BinOp | ast.Compare) and None in found
        is_offset = isinstance(syntax, ast.Subscript | ast.Attribute) and found[0] is None
        if is_indicator or (len(held) < 2 and (is_order or has_series or is_offset)):
            return None
        if len(held) > 1 or (held and not isinstance(syntax, ast.BinOp | ast.UnaryOp)):
            raise Entangled
        return held

    def assign(target: ast.expr, value: ast.expr) -> dict[str, frozenset[str] | None]:
        match target, value:
            case ast.Name(id=name), ast.Call(func=ast.Name(id="input"), keywords=keywords):
                if inputs_in(value) or any(each.arg == "name" for each in keywords):
                    raise Entangled
                return {name: frozenset({name} & set(swept))}
            case ast.Name(id=name), _:
                return {name: inputs_in(value)}
            case ast.Tuple(elts=names), ast.Tuple(elts=values) if len(names) == len(values):
                return {
                    k: v
                    for pair in zip(names, values, strict=True)
                    for k, v in assign(*pair).items()
                }
        raise Entangled

    for statement in statements:
        if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
            carried |= assign(statement.targets[0], statement.value)
        elif isinstance(statement, ast.Expr):
            inputs_in(statement.value)
        else:
            raise Entangled
    if not set(swept) <= frozenset().union(*filter(None, carried.values())):
        raise Entangled
