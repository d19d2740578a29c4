"""A scan's condition and columns. The columns may read the names that the condition assigns."""

import ast
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tapeline.core.series import Floats
from tapeline.language.checker import Checker, Effort
from tapeline.language.compiler import check, checked_needs
from tapeline.language.diagnostics import Diagnostic, Mistake, ScriptInvalid
from tapeline.language.graph import Node
from tapeline.language.inputs import Budget, Inputs
from tapeline.language.latest import Latest
from tapeline.language.needs import Needs
from tapeline.language.never_true import terms_of
from tapeline.language.opcodes import Op
from tapeline.language.parser import parse
from tapeline.language.script import Catalogue, Script
from tapeline.language.steps import Operator
from tapeline.language.values import causal

_STAGES = 3
"""Later terms are computed together, and so share what they have in common."""


class Screen(NamedTuple):
    where: Node
    columns: dict[str, Node]
    """By expression."""
    needs: Needs
    script: Script

    def judge(self, markets: Sequence[Inputs]) -> tuple[Floats, Floats]:
        """The condition on each market's last bar, and a row of columns for each where it is 1."""
        budget, states = Budget(), np.ones(len(markets))
        terms = terms_of(self.where)
        # Each term is computed only where those before it left the answer open.
        for stage in (*([term] for term in terms[:_STAGES]), terms[_STAGES:]):
            rows = np.flatnonzero(states != 0)
            undecided = [markets[row] for row in rows.tolist()]
            for values in Latest(stage).run(undecided, budget)[..., 0]:
                states[rows] = Operator(Op.AND).apply(states[rows], values)
        matches = [markets[row] for row in np.flatnonzero(states == 1).tolist()]
        return states, Latest(self.columns.values()).run(matches, budget)[..., 0].T


def compile_screen(
    where: str,
    columns: Mapping[str, str],
    catalogue: Catalogue,
    saved: Script | None = None,
) -> Screen:
    """`columns` has, for each expression, the argument that it came in.

    `saved` is the condition's script, if `where` names one.
    """
    checker = Checker(parse("True" if saved else where), catalogue, {}, {}, Effort())
    script = saved or check(checker)
    states = [event.state for event in script.signals.values()]
    if len(states) != 1:
        raise ScriptInvalid([checker.parsed.diagnose(_not_one_condition(where, script, saved))])
    nodes, errors = {}, []
    for text, argument in columns.items():
        try:
            nodes[text] = _column(checker, text)
        except ScriptInvalid as invalid:
            errors += [_within(argument, each) for each in invalid.diagnostics]
    if errors:
        raise ScriptInvalid(errors)
    return Screen(states[0], nodes, checked_needs(checker, [*states, *nodes.values()]), script)


def _column(checker: Checker, text: str) -> Node:
    checker.parsed = parsed = parse(text)
    try:
        match parsed.statements:
            case [ast.Expr(value=expression)]:
                with checker.visiting(expression):
                    return causal(checker.value(expression), "A column")
        raise Mistake("bad_type", "A column is one expression.", "Assign names in `where`.")
    except Mistake as mistake:
        raise ScriptInvalid([parsed.diagnose(mistake)]) from None


def _not_one_condition(where: str, script: Script, saved: Script | None) -> Mistake:
    names = list(script.signals)
    if not names:
        fix = "End it with a comparison, like `rsi(close, 14) < 30`; numbers go in `columns`."
        return Mistake("no_output", "`where` has no condition.", fix)
    fix = "Join them with `or`."
    if saved:
        named = f'Name one: `use("{where.strip()}").{names[0]}`.'
        fix = named if script.events else "Write the condition of one entry."
    return Mistake("duplicate_output", f"`where` has several events: {', '.join(names)}.", fix)


def _within(argument: str, diagnostic: Diagnostic) -> Diagnostic:
    return diagnostic._replace(message=f"In {argument}: {diagnostic.message}")
